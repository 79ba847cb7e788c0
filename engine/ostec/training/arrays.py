"""Image and mesh operations on (H, W, C) NumPy arrays, for labels and augmentation. The head model is on the CPU."""

import cv2
import numpy as np
import torch

from ..geometry.camera import Camera
from ..geometry.crop import OrientedCrop, crop_image
from ..head.model import HeadModel
from ..ops.color import download_image, upload_image
from ..transfer.surface import SurfacePoints, convert_to_tensor


def crop_array(pixels: np.ndarray, crop: OrientedCrop, size: int) -> np.ndarray:
    """As `crop_image`, from uint8 to uint8."""
    return download_image(crop_image(upload_image(pixels, torch.device("cpu")), crop, size))


def sample_array(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Read `image` at (H, W, 2) `pixels`, repeating its edge."""
    positions = np.subtract(pixels, 0.5, dtype=np.float32)
    return cv2.remap(image, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def blend_arrays(under: np.ndarray, over: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Blend two float32 images of one shape by the (H, W) `alpha` of the second."""
    alpha = alpha.astype(np.float32, copy=False)
    return np.asarray(cv2.blendLinear(over, under, alpha, 1 - alpha))


def quantize_array(values: np.ndarray) -> np.ndarray:
    """Convert from 0..1 to uint8, rounded and clipped."""
    return (255 * values + 0.5).clip(0, 255).astype(np.uint8)


def rasterize_head(model: HeadModel, vertices: np.ndarray, camera: Camera) -> SurfacePoints:
    return SurfacePoints.from_fragments(model.mesh.rasterize(convert_to_tensor(vertices), camera))
