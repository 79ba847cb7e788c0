"""From a directory that `ostec train texture-model` wrote to the model in it."""

import os
from pathlib import Path

from ...errors import OstecError
from ...head.model import HeadModel
from . import gan, linear
from .interface import TextureModel

ModelDirectory = str | os.PathLike[str] | None  # None for the embedded model


def find_model_file(directory: ModelDirectory) -> Path:
    if directory is None:
        return linear.MODEL_FILE
    for name in (gan.NAME, linear.NAME):
        if (file := Path(directory, name)).is_file():
            return file.absolute()
    cause = f"{str(directory)!r} holds no texture model."
    raise OstecError("bad_model", cause, "Name a folder that `ostec train texture-model` wrote.")


def load_texture_model(file: Path, head: HeadModel) -> TextureModel:
    return gan.GanModel(file, head) if file.name == gan.NAME else linear.LinearModel(file, head)
