"""Faults of exposure and white balance, applied to the region samples of photos that have none."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...networks.illuminant import REGIONS
from ...ops.color import compute_luma, decode_srgb, encode_srgb
from ...ops.statistics import select_quantile_band
from ..albedo.augmentation import AugmentationSampler

SKIN, SCLERA, TEETH, IRIS, HAIR, CLOTHES, BACKGROUND, FRAME = map(
    REGIONS.index, ("skin", "sclera", "teeth", "iris", "hair", "clothes", "background", "frame")
)
EXPOSURE_FAULT_PROBABILITY, CAST_PROBABILITY = 0.3, 0.3
UNDEREXPOSURE_STOPS, OVEREXPOSURE_STOPS = (1.3, 5.0), (1.0, 2.6)
TONE_BAND = 0.5, 0.85  # quantiles of the skin's luma: well lit, but short of the highlights
WARM_AXIS = (0.45, 0.0, -0.85)  # log linear RGB of tungsten light under a daylight white balance


@dataclass(frozen=True)
class SimulatedBatch:
    colors: Tensor  # (B, 3, regions, N)
    weights: Tensor  # (B, regions, N)
    log_gain: Tensor  # (B, 3) that restores the skin's tone
    faults: Tensor  # (B, 2) 1 for a wrong exposure, and for a cast


class FaultSimulator:
    def __init__(self, colors: Tensor, weights: Tensor, batch_size: int) -> None:
        self.linear, self.weights, self.batch_size = decode_srgb(colors), weights, batch_size
        self.random = AugmentationSampler(batch_size, colors.device)

    def draw_batch(self) -> SimulatedBatch:
        random, (linear, weights) = self.random, self._draw_scenes()
        is_exposed_wrongly, has_cast = (
            random.draw_flags(EXPOSURE_FAULT_PROBABILITY),
            random.draw_flags(CAST_PROBABILITY),
        )
        stops = (-random.draw_uniform(*UNDEREXPOSURE_STOPS)).lerp(
            random.draw_uniform(*OVEREXPOSURE_STOPS), random.draw_flags(0.3)
        )
        warmth = random.draw_uniform(0.45, 1.8).lerp(-random.draw_uniform(0.45, 1.0), random.draw_flags(0.25))
        cast = warmth * linear.new_tensor(WARM_AXIS).view(1, 3, 1, 1) + random.draw_normal(0.06, 3)
        cast = cast.lerp(random.draw_normal(0.45, 3), random.draw_flags(0.15))
        # A camera meters by luma, or protects the strongest channel from clipping.
        metered = compute_luma(cast.exp()).log().lerp(cast.amax(1, True), random.draw_uniform(0, 1))
        cast = has_cast * (cast - metered + random.draw_normal(0.12))
        exposed = linear * (cast.exp() * 2 ** (is_exposed_wrongly * stops))
        # Against the light, only the person is underexposed. Where a camera clips, its curve may have a shoulder.
        is_backlit = is_exposed_wrongly * (stops < 0) * random.draw_flags(0.3)
        exposed[:, :, BACKGROUND:] += is_backlit * random.draw_uniform(0.2, 1.5) * random.draw_uniform(0.85, 1.15, 3)
        is_bright = is_exposed_wrongly * (stops > 0) * random.draw_flags(0.5)
        exposed = exposed.lerp(exposed / (1 + exposed**4) ** 0.25, is_bright)
        colors = encode_srgb(self._compose_frame(exposed))
        colors = (colors + 0.02 * random.draw_uniform(0, 1) ** 3 * torch.randn_like(colors)).clamp(0, 1)
        log_gain = measure_log_tone(linear.clamp(max=1), weights) - measure_log_tone(decode_srgb(colors), weights)
        return SimulatedBatch(colors, weights, log_gain, torch.cat([is_exposed_wrongly, has_cast], 1).flatten(1))

    def _draw_scenes(self) -> tuple[Tensor, Tensor]:
        """Return well exposed people, with other surroundings, darker skin or no color, so none is memorized."""
        own, other = torch.randint(len(self.linear), (2, self.batch_size), device=self.linear.device)
        random, linear, weights = self.random, self.linear[own], self.weights[own]
        for region in (HAIR, CLOTHES, BACKGROUND):
            rows, is_swapped = slice(region, region + 1), random.draw_flags(0.4)
            linear[:, :, rows] = linear[:, :, rows].lerp(self.linear[other.roll(region), :, rows], is_swapped)
            weights[:, rows] = weights[:, rows].lerp(self.weights[other.roll(region), rows], is_swapped[:, 0])
            if region != HAIR:
                tint = -(random.draw_uniform(0, 2.2) ** 2) * random.draw_flags(0.7) + random.draw_normal(
                    0.6, 3
                ) * random.draw_flags(0.6)
                linear[:, :, rows] = (linear[:, :, rows] * (tint * random.draw_flags(0.6)).exp()).clamp(max=1)
        # More melanin darkens the skin, but not the sclera or the teeth.
        headroom = (measure_log_tone(linear, weights)[:, 1].view(-1, 1, 1, 1) + 3.2).clamp(min=0)
        melanin = (
            random.draw_flags(0.3)
            * random.draw_uniform(0, 1)
            * headroom
            * linear.new_tensor([0.85, 1, 1.05]).view(1, 3, 1, 1)
        )
        linear[:, :, SKIN : SKIN + 1] *= (random.draw_normal(0.04, 3) - melanin).exp()
        for region in (SCLERA, TEETH, IRIS):
            linear[:, :, region : region + 1] *= (random.draw_normal(0.15) + random.draw_normal(0.03, 3)).exp()
            # Make-up spills into these small regions.
            linear[:, :, region : region + 1] *= (random.draw_flags(0.08) * random.draw_normal(0.4, 3)).exp()
            weights[:, region : region + 1] *= 1 - random.draw_flags(0.08)[:, 0]
        linear = linear * (random.draw_normal(0.12) + random.draw_normal(0.025, 3)).exp()
        return linear.lerp(compute_luma(linear), random.draw_flags(0.04)), weights

    def _compose_frame(self, linear: Tensor) -> Tensor:
        """Make the frame's samples a random mixture of its own and of the other regions', as another framing would."""
        odds = torch.rand(self.batch_size, len(REGIONS), device=linear.device) * linear.new_tensor(
            [1, 0, 0, 0, 0.3, 0.5, 3, 2]
        )
        sources = torch.multinomial(odds, linear.shape[3], replacement=True)[:, None, None].expand(-1, 3, -1, -1)
        return torch.cat([linear[:, :, :FRAME], linear.gather(2, sources)], 2)


def measure_log_tone(linear: Tensor, weights: Tensor) -> Tensor:
    """Return the (B, 3) log color of the well lit skin in (B, 3, regions, N) `linear` samples."""
    band = select_quantile_band(compute_luma(linear)[:, 0, SKIN], weights[:, SKIN] + 1e-6, *TONE_BAND)[:, None]
    return ((linear[:, :, SKIN] * band).sum(2) / band.sum(2) + 1e-4).log()
