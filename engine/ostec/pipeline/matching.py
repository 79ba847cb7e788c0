"""The job that fits the texture model to photos."""

import time
from dataclasses import dataclass

import numpy as np

from ..fitting.synthesis import SynthesisConfig, SynthesisResult, refine_by_synthesis
from ..fitting.texture_sources import make_model_texture
from ..io.records import download_fit, download_maps
from ..io.result import Result
from ..networks.device import fast_dtype
from ..networks.vgg import Vgg
from ..networks.weights import file_sha256
from ..progress import Progress, StageTimer, ignore_progress
from ..settings import Settings
from ..texture.irises import estimate_interior
from ..texture.model.loading import ModelDirectory
from ..texture.model.painting import paint_textures
from ..texture.samples import sample_regions
from .engine import Engine
from .jobs import Job

MATCH_CONFIGS = {
    quality: SynthesisConfig(
        count, view_count=1, photometric=2000.0, perceptual=1500.0, identity=2000.0, relief=False, level_sigma=0.001
    )
    for quality, count in {"draft": 20, "standard": 60, "best": 150, "paper": 200}.items()
}


def compute_match_hashes(engine: Engine, settings: Settings, directory: ModelDirectory) -> dict[str, str]:
    """The extra name keeps a batch from taking a matched result for a completed one, or the reverse."""
    file = engine.get_models(settings).get_texture_model(directory).file
    return engine.model_hashes(settings) | {"matched_texture_model": file_sha256(file)}


@dataclass(frozen=True)
class MatchJob(Job):
    """A head whose texture is the model's nearest to the photos, and holds none of their pixels."""

    model_directory: ModelDirectory = None

    def run(self, engine: Engine, progress: Progress = ignore_progress) -> Result:
        return self.run_with_losses(engine, progress)[0]

    def run_with_losses(self, engine: Engine, progress: Progress = ignore_progress) -> tuple[Result, SynthesisResult]:
        start, timer, settings = time.perf_counter(), StageTimer(progress), self.settings
        models = engine.get_models(settings)
        textures = models.get_texture_model(self.model_directory)
        with timer.time_stage("read"):
            images = [source.read() for source in self.sources]
        fit = engine.fit_head(images, settings, timer)
        with timer.time_stage("match"):
            source, config = make_model_texture(models.head, textures), MATCH_CONFIGS[settings.quality]
            match = refine_by_synthesis(
                fit,
                fit.pose_views(),
                source,
                models.embedder,
                Vgg(models.device, fast_dtype(models.device)),
                config,
                lambda done: progress("Matching the texture model", done, config.step_count),
            )
        with timer.time_stage("finish", "Finishing the textures"):
            interior = estimate_interior([sample_regions(models.head, one).interior for one in match.fit.pose_views()])
            random = np.random.default_rng(settings.seed)
            maps = paint_textures(models.head, textures, match.latent, interior, settings.size, random)
        result = Result(
            download_fit(match.fit, images, models.host_head),
            download_maps(maps, tuple(match.final_losses)),
            settings,
            compute_match_hashes(engine, settings, self.model_directory),
            timer.seconds | {"total": time.perf_counter() - start},
            self.origin,
        )
        return result, match
