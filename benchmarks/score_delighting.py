"""Score de-lighting: one head's base color must not depend on the light of its photo.

Usage: score_delighting.py RESULTS [--json]     (needs numpy and opencv)

RESULTS holds one result directory per photo of photos/relit, named SUBJECT__LIGHT. Each face_color.png is compared with
that of SUBJECT__uniform, over a fixed area from forehead to chin, at 128 px so that errors of the fit do not count.

psnr      after one gain per channel, with the mean skin brightness scaled to 0.6
worst     the lowest psnr
contrast  standard deviation over the mean, under uniform light. Flattening the skin raises psnr and lowers this
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
from data import read_bgr_image

SIZE = 128
ROWS, COLUMNS = np.mgrid[:SIZE, :SIZE] / SIZE
AREA = (np.hypot((COLUMNS - 0.5) / 0.33, (ROWS - 0.42) / 0.3) < 1) & (
    np.hypot((COLUMNS - 0.5) / 0.1, (ROWS - 0.56) / 0.045) > 1
)


def read_face_texels(directory: Path) -> np.ndarray:
    texels = (
        cv2.resize(read_bgr_image(directory / "face_color.png"), (SIZE, SIZE), interpolation=cv2.INTER_AREA)[AREA] / 255
    )
    return texels * 0.6 / texels.mean(0)


def score_results(results: Path) -> dict[str, float]:
    psnrs, contrasts = [], []
    for reference in sorted(results.glob("*__uniform")):
        expected = read_face_texels(reference)
        contrasts.append(expected.std() / expected.mean())
        others = set(results.glob(reference.name.replace("uniform", "*"))) - {reference}
        psnrs += [-10 * np.log10(np.mean((read_face_texels(other) - expected) ** 2)) for other in others]
    values = {"pairs": len(psnrs), "psnr": np.mean(psnrs), "worst": min(psnrs), "contrast": np.mean(contrasts)}
    return {name: round(float(value), 3) for name, value in values.items()}


if __name__ == "__main__":
    table = score_results(Path(sys.argv[1]))
    print(
        json.dumps(table) if "--json" in sys.argv else "\n".join(f"{name:10}{value}" for name, value in table.items())
    )
