"""How long the add-on's jobs, controls and exports take in Blender, with the example's head.

Usage: python benchmarks/responsiveness.py [--quality standard] [--size 2048]

Each action includes the evaluation of the scene that follows it. CPU time is Blender's, without the engine's.
"""

import argparse
import importlib
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PHOTO = ROOT / "examples" / "portrait.jpg"
CHIN = 8
CANCEL_DELAYS = (0.5, 2.0, 4.0)  # seconds
CONTROL_VALUES = {
    "appearance.jaw_width": (0.2, 0.4, 0.6, 0.8, 0.5),
    "appearance.eye_spacing": (0.2, 0.4, 0.6, 0.8, 0.5),
    "hair_controls.volume": (1.2, 1.4, 1.6, 0.8, 1.0),
    "hair_controls.curl": (0.2, 0.4, 0.6, 0.8, 0.0),
    "hair_controls.length": (1.1, 1.2, 1.3, 1.4, 1.0),
}


def import_addon(name: str) -> ModuleType:
    return importlib.import_module(f"bl_ext.user_default.ostec.{name}")


def format_row(label: str, *values: float) -> str:
    return f"| {' | '.join([label, *(f'{value:.2f}' for value in values)])} |"


def run_task(steps: Any, cancel_delay: float = float("inf")) -> tuple[float, float, float, float]:
    """Poll as a button does. Returns the seconds of the first call, the longest poll, the last call, and the total.

    After a cancellation, the total counts from Cancel.
    """
    start = time.perf_counter()
    task = import_addon("session").start(steps)
    calls = [time.perf_counter() - start]
    while task.running:
        time.sleep(import_addon("ui.base").POLL_SECONDS)
        before = time.perf_counter()
        if before - start > cancel_delay:
            task.cancel()
            start, cancel_delay = before, float("inf")
        task.poll()
        calls.append(time.perf_counter() - before)
    if task.error and task.error.code != "cancelled":
        sys.exit(str(task.error))
    total = time.perf_counter() - start if cancel_delay == float("inf") else float("nan")  # it ended before Cancel
    return calls[0], max(calls[1:-1], default=0), calls[-1], total


def measure_action(label: str, action: Callable[[Any], object], values: Iterable[Any]) -> str:
    """Return the row of the median wall time and CPU time of `action`, which is called once for each of `values`."""
    import bpy

    samples = []
    for value in values:
        bpy.context.view_layer.update()
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        action(value)
        bpy.context.view_layer.update()
        samples.append((time.perf_counter() - wall_start, time.process_time() - cpu_start))
    return format_row(label, *map(statistics.median, zip(*samples, strict=True)))


def measure_actions(settings: Any, directory: Path) -> Iterator[str]:
    import bpy

    def import_head(result_directory: str) -> None:
        bpy.ops.ostec.import_result(directory=result_directory, photo_directories=[{"name": str(PHOTO.parent)}])

    def drag_pin(distance: float) -> None:
        bpy.ops.ostec.pin(landmark=CHIN, position=(chin_x, chin_y + distance))
        run_task(import_addon("tasks").refit(import_addon("scene.heads").require_head(bpy.context), settings))

    def export_glb(preset: str) -> None:
        bpy.ops.ostec.export(filepath=str(directory / "head.glb"), preset=preset)

    result = import_addon("session").worker().complete([{"photo": PHOTO}], settings, directory).wait()["folder"]
    yield measure_action("Head and hair built, the first in a file", import_head, [result])
    yield measure_action("Head and hair built, a later one", import_head, [result] * 3)
    head = bpy.context.object
    hair, (chin_x, chin_y) = head.ostec.hair, json.loads(head.ostec.shot.landmarks)[CHIN]
    yield measure_action("Refit after dragging a pin", drag_pin, range(4, 14, 2))
    hair.hide_viewport = True
    yield measure_action("Refit after dragging a pin, hair disabled", drag_pin, range(10, 0, -2))
    hair.hide_viewport = False
    for path, values in CONTROL_VALUES.items():
        group, name = path.split(".")
        yield measure_action(f"Control `{name}`", partial(setattr, getattr(head.ostec, group), name), values)
    yield measure_action("`WEB` export", export_glb, ["WEB"])
    hair.hide_viewport, modifier = True, head.modifiers.new("Multires", "MULTIRES")
    for _ in range(2):
        bpy.ops.object.multires_subdivide(modifier=modifier.name)
    hair.hide_viewport = False
    vertex_count = len(head.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.vertices)
    yield measure_action(f"`FULL` GLB of a sculpt of {vertex_count:,} vertices", export_glb, ["FULL"])


def measure_jobs(settings: Any) -> Iterator[str]:
    import bpy

    tasks = import_addon("tasks")
    yield format_row("Make Head", *run_task(tasks.new_head(PHOTO, settings, True)))
    yield format_row("Generate Texture", *run_task(tasks.texture(bpy.context.object, settings)))
    for delay in CANCEL_DELAYS:
        yield format_row(f"Cancel after {delay:g} s", *run_task(tasks.new_head(PHOTO, settings, True), delay))


def print_tables(quality: str, size: int) -> None:
    import bpy

    settings = import_addon("client").Settings(quality=quality, size=size)
    with tempfile.TemporaryDirectory() as directory:
        actions = list(measure_actions(settings, Path(directory)))
    bpy.ops.wm.read_homefile(use_empty=True)
    jobs = list(measure_jobs(settings))
    print("", "| Action | Wall time, s | CPU time, s |", "|---|---|---|", *actions, "", sep="\n")
    print("| Job | Reading the scene, s | Longest poll, s | Building the result, s | To the end, s |")
    print("|---" * 5 + "|", *jobs, sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quality", default="standard")
    parser.add_argument("--size", type=int, default=2048)
    arguments = parser.parse_args()
    if "bpy" in sys.modules:
        return print_tables(arguments.quality, arguments.size)
    sys.path.insert(0, str(ROOT))
    import build

    with build.blender_with_addon(sys.executable) as blender:
        sys.exit(blender(Path(__file__).resolve(), *sys.argv[1:]))


if __name__ == "__main__":
    main()
