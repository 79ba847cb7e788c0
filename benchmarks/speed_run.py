"""One row of speed.py, in a process of its own, so that its cold start and its peak memory are its own."""

import json
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from ostec.completion.config import QUALITY_CONFIGS, CompletionConfig
from ostec.completion.prior import GanPrior, make_ffhq_prior
from ostec.fitting.synthesis import SynthesisConfig
from ostec.io.photos import read_photo
from ostec.io.result import Result
from ostec.networks.stylegan import Generator, layout
from ostec.perception.photo import AnnotatedImage
from ostec.pipeline.engine import Engine
from ostec.pipeline.models import Models
from ostec.settings import Settings

FFHQ_WIDTHS = (512, 512, 512, 512, 512, 256, 128, 64, 32)  # NVIDIA's 1024 px generator


@dataclass(frozen=True)
class Timing:
    cold: float | None  # seconds from starting Python to the first result on disk
    warm: dict[str, float]  # median seconds of each stage and of "total", from the file to the result on disk
    peak_gb: float
    gpu_gb: float | None


def time_row(
    settings: Settings,
    config: CompletionConfig,
    timed: Path,
    repeats: int,
    scored: Sequence[Path] = (),
    folder: Path | None = None,
    widths: Sequence[int] = (),
) -> Timing:
    """Also keeps the textures of `scored` in `folder`. `widths` asks for a generator with random weights."""

    order = {"settings": asdict(settings), "config": asdict(config), "timed": timed, "repeats": repeats}
    order |= {"scored": scored, "folder": folder, "widths": widths}
    return run_timed_script(__file__, order)


def time_baseline(settings: Settings, timed: Path, repeats: int, output_directory: Path) -> Timing:
    """Release 0.4.0 at `standard`."""
    import baseline

    order: dict[str, object] = {
        "engine": baseline.extract_baseline(output_directory),
        "timed": timed,
        "repeats": repeats,
    }
    order["settings"] = {"quality": "standard", "size": settings.size, "device": settings.device}
    return run_timed_script(baseline.__file__, order)


def run_timed_script(script: str, order: Mapping[str, object]) -> Timing:
    from command import watch  # here and below, so that a cold start imports only what the product does

    run = watch([script, json.dumps({**order, "started": time.time()}, default=str)])
    if run.status:
        sys.exit(f"The timed run of {script} failed with the settings {order['settings']}.")
    return Timing(**json.loads(run.lines[-1]), peak_gb=max(run.peaks))


class RandomModels(Models):
    """A generator of the paper's structure, whose time does not depend on its weights."""

    def __init__(self, settings: Settings, widths: Sequence[int]) -> None:
        super().__init__(settings)
        self.widths = widths

    def load_prior(self, dtype: torch.dtype) -> GanPrior:
        from ostec.training.gan.generator_trainer import initialize_tensors

        torch.manual_seed(0)
        tensors = initialize_tensors(layout(self.widths, 8), self.device)
        return make_ffhq_prior(Generator({name: x.detach() for name, x in tensors.items()}, self.device, dtype), None)


class RowEngine(Engine):
    def __init__(self, models: Models) -> None:
        super().__init__()
        self._models = models


def make_head(
    engine: Engine, photo: Path, settings: Settings, config: CompletionConfig
) -> tuple[Result, dict[str, float]]:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        source = AnnotatedImage(read_photo(photo))
        read_seconds = time.perf_counter() - start
        result = engine.make_head([source], settings, config=config)
        made = time.perf_counter()
        result.save(out)
        end = time.perf_counter()
    stages = {stage: seconds for stage, seconds in result.seconds.items() if stage != "total"}
    return result, {"read": read_seconds, **stages, "save": end - made, "total": end - start}


def main() -> None:
    order = json.loads(sys.argv[1])
    settings, timed = Settings(**order["settings"]), Path(order["timed"])
    config = CompletionConfig(**order["config"] | {"synthesis": SynthesisConfig(**order["config"]["synthesis"])})
    models = RandomModels(settings, order["widths"]) if order["widths"] else Models(settings)
    slow = settings.quality == "paper"  # too slow to run twice, so a draft warms it up
    engine = RowEngine(models)
    make_head(engine, timed, settings, QUALITY_CONFIGS["draft"] if slow else config)
    cold = None if slow else time.time() - order["started"]
    models.get_optimizer(config)

    from scoring import keep

    timings, scored = [], [Path(photo) for photo in order["scored"]]
    for photo in [timed] * (1 if slow else order["repeats"]) + [photo for photo in scored if photo != timed]:
        result, seconds = make_head(engine, photo, settings, config)
        timings += [seconds] * (photo == timed)
        if photo in scored and result.completion:
            keep(Path(order["folder"]), photo, result.completion)
        del result  # or the next head's peak memory would include it
    warm = {stage: np.median([one[stage] for one in timings]) for stage in timings[0]}
    gpu = torch.cuda.max_memory_reserved() / 1e9 if models.device.type == "cuda" else None
    print(json.dumps({"cold": cold, "warm": warm, "gpu_gb": gpu}))


if __name__ == "__main__":
    main()
