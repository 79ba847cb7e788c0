"""The job that samples the head of a person who does not exist."""

import hashlib
import time

import numpy as np
import torch
from torch import Tensor

from ..geometry.camera import Camera
from ..geometry.render import render_mesh
from ..head.layout import PARTS
from ..head.model import HEAD_FILE, HeadModel
from ..head.rig import Rig
from ..io import preview, records
from ..io.encoding import PREVIEW_BACKGROUND
from ..io.result import Result
from ..networks.weights import file_sha256
from ..ops.arrays import convert_like
from ..ops.color import download_image
from ..perception.photo import AnnotatedImage, Photo
from ..progress import Progress, StageTimer, ignore_progress
from ..settings import Settings
from ..texture.interior import InteriorAppearance
from ..texture.model.interface import Person, TextureModel
from ..texture.model.loading import ModelDirectory
from ..texture.model.painting import paint_textures
from .engine import Engine

GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples cover 0..1 evenly, so any run of seeds goes from dark to pale
SHAPE_SIGMA = 0.75  # of the head model's own deviations, about the shape that is typical of the texture
PORTRAIT_SIZE, HEADLIGHT = 384, 0.3


def sample_person(textures: TextureModel, seed: int) -> tuple[Person, np.random.Generator]:
    """Return the person of `seed`, and the generator for the rest of their head."""
    random = np.random.default_rng(seed)
    return textures.sample_person((0.5 + seed * GOLDEN_RATIO) % 1, random), random


def close_lips(head: HeadModel, identity: Tensor) -> Tensor:
    """Return the nearest identity whose lips meet. Many of the head model's show their teeth."""
    upper, lower = head.landmarks_68[61:64], head.landmarks_68[65:68]
    slopes = (head.identity[:, upper, 1] - head.identity[:, lower, 1]).mean(1)
    gap = (head.mean[upper, 1] - head.mean[lower, 1]).mean() + slopes @ identity
    return identity - slopes * gap / (slopes @ slopes)


@torch.no_grad()
def sample_head(
    engine: Engine, settings: Settings, directory: ModelDirectory = None, progress: Progress = ignore_progress
) -> Result:
    """A render takes the place of the photo, so that the result has the same structure as any other."""
    start, timer, models = time.perf_counter(), StageTimer(progress), engine.get_models(settings)
    head, textures = models.head, models.get_texture_model(directory)
    with timer.time_stage("sample", "Making up a head"):
        person, random = sample_person(textures, settings.seed)
        noise = convert_like(random.standard_normal(len(head.identity)), head.mean)
        identity = close_lips(head, person.identity + SHAPE_SIGMA * noise)
        rig = Rig.from_neutral(head, head.compute_neutral(identity))
    with timer.time_stage("finish", "Finishing the textures"):
        maps = paint_textures(
            head, textures, person.latent, InteriorAppearance.from_iris(person.iris), settings.size, random
        )
        camera = Camera.from_orbit(0, 0, preview.CENTER, preview.SPAN, PORTRAIT_SIZE)
        colors = [maps[f"{part}_color"] / 255 for part in PARTS]
        image = render_mesh(head.mesh, rig.neutral, camera, colors, HEADLIGHT, PREVIEW_BACKGROUND / 255)
    hashes = {"head": file_sha256(HEAD_FILE), "texture_model": file_sha256(textures.file)}
    digest = hashlib.sha256(repr((sorted(hashes.items()), settings.seed)).encode()).hexdigest()
    source = AnnotatedImage(Photo(download_image(image), f"sample_{settings.seed}", digest))
    fit = records.Fit(
        identity.cpu().numpy(),
        records.Rig(models.host_head, rig.neutral.cpu().numpy(), rig.blendshapes.cpu().numpy()),
        (records.Shot(source, camera, np.zeros(len(head.blendshapes)), np.zeros(3)),),
        np.zeros((0, 4)),
        0.0,
    )
    completion = records.download_maps(maps)
    return Result(fit, completion, settings, hashes, timer.seconds | {"total": time.perf_counter() - start})
