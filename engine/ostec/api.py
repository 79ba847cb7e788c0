"""The Python API, on one engine for the whole process."""

from collections.abc import Mapping, Sequence
from typing import Any

from .io.directory import read_result
from .io.result import Result
from .pipeline.jobs import Job, Picture, Source
from .pipeline.matching import MatchJob
from .pipeline.sampling import sample_head
from .pipeline.shared import acquire_engine
from .progress import Progress, ignore_progress
from .settings import Settings
from .texture.model.loading import ModelDirectory

__all__ = ["Result", "Source", "complete", "fit", "match", "read_result", "release", "sample"]

Photos = Picture | Source | Sequence[Picture | Source]
AnySettings = Settings | Mapping[str, Any] | None


def fit(photo: Photos, settings: AnySettings = None, *, progress: Progress = ignore_progress) -> Result:
    """Fit the head, with no textures. The arguments are those of `complete`."""
    return run(Job(sources_of(photo), settings_of(settings), False), progress)


def complete(photo: Photos, settings: AnySettings = None, *, progress: Progress = ignore_progress) -> Result:
    """Fit and texture a head. Nothing is written until `Result.save`.

    `photo` is a path, the bytes of an image file, a uint8 RGB array, a `Source` that adds a mask or pins to one of
    those, or a list of them that all show one person. `progress(stage, done, total)` may raise `Cancelled`.
    """
    return run(Job(sources_of(photo), settings_of(settings)), progress)


def match(
    photo: Photos, settings: AnySettings = None, *, model: ModelDirectory = None, progress: Progress = ignore_progress
) -> Result:
    """A look-alike: the texture model, fitted together with shape, camera and light. It keeps no pixel of the photo.

    `model` is a folder from `ostec train texture-model`; the default is the embedded model.
    """
    return run(MatchJob(sources_of(photo), settings_of(settings), model_directory=model), progress)


def sample(
    settings: AnySettings = None, *, model: ModelDirectory = None, progress: Progress = ignore_progress
) -> Result:
    """A head of somebody made up. The setting `seed` says who, and consecutive seeds range from dark to pale."""
    with acquire_engine() as engine:
        return sample_head(engine, settings_of(settings), model, progress)


def release() -> None:
    """Give back the GPU's memory. The next call loads the models again."""
    with acquire_engine() as engine:
        engine.release()


def sources_of(photo: Any) -> tuple[Source, ...]:
    photos = photo if isinstance(photo, list | tuple) else [photo]
    return tuple(each if isinstance(each, Source) else Source(each) for each in photos)


def settings_of(settings: AnySettings) -> Settings:
    return settings if isinstance(settings, Settings) else Settings.from_mapping(settings or {})


def run(job: Job, progress: Progress) -> Result:
    with acquire_engine() as engine:
        return job.run(engine, progress)
