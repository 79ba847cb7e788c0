import cv2
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from ostec.geometry.camera import Camera
from ostec.head.layout import PARTS
from ostec.head.rig import Rig

SIDES = ("Left", "Right")
PIXEL = 0.25  # millimetres


@pytest.fixture(scope="module", params=range(12))
def rig(model, request):
    identity = torch.from_numpy(np.random.default_rng(request.param).normal(size=100)).float()
    return Rig.from_neutral(model, model.compute_neutral(identity))


def get_blendshape(rig, name):
    return rig.blendshapes[rig.model.blendshape_names.index(name)]


def render_eyeball_mask(rig, side, offsets, yaw=0, pitch=0):
    mesh, center = rig.model.mesh, rig.find_eye_centers()[SIDES.index(side)].numpy()
    fragments = mesh.rasterize(rig.neutral + offsets, Camera.from_orbit(yaw, pitch, center, 160 * PIXEL / 1000, 160))
    return (fragments.covered & (mesh.parts[fragments.face_index] == PARTS.index(f"eye_{side.lower()}"))).numpy()


@pytest.mark.parametrize("side", SIDES)
def test_a_blink_hides_the_eye_from_every_side(rig, side):
    assert render_eyeball_mask(rig, side, 0).sum() * PIXEL**2 > 50
    for yaw, pitch in ((0, 0), (0, 25), (0, -25), (-30, 0), (30, 0)):
        assert render_eyeball_mask(rig, side, get_blendshape(rig, f"eyeBlink{side}"), yaw, pitch).sum() * PIXEL**2 < 0.2


@pytest.mark.parametrize("weight", [0.3, 0.55, 0.8])
def test_the_eyeball_never_comes_through_a_closing_lid(rig, weight):
    offsets = weight * get_blendshape(rig, "eyeBlinkLeft")
    mask = render_eyeball_mask(rig, "Left", offsets).astype(np.uint8)
    runs_in_each_column = (np.diff(cv2.blur(mask * 255, (1, 3)) > 0, axis=0, prepend=False).sum(0) + 1) // 2
    assert runs_in_each_column.max() == 1


@pytest.mark.parametrize("side", SIDES)
def test_gaze_blendshapes_turn_the_eyeball_about_its_own_centre(rig, side):
    ball = rig.model.regions[f"eye_{side.lower()}"] > 0
    arms = (rig.neutral[ball] - rig.find_eye_centers()[SIDES.index(side)]).numpy()
    pupil, outwards = arms[:, 2].argmax(), 1 if side == "Left" else -1
    for name, direction in {"Up": (0, 1), "Down": (0, -1), "Out": (outwards, 0), "In": (-outwards, 0)}.items():
        offsets = get_blendshape(rig, f"eyeLook{name}{side}")[ball].numpy()
        assert_allclose(np.linalg.norm(arms + offsets, axis=1), np.linalg.norm(arms, axis=1), atol=2e-5)
        assert offsets[pupil, :2] @ direction > 0.005


def test_only_the_eyes_are_changed(model, rig):
    indices, vertices = (rig.blendshapes != model.blendshapes).any(2).nonzero().T
    assert all(model.blendshape_names[index].startswith(("eyeBlink", "eyeLook")) for index in indices.unique())
    assert (rig.neutral[vertices, None] - rig.find_eye_centers()).norm(dim=2).amin(1).max() < 0.03


def test_the_neck_turns_the_shoulders_and_leaves_the_skull(model):
    posed = Rig.from_neutral(model, model.mean).pose(torch.zeros(51), torch.tensor([0, np.pi / 2, 0]))
    weights, (x, y, z) = model.regions["shoulders"], (model.mean - model.neck_pivot).T
    assert_allclose(posed[weights == 0], model.mean[weights == 0])
    assert_allclose((posed - model.neck_pivot)[weights == 1], torch.stack([z, y, -x], 1)[weights == 1], atol=1e-6)
