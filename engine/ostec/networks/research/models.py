"""The research models of one folder. Each is loaded when it is first used, so a fit needs no generator."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ...errors import OstecError
from ..encoder import MADE_FOR, Encoder
from ..identity import Identity
from ..interfaces import Detector, Landmarker
from ..stylegan import Generator
from ..weights import read_weights
from .catalogue import find_files, models_folder, require
from .checkpoints import read_generator


@contextmanager
def optional_package(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        cause = f"The research models need the package {name}, which cannot be imported: {error}."
        remedy = 'Run `pip install ".[research]"` in the project\'s folder, or choose the open models.'
        raise OstecError("missing_package", cause, remedy) from error


class ResearchModels:
    def __init__(
        self, folder: str | Path = "", device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32
    ) -> None:
        self.folder, self.device, self.dtype = models_folder(folder), device, dtype

    @property
    def files(self) -> dict[str, Path]:
        """By role, the files that are there. Nothing is loaded."""
        return find_files(self.folder)

    @cached_property
    def detector(self) -> Detector:
        path = require(self.folder, "detector")
        with optional_package("insightface"):
            from .scrfd import ScrfdDetector
        return ScrfdDetector(path)

    def load_landmarker(self, vertices: np.ndarray) -> Landmarker:
        """`vertices` are the head model's indices of the 68 landmarks."""
        path = require(self.folder, "landmarker")
        with optional_package("face-alignment"):
            from .fan import FanLandmarker
        return FanLandmarker(path, vertices, self.device, self.dtype)

    @cached_property
    def generator(self) -> Generator:
        return Generator(read_generator(require(self.folder, "generator")), self.device, self.dtype)

    @cached_property
    def encoder(self) -> Encoder | None:
        """None until the user trains one: start from a `LatentBank` instead."""
        if (path := self.files.get("encoder")) is None:
            return None
        tensors, mean = read_weights(path), self.generator.w_avg.cpu()
        made_for = tensors.get(MADE_FOR)
        if made_for is None or made_for.shape != mean.shape or (made_for - mean).norm() > 0.01 * mean.norm():
            remedy = "Move it away, or make a new one with `ostec train encoder`."
            raise OstecError("bad_model", f"{path} is not an encoder for {self.files['generator'].name}.", remedy)
        return Encoder(tensors, self.device)

    @cached_property
    def identity(self) -> Identity:
        return Identity(require(self.folder, "identity"), self.device, self.dtype)
