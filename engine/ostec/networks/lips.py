"""The lip network: the outer and inner edges of both lips, from a close-up of the mouth.

MediaPipe's face mesh looks for bright teeth. It parts full lips that are shut, and all but shuts a mouth that shows a
tongue or dim teeth.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..assets import ASSETS
from .weights import read_weights

LIPS_FILE = ASSETS / "lips" / "lips.safetensors"
SIZE, SPAN = 96, 0.096  # pixels and metres
EDGES, POINTS = 4, 11  # from the top down, each from corner to corner
WIDTHS = (16, 40, 64, 96)


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True))


class LipNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = _convolution(3, WIDTHS[0], 2)
        self.down = nn.ModuleList(nn.Sequential(_convolution(a, b, 2), _convolution(b, b)) for a, b in pairwise(WIDTHS))
        self.up = nn.ModuleList(_convolution(a + b, a) for a, b in pairwise(WIDTHS[1:]))
        self.heat = nn.Conv2d(WIDTHS[1], EDGES * POINTS, 3, padding=1, bias=False)
        cells = (torch.arange(SIZE // 4) + 0.5) / (SIZE // 4)
        self.cells: Tensor
        self.register_buffer("cells", torch.cartesian_prod(cells, cells).flip(1), persistent=False)

    @classmethod
    def load(cls, device: torch.device) -> "LipNetwork":
        network = cls()
        network.load_state_dict(read_weights(LIPS_FILE))
        return network.eval().requires_grad_(False).to(device)

    def forward(self, crops: Tensor) -> Tensor:
        """From (B, 3, SIZE, SIZE) sRGB in 0..1 to (B, EDGES, POINTS, 2) in units of the side."""
        x = (crops + 0.04).log()
        levels = [self.first((x - x.mean((1, 2, 3), True)).contiguous(memory_format=torch.channels_last))]
        for down in self.down:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for up in reversed(self.up):
            x = up(torch.cat([levels.pop(), functional.interpolate(x, scale_factor=2)], 1))
        heat = self.heat(x).float().flatten(2).softmax(2)
        with torch.autocast(heat.device.type, enabled=False):
            return (heat @ self.cells).unflatten(1, (EDGES, POINTS))
