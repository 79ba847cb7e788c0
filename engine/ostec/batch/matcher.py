"""Runs a batch's jobs as matches of the texture model."""

from dataclasses import dataclass

from ..io.result import Result
from ..pipeline.jobs import Job
from ..pipeline.matching import MatchJob, compute_match_hashes
from ..settings import Settings
from ..texture.model.loading import ModelDirectory
from .run import Local


@dataclass(frozen=True)
class Matcher(Local):
    model_directory: ModelDirectory = None

    def model_hashes(self, settings: Settings) -> dict[str, str]:
        return compute_match_hashes(self.engine, settings, self.model_directory)

    def make_result(self, job: Job) -> Result:
        return super().make_result(MatchJob(**vars(job), model_directory=self.model_directory))
