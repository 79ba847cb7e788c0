"""VGG-16 as far as conv3_3, for the perceptual loss (OSTeC Eq. 10)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..assets import ASSETS
from .weights import read_weights

FILE = ASSETS / "vgg" / "vgg16_to_conv3_3.safetensors"
LAYERS, POOLED = (0, 2, 5, 7, 10, 12, 14), (2, 7)
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's


class Vgg:
    file = FILE

    def __init__(self, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32) -> None:
        tensors = read_weights(self.file)
        self.dtype = dtype
        self.layers = {
            index: (
                tensors[f"features.{index}.weight"].to(device, dtype, memory_format=torch.channels_last),
                tensors[f"features.{index}.bias"].to(device, dtype),
            )
            for index in LAYERS
        }
        mean, deviation = torch.tensor([MEAN, DEVIATION], device=device)[..., None, None]
        self.gain, self.offset = 0.5 / deviation, (0.5 - mean) / deviation

    def __call__(self, image: Tensor) -> Tensor:
        """From (B, 3, H, W) in -1..1 to (B, 256, H / 4, W / 4) features after the ReLU, in `dtype`."""
        x = torch.addcmul(self.offset, image, self.gain).to(self.dtype, memory_format=torch.channels_last)
        for index, layer in self.layers.items():
            x = F.conv2d(x, *layer, padding=1)
            x = F.relu_(F.max_pool2d(x, 2) if index in POOLED else x)  # the two commute, and this order is cheaper
        return x
