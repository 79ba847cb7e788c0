"""The whole fit on renders of a head whose shape, pose and gaze are known."""

from functools import cache

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from ostec.geometry.camera import Camera
from ostec.geometry.render import render_mesh
from ostec.head.layout import HEAD_CENTER, PARTS
from ostec.head.rig import Rig
from ostec.ops.color import download_image, upload_image


@pytest.fixture(scope="module")
def person(model):
    identity = torch.from_numpy(np.random.default_rng(3).normal(size=100)).float()
    return Rig.from_neutral(model, model.compute_neutral(identity))


@pytest.fixture(scope="module")
def fit_render(model, engine, draft, example_fit, person, fit_pixels):
    """Returns the fit to a render of that person in the example's skin, and the true landmarks."""
    textures = engine.make_head([example_fit.shots[0].source], draft).textures
    colors = [upload_image(textures[f"{part}_color"], model.device) / 255 for part in PARTS]

    @cache
    def run(yaw, pitch, names=()):
        vertices = person.pose(0.8 * model.select_blendshapes(*names), torch.zeros(3))
        camera = Camera.from_orbit(yaw, pitch, HEAD_CENTER, 0.4, 448)
        image = download_image(render_mesh(model.mesh, vertices, camera, colors, 0.4, 190 / 255))
        return fit_pixels(image), camera.project(vertices[model.landmarks_68])[0].numpy()

    return run


@pytest.mark.parametrize(("yaw", "pitch"), [(0, 15), (-50, -10), (90, 0)])
def test_the_pose_is_found_and_the_shape_is_nearer_than_the_mean_head(
    model, fit_render, measure_nme, measure_shape_distance, person, yaw, pitch
):
    (found, expected), truth = fit_render(yaw, pitch), person.neutral.numpy()
    assert_allclose(found.shots[0].camera.angles, (yaw, pitch, 0), atol=6)
    assert measure_nme(found, expected) < (0.045 if abs(yaw) > 60 else 0.03)
    assert measure_shape_distance(found.rig.neutral, truth) < measure_shape_distance(model.arrays.mean, truth)


@pytest.mark.parametrize(
    "names", [("eyeLookOutLeft", "eyeLookInRight"), ("eyeBlinkLeft", "eyeBlinkRight"), ("jawOpen",)], ids="+".join
)
def test_gaze_a_blink_and_an_open_jaw_go_into_their_blendshapes(model, fit_render, names):
    """Against the same head at rest, since one photo hardly tells a slight gaze from the depth of the eyes."""
    change = fit_render(10, 0, names)[0].shots[0].expression - fit_render(10, 0)[0].shots[0].expression
    gained = change[np.isin(model.blendshape_names, names)].mean()
    lost = change[np.isin(model.blendshape_names, ["eyeLookInLeft", "eyeLookOutRight"])].mean() * ("Look" in names[0])
    assert gained - lost == pytest.approx(0.8, abs=0.35)
