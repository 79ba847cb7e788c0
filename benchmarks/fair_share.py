"""How much longer `ostec complete` takes beside a second engine, and beside a load on every core such as a render.

Usage: python benchmarks/fair_share.py [flags for `ostec complete`]
Exits with 1 if that is more than 2.5 times its time alone.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from command import EXAMPLE, OSTEC, watch

MAX_SLOWDOWN = 2.5
BUSY_LOOP = (sys.executable, "-c", "while True: pass")


def time_engines(flags: Sequence[str], engine_count: int, busy_core_count: int) -> dict[str, float]:
    """Return the wall and CPU seconds of the slowest of `engine_count` commands that start together."""
    busy_loops = [subprocess.Popen(BUSY_LOOP) for _ in range(busy_core_count)]
    try:
        with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(engine_count) as pool:
            commands = [[*OSTEC, "complete", EXAMPLE, "-o", f"{directory}/{i}", *flags] for i in range(engine_count)]
            runs = list(pool.map(watch, commands))
    finally:
        for process in busy_loops:
            process.kill()
            process.wait()
    if any(run.status for run in runs):
        sys.exit("ostec complete failed.")
    slowest = max(runs, key=lambda run: run.seconds)
    return {"seconds": round(slowest.seconds, 1), "cpu_seconds": round(slowest.cpu_seconds, 1)}


def main() -> int:
    loads = {"alone": (1, 0), "beside_an_engine": (2, 0), "beside_busy_cores": (1, os.cpu_count() or 1)}
    figures = {name: time_engines(sys.argv[1:], *load) for name, load in loads.items()}
    slowdown = max(figure["seconds"] for figure in figures.values()) / figures["alone"]["seconds"]
    print(json.dumps(figures | {"slowdown": round(slowdown, 2)}, indent=1))
    return int(slowdown > MAX_SLOWDOWN)


if __name__ == "__main__":
    sys.exit(main())
