"""What each interface adds to the engine's own stages, on one photo and on twenty.

Usage: python benchmarks/overhead.py [--count 20] [--quality draft] [--size 512]
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from command import OSTEC, make_photos, watch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import build

API = """
import pathlib, sys, ostec
for photo in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    ostec.complete(photo, ostec.Settings(quality=sys.argv[3], size=int(sys.argv[4]))).save(sys.argv[2])
"""
# The operator behind Make Head. It keeps no result folder, so the stages' times are saved on their way in.
PANEL = """
import pathlib, shutil, sys, bpy
from bl_ext.user_default.ostec import tasks
def keep_summary(folder, read=tasks.read_result):
    (kept := pathlib.Path(sys.argv[2], folder.name)).mkdir(parents=True)
    shutil.copy(folder / "result.json", kept)
    return read(folder)
tasks.read_result = keep_summary
for photo in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    bpy.ops.ostec.complete(filepath=str(photo), quality=sys.argv[3], size=int(sys.argv[4]))
"""


def compare(blender: Callable[..., int], scratch: Path, count: int, quality: str, size: str) -> list[str]:
    photos, panel, script = scratch / "photos", scratch / "panel.py", build.ROOT / "ostec_blender/scripts/batch.py"
    make_photos(photos, count)
    panel.write_text(PANEL)
    flags, rows = ["--quality", quality, "--size", size], []
    interfaces: dict[str, Callable[[Path], int]] = {
        "Command line": lambda out: watch([*OSTEC, "complete", photos, "-o", out, *flags]).status,
        "Python API": lambda out: watch(["-c", API, photos, out, quality, size]).status,
        "Panel": lambda out: blender(panel, photos, out, quality, size),
        "Blender script": lambda out: blender(script, "--", photos, "-o", out, *flags),
    }
    for name, run in interfaces.items():
        start = time.perf_counter()
        if run(scratch / name):
            sys.exit(f"{name} failed")
        seconds = time.perf_counter() - start
        stages = [json.loads(path.read_bytes())["seconds"] for path in (scratch / name).rglob("result.json")]
        total, files = sum(s["total"] for s in stages), sum(s["read"] + s["encode"] for s in stages)
        cells = (f"{part:.1f}" for part in (seconds, total - files, files, seconds - total))
        rows.append(f"| {name} | {count} | {' | '.join(cells)} |")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--quality", default="draft")
    parser.add_argument("--size", default="512")
    arguments = parser.parse_args()
    rows = ["| Interface | Photos | Seconds | Engine | Reading and encoding | Start-up and the rest |"]
    rows.append("|---" * 6 + "|")
    with build.blender_with_addon(sys.executable) as blender:
        for count in (1, arguments.count):
            with tempfile.TemporaryDirectory() as scratch:
                rows += compare(blender, Path(scratch), count, arguments.quality, arguments.size)
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
