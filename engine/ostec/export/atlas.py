"""Merging the head's materials into one, with a texture atlas."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .records import Mesh
from .surface import get_tile_uvs

# Returns the (size, size, 3) uint8 pixels of a texture handle, top row v = 1.
TextureReader = Callable[[Any, int], np.ndarray]

WIDTH, HEIGHT, PADDING = 2048, 1024, 8  # pixels of the color atlas
# The left, top and side of each cell: the face's, the head's, and then small ones.
CELLS = (
    (0, 0, 1024),
    (1024, 0, 768),
    *((1792, top, 256) for top in range(0, 1024, 256)),
    *((left, 768, 256) for left in range(1024, 1792, 256)),
)
REDUCTIONS = {"color": 1, "normal": 2, "roughness": 2}  # of each atlas's side
JPEG_QUALITY = 90
FLAT_NORMAL = (128, 128, 255)


def get_content_size(cell_index: int, kind: str) -> int:
    return (CELLS[cell_index][2] - 2 * PADDING) // REDUCTIONS[kind]


def merge_materials(mesh: Mesh, indices: Sequence[int], read_texture: TextureReader) -> Mesh:
    """Give the materials at `indices` the cells in that order, and the other properties of the first.

    A map of pixels must have its cell's content size.
    """
    atlases = {kind: np.full((HEIGHT // step, WIDTH // step, 3), 128, np.uint8) for kind, step in REDUCTIONS.items()}
    name, original_uvs = next(iter(mesh.uv_maps.items()))
    tile_uvs, uvs = get_tile_uvs(mesh).clip(0, 1), original_uvs.copy()
    for cell_index, (index, (left, top, side)) in enumerate(zip(indices, CELLS, strict=False)):
        material, is_selected = mesh.materials[index], mesh.material_indices == index
        corner = (left + PADDING, HEIGHT - top - side + PADDING)
        uvs[is_selected] = (tile_uvs[is_selected] * (side - 2 * PADDING) + corner) / (WIDTH, HEIGHT)
        plain = {"color": np.rint(255 * np.array(material.color)), "roughness": round(255 * material.roughness)}
        for kind, step in REDUCTIONS.items():
            cell = atlases[kind][top // step : (top + side) // step, left // step : (left + side) // step]
            if (pixels := material.maps.get(kind)) is None:
                cell[:] = plain.get(kind, FLAT_NORMAL)
                continue
            if not isinstance(pixels, np.ndarray):
                pixels = read_texture(pixels, get_content_size(cell_index, kind))
            cell[:] = np.pad(pixels, [(PADDING // step,) * 2] * 2 + [(0, 0)], "edge")
    others = [index for index in range(len(mesh.materials)) if index not in indices]
    new_indices = np.zeros(len(mesh.materials), int)
    new_indices[others] = 1 + np.arange(len(others))
    merged = replace(mesh.materials[indices[0]], name=f"{mesh.name} atlas", maps=atlases, roughness=1.0)
    return replace(
        mesh,
        uv_maps={**mesh.uv_maps, name: uvs},
        material_indices=new_indices[mesh.material_indices],
        materials=[merged, *(mesh.materials[index] for index in others)],
    )
