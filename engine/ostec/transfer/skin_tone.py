"""Matching a body's skin to a head's, and blending the two textures. Colors are sRGB from 0 to 255."""

from collections.abc import Iterator, Mapping

import cv2
import numpy as np

from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from .baking import TextureSampler
from .closest import TriangleBvh
from .slots import DEFAULT_TEXELS, Maps, Slot, Textures
from .surface import SurfacePoints, find_nearest_covered
from .uv_mesh import UvMesh

BLACK_LEVEL = 8.0  # added before a ratio of colors
CHROMA_TOLERANCES = 0.3, 0.16  # between log ratios of the channels, at which a color is no skin, and is all skin
BRIGHTNESS_TOLERANCES = 0.9, 0.5  # the same, between logs of the mean channel
MIN_SKIN_FRACTION = 0.002  # of an image, below which it is left alone
FULL_DENSITY = 1e9  # texels per meter, at which a sampler reduces no map
FIELD_SIZE = 1024  # texels on a side, at which smooth per-vertex values are rasterized


class SurfaceColors:
    """Reads the maps of a mesh at the points nearest to given ones."""

    def __init__(self, mesh: UvMesh, textures: Textures) -> None:
        self._bvh, self._sampler = TriangleBvh(mesh.corners), TextureSampler(mesh, textures, FULL_DENSITY)

    def sample_maps(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Return "color" and "roughness" as (N, 3) and (N, 1) floats, for (N, 3) `points`."""
        return self.sample_surface(self._bvh.find_closest(points[None]))

    def sample_surface(self, points: SurfacePoints) -> dict[str, np.ndarray]:
        maps, count = self._sampler.sample_maps(points), points.face_index.size
        return {
            name: np.float32(maps.get(name, np.tile(DEFAULT_TEXELS[name], (count, 1)))).reshape(count, -1)
            for name in ("color", "roughness")
        }

    def estimate_tone(self, model: HeadModel, head: np.ndarray) -> np.ndarray:
        """Return the median color under the cheeks and the throat of (V, 3) `head`."""
        regions, is_front = model.arrays.regions, model.arrays.mean[:, 2] > 0.02
        is_throat = (regions["neck"] > 0.5) & (regions["shoulders"] < 0.5) & is_front
        return np.median(self.sample_maps(head[is_throat | (regions["cheeks"] > 0.5)])["color"], 0)


def measure_skin_similarity(colors: np.ndarray, tone: np.ndarray) -> np.ndarray:
    """Return (...,) weights that are 1 for (..., 3) `colors` close to `tone`."""
    ratios = np.log((colors + np.float32(BLACK_LEVEL)) / np.float32(tone + BLACK_LEVEL))
    red, green, blue = np.moveaxis(ratios, -1, 0)
    chroma, brightness = np.hypot(red - green, blue - green), np.abs(red + green + blue) / 3
    return smoothstep(*CHROMA_TOLERANCES, chroma) * smoothstep(*BRIGHTNESS_TOLERANCES, brightness)


def tint_skin(colors: np.ndarray, tone: np.ndarray, new_tone: np.ndarray) -> np.ndarray:
    """Scale those of (..., 3) `colors` that resemble `tone`, so that it becomes `new_tone`. Clothes stay."""
    weights, gain = measure_skin_similarity(colors, tone), np.float32((new_tone + 1) / (tone + 1))
    return (colors * (1 + weights[..., None] * (gain - 1))).clip(0, 255)


def tint_textures(textures: Textures, tone: np.ndarray, new_tone: np.ndarray) -> Iterator[tuple[Slot, Maps]]:
    """Yield the tinted color map of each slot that shows skin."""
    for slot, maps in textures.items():
        if (image := maps.get("color")) is not None and (
            measure_skin_similarity(image[::4, ::4], tone).mean() > MIN_SKIN_FRACTION
        ):
            yield slot, {"color": quantize(tint_skin(image, tone, new_tone))}


def rasterize_fields(mesh: UvMesh, slot: Slot, fields: np.ndarray) -> np.ndarray:
    """Return (V, C) `fields` as a (FIELD_SIZE, FIELD_SIZE, C) map, padded past the islands."""
    points = mesh.rasterize_slot(slot, (FIELD_SIZE, FIELD_SIZE))
    values = points.interpolate(fields[mesh.topology.triangles])
    return values.reshape(-1, fields.shape[1]).take(find_nearest_covered(points.covered), 0)


def blend_maps(maps: Maps, targets: Mapping[str, np.ndarray], weights: np.ndarray) -> dict[str, np.ndarray]:
    """Mix each of `maps` with its entry in `targets` by (H, W) `weights`, at the larger size of the two."""
    blended = {}
    for name in maps.keys() & targets.keys():
        size = max(maps[name].shape[1::-1], targets[name].shape[1::-1])
        old, new, amounts = (resize_map(one.astype(np.float32), size) for one in (maps[name], targets[name], weights))
        blended[name] = quantize(cv2.blendLinear(old, new, 1 - amounts, amounts))
    return blended


def resize_map(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(np.ascontiguousarray(image), size, interpolation=cv2.INTER_LINEAR)


def quantize(values: np.ndarray) -> np.ndarray:
    return (values + 0.5).clip(0, 255).astype(np.uint8)
