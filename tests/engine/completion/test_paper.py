"""The paper's own path. The research models have the true structure but random weights, so pins place the head."""

from dataclasses import replace
from functools import partial

import numpy as np

from ostec.completion.config import QUALITY_CONFIGS
from ostec.geometry.camera import Camera
from ostec.head.layout import HEAD_CENTER
from ostec.networks.latent_bank import LatentBank
from ostec.perception.photo import AnnotatedImage, Photo
from ostec.pipeline import Engine

from ..networks.conftest import random_generator, research_folder, write_arcface, write_scrfd  # noqa: F401
from .texels import join_tiles

PAPER = vars(QUALITY_CONFIGS["paper"])


def test_research_models_fit_and_texture_a_head(research_folder, draft, complete, view, pixels, texels, monkeypatch):  # noqa: F811
    monkeypatch.setattr("ostec.completion.prior.LatentBank", partial(LatentBank, number=2))
    monkeypatch.setattr("ostec.perception.search.MAX_PROPOSAL_COUNT", 0)  # random weights find no face
    engine, changes = Engine(), {"models": "research", "models_folder": str(research_folder)}
    settings, indices = replace(draft, **changes), texels.model.arrays.landmarks_68
    landmarks = view.buffer.camera.project(view.buffer.vertices.numpy()[indices])[0] / 4
    pins = {index: tuple(landmarks[index]) for index in (0, 8, 16, 30, 36, 39, 42, 45, 48, 54)}
    fit = engine.make_head([AnnotatedImage(Photo(pixels[2::4, 2::4].copy()), pins)], settings, textured=False).fit
    assert (
        np.linalg.norm(fit.shots[0].camera.project(fit.vertices()[indices])[0] - landmarks, axis=1)[list(pins)].max()
        < 1
    )

    cameras, config = (
        (Camera.from_orbit(40, -5, HEAD_CENTER, 0.3, 256),),
        PAPER | {"step_count": 1, "half_precision": True},
    )
    result, models = (
        complete(view, cameras=cameras, config=config, engine=engine, **changes),
        engine.get_models(settings),
    )
    assert models.get_optimizer(replace(QUALITY_CONFIGS["paper"], **config)).prior.generator.resolution == 1024
    assert result.losses == ("photometric", "perceptual", "landmark", "identity")
    assert np.abs(join_tiles(result) - texels.unwrap_photo(view))[texels.select_seen(result)].mean() < 2
    assert {"generator", "detector", "landmarker", "identity"} <= models.files.keys()


def test_paper_quality_projects_its_six_views(complete, view):
    totals = set()
    result = complete(
        view, cameras=None, config=PAPER | {"step_count": 0}, progress=lambda stage, done, total: totals.add(total)
    )
    angles = [(round(camera.angles[0] / 5) * 5, round(camera.angles[1] / 5) * 5) for camera in result.views]
    assert sorted(angles) == [(-40, -5), (-30, 15), (0, 0), (0, 30), (30, 15), (40, -5)]
    assert 6 in totals
