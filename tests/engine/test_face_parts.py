"""The speech keys, the meshes on the lids and the height of the teeth, on a random head."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from ostec.fitting.solver import ViewParameters
from ostec.fitting.teeth import USUAL_DISPLAY, fit_teeth
from ostec.geometry.camera import Camera
from ostec.geometry.render import render_mesh
from ostec.head.eye_meshes import CREASE_TOP, UPPER_LASH_BAND, build_eye_meshes
from ostec.head.face_parts import load_face_parts
from ostec.head.rig import Rig
from ostec.io import records
from ostec.ops.color import quantize_image

VISEMES = "sil PP FF TH DD kk CH SS nn RR aa E I O U".split()  # noqa: SIM905
PARTS = load_face_parts()


@pytest.fixture(scope="module")
def rig(model):
    identity = torch.from_numpy(0.7 * np.random.default_rng(1).normal(size=100)).float()
    return Rig.from_neutral(model, model.compute_neutral(identity))


@pytest.fixture(scope="module")
def host_rig(rig):
    return records.Rig(rig.model, rig.neutral.numpy(), rig.blendshapes.numpy())


def test_speech_keys_follow_the_fitted_ones_and_shape_the_mouth(host_rig):
    assert host_rig.key_names[51:] == ("tongueOut", *(f"viseme_{name}" for name in VISEMES))
    assert_array_equal(host_rig.all_keys[:51], host_rig.keys)
    heads = {name: host_rig.neutral + key for name, key in zip(host_rig.key_names, host_rig.all_keys, strict=True)}
    landmarks = {name: heads[f"viseme_{name}"][host_rig.model.arrays.landmarks_68] for name in VISEMES}
    gaps = {name: points[62, 1] - points[66, 1] for name, points in landmarks.items()}
    widths = {name: points[54, 0] - points[48, 0] for name, points in landmarks.items()}
    assert_array_equal(heads["viseme_sil"], host_rig.neutral)
    assert gaps["PP"] < 0 < gaps["SS"] < gaps["E"] < gaps["aa"]
    assert widths["U"] < widths["O"] < widths["sil"] < widths["I"]
    for name, reach in (("tongueOut", 0.012), ("viseme_TH", 0.0)):
        assert heads[name][PARTS.tongue, 2].max() > heads[name][PARTS.incisor_edges, 2].max() + reach
    moved = np.abs(host_rig.all_keys[53:, None] - host_rig.all_keys[None, 53:]).max((2, 3))
    assert (moved + np.eye(14)).min() > 0.001  # no two visemes are the same


def test_lashes_stay_on_the_lids_and_a_blink_hides_the_crease(host_rig):
    lashes, tears = build_eye_meshes(host_rig.neutral, host_rig.all_keys)
    blink = host_rig.key_names.index("eyeBlinkLeft")
    is_left, v = lashes.vertices[:, 0] > 0, lashes.uvs[:, 1]
    roots, tips = (np.isclose(v, row) for row in UPPER_LASH_BAND)
    lash_lines = PARTS.lash_lines[:, 0].ravel()
    assert_allclose(lashes.vertices[roots], host_rig.neutral[lash_lines], atol=1e-6)
    assert_allclose(lashes.keys[:, roots], host_rig.all_keys[:, lash_lines], atol=3e-5)
    shut = lashes.vertices + lashes.keys[blink]
    assert (lashes.vertices[tips] - lashes.vertices[roots])[:, 1].mean() > 0.001
    assert (shut[tips & is_left] - shut[roots & is_left])[:, 1].mean() < 0
    assert not lashes.keys[blink, ~is_left].any()
    crease = (v < CREASE_TOP) & is_left
    lid = lashes.anchors[crease]
    assert (lashes.vertices[crease, 2] > host_rig.neutral[lid, 2]).all()
    assert (shut[crease, 2] < (host_rig.neutral + host_rig.all_keys[blink])[lid, 2]).all()
    assert np.linalg.norm(tears.vertices - host_rig.neutral[tears.anchors], axis=1).max() < 0.001


@pytest.mark.parametrize("display", [0.002, 0.006, None])
def test_teeth_take_the_height_that_a_smile_shows(model, rig, display):
    def measure_display(rig):
        return float(rig.neutral[model.landmarks_68[61:64], 1].mean() - rig.neutral[PARTS.incisor_edges, 1].mean())

    shift = measure_display(rig) - (display or 0)
    truth = replace(rig, neutral=rig.neutral + model.unite_regions("mouth", "teeth")[:, None] * torch.eye(3)[1] * shift)
    weights = 0.7 * model.select_blendshapes("mouthSmile", "mouthUpperUp") + 0.3 * model.select_blendshapes("jawOpen")
    camera = Camera.from_orbit(10, 5, np.array([0, -0.035, 0.1]), 0.08, 160)
    view = replace(ViewParameters.from_camera(model, camera, None, False), expression=weights * bool(display))
    colors = torch.tensor([(0.7, 0.45, 0.4), (0.2, 0.1, 0.1), (0.3, 0.1, 0.1), *[(0.9, 0.85, 0.8)] * 3])
    image = render_mesh(model.mesh, truth.pose(view.expression, view.neck), camera, colors.view(6, 1, 3, 1, 1), 0.3, 0)
    fitted = fit_teeth(rig, [view], [quantize_image(image)])
    assert measure_display(fitted) == pytest.approx(display or USUAL_DISPLAY, abs=0.0007)
    assert_array_equal(fitted.neutral[model.masks["skin"] > 0], rig.neutral[model.masks["skin"] > 0])
