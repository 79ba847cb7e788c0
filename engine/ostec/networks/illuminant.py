"""The illuminant network: from the colors of a photo's regions to a correction of exposure and white balance."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from ..assets import ASSETS
from ..ops.arrays import smoothstep
from ..ops.color import compute_luma, encode_log

ILLUMINANT_FILE = ASSETS / "illuminant" / "illuminant.safetensors"
REGIONS = ("skin", "sclera", "teeth", "iris", "hair", "clothes", "background", "frame")
QUANTILES = (0.0, 0.1, 0.4, 0.75, 0.95, 1.0)  # of luma: the edges of the bands whose mean colors describe a region
MEMBER_COUNT, WIDTH = 4, 96  # of the ensemble, and of its hidden layers
# Of the probability of a fault, over which its correction fades in. Lightening dark skin by mistake is the worse error.
EXPOSURE_GATE, CAST_GATE = (0.85, 0.98), (0.6, 0.9)


@dataclass(frozen=True)
class IlluminantPrediction:
    """For each of M ensemble members. Gains are natural logarithms of factors on linear light."""

    exposure_gain: Tensor  # (M, B, 1) the mean over the channels, if there is a fault
    color_gain: Tensor  # (M, B, 3) the rest, with mean 0
    logits: Tensor  # (M, B, 2) that the exposure is wrong, and that there is a cast

    def compute_log_gain(self) -> Tensor:
        """Return the (B, 3) correction, which is exactly 0 for a photo that is probably right as it is."""
        exposure, cast = self.logits.sigmoid().mean(0).unbind(1)
        gates = torch.stack([smoothstep(*EXPOSURE_GATE, exposure), smoothstep(*CAST_GATE, cast)], 1)
        color = gates.amax(1, True) * self.color_gain.mean(0)
        # A cast alone is corrected between constant luma and a constant strongest channel, which bounds the lightening.
        exposure_gain, neutral = self.exposure_gain.mean(0), -compute_luma(color[..., None, None])[:, 0, 0]
        return color + exposure_gain.clamp(neutral, -color.amin(1, True)).lerp(exposure_gain, gates[:, :1])


def describe_regions(colors: Tensor, weights: Tensor) -> Tensor:
    """From (B, 3, regions, N) sRGB samples and their (B, regions, N) `weights` to (B, F) features."""
    order = compute_luma(colors)[:, 0].argsort(2)
    log_colors, weights = encode_log(colors).gather(3, order[:, None].expand_as(colors)), weights.gather(2, order)
    totals = weights.sum(2, True)
    ends, fractions = weights.cumsum(2) / (totals + 1e-6), weights / (totals + 1e-6)
    bands = [
        (ends.clamp(low, high) - (ends - fractions).clamp(low, high)) / (high - low)
        for low, high in pairwise(QUANTILES)
    ]
    red, green, blue = torch.einsum("bcrn,kbrn->cbrk", log_colors, torch.stack(bands))
    presence = (totals / 30).clamp(max=1)
    features = torch.cat([green + 1, 4 * (red - green), 4 * (blue - green), torch.ones_like(presence)], 2)
    return (features * presence).flatten(1)


class IlluminantNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = len(REGIONS) * (3 * len(QUANTILES) - 2), WIDTH, WIDTH, WIDTH
        self.members = nn.ModuleList(
            nn.Sequential(
                *(layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.SiLU())), nn.Linear(WIDTH, 6)
            )
            for _ in range(MEMBER_COUNT)
        )

    @classmethod
    def load(cls, tensors: Mapping[str, Tensor], device: torch.device) -> "IlluminantNetwork":
        network = cls()
        network.load_state_dict(tensors)
        return network.eval().requires_grad_(False).to(device)

    def forward(self, features: Tensor) -> IlluminantPrediction:
        exposure, color, logits = torch.stack([member(features) for member in self.members]).split([1, 3, 2], 2)
        return IlluminantPrediction(exposure, color - color.mean(2, True), logits)
