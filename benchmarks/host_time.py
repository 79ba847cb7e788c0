"""The seconds of a head that are spent outside tensor operations. No GPU can make a head in less."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from report import Report, Row
from torch.overrides import TorchFunctionMode

import ostec
from ostec.geometry import raster_cpu

CALIBRATION_CALL_COUNT = 20_000


class OperationClock(TorchFunctionMode):
    """Sums the time within PyTorch's functions. A backward pass counts as one call."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds, self.call_count = 0.0, 0

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.call_count += 1
        return self.time_call(function, *args, **kwargs or {})

    def time_call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        result = function(*args, **kwargs)
        self.seconds += time.perf_counter() - start
        return result


def measure_outside_seconds(run: Callable[[], object]) -> tuple[float, int]:
    """Return the seconds of `run` outside tensor operations and the rasterizer, and the number of operations."""
    clock = OperationClock()
    with patch.object(raster_cpu, "draw_triangles", partial(clock.time_call, raster_cpu.draw_triangles)), clock:
        start = time.perf_counter()
        run()
        return time.perf_counter() - start - clock.seconds, clock.call_count


def measure_host_time(settings: ostec.Settings, photo: Path, report: Report) -> None:
    tensor, rows = torch.zeros(1), list[Row]()
    overhead = measure_outside_seconds(lambda: [tensor.neg_() for _ in range(CALIBRATION_CALL_COUNT)])[0]
    result = ostec.complete(photo, settings)
    result.files()
    outside, call_count = measure_outside_seconds(lambda: ostec.complete(photo, settings))
    outside -= call_count * overhead / CALIBRATION_CALL_COUNT
    rows.append({"Part": "From the file to the maps and hair", "Seconds": outside, "Tensor calls": call_count})
    start = time.perf_counter()
    result.files()
    rows.append({"Part": "Encoding the result, all on the CPU", "Seconds": time.perf_counter() - start})
    report.table("host", f"A warm {settings.quality} head outside tensor operations: {photo.name}", rows)
