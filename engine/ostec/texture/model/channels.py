"""A texture in a form in which it is nearly linear: seven channels over the left halves of the two skin tiles.

They are the skin's log lightness and two log chromas, the same for hair, and a blurred hair fraction. Mixing two
people's channels moves the hairline, where mixing their colors would only fade it. A channel is (2, S, S / 2).
"""

import numpy as np
import torch
from torch import Tensor

from ...head.model import HeadModel
from ...ops.arrays import convert_like, smoothstep
from ...ops.sampling import resize_image

# Model files of format 1 depend on these values.
SKIN, HAIR, HAIR_FRACTION = GROUPS = slice(0, 3), slice(3, 6), slice(6, 7)
REDUCTIONS = (1, 2, 2, 4, 8, 8, 2)  # of each channel, relative to the model's resolution
BLACK_LEVEL = 0.04  # added to sRGB before its logarithm
CHANNELS_FROM_LOGS = np.array([[0.3, 0.55, 0.15], [1, -1, 0], [0, 1, -1]])
LOGS_FROM_CHANNELS = np.linalg.inv(CHANNELS_FROM_LOGS)
HAIRLINE_RANGE = 0.25, 0.75  # of the blurred hair fraction, over which skin gives way to hair
MAP_SIZE = 256  # of the atlas from which regions are resized


def resize_channels(channels: Tensor, side: int) -> Tensor:
    """From (..., 2, S, S / 2) to (..., 2, side, side / 2)."""
    resized = resize_image(channels.flatten(0, -3)[None], side, side // 2)
    return resized.reshape(*channels.shape[:-2], side, side // 2)


def split_halves(maps: Tensor) -> Tensor:
    """From (1, C, S, 2S) to (2, C, 2, S, S / 2): the tiles' left halves, and their mirrored right halves."""
    left, right = maps[0].unflatten(2, (2, -1)).transpose(1, 2).chunk(2, 3)
    return torch.stack([left, right.flip(3)])


def join_halves(channels: Tensor) -> Tensor:
    """From (C, 2, S, S / 2) to symmetric (1, C, S, 2S) maps."""
    return torch.cat([channels[:, 0], channels[:, 0].flip(2), channels[:, 1], channels[:, 1].flip(2)], 2)[None]


def convert_map_to_channel(values: Tensor, side: int) -> Tensor:
    """Return the left halves of a (1, 1, S, 2S) map at `side`."""
    return resize_channels(split_halves(values)[0, 0], side)


def make_region_channel(head: HeadModel, name: str, side: int) -> Tensor:
    return convert_map_to_channel(head.get_map(name, MAP_SIZE), side).clamp(0, 1)


def decode_channels(channels: Tensor, hair_zone: Tensor) -> Tensor:
    """From the seven channels to (1, 4, S, 2S) maps of sRGB and the hair fraction, which is 0 outside `hair_zone`."""
    hair = smoothstep(*HAIRLINE_RANGE, channels[HAIR_FRACTION]) * hair_zone
    logs = torch.tensordot(convert_like(LOGS_FROM_CHANNELS, channels), channels[SKIN].lerp(channels[HAIR], hair), 1)
    return join_halves(torch.cat([logs.exp() - BLACK_LEVEL, hair]))


def pack_channels(channels: Tensor) -> Tensor:
    """From (7, 2, S, S / 2) to one vector, with each channel at its own size."""
    sides = (channels.shape[2] // reduction for reduction in REDUCTIONS)
    return torch.cat([resize_channels(one, side).flatten() for one, side in zip(channels, sides, strict=True)])


def unpack_channels(vectors: Tensor, resolution: int, side: int) -> Tensor:
    """From (..., D) to (..., 7, 2, side, side / 2)."""
    parts = zip(vectors.split(list_packed_lengths(resolution), -1), REDUCTIONS, strict=True)
    return torch.stack([resize_channels(part.unflatten(-1, (2, resolution // n, -1)), side) for part, n in parts], -4)


def list_packed_lengths(resolution: int) -> list[int]:
    return [(resolution // reduction) ** 2 for reduction in REDUCTIONS]


def measure_tone(head: HeadModel, vectors: Tensor, resolution: int) -> Tensor:
    """Return the cheeks' mean log lightness in (..., D) packed channels."""
    cheeks = make_region_channel(head, "cheeks", resolution).flatten()
    return vectors[..., : len(cheeks)] @ cheeks / cheeks.sum()
