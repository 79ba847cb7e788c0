"""Heads, .blend files, exports and renders for many photos, unattended.

blender -b -P batch.py -- PHOTO_OR_FOLDER... -o OUT [--blend] [--export glb] [--stills] [--turntable 48]

OUT/results/NAME holds each result folder, and OUT/scenes/NAME what Blender made from it. A rerun does only what is
missing. The exit status is 0 when every photo succeeded, 1 when some failed, and 2 for wrong usage.
"""

import argparse
import importlib
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import addon_utils
import bpy

RECORD = "made.json"  # for each output, what it was made from, and the checksums of its files


def enable_addon() -> None:
    """The add-on only has to be installed, so --factory-startup works too."""
    if "complete" not in dir(bpy.ops.ostec):
        names = [module.__name__ for module in addon_utils.modules() if module.__name__.endswith(".ostec")]
        if not names or not addon_utils.enable(names[0], default_set=True):
            sys.exit("The OSTeC add-on is not installed. Install its zip in this Blender first.")


def import_addon_module(name: str) -> ModuleType:
    """Blender runs this file as a program, outside the add-on's package."""
    package = next(module for module in bpy.context.preferences.addons.keys() if module.endswith(".ostec"))  # noqa: SIM118
    return importlib.import_module(f"{package}.{name}")


