"""The meshes, cameras and textures of the protocol, from their files and to them. All of it is checked here."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .. import protocol
from ..errors import OstecError
from ..geometry.camera import Camera
from ..geometry.topology import Topology
from ..io.directory import unused_name
from ..io.encoding import encode_png
from ..io.photos import opened, srgb
from ..io.summary import camera_from_json
from ..transfer.slots import DEFAULT_TEXELS, MAX_TEXTURE, MAX_TRIANGLES, UNWRAP_REMEDY, Maps, Slot

if TYPE_CHECKING:
    from ..io.hair import Hair

CLEAN_UP = "Repair it with Mesh > Clean Up, and check the object's scale."


def read_mesh(path: protocol.File) -> tuple[Topology, np.ndarray, np.ndarray | None]:
    """The topology, the vertices, and the triangles' corners if the file has them."""
    try:
        with np.load(path) as file:
            sizes = file["polygon_sizes"].astype(np.int64)
            if (triangles := int(np.sum(sizes - 2))) > MAX_TRIANGLES:
                cause = f"The mesh has {triangles:,} triangles, and the limit is {MAX_TRIANGLES:,}."
                raise OstecError("mesh_too_large", cause, "Lower its subdivision level, or decimate a copy.")
            if not triangles:
                raise OstecError("bad_mesh", "The mesh has no faces.", "Choose a head mesh.")
            if "corner_uvs" not in file:
                raise OstecError("no_uvs", "The mesh has no UV map.", UNWRAP_REMEDY)
            topology = Topology(sizes, file["polygon_parts"], file["corner_vertices"], file["corner_uvs"])
            vertices, cut = file["vertices"], file.get("triangle_corners")
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise OstecError("bad_mesh", "The mesh's file is damaged.", "Run the job again.") from error
    if not (np.abs(topology.corner_uvs) < 1e4).all():
        raise OstecError("bad_uvs", "The mesh has UVs that are enormous or not numbers.", UNWRAP_REMEDY)
    return topology, _usable(vertices), cut


def read_vertices(path: protocol.File, like: np.ndarray) -> np.ndarray:
    return _usable(read_per_vertex(path, like.shape))


def read_per_vertex(path: protocol.File, shape: tuple[int, ...]) -> np.ndarray:
    values = np.load(path)
    if values.shape != shape:
        cause = f"The mesh has {shape[0]} vertices, but a pose or region of it has {len(values)}."
        raise OstecError("bad_mesh", cause, "Apply the modifiers that add or remove vertices.")
    return values


def _usable(vertices: np.ndarray) -> np.ndarray:
    if not np.isfinite(vertices).all():
        raise OstecError("bad_mesh", "Some of the mesh's vertices have no valid position.", CLEAN_UP)
    if not np.ptp(vertices, axis=0).max() > 1e-6:
        raise OstecError("bad_mesh", "The mesh has no size.", CLEAN_UP)
    return vertices.astype(np.float32)


def read_camera(values: protocol.Camera) -> Camera:
    camera = camera_from_json(values)
    rigid = (
        np.allclose(camera.rotation @ camera.rotation.T, np.eye(3), atol=1e-3) and np.linalg.det(camera.rotation) > 0
    )
    if not (rigid and np.isfinite([*camera.translation, *camera.centre]).all() and 0 < camera.focal < np.inf):
        remedy = "Clear its scale (Alt S), and give it a perspective lens."
        raise OstecError("bad_camera", "A camera is scaled, mirrored or has no focal length.", remedy)
    return camera


class TextureFiles(Mapping[Slot, Maps]):
    """Checked at once, and decoded when they are asked for."""

    def __init__(self, tiles: Sequence[protocol.Tile]) -> None:
        self._paths = {
            Slot(tile["material"], tile["tile"]): {name: Path(path) for name, path in tile["maps"].items()}
            for tile in tiles
        }
        for name, path in (entry for paths in self._paths.values() for entry in paths.items()):
            if name not in DEFAULT_TEXELS:
                raise OstecError(
                    "bad_texture", f"There is no kind of map {name!r}.", f"Use {', '.join(DEFAULT_TEXELS)}."
                )
            if not path.is_file():
                raise OstecError("bad_texture", f"There is no texture {path.name!r}.", "Save or pack the image.")
            with opened(path, path.name) as image:
                size = image.size
            if max(size) > MAX_TEXTURE:
                cause = f"A texture is {size[0]} x {size[1]} pixels, and the limit is {MAX_TEXTURE} a side."
                raise OstecError("texture_too_large", cause, "Scale it down.")

    def __getitem__(self, slot: Slot) -> Maps:
        return {name: _read_texture(name, path) for name, path in self._paths[slot].items()}

    def __iter__(self) -> Iterator[Slot]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


def _read_texture(name: str, path: Path) -> np.ndarray:
    """The stored values, as Blender reads them: no orientation, profile or backdrop is applied."""
    with opened(path, path.name) as image:
        bare = image.convert("RGB") if image.has_transparency_data else image
        bare.info.pop("icc_profile", None)
        pixels = np.asarray(srgb(bare))
    return pixels if np.ndim(DEFAULT_TEXELS[name]) else np.ascontiguousarray(pixels[..., 1])


def write_textures(textures: Iterable[tuple[Slot, Maps]], out: Path) -> list[protocol.Tile]:
    return [
        {
            "material": slot.material,
            "tile": slot.tile,
            "maps": {
                name: write_png(image, out / f"{name}_{slot.material}.{slot.tile}.png") for name, image in maps.items()
            },
        }
        for slot, maps in textures
    ]


def write_hair(hair: "Hair", out: Path) -> protocol.Hair:
    maps = {name.removeprefix("hair_"): write_png(image, out / f"{name}.png") for name, image in hair.textures.items()}
    return {"arrays": write_new(hair.encode(), out / "hair.npz"), "maps": maps}


def write_png(image: np.ndarray, path: Path) -> Path:
    return write_new(encode_png(image), path)


def write_new(data: bytes, path: Path) -> Path:
    """Under another name if that one is taken, as it may be by the very textures that are being redone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path = unused_name(path.absolute())
    path.write_bytes(data)
    return path
