"""The textures behind the lips and lids: gums, teeth and eyeballs."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..head.face_parts import FACE_PARTS_DIRECTORY, IRIS_RADIUS
from ..ops.arrays import smoothstep
from ..ops.color import BLACK_LEVEL, compute_luma, upload_image
from ..ops.sampling import make_pixel_grid, resize_image, sample_normalized
from .noise import draw_noise

# sRGB bytes
GUMS, TEETH, DEFAULT_IRIS, SCLERA = (168, 92, 92), (236, 225, 205), (56, 38, 28), (200, 188, 180)
GINGIVA = 204, 122, 120  # also of the tongue; GUMS is the darker lining of the sockets
PUPIL_COLOR = 0.02
PUPIL_RADIUS = 0.33  # in units of the iris's radius, as are those on the next two lines
RING_RADII = 0.5, 0.78  # at which the two colors of an iris lie
PUPIL_SOFTNESS, LIMBUS_RANGE, IRIS_EDGE = 0.06, (0.7, 0.95), (0.85, 1.06)
LIMBUS_DARKNESS, FIBER_CONTRAST = 0.4, 1.0
# In the embedded textures, as fractions of half their side.
SOURCE_PUPIL, SOURCE_IRIS, SOURCE_LIMBUS, SOURCE_SCLERA = 0.2, 0.95, 0.33, 0.4
RING_COUNT = 64  # over which the iris texture's radial trend is averaged


@dataclass(frozen=True)
class InteriorAppearance:
    """Colors are sRGB albedo."""

    irises: Tensor  # (2, 3, 1, 2) of the left and the right eye, at RING_RADII
    iris_radius: Tensor  # () in UV
    pupil_radius: Tensor  # () in units of `iris_radius`
    sclera: Tensor  # (1, 3, 1, 1) beside the iris
    teeth: Tensor  # (1, 3, 1, 1)

    @classmethod
    def from_iris(cls, iris: Tensor) -> "InteriorAppearance":
        """Typical eyes and teeth, with the (1, 3, 1, 1) color `iris`."""
        radii, device = iris.new_tensor([IRIS_RADIUS, PUPIL_RADIUS]), iris.device
        return cls(iris.expand(2, 3, 1, 2), radii[0], radii[1], make_color(SCLERA, device), make_color(TEETH, device))


def make_color(srgb_bytes: tuple[int, int, int], device: torch.device) -> Tensor:
    return torch.tensor(srgb_bytes, device=device).view(1, 3, 1, 1) / 255


@cache
def load_face_texture(name: str, device: torch.device) -> Tensor:
    with Image.open(FACE_PARTS_DIRECTORY / f"{name}.png") as image:
        return upload_image(np.asarray(image), device).contiguous() / 255


@cache
def paint_default_interior(device: torch.device) -> list[Tensor]:
    return paint_interior(InteriorAppearance.from_iris(make_color(DEFAULT_IRIS, device)), 64, np.random.default_rng(0))


def paint_interior(appearance: InteriorAppearance, size: int, random: np.random.Generator) -> list[Tensor]:
    """Return the textures of the parts after `face` and `head`."""
    device = appearance.teeth.device
    mottling = 1 + 0.015 * resize_image(draw_noise(random, 48, 48, device), size // 2, size // 2, "bicubic")
    mouth = [(color * mottling).clamp(max=1) for color in (make_color(GINGIVA, device), appearance.teeth)]
    return [*mouth, *paint_eyeballs(appearance, size, random).split(1)]


def paint_eyeballs(appearance: InteriorAppearance, size: int, random: np.random.Generator) -> Tensor:
    """Return the (2, 3, size, size) textures of the left and the right eye, with the pupil in the center."""
    sclera = appearance.sclera * _make_sclera_detail(size, appearance.sclera.device)
    eyeballs = torch.cat([sclera, sclera.flip(3)])
    # Only a window about the center can hold the iris.
    start = size // 3
    window = ..., slice(start, size - start), slice(start, size - start)
    offsets = (make_pixel_grid(size - 2 * start, size - 2 * start, sclera.device) + start) / size - 0.5
    radius, angle = offsets.norm(dim=2) / appearance.iris_radius, offsets[..., 1].atan2(offsets[..., 0])
    pupil = appearance.pupil_radius
    source_radius = SOURCE_PUPIL + (SOURCE_IRIS - SOURCE_PUPIL) * ((radius - pupil) / (1 - pupil)).clamp(0, 1)
    for eyeball, (inner, outer) in zip(eyeballs.split(1), appearance.irises.movedim(3, 1)[..., None], strict=True):
        turned = angle + random.uniform(0, 2 * math.pi)
        grid = source_radius[..., None] * torch.stack([turned.cos(), turned.sin()], 2)
        fibers = sample_normalized(_make_iris_detail(size // 2, sclera.device), grid)
        iris = inner.lerp(outer, smoothstep(*RING_RADII, radius)) * fibers
        iris = iris * (1 - LIMBUS_DARKNESS * smoothstep(*LIMBUS_RANGE, radius))
        iris = PUPIL_COLOR + (iris - PUPIL_COLOR) * smoothstep(-PUPIL_SOFTNESS, PUPIL_SOFTNESS, radius - pupil)
        eyeball[window] = iris.lerp(eyeball[window], smoothstep(*IRIS_EDGE, radius))
    return eyeballs.clamp_(0, 1)


@cache
def _make_iris_detail(size: int, device: torch.device) -> Tensor:
    """Return the embedded iris's luma relative to the mean of its ring."""
    luma = compute_luma(load_face_texture("iris", device)) + BLACK_LEVEL
    side = luma.shape[2]
    rings = ((2 * make_pixel_grid(side, side, device) / side - 1).norm(dim=2) * RING_COUNT).long().flatten()
    sums, counts = (
        luma.new_zeros(2 * RING_COUNT).index_add_(0, rings, x.flatten()) for x in (luma, torch.ones_like(luma))
    )
    detail = (luma / (sums / counts)[rings].view_as(luma)) ** FIBER_CONTRAST
    return resize_image(detail, min(size, side), min(size, side))


@cache
def _make_sclera_detail(size: int, device: torch.device) -> Tensor:
    """Return the embedded sclera in the eyeball's UVs, relative to its color beside the iris."""
    offsets = make_pixel_grid(size, size, device) / size - 0.5
    radius = offsets.norm(dim=2, keepdim=True)
    source_radius = (SOURCE_LIMBUS * radius / IRIS_RADIUS).clamp(SOURCE_LIMBUS, 0.98)
    color = sample_normalized(load_face_texture("sclera", device), offsets / radius.clamp(min=1e-6) * source_radius)
    ring = smoothstep(0.1, 0, (source_radius[..., 0] - SOURCE_SCLERA).abs())
    return color * ring.sum() / (color * ring).sum((2, 3), True)
