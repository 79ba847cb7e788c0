"""What one head from sixteen 12-megapixel photos costs, from a cold start.

Usage: python benchmarks/many_photos.py [flags for `ostec complete`]
Exits with 1 if the head takes more than 20 s or 2 GB.
"""

import json
import sys
import tempfile
from pathlib import Path

from command import OSTEC, watch
from large_photo import save_as_a_phone

PHOTO_COUNT, WIDTH, HEIGHT = 16, 3000, 4000


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        photos = [Path(scratch, f"{index}.jpg") for index in range(PHOTO_COUNT)]
        for index, photo in enumerate(photos):
            save_as_a_phone(photo, (WIDTH + index, HEIGHT))
        run = watch([*OSTEC, "complete", *photos, "--one-person", "-o", scratch, *sys.argv[1:]])
        if run.status:
            return 1
        seconds = json.loads(Path(scratch, "0", "result.json").read_bytes())["seconds"]
    print(json.dumps({"seconds": seconds, "peak_gb": max(run.peaks)}, indent=1))
    return 0 if seconds["total"] <= 20 and max(run.peaks) <= 2 else 1


if __name__ == "__main__":
    sys.exit(main())
