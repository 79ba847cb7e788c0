"""The cheeks' color under simulated casts and exposures, by skin tone.

Usage: python benchmarks/illuminant.py PHOTO...

Each cell is the mean and the worst CIEDE2000 between the texture of an altered photo and that of the unaltered one,
followed by the mean without the correction. "lightening" is the largest L* that the correction adds to an unaltered
photo, and "over photo" the largest by which an unaltered photo's texture is lighter than its cheeks.
"""

import sys
from collections import defaultdict

import numpy as np
import torch
from cases import measure_difference
from skimage.color import rgb2lab
from torch import Tensor

from ostec.io.photos import read_photo
from ostec.ops.color import decode_log, decode_srgb, encode_srgb
from ostec.ops.statistics import compute_mean
from ostec.perception.photo import AnnotatedImage, Photo
from ostec.pipeline import Engine
from ostec.settings import Settings
from ostec.texture.albedo import predict_albedo
from ostec.texture.layers import ATLAS_SIZE
from ostec.texture.samples import estimate_illuminant_gain, sample_regions
from ostec.texture.unwrap import unwrap_view

SETTINGS = Settings(method="plain")
GAINS = {
    "tungsten": (1.45, 0.92, 0.36),
    "shade": (0.7, 1.0, 1.6),
    "-2 stops": 0.25,
    "-4 stops": 1 / 16,
    "+1.5 stops": 2.83,
}
TONES = {"dark": 45, "medium": 62, "light": 101}  # upper limits of the cheeks' L*


@torch.no_grad()
def measure_cheeks(engine: Engine, pixels: np.ndarray) -> list[np.ndarray]:
    """Return the cheeks' sRGB bytes in the albedo with and without the correction, and in the photo."""
    models, (view,) = (
        engine.get_models(SETTINGS),
        engine.fit_head([AnnotatedImage(Photo(pixels))], SETTINGS).pose_views(),
    )
    texture, gain = (
        unwrap_view(models.head, view, ATLAS_SIZE),
        estimate_illuminant_gain(sample_regions(models.head, view), models.illuminant),
    )
    weights, colors = models.head.get_map("cheeks", ATLAS_SIZE) * (texture.view_cosine > 0.5), list[Tensor]()
    for log_gain in (gain, 0 * gain):
        estimate = predict_albedo(models.head, texture, log_gain, models.albedo)
        colors.append(decode_log(estimate.log_fill.lerp(estimate.log_delit, estimate.confidence) + estimate.log_tone))
    return [
        255 * compute_mean(color.clamp(0, 1), weights).flatten().cpu().numpy() for color in (*colors, texture.color)
    ]


def main() -> None:
    engine, rows, lightening = Engine(), defaultdict(list), defaultdict(list)
    for path in sys.argv[1:]:
        pixels = read_photo(path).pixels
        expected, uncorrected, photo = measure_cheeks(engine, pixels)
        lightness = rgb2lab(np.stack([expected, uncorrected, photo]) / 255)[:, 0]
        tone = next(name for name, limit in TONES.items() if lightness[2] < limit)
        lightening[tone].append(lightness[0] - lightness[1:])
        for name, gain in GAINS.items():
            altered = encode_srgb(decode_srgb(torch.from_numpy(pixels / 255)) * torch.tensor(gain)).clamp(0, 1)
            colors = measure_cheeks(engine, (255 * altered).round().byte().numpy())[:2]
            rows[tone, name].append([measure_difference(color, expected) for color in colors])
    print("| Tone | Photos |", " | ".join(GAINS), "| Lightening | Over photo |")
    for tone in filter(lightening.__contains__, TONES):
        cells = [
            f"{x[:, 0].mean():.1f}, {x[:, 0].max():.1f} ({x[:, 1].mean():.1f})"
            for x in (np.array(rows[tone, name]) for name in GAINS)
        ]
        print(
            f"| {tone} | {len(lightening[tone])} |",
            " | ".join(cells),
            "| {:.1f} | {:.1f} |".format(*np.max(lightening[tone], 0)),
        )


if __name__ == "__main__":
    main()
