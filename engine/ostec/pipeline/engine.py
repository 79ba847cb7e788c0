"""The engine's stages, on models that are loaded once. Nothing here writes a file."""

import gc
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from ..completion.complete import CompletionInput, CompletionResult, complete_textures
from ..completion.config import QUALITY_CONFIGS, CompletionConfig
from ..errors import OstecError
from ..fitting.fit import FitResult, fit_head
from ..fitting.pins import apply_pins, can_correct
from ..fitting.same_person import require_one_person
from ..fitting.synthesis import SynthesisConfig, refine_by_synthesis
from ..fitting.texture_sources import make_photo_texture
from ..geometry.camera import Camera
from ..hair.reconstruct import Hairstyle, reconstruct_hair
from ..hair.render import draw_hairstyle
from ..io.hair import download_hair
from ..io.records import download_completion, download_fit
from ..io.result import Result
from ..io.summary import guidance_to_json
from ..networks.weights import file_sha256
from ..perception.analysis import analyze_image
from ..perception.photo import AnnotatedImage
from ..progress import Progress, StageTimer, ignore_progress
from ..settings import Settings
from ..texture.appearance import Appearance, estimate_appearance
from ..texture.selection import select_texture_views
from ..texture.unwrap import PosedView
from .models import Models

# NumPy's products here are small. Its idle threads spin, and take the cores from PyTorch.
limit_blas_threads = ThreadpoolController().select(internal_api="openblas").wrap(limits=1)


