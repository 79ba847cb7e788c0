"""The embedded landmark network: points on the head model to full profile, and what each pixel shows.

A ResNet-18 with one attention layer for context. Each point is the mean of a heat map, and the features under that
map give its fine offset and its standard deviation.
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..assets import ASSETS
from .interfaces import HeatmapFilter
from .weights import SkipInitialization

LANDMARKS_FILE = ASSETS / "landmarks" / "landmarks.safetensors"
SIZE, SPAN = 224, 0.32
WIDTH = 128


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    """Named as in torchvision, so that ImageNet's weights load."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = _convolution(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = _convolution(outputs, outputs, 3)
        self.downsample = _convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.downsample(x) + self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))).relu_()


class LandmarkNetwork(nn.Module):
    size, span = SIZE, SPAN

    def __init__(self, vertices: np.ndarray) -> None:
        super().__init__()
        self.vertices = vertices
        self.conv1, self.bn1 = _convolution(3, 64, 7, 2)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(*(_Block(a, b) for a, b in pairwise(widths)))
            for widths in ((64, 64, 64), (64, 128, 128), (128, 256, 256), (256, 512))
        )
        self.tokens, self.places = nn.Conv2d(512, 256, 1), nn.Parameter(0.02 * torch.randn((SIZE // 32) ** 2, 256))
        self.context = nn.TransformerEncoderLayer(256, 8, 512, 0.0, batch_first=True, norm_first=True)
        self.merge16 = nn.Sequential(*_convolution(512, 256, 1), nn.ReLU(True), *_convolution(256, WIDTH, 3))
        self.merge8 = nn.Sequential(*_convolution(128 + WIDTH, WIDTH, 1), nn.ReLU(True), _Block(WIDTH, WIDTH))
        self.heat = nn.Linear(WIDTH, len(vertices), bias=False)
        self.fine = nn.Parameter(torch.zeros(len(vertices), WIDTH + 1, 3))
        self.narrow = nn.Conv2d(WIDTH, 32, 1)
        self.merge4 = nn.Sequential(*_convolution(96, 32, 3), nn.ReLU(True), nn.Conv2d(32, 16, 3, padding=1))
        self.whiskers = nn.Conv2d(WIDTH, 1, 3, padding=1)
        cells = (torch.arange(SIZE // 8) + 0.5) / (SIZE // 8)
        self.cells: Tensor
        self.register_buffer("cells", torch.cartesian_prod(cells, cells).flip(1), persistent=False)

    @classmethod
    def load(cls, tensors: Mapping[str, Tensor], device: torch.device) -> "LandmarkNetwork":
        with SkipInitialization():
            network = cls((tensors["vertices"] @ torch.tensor([256.0, 1.0])).int().numpy())
        # A network trained before release 0.3 has no layer for whiskers, and finds none.
        shaven = {"whiskers.weight": torch.zeros_like(network.whiskers.weight), "whiskers.bias": torch.tensor([-3.0])}
        network.load_state_dict(shaven | {name: tensor for name, tensor in tensors.items() if name != "vertices"})
        return network.eval().requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def tensors(self) -> dict[str, Tensor]:
        """What `load` takes. Vertex numbers are split into bytes, which half precision holds exactly."""
        state = {name: tensor.cpu() for name, tensor in self.state_dict().items() if tensor.is_floating_point()}
        return state | {"vertices": torch.from_numpy(np.column_stack(np.divmod(self.vertices, 256))).float()}

    def forward(self, crops: Tensor, heatmap_filter: HeatmapFilter | None = None) -> tuple[Tensor, Tensor]:
        """As `interfaces.Landmarker`."""
        return self._points(self._features(crops)[1], heatmap_filter)

    def segment(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Points, deviations, and two maps of logits.

        (B, 4, SIZE / 2, SIZE / 2) are of backdrop, skin, hair and other, and (B, 1, SIZE / 8, SIZE / 8) of facial hair.
        """
        fine, features = self._features(crops)
        logits = functional.pixel_shuffle(self.merge4(_beside(fine, self.narrow(features))), 2)
        return *self._points(features), logits.float(), self.whiskers(features).float()

    def _features(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        x = ((crops - 0.45) / 0.225).contiguous(memory_format=torch.channels_last)
        at4 = self.layer1(functional.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1))
        at8 = self.layer2(at4)
        at16 = self.layer3(at8)
        tokens = self.tokens(self.layer4(at16))
        context = self.context(tokens.flatten(2).mT + self.places).mT.reshape(tokens.shape).to(tokens.dtype)
        return at4, self.merge8(_beside(at8, self.merge16(_beside(at16, context))))

    def _points(self, features: Tensor, heatmap_filter: HeatmapFilter | None = None) -> tuple[Tensor, Tensor]:
        features = features.flatten(2).mT
        logits = (self.heat.weight @ features.mT).float()
        if heatmap_filter:
            logits = torch.stack([heatmap_filter(maps, SPAN * (self.cells - 0.5)) for maps in logits])
        heat = logits.softmax(2)
        under = functional.pad(heat @ features, (0, 1), value=1.0)
        with torch.autocast(heat.device.type, enabled=False):
            fine = torch.einsum("bnc,nco->bno", under.float(), self.fine)
            return heat @ self.cells + 0.02 * fine[..., :2], 0.01 * fine[..., 2].clamp(-4, 4).exp()


def _beside(fine: Tensor, coarse: Tensor) -> Tensor:
    return torch.cat([fine, functional.interpolate(coarse, scale_factor=2).to(fine.dtype)], 1)
