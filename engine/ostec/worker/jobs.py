"""The worker's jobs. Their arguments are the request's, as ostec_blender/client/worker.py sends them."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import ExifTags, Image

from .. import protocol
from ..batch import Local, find_jobs, run_batch
from ..errors import OstecError
from ..io.encoding import encode_jpeg
from ..io.formats import get_pixel_aspect
from ..io.photos import opened, read_photo
from ..io.summary import camera_to_json
from ..pipeline.jobs import Job, Source
from ..progress import Progress
from ..settings import Settings
from ..transfer.slots import MAX_TEXTURE
from . import character_jobs, files

if TYPE_CHECKING:
    from ..pipeline.engine import Engine

Reply = dict[str, Any]
BLENDER_FORMATS = ("JPEG", "MPO", "PNG", "TIFF", "BMP", "WEBP")
COPY_PIXELS = 2048
MAX_VIEWS = 32


def head(
    engine: "Engine", progress: Progress, portraits: Sequence[Any], settings: Reply, out: str, textured: bool
) -> Reply:
    sources = tuple(Source(**portrait) for portrait in portraits)
    result = Job(sources, Settings.from_mapping(settings), textured).run(engine, progress)
    progress("Saving", 0, 1)
    return {"folder": result.save(out, with_preview=textured).absolute()}  # a refit has no time for it


def random_head(engine: "Engine", progress: Progress, settings: Reply, out: str) -> Reply:
    from ..pipeline.sampling import sample_head

    return {"folder": sample_head(engine, Settings.from_mapping(settings), progress=progress).save(out).absolute()}


def scene(engine: "Engine", progress: Progress, scene: protocol.Scene, settings: Reply, out: str) -> Reply:
    from ..pipeline.scene import Scene, ScenePhoto, complete_scene
    from ..transfer.regeneration import Regeneration

    topology, vertices, cut = files.read_mesh(scene["mesh"])
    # As a Job, so that the number of photos is checked as it is everywhere else.
    job = Job(tuple(Source(**sighting["portrait"]) for sighting in scene["sightings"]), Settings.from_mapping(settings))  # type: ignore[arg-type]
    views = scene.get("views")
    if views and len(views) > MAX_VIEWS:
        raise OstecError("too_many_views", f"There are {len(views)} view cameras.", f"Keep at most {MAX_VIEWS}.")
    redo = None
    if asked := scene.get("redo"):
        weights = files.read_per_vertex(asked["weights"], vertices.shape[:1]) if "weights" in asked else None
        redo = Regeneration(files.TextureFiles(asked["textures"]), asked.get("view"), weights)
    sightings = []
    for source, sighting in zip(job.sources, scene["sightings"], strict=True):
        portrait, camera = source.read(), files.read_camera(sighting["camera"])
        if camera.size != portrait.photo.pixels.shape[1::-1]:
            cause = f"{source.label!r} is no longer the size that its camera was fitted to."
            raise OstecError("photo_changed", cause, "Fit the head again.")
        posed = files.read_vertices(sighting["vertices"], vertices) if "vertices" in sighting else vertices
        sightings.append(ScenePhoto(portrait, camera, posed))
    cameras = None if views is None else [files.read_camera(view) for view in views]
    done = complete_scene(engine, Scene(topology, sightings, cameras, cut, redo), job.settings, progress)
    return {
        "textures": files.write_textures(done.textures, Path(out)),
        "views": [camera_to_json(view) for view in done.views],
        "warnings": done.warnings,
        "pictures": {name: files.write_png(image, Path(out, f"{name}.png")) for name, image in done.pictures.items()},
        "hair": done.hair and files.write_hair(done.hair, Path(out)),
    }


def bake(progress: Progress, source: str, textures: Sequence[protocol.Tile], target: str, size: int, out: str) -> Reply:
    from ..transfer.baking import normalize_meshes, transfer_textures
    from ..transfer.uv_mesh import UvMesh

    if not 16 <= size <= MAX_TEXTURE:
        raise OstecError("bad_setting", f"A texture cannot be {size} pixels wide.", f"Use 16 to {MAX_TEXTURE}.")
    if not textures:
        raise OstecError("bad_texture", "The source mesh has no textures.", "Complete its texture first.")
    progress("Reading the meshes", 0, 1)
    old, new = UvMesh.from_topology(*files.read_mesh(source)), UvMesh.from_topology(*files.read_mesh(target))
    warnings = new.check_uvs()
    old, new, exact = normalize_meshes(old, new)
    baked = transfer_textures(old, files.TextureFiles(textures), new, size, exact, progress)
    return {"textures": files.write_textures(baked, Path(out)), "warnings": warnings}


def batch(
    engine: "Engine", progress: Progress, paths: Sequence[str], settings: Reply, out: str, shard: Sequence[int]
) -> Reply:
    index, count = shard
    if not 1 <= index <= count:
        raise OstecError("bad_setting", f"There is no share {index} of {count}.", f"Use 1 to {count}.")
    jobs = find_jobs(paths, Settings.from_mapping(settings))
    jobs = [job for job in jobs if share_of(job.sources[0].label, count) == index]
    finished: list[object] = []

    def overall(stage: str, done: int, total: int) -> None:
        progress(f"Photo {min(len(finished) + 1, len(jobs))} of {len(jobs)}: {stage}", len(finished), len(jobs))

    def on_outcome(outcome: object) -> None:
        finished.append(outcome)
        overall("Starting", 0, 1)

    report = run_batch(jobs, Path(out).absolute(), Local(engine, overall), on_outcome=on_outcome)
    return {
        "report": report.path,
        "folders": [outcome.folder for outcome in report.outcomes if not outcome.error],
        "failures": [f"{outcome.photo}: {outcome.error}" for outcome in report.outcomes if outcome.error],
    }


def share_of(name: str, count: int) -> int:
    """By name alone, so that a photo keeps its share when others are added, and on a machine with other paths."""
    return 1 + int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()) % count


def upright(progress: Progress, photo: str, out: str) -> Reply:
    """Blender ignores a photo's orientation and cannot open every format, and then needs a copy to show."""
    path = Path(photo)
    if path.is_file():
        with opened(path, path.name) as image:
            turned = image.getexif().get(ExifTags.Base.Orientation, 1) != 1
            if image.format in BLENDER_FORMATS and image.mode != "CMYK" and not turned and get_pixel_aspect(image) == 1:
                return {"size": image.size, "copy": None}
    copy = Image.fromarray(read_photo(path).pixels)
    size = copy.size
    copy.thumbnail((COPY_PIXELS, COPY_PIXELS))
    return {"size": size, "copy": files.write_new(encode_jpeg(copy), Path(out, "upright.jpg"))}


MODEL_JOBS: dict[str, Callable[..., Reply]] = {
    "fit": partial(head, textured=False),
    "complete": partial(head, textured=True),
    "complete_scene": scene,
    "batch": batch,
    "sample": random_head,
}
# These are not given the Engine, so they do not wait for it to load.
PLAIN_JOBS: dict[str, Callable[..., Reply]] = {
    "transfer": bake,
    "upright": upright,
    "attach": character_jobs.attach,
    "transfer_rig": character_jobs.transfer_rig,
}
