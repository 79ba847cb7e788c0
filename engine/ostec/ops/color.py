"""Color encodings. Color is sRGB from 0 to 1 unless a name says otherwise."""

import numpy as np
import torch
from torch import Tensor

BLACK_LEVEL = 0.03  # added to sRGB before its logarithm
SRGB_KNEE = 0.04045  # where the linear segment ends


def encode_log(color: Tensor) -> Tensor:
    return (color.clamp(min=0) + BLACK_LEVEL).log_()


def decode_log(log_color: Tensor) -> Tensor:
    return log_color.exp() - BLACK_LEVEL


def decode_srgb(color: Tensor) -> Tensor:
    """Return linear light."""
    # Each segment is evaluated on its own range, as `where` and `pow` are slow on the CPU.
    curve = (((color.clamp(min=SRGB_KNEE) + 0.055) / 1.055).log() * 2.4).exp()
    return curve + (color - SRGB_KNEE).clamp(max=0) / 12.92


def encode_srgb(linear: Tensor) -> Tensor:
    curve = (linear.clamp(min=SRGB_KNEE / 12.92).log() / 2.4).exp()
    return (12.92 * linear - SRGB_KNEE).clamp(max=0).add(curve, alpha=1.055) - 0.055


def compute_luma(color: Tensor) -> Tensor:
    """Return the (B, 1, H, W) Rec. 601 luma."""
    return (0.299 * color[:, :1]).add_(color[:, 1:2], alpha=0.587).add_(color[:, 2:3], alpha=0.114)


def remove_color(image: Tensor) -> Tensor:
    """Return the luma of a uint8 `image` in all three color channels, with any alpha."""
    return torch.cat([compute_luma(image).round_().byte().expand(-1, 3, -1, -1), image[:, 3:]], 1)


def quantize_image(image: Tensor) -> Tensor:
    """Convert from 0..1 to uint8, rounded and clipped."""
    return (255 * image).add_(0.5).clamp_(0, 255).short().byte()  # the CPU vectorizes each of these casts


def download_image(image: Tensor) -> np.ndarray:
    """Convert a (1, C, H, W) image, uint8 or in 0..1, to a uint8 (H, W, C) array, or (H, W) for one channel."""
    channels = (image if image.dtype == torch.uint8 else quantize_image(image))[0]
    return (channels[0] if len(channels) == 1 else torch.stack(channels.unbind(), -1)).cpu().numpy()


def upload_image(pixels: np.ndarray, device: torch.device) -> Tensor:
    """Convert a uint8 (H, W) or (H, W, C) array to a uint8 (1, C, H, W) tensor. On the CPU they share memory."""
    return torch.from_numpy(np.require(np.atleast_3d(pixels), None, ("C", "W")))[None].to(device).permute(0, 3, 1, 2)
