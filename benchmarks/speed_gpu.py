"""The GPU rows of speed.py."""

import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from command import OSTEC, make_photos, watch
from heads import Heads, project_landmarks
from report import Report, Row
from score_completion import psnr
from speed_run import FFHQ_WIDTHS, time_row

from ostec.completion.config import QUALITY_CONFIGS
from ostec.settings import Settings

WARM_HEADS = 3
PROCESSES = (1, 4)  # a head's time goes mostly to the CPU's stages, so one GPU can serve several commands


def batch_rate(settings: Settings, count: int, processes: int) -> float:
    """Heads a second from `ostec complete`, while all of its processes are warm and busy."""
    flags = ["--device", settings.device, "--size", settings.size, "--quality", settings.quality]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(processes) as pool:
        make_photos(photos := Path(scratch, "photos"), WARM_HEADS + count)
        outs = [Path(scratch, str(index)) for index in range(processes)]
        if any(
            run.status for run in pool.map(lambda out: watch([*OSTEC, "complete", photos, "-o", out, *flags]), outs)
        ):
            sys.exit("The batch failed.")
        ends = np.sort([[path.stat().st_mtime for path in out.glob("*/result.json")] for out in outs])
    start, end = ends[:, WARM_HEADS - 1].max(), ends[:, -1].min()
    return float(((ends > start) & (ends <= end)).sum() / (end - start))


def agreement(settings: Settings, photos: Sequence[Path]) -> list[Row]:
    """The whole pipeline on the settings' device against the CPU, and against itself."""
    config, rows = QUALITY_CONFIGS[settings.quality], list[Row]()
    ours, cpu = Heads(settings), Heads(replace(settings, device="cpu"))
    for photo in photos:
        here, there = ours.fit_file(photo), cpu.fit_file(photo)
        textures, again, expected = (
            heads.complete_photo(fitted, config).textures
            for heads, fitted in ((ours, here), (ours, here), (cpu, there))
        )
        shifts = project_landmarks(here.fit) - project_landmarks(there.fit)
        seen, decibels = expected["face_seen"] > 0, {}
        for label, name, area in (("Seen", "face", seen), ("Unseen", "face", ~seen), ("Head", "head", np.s_[:])):
            decibels[f"{label} dB"] = psnr(*(maps[f"{name}_color"][area] / 255 for maps in (textures, expected)))
        rows.append(
            {
                "Photo": photo.name,
                "Landmarks, most px": np.linalg.norm(shifts, axis=1).max(),
                "Vertices, most mm": 1000 * np.linalg.norm(here.vertices - there.vertices, axis=1).max(),
                "Seen maps differ, %": 100 * (textures["face_seen"] != expected["face_seen"]).mean(),
                **decibels,
                "Repeats exactly": all(np.array_equal(textures[name], again[name]) for name in textures),
            }
        )
    return rows


def measure_gpu(settings: Settings, photos: Sequence[Path], repeats: int, count: int, report: Report) -> None:
    settings, config = replace(settings, device="cuda"), QUALITY_CONFIGS[settings.quality]
    targets = {
        "standard, warm seconds": "at most 0.5",
        "standard, peak GPU GB": "at most 4",
        "1024 px generator with random weights, warm seconds": "at most 10",
        "1024 px generator, peak GPU GB": "at most 8",
        **{f"heads a second in a batch, {n} at a time": "at least 8" for n in PROCESSES},
    }
    figures: list[float | str | None] = ["not measured"] * len(targets)
    timings = []
    if torch.cuda.is_available():
        timings = [time_row(settings, config, photos[0], repeats, widths=widths) for widths in ((), FFHQ_WIDTHS)]
        figures = [figure for timing in timings for figure in (timing.warm["total"], timing.gpu_gb)]
        figures += [batch_rate(settings, count, processes) for processes in PROCESSES]
    rows = [{"Row": row, "Figure": x, "Target": targets[row]} for row, x in zip(targets, figures, strict=True)]
    report.table("gpu", f"On a CUDA GPU, {settings.size} px", rows, [vars(timing) for timing in timings])
    compared = agreement(settings, photos[:3]) if timings else [{"CUDA against the CPU": "not measured"}]
    report.table("agreement", "CUDA against the CPU, from the same photo and seed", compared)
