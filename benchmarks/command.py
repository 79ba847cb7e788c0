"""What the benchmarks of the `ostec` command share: photos to give it, and a way to watch it run."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from PIL import Image

EXAMPLE = Path(__file__).parents[1] / "examples" / "portrait.jpg"
OSTEC = ("-m", "ostec")


@dataclass(frozen=True)
class Run:
    status: int
    seconds: float
    cpu_seconds: float
    peaks: list[float]  # the most resident memory, in GB, on the way to each line of output and then to the end
    lines: list[str]


def watch(arguments: Sequence[object], kill_when: Callable[[list[str]], bool] = lambda lines: False) -> Run:
    """Run Python with these arguments, sampling its memory every 10 ms."""
    start, cpu, peaks, lines = time.perf_counter(), 0.0, [0.0], list[str]()
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, encoding="utf-8")

    def read() -> None:
        for line in process.stdout:
            lines.append(line.rstrip())
            peaks.append(0.0)

    reader = threading.Thread(target=read)
    reader.start()
    while reader.is_alive():
        with suppress(psutil.NoSuchProcess):
            peaks[-1], cpu = max(peaks[-1], process.memory_info().rss / 1e9), sum(process.cpu_times()[:2])
            if kill_when(lines):
                process.kill()
        reader.join(0.01)
    return Run(process.wait(), time.perf_counter() - start, cpu, peaks, lines)


def make_photos(folder: Path, count: int) -> None:
    """Different photos from the example: turned a little, at various sizes, every other one mirrored."""
    folder.mkdir()
    with Image.open(EXAMPLE) as example:
        for number in range(count):
            image = example.rotate(16 * number / count - 8, Image.Resampling.BICUBIC, fillcolor="grey")
            image = image.resize((1024 - 64 * (number % 5),) * 2)
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if number % 2 else image
            image.save(folder / f"{number:04}.jpg", quality=92)
