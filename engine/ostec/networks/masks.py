"""MediaPipe's person and hair segmenters. Both map (B, 3, size, size) RGB to (B, 1, size, size) logits."""

import torch
from torch import Tensor
from torch.nn import functional

from ..assets import ASSETS
from .graph import Graph

PERSON_FILE, HAIR_FILE = (ASSETS / "mediapipe" / f"{name}_mask.safetensors" for name in ("person", "hair"))


class PersonSegmenter:
    size = 256

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.graph = Graph.read(PERSON_FILE).to(device)

    def __call__(self, crops: Tensor) -> Tensor:
        return self.graph(crops)[0].logit(0.01)


class HairSegmenter:
    size = 512

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.graph = Graph.read(HAIR_FILE).to(device)

    def __call__(self, crops: Tensor) -> Tensor:
        previous_frame_padding = (0, 0, 0, 0, 0, 1)
        return self.graph(functional.pad(crops, previous_frame_padding))[0].diff(dim=1)