class Engine:
    """Keeps the models that the last job loaded."""

    def __init__(self) -> None:
        self._models: Models | None = None
        self._automatic_fit: tuple[object, FitResult] | None = None  # with all that it depends on

    def get_models(self, settings: Settings) -> Models:
        if self._models is None or Models.make_key(self._models.settings) != Models.make_key(settings):
            self._models = Models(settings)
        return self._models

    def make_head(
        self,
        sources: Sequence[AnnotatedImage],
        settings: Settings,
        textured: bool = True,
        progress: Progress = ignore_progress,
        config: CompletionConfig | None = None,
    ) -> Result:
        """Run every stage on the photos of one person, and download the result."""
        start, timer, completion = time.perf_counter(), StageTimer(progress), None
        config = config or QUALITY_CONFIGS[settings.quality]
        fit, appearance = self.fit_likeness(sources, settings, timer, config.synthesis)
        if textured:
            views = [photo.view for photo in appearance.photos] if appearance else fit.pose_views()
            posed = fit.rig.pose(fit.views[0].expression, fit.views[0].neck)
            textures, hairstyle = self.complete_head(views, settings, timer, config, None, appearance, posed)
            hair = download_hair(hairstyle, fit.rig.neutral - views[0].buffer.vertices) if hairstyle else None
            completion = download_completion(textures, settings, hair)
        downloaded, hashes = (
            download_fit(fit, sources, self.get_models(settings).host_head),
            self.model_hashes(settings),
        )
        return Result(downloaded, completion, settings, hashes, timer.seconds | {"total": time.perf_counter() - start})

    @limit_blas_threads
    @torch.no_grad()
    def fit_head(
        self, sources: Sequence[AnnotatedImage], settings: Settings, timer: StageTimer | None = None
    ) -> FitResult:
        """Fit the landmarks, silhouettes and pins."""

        models, timer, observations = self.get_models(settings), timer or StageTimer(ignore_progress), []
        for index, source in enumerate(sources):
            label = f"photo {index + 1}" if len(sources) > 1 else "the photo"
            with timer.time_stage("landmarks", "Finding the face"):
                observations.append(
                    analyze_image(source, 0 if index else settings.face, models.perception, models.head, label)
                )
        with timer.time_stage("fit", "Fitting the head"):
            fit = fit_head(models.head, observations, settings.method, models.perception.landmarker)
            if len(sources) > 1 and not settings.allow_different_people:
                require_one_person(fit, [source.photo.name for source in sources], models.recognizer)
        return fit

    @limit_blas_threads
    def estimate_appearance(
        self, views: Sequence[PosedView], settings: Settings, timer: StageTimer, delight: float = 1.0
    ) -> Appearance:
        models = self.get_models(settings)
        with timer.time_stage("unwrap", "Unwrapping the photo"):
            return estimate_appearance(
                models.head, select_texture_views(models.head, views), models.albedo, models.illuminant, delight
            )

    @limit_blas_threads
    @torch.no_grad()
    def fit_likeness(
        self, sources: Sequence[AnnotatedImage], settings: Settings, timer: StageTimer, config: SynthesisConfig
    ) -> tuple[FitResult, Appearance | None]:
        """Return the finished fit, and the fully de-lit appearance if that was needed for it and still holds.

        Pins correct the automatic fit. The last one is kept, so dragging a pin does not repeat it.
        """
        pins, unpinned = [source.pins for source in sources], [replace(source, pins={}) for source in sources]
        key = (
            settings,
            config,
            [(one.photo.name, one.photo.sha256 or object(), guidance_to_json({}, one.mask)) for one in sources],
        )
        if not any(pins):
            self._automatic_fit = None
            fit, appearance = self._fit_and_refine(sources, settings, timer, config)
            self._automatic_fit = key, fit
            return fit, appearance
        if not self._automatic_fit or self._automatic_fit[0] != key:
            self._automatic_fit = None
            with suppress(OstecError):  # the pins may mark a face that is not found without them
                self._automatic_fit = key, self._fit_and_refine(unpinned, settings, timer, config)[0]
        if self._automatic_fit and can_correct(self._automatic_fit[1], pins):
            with timer.time_stage("fit", "Fitting the head"):
                return apply_pins(self._automatic_fit[1], pins), None
        return self._fit_and_refine(sources, settings, timer, config)

    def _fit_and_refine(
        self, sources: Sequence[AnnotatedImage], settings: Settings, timer: StageTimer, config: SynthesisConfig
    ) -> tuple[FitResult, Appearance | None]:
        models, fit = self.get_models(settings), self.fit_head(sources, settings, timer)
        if not config.step_count:
            return fit, None
        with timer.time_stage("unwrap"):
            views = fit.pose_views()
        try:
            appearance = self.estimate_appearance(views, settings, timer)
        except OstecError as error:
            if error.code != "no_skin":
                raise
            return fit, None

        def report(done: int) -> None:
            timer.progress("Refining the likeness", done, config.step_count)

        with timer.time_stage("refine"):
            textures = make_photo_texture(models.head, appearance)
            return refine_by_synthesis(fit, views, textures, models.embedder, None, config, report).fit, appearance

    @limit_blas_threads
    def complete_head(
        self,
        views: Sequence[PosedView],
        settings: Settings,
        timer: StageTimer | None = None,
        config: CompletionConfig | None = None,
        cameras: Sequence[Camera] | None = None,
        appearance: Appearance | None = None,
        vertices: Tensor | None = None,
    ) -> tuple[CompletionResult, Hairstyle | None]:
        """Make the textures and the hair. `config` replaces the quality's, and `cameras` the generator's own views.

        `appearance` is the fully de-lit one of `views`, where that is known already, and `vertices` are the
        refined head in the first photo.
        """
        models, timer = self.get_models(settings), timer or StageTimer(ignore_progress)
        config, hairstyle, tint = config or QUALITY_CONFIGS[settings.quality], None, None
        delight = settings.delight * config.delight
        if appearance is None or delight < 1:
            appearance = self.estimate_appearance(views, settings, timer, delight)

        if settings.hair != "none":
            with timer.time_stage("hair", "Growing the hair"):
                hairstyle, tint = reconstruct_hair(models.head, appearance, settings.seed)
        networks = models.get_optimizer(config), models.segmentation.classes
        unwrapped = views[0].buffer.vertices
        vertices = unwrapped if vertices is None else vertices
        draw_hair = partial(draw_hairstyle, hairstyle, vertices - unwrapped) if hairstyle else None
        inputs = CompletionInput(appearance, vertices, tint, cameras, draw_hair)
        return complete_textures(models.head, inputs, *networks, settings, timer), hairstyle

    def model_hashes(self, settings: Settings) -> dict[str, str]:
        """Return the name and SHA-256 of each model file that `settings` use."""
        return {name: file_sha256(path) for name, path in self.get_models(settings).files.items()}

    def release_networks(self) -> None:
        """Free most of the GPU's memory. The head model and the last fit stay, so that a pin can still correct it."""
        if self._models is not None and self._models.device.type != "cpu":
            self._models = self._models.copy_without_networks()
            _free_gpu_memory()

    def release(self) -> None:
        """Free the GPU's memory. The next job loads its models again."""
        if self._models is not None and self._models.device.type != "cpu":
            self._models = self._automatic_fit = None
            _free_gpu_memory()


def _free_gpu_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
