"""The start of a projection for a generator that has no encoder: the sample that is most like the view."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..progress import Progress, ignore_progress
from .stylegan import Generator

SIDE = 32  # samples are compared at this size, which shows pose and colour
TRUNCATION = 0.7


class LatentBank:
    """Called like an `Encoder`. It draws `number` samples when it is made, the average face among them."""

    def __init__(self, generator: Generator, number: int | None = None, progress: Progress = ignore_progress) -> None:
        number = number or (512 if generator.w_avg.is_cuda else 48)
        self.num_ws = generator.num_ws
        self.offsets = F.pad(TRUNCATION * (generator.sample(number - 1, seed=0) - generator.w_avg), (0, 0, 1, 0))
        pictures: list[Tensor] = []
        for offset in self.offsets.split(1):
            progress("sample", len(pictures), number)
            pictures.append(F.adaptive_avg_pool2d(generator(generator.spread(generator.w_avg + offset)), SIDE))
        self.pictures = torch.cat(pictures)

    def __call__(self, image: Tensor, mask: Tensor) -> Tensor:
        """From (B, 3, H, W) in -1..1 and its (B, 1, H, W) known part to (B, num_ws, w_dim) offsets from w_avg."""
        known, weight = (F.adaptive_avg_pool2d(x, SIDE)[:, None] for x in (image * mask, mask.float()))
        errors = (self.pictures * weight - known).square().sum((2, 3, 4))
        return self.offsets[errors.argmin(1), None].repeat(1, self.num_ws, 1)
