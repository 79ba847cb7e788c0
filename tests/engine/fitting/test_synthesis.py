"""Analysis by synthesis, and the pins that correct its result."""

import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch

from ostec.fitting.differentiable_render import PosedSurface, render_surface
from ostec.fitting.front_mesh import extract_front_mesh
from ostec.fitting.synthesis import SynthesisConfig, refine_by_synthesis
from ostec.fitting.texture_sources import make_photo_texture
from ostec.geometry.camera import Camera
from ostec.head.layout import HEAD_CENTER
from ostec.perception.photo import AnnotatedImage, Photo
from ostec.pipeline import Engine
from ostec.progress import StageTimer, ignore_progress
from ostec.texture.relief import estimate_relief


@pytest.fixture(scope="module")
def start(engine, draft, portrait):
    fit = engine.fit_head([AnnotatedImage(Photo(portrait))], replace(draft, method="plain"))
    return fit, engine.estimate_appearance(fit.pose_views(), draft, StageTimer(ignore_progress))


def test_gradient_by_position_matches_a_finite_shift(model):
    pixels, depths = Camera.from_orbit(20, 0, HEAD_CENTER, 0.3, 96).project(model.mean)
    surface = PosedSurface(model.mesh, model.mean, model.mesh.compute_normals(model.mean), torch.ones(1, 3, 4, 24))
    ramp, shift = torch.arange(96.0), torch.zeros(2, requires_grad=True)

    def measure_moment(offset):
        image = render_surface(surface, pixels + offset, depths, model.occlusion[:, None], 96)
        return (image.attach_motion(image.covered) * (ramp - 48))[..., :70, :].sum()

    measure_moment(shift).backward()
    expected = (measure_moment(torch.tensor([2.0, 0])) - measure_moment(torch.tensor([-2.0, 0]))) / 4
    # Of a silhouette's central difference, only the covered pixel's half has a gradient.
    assert float(shift.grad[0]) == pytest.approx(float(expected) / 2, rel=0.1)


def test_refinement_lowers_the_losses_and_keeps_the_landmarks(engine, draft, model, start):
    (fit, appearance), embedder = start, engine.get_models(draft).embedder
    views, textures = [appearance.photos[0].view], make_photo_texture(model, appearance)
    result = refine_by_synthesis(fit, views, textures, embedder, None, SynthesisConfig(), lambda done: None)
    # A run's first step has the same views and lights as any other's.
    again = refine_by_synthesis(
        result.fit, result.fit.pose_views(), textures, embedder, None, SynthesisConfig(1), lambda done: None
    )
    assert all(again.initial_losses[name] < 0.9 * result.initial_losses[name] for name in ("identity", "photometric"))

    assert 0.0003 < (result.fit.rig.neutral - fit.rig.neutral)[model.regions["face"] > 0.5].norm(dim=1).mean() < 0.004
    before, after = (one.pose_views()[0].buffer for one in (fit, result.fit))
    pixels = [one.camera.project(one.vertices[model.landmarks_68])[0] for one in (before, after)]
    assert (pixels[0] - pixels[1]).norm(dim=1).mean() < 0.001 * before.camera.pixels_per_meter


def test_a_dark_line_in_the_shading_becomes_a_groove(model, start):
    photo, layers = start[1].photos[0], start[1].layers
    lined = photo.color.clone()
    lined[..., 70:73, 200:312] *= 0.8  # across the forehead
    plain, grooved = (estimate_relief(model, one, layers) for one in (photo, replace(photo, color=lined)))
    change = (grooved.height - plain.height)[0, 0, :, 220:290].mean(1)
    assert -0.0007 < change[71] < -0.0001 and change[100:].abs().max() < 2e-5
    assert plain.wrinkles is None


def test_a_smile_goes_into_its_keys_and_its_folds_into_the_wrinkle_map(engine, draft, london):
    result = engine.make_head([AnnotatedImage(Photo(london(30, 8)))], replace(draft, hair="none", size=256))
    weights, wrinkles = result.summary()["photos"][0]["expression"], result.textures["face_wrinkles"]
    assert weights["mouthSmileLeft"] > 0.5 and min(weights["cheekSquintLeft"], weights["eyeSquintLeft"]) > 0.05
    assert wrinkles[200:340].min() < 118 and (wrinkles[:100] == 128).all()


def test_dragging_a_pin_reuses_the_automatic_fit_and_gives_what_a_new_engine_gives(engine, draft, portrait):
    photo, settings = Photo(portrait, sha256="portrait"), replace(draft, method="plain")

    def fit(engine, pins):
        return engine.make_head([AnnotatedImage(photo, pins)], settings, textured=False)

    pins = {30: tuple(np.add(fit(engine, {}).summary()["landmarks_68"][30], (5, 0)))}
    cached, fresh = fit(engine, pins), fit(Engine(), pins)
    assert "landmarks" in fresh.seconds and "landmarks" not in cached.seconds
    assert np.array_equal(cached.fit.vertices(), fresh.fit.vertices())


def test_a_pin_corrects_the_last_fit_after_the_networks_are_released(engine, draft, portrait, monkeypatch):
    settings, photo = replace(draft, method="plain"), Photo(portrait, sha256="portrait")
    released, models = Engine(), engine.get_models(settings)
    released._models = models
    tip = released.make_head([AnnotatedImage(photo)], settings, textured=False).summary()["landmarks_68"][30]
    monkeypatch.setattr(models, "device", torch.device("cuda"))
    released.release_networks()
    result = released.make_head([AnnotatedImage(photo, {30: tuple(tip)})], settings, textured=False)
    assert "landmarks" not in result.seconds and result.fit.rig.model is models.head
    assert "perception" not in vars(released.get_models(settings))


def test_cached_values_do_not_keep_a_released_model(model):
    copy = replace(model)
    assert extract_front_mesh(copy) is extract_front_mesh(copy)
    reference = weakref.ref(copy)
    del copy
    assert reference() is None
