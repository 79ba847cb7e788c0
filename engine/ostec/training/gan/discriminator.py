"""StyleGAN2's residual discriminator, with average pooling in place of its filtered strides."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ...networks.stylegan import GAIN, activate, dense

GROUP_SIZE = 4  # images whose standard deviation the last layers get, so that they detect mode collapse
LANES = 8  # tensor cores want channels in multiples of this


def make_discriminator_layout(widths: Sequence[int]) -> dict[str, tuple[int, ...]]:
    """Names and shapes, for the generator's `widths` from 4 px up."""
    deepest = widths[0]
    weights: dict[str, tuple[int, ...]] = {"first": (widths[-1], LANES, 1, 1)}
    for level in range(1, len(widths)):
        fine, coarse = widths[level], widths[level - 1]
        weights[f"b{4 << level}.conv0"] = fine, fine, 3, 3
        weights[f"b{4 << level}.conv1"] = coarse, fine, 3, 3
        weights[f"b{4 << level}.skip"] = coarse, fine, 1, 1
    weights |= {"last": (deepest, deepest + LANES, 3, 3), "fc": (deepest, deepest * 16), "out": (1, deepest)}
    biases = {f"{name}.bias": shape[:1] for name, shape in weights.items()}
    return {f"{name}.weight": shape for name, shape in weights.items()} | biases


def run_discriminator(tensors: Mapping[str, Tensor], images: Tensor, dtype: torch.dtype) -> Tensor:
    """From (B, 3, S, S) to (B, 1) logits of being real."""

    def conv(x: Tensor, name: str) -> Tensor:
        weight, bias = (tensor.to(dtype) for tensor in dense(tensors, name))
        return F.conv2d(x.to(dtype, memory_format=torch.channels_last), weight, bias, padding=weight.shape[-1] // 2)

    x = activate(conv(F.pad(images, (0, 0, 0, 0, 0, LANES - 3)), "first"))
    while (side := x.shape[-1]) > 4:
        inner = activate(conv(F.avg_pool2d(activate(conv(x, f"b{side}.conv0")), 2), f"b{side}.conv1"))
        x = (inner + conv(F.avg_pool2d(x, 2), f"b{side}.skip")) / GAIN
    groups = x.float().reshape(len(x) // GROUP_SIZE, GROUP_SIZE, LANES, -1)
    deviation = (groups.var(1, correction=0, keepdim=True) + 1e-8).sqrt().mean(3)
    deviation = deviation[..., None, None].expand(-1, GROUP_SIZE, -1, 4, 4).flatten(0, 1)
    x = activate(conv(torch.cat([x, deviation.to(dtype)], 1), "last"))
    return F.linear(activate(F.linear(x.float().flatten(1), *dense(tensors, "fc"))), *dense(tensors, "out"))
