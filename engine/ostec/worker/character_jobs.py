"""The worker's jobs that put a head on the artist's character. They need the head model, and no network."""

import io
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import protocol
from ..errors import OstecError
from ..io.photos import opened
from ..progress import Progress
from ..transfer.slots import Maps, Slot
from . import files

if TYPE_CHECKING:
    from ..head.model import HeadModel
    from ..transfer.uv_mesh import UvMesh


@cache
def get_head_model() -> "HeadModel":
    from ..head.model import load_head_model

    return load_head_model()


def attach(
    progress: Progress,
    head: protocol.TexturedMesh,
    body: protocol.TexturedMesh,
    align: bool,
    seam_offset: float,
    match_skin: bool,
    out: str,
) -> dict[str, Any]:
    from ..transfer.attachment import Body, attach_head

    progress("Joining the neck", 0, 2)
    head_mesh, body_mesh = read_head(head["mesh"]), read_uv_mesh(body["mesh"])
    weights = files.read_per_vertex(body["fields"], body_mesh.vertices.shape[:1])
    character = Body(body_mesh, files.TextureFiles(body["textures"]), weights)
    textures = dict(files.TextureFiles(head["textures"]))  # decoded once
    joined = attach_head(get_head_model(), head_mesh, textures, character, align, seam_offset, match_skin)
    progress("Blending the skin", 1, 2)
    arrays = {"matrix": joined.body_from_head.matrix, "vertices": joined.vertices, **vars(joined.band)}
    arrays |= {"is_hidden": joined.is_hidden, "is_seam": joined.is_seam}
    arrays |= {"plane_origin": joined.plane.origin, "plane_normal": joined.plane.axes[:, 1]}
    return {
        "arrays": write_arrays(arrays, Path(out)),
        "textures": files.write_textures(joined.head_textures, Path(out)),
        "tinted": files.write_textures(restore_alpha(joined.body_textures, body["textures"]), Path(out, "body")),
    }


def transfer_rig(
    progress: Progress,
    head: protocol.TexturedMesh,
    target: protocol.TexturedMesh,
    matrix: Sequence[Sequence[float]],
    size: int,
    out: str,
) -> dict[str, Any]:
    from ..transfer.retargeting import TexturedMesh, retarget_head
    from ..transfer.similarity import Similarity

    progress("Reading the meshes", 0, 1)
    source = TexturedMesh(read_head(head["mesh"]), dict(files.TextureFiles(head["textures"])))
    other = TexturedMesh(read_uv_mesh(target["mesh"]), files.TextureFiles(target["textures"]))
    points, affine = source.mesh.vertices, np.array(matrix)
    hint = Similarity.from_points(points, points @ affine[:3, :3].T + affine[:3, 3])
    done = retarget_head(get_head_model(), source, np.load(head["fields"]), other, hint, size, progress)
    arrays = {name: getattr(done, name) for name in ("is_hidden", "indices", "vertices", "influence", "fields")}
    return {
        "arrays": write_arrays(arrays | {"matrix": done.target_from_head.matrix}, Path(out)),
        "textures": files.write_textures(done.textures, Path(out)),
        "tinted": files.write_textures(restore_alpha(done.tinted_textures, target["textures"]), Path(out, "body")),
    }


def read_uv_mesh(path: protocol.File) -> "UvMesh":
    from ..transfer.uv_mesh import UvMesh

    return UvMesh.from_topology(*files.read_mesh(path))


def read_head(path: protocol.File) -> "UvMesh":
    from ..transfer.uv_mesh import UvMesh

    (topology, vertices, triangles), model = files.read_mesh(path), get_head_model()
    if len(vertices) != len(model.mean) or not np.array_equal(topology.corner_vertices, model.topology.corner_vertices):
        cause = "The head's vertices or faces were added to, deleted or reordered."
        raise OstecError("changed_topology", cause, "Use a head with its original topology. It may be sculpted.")
    return UvMesh.from_topology(topology, vertices, triangles)


def restore_alpha(textures: Iterable[tuple[Slot, Maps]], tiles: Sequence[protocol.Tile]) -> Iterable[tuple[Slot, Maps]]:
    """Give each color map the alpha of the file in `tiles` that it was made from."""
    paths = {Slot(tile["material"], tile["tile"]): tile["maps"] for tile in tiles}
    for slot, maps in textures:
        path = Path(paths[slot]["color"])
        with opened(path, path.name) as image:
            alpha = [np.asarray(image.convert("RGBA"))[..., 3]] if image.has_transparency_data else []
        yield slot, {"color": np.dstack([maps["color"], *alpha])}


def write_arrays(arrays: dict[str, Any], output_directory: Path) -> Path:
    np.savez(buffer := io.BytesIO(), **arrays)
    return files.write_new(buffer.getvalue(), output_directory / "arrays.npz")
