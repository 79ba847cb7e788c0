"""One step of the projection, with all its losses: its operations and their rate, against matrix multiplication's.

Usage: python benchmarks/projection_step.py [--device auto]
"""

import argparse
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from command import EXAMPLE
from heads import Heads
from options import OUT, add_settings, settings_from
from report import Report
from torch.utils.flop_counter import FlopCounterMode

from ostec.completion.config import QUALITY_CONFIGS, CompletionConfig
from ostec.completion.inversion import LatentOptimizer
from ostec.errors import Cancelled
from ostec.io.photos import read_photo
from ostec.networks.capture import WARM_UP_COUNT
from ostec.perception.photo import AnnotatedImage


def prepare_optimizer(heads: Heads, config: CompletionConfig) -> LatentOptimizer:
    """The engine's own, stopped after one step in the example photo's first view."""

    def stop(stage: str, done: int, total: int) -> None:
        if done and stage == "Filling in new views":
            raise Cancelled

    with suppress(Cancelled):
        heads.engine.make_head([AnnotatedImage(read_photo(EXAMPLE))], heads.settings, progress=stop, config=config)
    return heads.engine.get_models(heads.settings).get_optimizer(config)


def laps(work: Callable[[], object], device: torch.device, count: int = 7) -> list[float]:
    seconds = []
    for _ in range(WARM_UP_COUNT + 1 + count):
        start = time.perf_counter()
        work()
        torch.zeros((), device=device).item()  # waits for the GPU
        seconds.append(time.perf_counter() - start)
    return seconds[-count:]


def matmul_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second, at best. A 1 x 1 convolution is the same product by another library, and can be faster."""
    side = 1024 if device.type == "cpu" else 8192
    a, b = (torch.randn(rows, side, device=device, dtype=dtype) for rows in (4096, side))
    pixels, kernel = a.view(16, 16, 16, side).permute(0, 3, 1, 2), b[..., None, None]
    seconds = laps(lambda: a @ b, device) + laps(lambda: torch.conv2d(pixels, kernel), device)
    return 2 * a.numel() * side / min(seconds)


def measure_step(heads: Heads, report: Report) -> None:
    rows = []
    for quality in ("paper", "standard"):
        optimizer = prepare_optimizer(heads, QUALITY_CONFIGS[quality])
        with FlopCounterMode(display=False) as counter:
            optimizer.step.step()  # past the CUDA graph, whose kernels cannot be counted
        with torch.backends.cudnn.flags(enabled=True, deterministic=True):
            seconds = float(np.median(laps(optimizer.step, optimizer.device)))
        operations, peak = counter.get_total_flops(), matmul_rate(optimizer.device, optimizer.dtype)
        rows.append(
            {
                "Quality": quality,
                "Precision": str(optimizer.dtype).removeprefix("torch."),
                "GFLOP": operations / 1e9,
                "Milliseconds": 1000 * seconds,
                "GFLOP/s": operations / seconds / 1e9,
                "Matmul GFLOP/s": peak / 1e9,
                "% of matmul": 100 * operations / seconds / peak,
            }
        )
    report.table("step", "One projection step, forward and backward", rows, digits=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_settings(parser, "device", "models", "models_folder", "identity_model")
    arguments = parser.parse_args()
    measure_step(Heads(settings_from(arguments)), Report(OUT / "speed", arguments.device))


if __name__ == "__main__":
    main()
