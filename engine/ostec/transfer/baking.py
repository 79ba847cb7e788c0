"""Baking one mesh's textures onto another's UVs, corner to corner or by the closest point on the surface."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ..errors import OstecError
from ..progress import Progress, ignore_progress
from .closest import TriangleBvh
from .correspondence import Correspondence
from .slots import DEFAULT_TEXELS, Maps, Slot, Textures
from .surface import SurfacePoints, find_nearest_covered, normalize_vectors
from .uv_mesh import UvMesh, map_uvs_to_image

HEAD_SPAN = 0.33  # meters
OPAQUE_WEIGHT = 0.999  # of a fill, above which the texel under it changes no byte
CHUNK_SIZE = 32_000  # texels baked at a time, as one row; `cv2.remap` takes fewer than 32,767 columns


def transfer_textures(
    source: UvMesh,
    textures: Textures,
    target: UvMesh,
    size: int,
    exact: bool = False,
    progress: Progress = ignore_progress,
) -> Iterator[tuple[Slot, Maps]]:
    """Yield the target's square textures, one slot at a time. With `exact`, both meshes have the same triangles."""
    slots = target.slots  # raises for unusable UVs, before the costly steps
    correspondence = None if exact else Correspondence(source, target)
    for index, slot in enumerate(slots):
        texels = target.rasterize_slot(slot, (size, size))
        covered = np.flatnonzero(texels.covered)
        if not len(covered):
            continue
        sampler = TextureSampler(source, textures, _measure_density(target, slots[slot]) * size)
        fills = sampler.compute_median_texels(correspondence.edge_points) if correspondence else {}
        maps: dict[str, np.ndarray] = {}
        for start in range(0, len(covered), CHUNK_SIZE):
            progress("Baking", index * size + start * size // len(covered), len(slots) * size)
            indices = covered[start : start + CHUNK_SIZE]
            points = found = texels.select_points(indices)
            normals, fill_weights = points.interpolate(target.normals), np.zeros(points.depth.shape, np.float32)
            if correspondence:
                fill_weights = points.interpolate(correspondence.fill_weights)[..., 0]
                found = correspondence.find_source_points(points, normals, fill_weights < OPAQUE_WEIGHT)
            sampled = sampler.sample_maps(found)
            if fill_weights.any():
                sampled |= {
                    name: _blend_fill(name, sampled.get(name), fill, fill_weights) for name, fill in fills.items()
                }
            for name, values in sampled.items():
                if name == "normal":
                    frames = found.interpolate(source.tangents), points.interpolate(target.tangents)
                    values = _rotate_normal_map(values, *frames, normalize_vectors(normals))
                if name not in maps:
                    maps[name] = _make_default_map(name, (size * size,))
                maps[name][indices] = values[0]
        nearest = find_nearest_covered(texels.covered)
        yield slot, {name: image.take(nearest, 0) for name, image in maps.items()}


def normalize_meshes(source: UvMesh, target: UvMesh) -> tuple[UvMesh, UvMesh, bool]:
    """Return both at the size of a head, for which the search is tuned, and whether they have the same triangles."""
    scale = np.float32(HEAD_SPAN / np.ptp(source.vertices, axis=0).max())
    center = source.vertices.mean(0)
    source, target = (replace(mesh, vertices=(mesh.vertices - center) * scale) for mesh in (source, target))
    if np.array_equal(source.topology.triangles, target.topology.triangles):
        return source, target, True
    samples = target.corners[None, :: max(len(target.corners) // 2000, 1)].mean(2)
    if np.quantile(TriangleBvh(source.corners).find_closest(samples).depth, 0.1) > 0.03 * HEAD_SPAN:
        remedy = "Move the one onto the other, so that their eyes, noses and mouths meet."
        raise OstecError("not_lined_up", "The two meshes are not in the same place.", remedy)
    return source, target, False


class TextureSampler:
    """Reads a mesh's `textures` at points on it, for a bake of `density` texels per meter."""

    def __init__(self, mesh: UvMesh, textures: Textures, density: float) -> None:
        self._mesh, self._textures, self._density = mesh, textures, density
        self._reduced: dict[Slot, Maps] = {}

    def sample_maps(self, points: SurfacePoints) -> dict[str, np.ndarray]:
        uvs, (low, high) = points.interpolate(self._mesh.topology.triangle_uvs), self._mesh.cells
        cells = np.floor(uvs).clip(low.take(points.face_index, 0), high.take(points.face_index, 0))
        materials = self._mesh.topology.polygon_parts[points.face_index]
        tiles = (cells[..., 0] + 10 * cells[..., 1]).astype(np.int32)
        get_pixels = cache(partial(map_uvs_to_image, uvs - cells.astype(np.float32)))
        values: dict[str, np.ndarray] = {}
        for slot in self._textures:
            uses_material = points.covered & (materials == slot.material)
            if sum(other.material == slot.material for other in self._textures) > 1:  # a single image repeats
                uses_material &= tiles == slot.tile - 1001
            if uses_material.any():
                for name, image in self._get_maps(slot).items():
                    if name not in values:
                        values[name] = _make_default_map(name, uses_material.shape)
                    sampled = _sample_map(image, get_pixels(image.shape[1::-1]))
                    cv2.copyTo(sampled, uses_material.view(np.uint8), values[name])
        return values

    def compute_median_texels(self, points: SurfacePoints) -> dict[str, np.ndarray]:
        """Return each map's median over (1, N) `points`, and no maps if N is 0."""
        count = points.face_index.size
        maps = self.sample_maps(points.select_points(np.arange(0, count, count // CHUNK_SIZE + 1)))
        return {name: np.median(values[0], 0) for name, values in maps.items()}

    def _get_maps(self, slot: Slot) -> Maps:
        """They are averaged down where they are much finer than the bake, because their detail would alias."""
        if slot not in self._reduced:
            ratio = _measure_density(self._mesh, self._mesh.topology.polygon_parts == slot.material) / self._density
            self._reduced[slot] = {name: _reduce_map(image, ratio) for name, image in self._textures[slot].items()}
        return self._reduced[slot]


def _sample_map(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Read a uint8 `image` at (H, W, 2) `pixels`. Unlike `grid_sample`, this needs no float copy of an 8K map."""
    return cv2.remap(image, pixels - np.float32(0.5), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _reduce_map(image: np.ndarray, density_ratio: float) -> np.ndarray:
    sides = image.shape[1::-1]
    factor = int(min(density_ratio * min(sides) + 0.01, min(sides)))
    return image if factor < 2 else cv2.resize(image, [side // factor for side in sides], interpolation=cv2.INTER_AREA)


def _measure_density(mesh: UvMesh, triangles: np.ndarray) -> float:
    """Return the tile sides per meter, on average over `triangles`."""
    return float(np.sqrt(np.abs(mesh.uv_areas[triangles]).sum() / (mesh.areas[triangles].sum() + 1e-20)))


def _make_default_map(name: str, shape: tuple[int, ...]) -> np.ndarray:
    return _repeat_texel(DEFAULT_TEXELS[name], shape)


def _repeat_texel(texel: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    return np.tile(np.asarray(texel, np.uint8), shape + (1,) * np.ndim(texel))


def _blend_fill(name: str, texels: np.ndarray | None, fill: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mix the (H, W, ...) `texels` of the map `name`, or its default, with one `fill` texel by (H, W) `weights`."""
    texels = _make_default_map(name, weights.shape) if texels is None else texels
    return cv2.blendLinear(_repeat_texel(fill, weights.shape), texels, weights, 1 - weights)


def _rotate_normal_map(texels: np.ndarray, old: np.ndarray, new: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Convert `texels` from the `old` tangents to the `new`. They rotate about `normals`, so flat stays flat."""
    cosine = np.einsum("...i,...i", old[..., :3], new[..., :3])
    sine = np.einsum("...i,...i", old[..., :3], np.cross(normals, new[..., :3]))
    length = np.hypot(cosine, sine) + np.float32(1e-12)
    x, y = (texels[..., 0] - np.float32(128)) / length, (texels[..., 1] - np.float32(128)) * old[..., 3] / length
    slopes = np.stack([x * cosine - y * sine, (x * sine + y * cosine) * new[..., 3]], -1)
    texels[..., :2] = (slopes + 128).round().clip(0, 255)
    return texels
