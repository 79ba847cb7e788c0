"""Time each export preset in Blender.

Usage: export.py RESULT_DIRECTORY OUTPUT_DIRECTORY
"""

import argparse
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXPORTS = (("WEB", "glb"), ("FULL", "glb"), ("FULL", "fbx"), ("GAME", "glb"), ("GAME", "fbx"))


def measure_exports(result_directory: Path, output_directory: Path) -> None:
    import bpy

    def measure_export(name: str, preset: str) -> str:
        bpy.context.view_layer.update()
        start = time.process_time()
        bpy.ops.ostec.export(filepath=str(output_directory / name), preset=preset)
        return f"| {name} | {time.process_time() - start:.1f} | {(output_directory / name).stat().st_size / 1e6:.1f} |"

    bpy.ops.ostec.import_result(directory=str(result_directory))
    rows = [measure_export(f"{preset.lower()}.{suffix}", preset) for preset, suffix in EXPORTS]
    print("| File | CPU, s | MB |", "|---|---|---|", *rows, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("result_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    paths = arguments.result_directory.resolve(), arguments.output_directory.resolve()
    if "bpy" in sys.modules:
        return measure_exports(*paths)
    sys.path.insert(0, str(ROOT))
    import build

    with build.blender_with_addon(sys.executable) as blender:
        sys.exit(blender(Path(__file__).resolve(), *paths))


if __name__ == "__main__":
    main()
