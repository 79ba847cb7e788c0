"""Run a converted network, given as a list of operators, in PyTorch: batched and differentiable."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from .weights import read_metadata, read_weights, write_weights


def depth_to_space(x: Tensor, block: int) -> Tensor:
    """A block's pixels are outermost in the channels, where `pixel_shuffle` wants them innermost."""
    return F.pixel_shuffle(x.unflatten(1, (block**2, -1)).transpose(1, 2).flatten(1, 2), block)


def unpool_maxima(x: Tensor, indices: Tensor) -> Tensor:
    """As `max_unpool2d` by 2, whose first call takes a second to import SymPy."""
    batch, channels, height, width = x.shape
    flat = x.new_zeros(batch, channels, 4 * height * width).scatter(2, indices.flatten(2), x.flatten(2))
    return flat.view(batch, channels, 2 * height, 2 * width).contiguous(memory_format=torch.channels_last)


# Images are (B, C, H, W).
OPERATORS: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "concatenate": lambda *parts, dim: torch.cat(parts, dim),
    "conv": F.conv2d,
    "conv_transpose": F.conv_transpose2d,
    "depth_to_space": depth_to_space,
    "divide": torch.div,
    "flatten": lambda x: x.flatten(1),
    "global_average": lambda x: x.mean((2, 3), keepdim=True),
    "hard_swish": F.hardswish,
    "identity": lambda x: x,
    "linear": F.linear,
    "matmul": torch.matmul,
    "max_pool": F.max_pool2d,
    "max_pool_indices": lambda x: F.max_pool2d(x, 2, return_indices=True)[1],
    "max_unpool": unpool_maxima,
    "multiply": torch.mul,
    "pad": F.pad,
    "prelu": F.prelu,
    "relu": F.relu,
    "reshape_pixels": lambda x, shape: x.permute(0, 2, 3, 1).reshape(len(x), *shape),
    "resize": lambda x, size: F.interpolate(x, size, mode="bilinear"),
    "scale_channels": lambda x, gain, bias: torch.addcmul(bias, x.movedim(1, -1), gain).movedim(-1, 1),
    "sigmoid": torch.sigmoid,
    "subtract": torch.sub,
}


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    output: str
    options: dict[str, Any]


@dataclass(frozen=True)
class Graph:
    input: str
    outputs: list[str]
    nodes: list[Node]
    constants: dict[str, Tensor]

    def __call__(self, image: Tensor) -> list[Tensor]:
        values = {**self.constants, self.input: image.contiguous(memory_format=torch.channels_last)}
        for operator, inputs, output, options in self.nodes:
            values[output] = OPERATORS[operator](*(values[name] for name in inputs), **options)
        return [values[name] for name in self.outputs]

    def to(self, device: torch.device | str, dtype: torch.dtype = torch.float32) -> Self:
        def moved(tensor: Tensor) -> Tensor:
            layout = torch.channels_last if tensor.ndim == 4 else torch.contiguous_format
            return tensor.to(device, dtype, memory_format=layout)

        return replace(self, constants={name: moved(tensor) for name, tensor in self.constants.items()})

    def write(self, path: Path) -> None:
        layout = json.dumps([self.input, self.outputs, self.nodes], separators=(",", ":"))
        write_weights(path, self.constants, metadata={"graph": layout})

    @classmethod
    def read(cls, path: Path) -> Self:
        constants = read_weights(path)
        first, outputs, nodes = json.loads(read_metadata(path)["graph"])
        return cls(first, outputs, [Node(*node) for node in nodes], constants)