def shard(text: str) -> tuple[int, int]:
    index, count = map(int, text.split("/"))
    if not 1 <= index <= count:
        raise ValueError(text)
    return index, count


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse(arguments: list[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
    parser = argparse.ArgumentParser(prog="blender -b -P batch.py --", description=__doc__.splitlines()[0])
    parser.add_argument("photos", nargs="+", type=Path, metavar="PHOTO_OR_FOLDER")
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--blend", action="store_true", help="save head.blend; the default if nothing else is asked")
    parser.add_argument("--export", action="append", default=[], choices=["glb", "fbx", "usdz", "usdc", "obj", "abc"])
    parser.add_argument("--stills", action="store_true", help="render the front, three-quarter, side and back")
    parser.add_argument("--turntable", type=positive, metavar="FRAMES", help="render a full turn")
    parser.add_argument("--render-size", type=positive, default=1024, metavar="PIXELS")
    parser.add_argument("--samples", type=positive, default=32)
    parser.add_argument("--neutral", action="store_true", help="switch off the photo's expression")
    parser.add_argument("--crop", action="store_true", help="crop at the neck")
    parser.add_argument("--shard", type=shard, metavar="I/N", help="do the Ith of N shares, in OUT/shard-I-of-N")
    group = parser.add_argument_group("settings", argument_default=argparse.SUPPRESS)
    settings = [item for item in bpy.context.scene.ostec.settings.bl_rna.properties if item.is_runtime]
    for item in settings:
        kinds: dict[str, dict[str, Any]] = {"BOOLEAN": {"action": argparse.BooleanOptionalAction}, "STRING": {}}
        kinds |= {"INT": {"type": int}, "FLOAT": {"type": float}}
        options = {"choices": item.enum_items.keys()} if item.type == "ENUM" else kinds[item.type]
        group.add_argument(f"--{item.identifier.replace('_', '-')}", help=item.description, **options)
    parsed = parser.parse_args(arguments)
    given = {item: getattr(parsed, item.identifier) for item in settings if item.identifier in parsed}
    for item, value in given.items():
        if item.type in ("INT", "FLOAT") and not item.hard_min <= value <= item.hard_max:  # Blender would clamp it
            parser.error(f"--{item.identifier} must be from {item.hard_min} to {item.hard_max}")
    export, preset = import_addon_module("scene.export"), getattr(parsed, "preset", "full")
    suffixes = [suffix[1:] for kind in export.PRESET_FORMATS[preset.upper()] for suffix in export.SUFFIXES[kind]]
    if not set(parsed.export) <= set(suffixes):
        parser.error(f"with --preset {preset}, --export must be {' or '.join(suffixes)}")
    return parsed, {item.identifier: value for item, value in given.items()}


def outputs(options: argparse.Namespace) -> dict[str, Callable[[Path], None]]:
    """What to make of each head, by a name that tells its options apart."""
    size, samples, preset = options.render_size, options.samples, getattr(options, "preset", "full")

    def save(folder: Path) -> None:
        bpy.ops.wm.save_as_mainfile(filepath=str(folder / "head.blend"), copy=True, relative_remap=False)

    def export(suffix: str, folder: Path) -> None:
        bpy.ops.ostec.export(filepath=str(folder / f"head.{suffix}"), preset=preset.upper())

    def render(folder: Path, **kind: Any) -> None:
        bpy.ops.ostec.turntable(directory=str(folder), size=size, samples=samples, **kind)

    wanted: dict[str, Callable[[Path], None]] = {f"{x} {preset}": partial(export, x) for x in options.export}
    if options.stills:
        wanted[f"stills {size} {samples}"] = partial(render, yaws="0 40 90 180")
    if options.turntable:
        wanted[f"turntable {options.turntable} {size} {samples}"] = partial(render, frames=options.turntable)
    return {"blend": save, **wanted} if options.blend or not wanted else wanted


def make_outputs(result: Path, folder: Path, options: argparse.Namespace) -> None:
    """Each output appears whole or not at all, and a file that the user has changed is set aside, never replaced."""
    publishing = import_addon_module("publishing")
    path, source = (
        folder / RECORD,
        f"{publishing.compute_digest(result / 'result.json')} {options.neutral} {options.crop}",
    )
    record: Any = json.loads(path.read_bytes()) if path.exists() else {"format": 1, "outputs": {}, "files": {}}
    loaded = False
    for name, make in outputs(options).items():
        kind = name.split()[0]
        before = record["outputs"].get(kind, {"from": "", "files": []})
        if before["from"] == f"{source} {name}" and all((folder / file).is_file() for file in before["files"]):
            continue
        if not loaded:
            bpy.ops.wm.read_homefile(use_empty=True)
            bpy.ops.ostec.import_result(directory=str(result), photo_directories=options.photo_directories)
            bpy.ops.ostec.show(expression=not options.neutral, neck=False, crop=options.crop)
            loaded = True
        with publishing.staging_directory(folder) as staging:
            make(staging)
            digests = publishing.compute_digests(staging)
            for file in {*digests, *before["files"]}:
                publishing.vacate_path(folder / file, [record["files"].get(file)])
            record["files"] |= digests
            record["outputs"][kind] = {"from": f"{source} {name}", "files": sorted(digests)}
            (staging / RECORD).write_text(json.dumps(record, indent=1))
            # The record goes first, so that a rerun knows whatever arrives as ours.
            publishing.move_files([RECORD, *digests], staging, folder)


def main(arguments: list[str]) -> int:
    enable_addon()
    options, settings = parse(arguments)
    out = options.out.resolve() / ("shard-{}-of-{}".format(*options.shard) if options.shard else "")
    files = [{"name": str(path.resolve())} for path in options.photos]
    directories = dict.fromkeys(path if path.is_dir() else path.parent for path in map(Path.resolve, options.photos))
    options.photo_directories = [{"name": str(directory)} for directory in directories]
    share = {"shard": options.shard} if options.shard else {}
    try:
        bpy.ops.ostec.batch(files=files, output=str(out / "results"), **share, **settings)
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return 1
    report = json.loads(Path(bpy.context.scene.ostec.report).read_bytes())
    failed = report["failed"]
    for name in [photo["folder"] for photo in report["photos"] if photo["folder"]]:
        try:
            make_outputs(out / "results" / name, out / "scenes" / name, options)
        except (RuntimeError, OSError, ValueError) as error:
            print(f"{name}: {str(error).strip()}", file=sys.stderr)
            failed += 1
    print(f"{len(report['photos']) - failed} of {len(report['photos'])} photos are done, in {out}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []))
