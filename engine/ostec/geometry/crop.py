"""Square crops of an image at any roll, and the mapping between their coordinates and the image's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..ops.arrays import Array, convert_like, transform_points
from ..ops.sampling import make_pixel_grid, sample_image
from .camera import Camera


@dataclass(frozen=True)
class OrientedCrop:
    centre: np.ndarray  # (2,) image pixels
    side: float  # image pixels
    roll: float = 0.0  # radians, clockwise

    @classmethod
    def from_point(cls, camera: Camera, point: np.ndarray, span: float, upright: bool = False) -> "OrientedCrop":
        """The crop of `span` meters around a head-space `point`. With `upright`, it follows the head's roll."""
        centre, depth = camera.project(point)
        roll = float(np.arctan2(camera.rotation[0, 1], -camera.rotation[1, 1])) if upright else 0.0
        return cls(centre, float(span * camera.focal / depth), roll)

    @property
    def axes(self) -> np.ndarray:
        """The crop's right and down directions in the image, as rows."""
        cos, sin = np.cos(self.roll), np.sin(self.roll)
        return np.array([[cos, sin], [-sin, cos]])

    def to_image(self, points: Array) -> Array:
        """Map (..., 2) points in units of the side to image pixels."""
        matrix = convert_like([*self.side * self.axes.T, self.centre], points)
        return transform_points(points - 0.5, matrix[:2], matrix[2])

    def from_image(self, pixels: Array) -> Array:
        matrix = convert_like([*self.axes / self.side, 0.5 - self.axes @ self.centre / self.side], pixels)
        return transform_points(pixels, matrix[:2], matrix[2])

    def crop_camera(self, camera: Camera, size: int) -> Camera:
        """Return the camera of an unrolled crop at `size` x `size`."""
        left, top = self.centre - self.side / 2
        return camera.crop(left, top, size / self.side, (size, size))

    def make_grid(self, size: int, device: torch.device) -> Tensor:
        """Return the (size, size, 2) image pixels under the crop's pixels."""
        return self.to_image(make_pixel_grid(size, size, device) / size)


@dataclass(frozen=True)
class ImageRegion:
    """A rectangle of a uint8 image, at a resolution that can be sampled without aliasing."""

    pixels: Tensor  # (1, C, h, w) uint8
    corner: np.ndarray  # (2,) image pixels
    scale: np.ndarray  # (2,) region pixels per image pixel

    @classmethod
    def from_bounds(cls, image: Tensor, low: np.ndarray, high: np.ndarray, scale: float) -> "ImageRegion":
        """The pixels from `low` to `high` with a margin, reduced by `scale` if that is below 1."""
        limits, margin = np.array([image.shape[3], image.shape[2]]), 2 / min(scale, 1)
        low = np.clip(np.floor(low - margin), 0, limits - 1).astype(int)
        high = np.clip(np.ceil(high + margin), low + 1, limits).astype(int)
        extent = np.maximum(np.round((high - low) * min(scale, 1)), 1).astype(int)
        region = image[..., low[1] : high[1], low[0] : high[0]]
        if scale < 1:
            region = reduce_image(region, *extent[::-1].tolist())
        return cls(region, low, extent / (high - low))

    @cached_property
    def color(self) -> Tensor:
        """(1, C, h, w) in 0..1."""
        return self.pixels.contiguous().float().mul_(1 / 255)

    def from_image(self, pixels: Tensor) -> Tensor:
        corner, scale = convert_like([self.corner, self.scale], pixels)
        return (pixels - corner) * scale

    def sample(self, pixels: Tensor, padding: str = "border") -> Tensor:
        """Read at (H, W, 2) image `pixels`, and return (1, C, H, W)."""
        return sample_image(self.color, self.from_image(pixels), "bicubic", padding).clamp_(0, 1)


def reduce_image(image: Tensor, height: int, width: int) -> Tensor:
    """Reduce a uint8 image without aliasing. Only the CPU has a uint8 kernel, which needs no float copy."""
    reduced = functional.interpolate(
        image if image.is_cpu else image.float(), (height, width), mode="bicubic", antialias=True
    )
    return reduced if image.is_cpu else reduced.round_().clamp_(0, 255).byte()


def crop_image(image: Tensor, crop: OrientedCrop, size: int) -> Tensor:
    """Return the (1, C, size, size) crop of a uint8 `image` in 0..1, black outside the image."""
    corners = crop.to_image(np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]))
    region = ImageRegion.from_bounds(image, corners.min(0), corners.max(0), size / crop.side)
    return region.sample(crop.make_grid(size, image.device), "zeros")
