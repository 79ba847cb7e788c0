"""Baking a mesh's normals onto its simplified copy. They share a UV map, so no rays are cast."""

import numpy as np

from .records import Mesh
from .surface import compute_tangents, get_tile_uvs, normalize, split_vertices

BAKE_SIZE = 512  # pixels: about four along an edge of the face's mesh
MIN_COSINE = 0.3  # between the two normals; a texel below it is left flat
MARGIN = 2  # pixels by which the bake extends beyond the UV islands


def rasterize_attributes(uvs: np.ndarray, attributes: np.ndarray, size: int) -> np.ndarray:
    """Interpolate (T, 3, C) `attributes` over (T, 3, 2) `uvs`. Returns (size, size, C), zero outside, top row v = 1."""
    corners = np.stack([uvs[..., 0], 1 - uvs[..., 1]], 2).astype(float) * size - 0.5
    matrices = np.concatenate([corners, np.ones_like(corners[..., :1])], 2)
    has_area = np.abs(np.linalg.det(matrices)) > 1e-9
    inverses, heights = np.linalg.inv(matrices[has_area]), corners[has_area, :, 1]

    def expand_ranges(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each pixel coordinate from `low` to `high`, after the index of its range."""
        firsts = np.ceil(low - 1e-6).clip(0, size).astype(int)
        counts = (np.floor(high + 1e-6).clip(-1, size - 1).astype(int) - firsts + 1).clip(0)
        owners = np.arange(len(counts)).repeat(counts)
        return owners, np.arange(len(owners)) + (firsts - counts.cumsum() + counts)[owners]

    triangles, rows = expand_ranges(heights.min(1), heights.max(1))
    # Along a row, each barycentric coordinate is slope * x + offset, and must not be negative.
    slopes, offsets = inverses[triangles, 0], inverses[triangles, 1] * rows[:, None] + inverses[triangles, 2]
    roots = -offsets / np.where(np.abs(slopes) > 1e-9, slopes, 1)
    spans, columns = expand_ranges(
        np.where(slopes > 1e-9, roots, -np.inf).max(1), np.where(slopes < -1e-9, roots, np.inf).min(1)
    )
    values = attributes[has_area][triangles]
    steps, starts = (np.einsum("sk,skc->sc", x, values).astype(np.float32) for x in (slopes, offsets))
    image = np.zeros((size * size, attributes.shape[2]), np.float32)
    image[rows[spans] * size + columns] = starts[spans] + steps[spans] * columns[:, None].astype(np.float32)
    return image.reshape(size, size, -1)


def rasterize_normals(mesh: Mesh, material_index: int) -> np.ndarray:
    is_selected = mesh.material_indices == material_index
    return rasterize_attributes(get_tile_uvs(mesh)[is_selected], mesh.normals[is_selected], BAKE_SIZE)


def bake_normal_map(normals: np.ndarray, mesh: Mesh, material_index: int, detail: np.ndarray) -> np.ndarray:
    """Return the uint8 normal map `detail` plus the slopes that turn the normals of `mesh` into `normals`."""
    uvs, is_selected = get_tile_uvs(mesh), mesh.material_indices == material_index
    corners, triangles = split_vertices(mesh, [uvs, mesh.normals])
    own_normals = mesh.normals.reshape(-1, 3)[corners]
    positions = mesh.positions[mesh.triangles.ravel()[corners]]
    tangents = compute_tangents(positions, own_normals, uvs.reshape(-1, 2)[corners], triangles)
    frames = np.hstack([tangents[:, :3], np.cross(own_normals, tangents[:, :3]) * tangents[:, 3:], own_normals])
    frames = rasterize_attributes(uvs[is_selected], frames[triangles[is_selected]], BAKE_SIZE)
    local = np.einsum("hwac,hwc->ahw", frames.reshape(BAKE_SIZE, BAKE_SIZE, 3, 3), normals)
    is_valid = local[2] > MIN_COSINE
    slopes = local[:2] / local[2].clip(MIN_COSINE) * is_valid
    for axis, step in [(0, 1), (0, -1), (1, 1), (1, -1)] * MARGIN:
        slopes = np.where(is_valid, slopes, np.roll(slopes, step, axis + 1))
        is_valid = is_valid | np.roll(is_valid, step, axis)
    vectors = detail[..., :3] / np.float32(127.5) - 1
    for axis, image in enumerate(slopes):
        vectors[..., axis] += resize_bilinear(image, len(detail)) * vectors[..., 2]
    return (normalize(vectors) * 127.5 + 128).astype(np.uint8)


def resize_bilinear(image: np.ndarray, size: int) -> np.ndarray:
    """Resize a square (N, N) image."""
    positions = ((np.arange(size, dtype=np.float32) + 0.5) * len(image) / size - 0.5).clip(0, len(image) - 1.001)
    lower, fractions = positions.astype(int), positions % 1
    image = image[:, lower] * (1 - fractions) + image[:, lower + 1] * fractions
    return image[lower] * (1 - fractions[:, None]) + image[lower + 1] * fractions[:, None]
