"""An unattended batch of draft heads at 512 px, with bad files planted in it, killed once and resumed.

Usage: python benchmarks/batch.py [--count 200] [flags for `ostec complete`]
Exits with 1 if a head is lost or redone, a bad file goes unreported, or memory grows by more than 10%.
"""

import argparse
import hashlib
import json
import sys
import tempfile
from pathlib import Path

from command import EXAMPLE, OSTEC, make_photos, watch
from PIL import Image


def plant_bad_files(folder: Path, count: int) -> set[str]:
    names = [f"{count * share // 5:04}_{kind}.jpg" for share, kind in enumerate(("empty", "text", "cut", "wall"), 1)]
    for name, data in zip(names, (b"", b"not a photo", EXAMPLE.read_bytes()[:20_000]), strict=False):
        (folder / name).write_bytes(data)
    Image.new("RGB", (800, 600), "tan").save(folder / names[-1])
    (folder / "._0000.jpg").write_bytes(b"hidden, so passed over")
    return set(names)


def is_intact(folder: Path) -> bool:
    files = json.loads((folder / "result.json").read_bytes())["files"]
    return all(hashlib.sha256((folder / name).read_bytes()).hexdigest() == files[name]["sha256"] for name in files)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    arguments, flags = parser.parse_known_args()
    count = max(4, arguments.count)
    early = min(10, count - 1)
    with tempfile.TemporaryDirectory() as scratch:
        photos, out = Path(scratch, "photos"), Path(scratch, "out")
        make_photos(photos, count)
        bad = plant_bad_files(photos, count)
        command = [*OSTEC, "complete", photos, "-o", out, "--quality", "draft", "--size", 512, *flags]
        # The kill lands while a result is being written, and early, so that one process makes both measured heads.
        killed = watch(command, lambda lines: len(lines) > 2 or (len(lines) > 0 and any(out.glob(".*.ostec"))))
        kept = len(list(out.glob("[!.]*/result.json")))
        resumed = watch(command)
        report = json.loads((out / "report.json").read_bytes())
        intact = sum(is_intact(out / row["folder"]) for row in report["photos"] if row["folder"])
        failed = {row["photo"] for row in report["photos"] if row["error"]}
        litter = [path.name for path in out.glob(".*")]
    first, last = resumed.peaks[early - 1], resumed.peaks[len(resumed.lines) - 2]
    figures = {
        "heads": count,
        "kept_through_the_kill": kept,
        "skipped_on_resuming": report["skipped"],
        "intact": intact,
        "bad_files_reported": len(failed & bad),
        "seconds_a_head": round(resumed.seconds / report["done"], 2),
        f"peak_gb_at_head_{early}": round(first, 3),
        f"peak_gb_at_head_{count}": round(last, 3),
        "litter": litter,
    }
    print(json.dumps(figures, indent=1))
    resumed_well = killed.status != 0 and resumed.status == 1 and 0 < kept == report["skipped"] < early
    return 0 if resumed_well and intact == count and failed == bad and last <= 1.1 * first and not litter else 1


if __name__ == "__main__":
    sys.exit(main())
