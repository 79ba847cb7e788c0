"""What a 48-megapixel photo costs over a 2-megapixel one, saved as phones do: on its side, with a colour profile.

Usage: python benchmarks/large_photo.py [--suffix jpg|heic] [flags for `ostec complete`]
Exits with 1 if that is more than 3 s or 1 GB.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pillow_heif
from command import EXAMPLE, OSTEC, watch
from PIL import ExifTags, Image, ImageCms

SIZES = {"warm_up": (600, 800), "2_megapixels": (1224, 1632), "48_megapixels": (6000, 8000)}


def save_as_a_phone(path: Path, size: tuple[int, int]) -> None:
    pixels = np.asarray(Image.open(EXAMPLE).resize(size, box=(128, 0, 896, 1024)))
    grain = np.random.default_rng(0).integers(0, 6, (*pixels.shape[:2], 1), np.uint8)  # smooth files decode too fast
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    image = Image.fromarray(np.rot90(np.minimum(pixels, 250) + grain))
    image.save(path, exif=exif.tobytes(), icc_profile=profile, quality=92 if path.suffix == ".jpg" else 45)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suffix", choices=("jpg", "heic"), default="jpg")
    arguments, flags = parser.parse_known_args()
    pillow_heif.register_heif_opener(grid_tile_size=512)  # phones store tiles, which decode side by side
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, size in SIZES.items():
            photo = Path(scratch, f"{name}.{arguments.suffix}")
            save_as_a_phone(photo, size)
            run = watch([*OSTEC, "complete", photo, "-o", scratch, *flags])
            if run.status:
                return 1
            figures[name] = {
                "file_mb": round(photo.stat().st_size / 1e6, 1),
                "seconds": round(run.seconds, 2),
                "cpu_seconds": round(run.cpu_seconds, 2),
                "read_seconds": round(
                    json.loads(Path(scratch, name, "result.json").read_bytes())["seconds"]["read"], 2
                ),
                "peak_gb": round(max(run.peaks), 2),
            }
    _, small, large = figures.values()
    extra = {key: round(large[key] - small[key], 2) for key in ("seconds", "cpu_seconds", "peak_gb")}
    print(json.dumps(figures | {"extra": extra}, indent=1))
    return 0 if extra["seconds"] <= 3 and extra["peak_gb"] <= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
