"""Edited portraits against their controls: marks, make-up, eyes, light and exposure. Differences are CIEDE2000.

Usage: python benchmarks/cases.py DATA/cases/photos [OUTPUT_DIRECTORY]
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.color import deltaE_ciede2000, rgb2lab

import ostec
from ostec.head.model import HeadModel
from ostec.ops.color import upload_image
from ostec.ops.sampling import sample_image

SIZE = 512
MARKS = ("birthmark", "tattoo", "face_paint", "vitiligo", "heavy_makeup")


def measure_difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return deltaE_ciede2000(rgb2lab(a / 255), rgb2lab(b / 255))


def select_region(model: HeadModel, name: str) -> np.ndarray:
    return model.get_map(name, SIZE)[0, 0, :, :SIZE].numpy() > 0.5


def unwrap_photo(result: ostec.Result, pixels: np.ndarray) -> np.ndarray:
    """Return the face tile of `pixels` under the fit of `result`."""
    model, shot = result.fit.rig.model, result.fit.shots[0]
    points = model.get_atlas(SIZE).interpolate_points(model.mean.new_tensor(result.fit.vertices()))[:, :SIZE]
    return (
        sample_image(upload_image(pixels, model.device).float(), shot.camera.project(points)[0])[0]
        .permute(1, 2, 0)
        .numpy()
    )


def read_irises(result: ostec.Result) -> np.ndarray:
    radius = np.hypot(*np.indices((SIZE, SIZE)) / SIZE - 0.5)
    return np.stack(
        [result.textures[f"eye_{side}_color"][(radius > 0.05) & (radius < 0.1)].mean(0) for side in ("left", "right")]
    )


def compare_results(kind: str, edited: ostec.Result, control: ostec.Result) -> str:
    model, (color, expected) = control.fit.rig.model, (one.textures["face_color"] for one in (edited, control))
    if kind in MARKS:
        photos = (unwrap_photo(edited, one.fit.shots[0].source.photo.pixels) for one in (edited, control))
        in_photo, in_texture = measure_difference(*photos), measure_difference(color, expected)
        mark = (in_photo > 10) & (control.textures["face_seen"] > 0)
        other_side = mark[:, ::-1] & ~ndimage.binary_dilation(in_photo > 3, iterations=4)
        mirrored = f", other side {in_texture[other_side].mean():.1f}" if other_side.sum() > 100 else ""
        return f"{in_texture[mark].mean() / in_photo[mark].mean():.0%} kept{mirrored}"
    if kind in ("heterochromia", "red_eye"):
        return "irises {:.1f} and {:.1f}".format(*measure_difference(read_irises(edited), read_irises(control)))
    if kind == "surgical_mask":
        seen, features = (one.textures["face_seen"] > 0 for one in (edited, control))
        features &= select_region(model, "brows") | select_region(model, "eyelids")
        return f"{seen[features].mean():.0%} of brows and lids seen"
    left = np.arange(SIZE) < SIZE // 2
    cheeks = [select_region(model, "cheeks") & side for side in (left, ~left)]
    means = (np.stack([one[cheek].mean(0) for cheek in cheeks]) for one in (color, expected))
    return "cheeks {:.1f} and {:.1f}".format(*measure_difference(*means))


def main() -> None:
    @cache
    def complete_photo(path: Path) -> ostec.Result:
        result = ostec.complete(path, ostec.Settings(quality="draft", size=SIZE))
        for directory in sys.argv[2:]:
            Path(directory).mkdir(parents=True, exist_ok=True)
            Image.fromarray(result.textures["face_color"]).save(Path(directory, f"{path.stem}.png"))
        return result

    for path in sorted(Path(sys.argv[1]).glob("*.jpg")):
        kind, person = path.stem.split("__")
        if kind not in ("control", "anamorphic"):
            control = complete_photo(path.with_stem(f"control__{person}"))
            print(f"{kind:15}{compare_results(kind, complete_photo(path), control)}", flush=True)


if __name__ == "__main__":
    main()
