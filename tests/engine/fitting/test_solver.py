"""Heads with known parameters give exact correspondences, and the solver must find those parameters again."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from ostec.fitting.displacement import _evaluate_kernel, _solve_coefficients, fit_residual_displacement
from ostec.fitting.solver import ViewParameters, solve_parameters
from ostec.geometry.camera import Camera, make_rotation
from ostec.head.layout import SKIN_VERTEX_COUNT
from ostec.head.model import load_head_model
from ostec.head.rig import Rig
from ostec.perception.correspondences import Correspondences
from ostec.perception.initial_pose import estimate_camera

MODEL, SIZE = load_head_model(), (900, 1200)
LANDMARKS = MODEL.arrays.landmarks_68
PERSON = torch.from_numpy(np.random.default_rng(0).normal(size=100)).float()
PUPILS = [int((MODEL.regions[eye] * MODEL.mean[:, 2]).argmax()) for eye in ("eye_left", "eye_right")]
OBSERVED = np.concatenate([LANDMARKS, PUPILS, np.random.default_rng(1).choice(SKIN_VERTEX_COUNT, 400, False)])
FACE = MODEL.regions["face"] > 0.5
SMILE = {"mouthSmileLeft": 0.8, "mouthSmileRight": 0.8, "jawOpen": 0.2}


def make_camera(angles=(20, -5, 8), distance=0.9, focal=2400.0):
    return Camera(make_rotation(*angles), np.array([0.03, -0.02, distance]), focal, (450, 600), SIZE)


def make_expression(weights):
    return torch.tensor([weights.get(name, 0.0) for name in MODEL.blendshape_names])


def pose_head(identity=PERSON, expression=None, neck=(0, 0, 0)):
    expression = make_expression({}) if expression is None else expression
    return Rig(MODEL, MODEL.compute_neutral(identity), MODEL.blendshapes).pose(
        expression, torch.as_tensor(neck).float()
    )


def make_correspondences(vertices, camera, indices=OBSERVED, sigma=0.5, is_inlier=False):
    pixels = camera.project(vertices[indices].double().numpy())[0]
    return Correspondences.from_points(indices, pixels, np.full(len(indices), sigma), is_inlier, MODEL.device)


def compute_pixel_errors(rows, vertices, camera):
    return camera.project(vertices[rows.vertices])[0] - rows.pixels


def initialize_view(rows, focal=None):
    points, pixels = MODEL.mean[rows.vertices].double().numpy(), rows.pixels.double().numpy()
    return ViewParameters.from_camera(MODEL, estimate_camera(points, pixels, np.ones(len(pixels)), SIZE, focal), focal)


def solve_from_start(*rows, focal=None):
    starts = [initialize_view(one, focal) for one in rows]
    views = solve_parameters(MODEL, rows, starts, step_count=3, fit_shape=False)[1]
    return solve_parameters(MODEL, rows, views, step_count=12)


def measure_shape_error(identity):
    """Return the mean millimeters between the faces of `identity` and PERSON."""
    return 1000 * (MODEL.compute_neutral(identity) - MODEL.compute_neutral(PERSON)).norm(dim=1)[FACE].mean()


@pytest.mark.parametrize("angles", [(0, 0, 0), (35, -20, 10), (-60, 15, -100), (90, 0, 0), (-90, -10, 180)])
def test_pose_and_shape_are_recovered(angles):
    camera = make_camera(angles)
    rows = make_correspondences(pose_head(), camera)
    identity, (view,) = solve_from_start(rows)
    assert np.degrees(np.linalg.norm(view.camera.rotation - camera.rotation) / np.sqrt(2)) < 1
    assert measure_shape_error(identity) < 0.35 * measure_shape_error(torch.zeros(100))
    assert compute_pixel_errors(rows, pose_head(identity, view.expression, view.neck), view.camera).abs().mean() < 0.3
    assert view.expression.max() < 0.1


@pytest.mark.parametrize(("distance", "focal"), [(0.35, 800.0), (2.0, 5500.0)])
def test_perspective_gives_the_focal_length(distance, focal):
    (view,) = solve_from_start(make_correspondences(pose_head(), make_camera(distance=distance, focal=focal)))[1]
    assert view.camera.focal == pytest.approx(focal, rel=0.1)
    assert view.camera.translation[2] == pytest.approx(distance, rel=0.1)


def test_a_recorded_focal_length_decides_where_the_correspondences_cannot():
    rows = make_correspondences(pose_head(), make_camera(distance=3.0, focal=8000.0), LANDMARKS, sigma=8)
    assert solve_from_start(rows, focal=8000.0)[1][0].camera.focal == pytest.approx(8000, rel=0.05)
    assert solve_from_start(rows)[1][0].camera.focal < 7000


@pytest.mark.parametrize(
    "weights",
    [
        SMILE,
        {"eyeBlinkLeft": 0.9},
        {"eyeLookOutLeft": 0.6, "eyeLookInRight": 0.6},
        {"eyeLookUpLeft": 0.5, "eyeLookUpRight": 0.5},
    ],
    ids=["smile", "wink", "gaze aside", "gaze up"],
)
def test_an_expression_goes_into_its_blendshapes_and_not_into_identity(weights):
    identity, (view,) = solve_from_start(
        make_correspondences(pose_head(expression=make_expression(weights)), make_camera())
    )
    assert_allclose(view.expression, make_expression(weights), atol=0.12)
    assert measure_shape_error(identity) < 0.35 * measure_shape_error(torch.zeros(100))


def test_blendshape_weights_stay_between_0_and_1():
    beyond = make_expression({"jawOpen": 1.3, "mouthSmileLeft": -0.5, "mouthSmileRight": -0.5})
    expression = solve_from_start(make_correspondences(pose_head(expression=beyond), make_camera()))[1][0].expression
    assert (expression.min(), expression[MODEL.blendshape_names.index("jawOpen")]) == (0, 1)
    assert expression.max() == 1


def test_the_neck_turns_apart_from_the_head():
    neck = np.radians([6, -25, 4])
    (view,) = solve_from_start(make_correspondences(pose_head(neck=neck), make_camera()))[1]
    assert_allclose(view.neck, neck, atol=np.radians(2))
    assert_allclose(view.camera.angles, make_camera().angles, atol=1)


def test_photos_share_one_identity_and_keep_their_own_expressions():
    front = make_correspondences(pose_head(expression=make_expression(SMILE)), make_camera((0, 0, 0)), sigma=2)
    identity, (smiling, neutral) = solve_from_start(
        front, make_correspondences(pose_head(), make_camera((80, 0, 0)), sigma=2)
    )
    assert measure_shape_error(identity) < 0.8 * measure_shape_error(solve_from_start(front)[0])
    assert_allclose(smiling.expression, make_expression(SMILE), atol=0.15)
    assert neutral.expression.max() < 0.1


def test_outliers_are_ignored_unless_they_are_pins():
    rows, outlier_vertices = make_correspondences(pose_head(), make_camera(), sigma=2), LANDMARKS[[8, 30]]
    outliers = make_correspondences(pose_head() + torch.tensor([0.008, 0, 0]), make_camera(), outlier_vertices)

    def measure_errors(is_inlier):
        identity, (view,) = solve_from_start(
            rows
            + replace(outliers.scale_weights(torch.tensor(0.5 + 4 * is_inlier)), is_inlier=torch.full((4,), is_inlier))
        )
        return compute_pixel_errors(outliers, pose_head(identity, view.expression, view.neck), view.camera).norm(dim=1)

    gap = compute_pixel_errors(outliers, pose_head(), make_camera()).norm(dim=1)
    assert (measure_errors(False) / gap).min() > 0.85
    assert (measure_errors(True) / gap).max() < 0.15


def test_without_shape_only_the_camera_and_neck_move():
    rows = make_correspondences(pose_head(expression=make_expression(SMILE)), make_camera())
    start = initialize_view(rows)
    weights = torch.cat([PERSON, torch.zeros(len(MODEL.shape_modes) - len(PERSON))])
    identity, (view,) = solve_parameters(MODEL, [rows], [start], weights, fit_shape=False)
    assert_array_equal(identity, weights)
    assert not view.expression.any()
    assert_allclose(view.camera.angles, make_camera().angles, atol=1)


def test_the_displacement_takes_a_crooked_nose_onto_its_landmarks_and_leaves_the_rest():
    tip = LANDMARKS[30]
    distances = (MODEL.mean - MODEL.mean[tip]).norm(dim=1)
    bend = (-0.5 * (distances[:, None] / 0.012) ** 2).exp() * torch.tensor([0.001, -0.0015, 0])
    camera = make_camera((0, 0, 0))
    offsets = fit_residual_displacement(
        MODEL, [make_correspondences(MODEL.mean + bend, camera, sigma=1.5)], [MODEL.mean], [camera]
    )
    assert_allclose(offsets[tip], bend[tip], atol=0.0004)
    assert offsets[distances > 0.06].abs().max() < 0.0002
    assert np.ptp(offsets[MODEL.regions["eye_left"] > 0].numpy(), axis=0).max() == 0


def test_the_symmetric_system_has_the_solution_of_the_general_one():
    random = torch.Generator().manual_seed(0)
    rows, nodes = 1000 * torch.randn(50, 2, 3, generator=random), 0.05 * torch.rand(50, 3, generator=random)
    blocks, rhs = rows.mT @ rows, rows.mT @ torch.randn(50, 2, 1, generator=random)
    kernels = _evaluate_kernel(nodes, nodes) * torch.tensor([0.5, 1, 1.5])[:, None, None]
    system = (blocks[:, :, None] * kernels.permute(1, 2, 0)[:, None]).reshape(150, 150) + torch.eye(150)
    expected = torch.linalg.solve(system.double(), rhs.double().flatten()).view(50, 3)
    assert_allclose(_solve_coefficients(blocks, kernels, rhs), expected, atol=1e-3 * expected.abs().max().item())


def test_subsampled_landmarks_keep_their_total_weight_and_every_pin():
    camera = make_camera()
    rows = make_correspondences(MODEL.mean, camera, LANDMARKS[:66])
    pins = make_correspondences(MODEL.mean, camera, LANDMARKS[66:], is_inlier=True)
    subsets = [(rows + pins).subsample_points(3, start) for start in range(3)]
    for subset in subsets:
        assert len(subset.vertices) == 2 * (22 + 2)
        assert_array_equal(subset.directions[subset.is_inlier], pins.directions)
        assert_allclose(subset.directions[~subset.is_inlier].square().sum(), rows.directions.square().sum(), rtol=1e-5)
    assert set(torch.cat([subset.vertices for subset in subsets]).tolist()) == set(LANDMARKS.tolist())


def test_more_steps_change_nothing_even_with_only_three_pins():
    camera = make_camera((0, 0, 0))
    rows = make_correspondences(MODEL.mean, camera, LANDMARKS[[36, 45, 8]], is_inlier=True)
    identity, views = solve_parameters(MODEL, [rows], [ViewParameters.from_camera(MODEL, camera)], step_count=12)
    (later,) = solve_parameters(MODEL, [rows], views, identity, step_count=1)[1]
    assert_allclose(later.camera.angles, views[0].camera.angles, atol=1)
    assert compute_pixel_errors(rows, pose_head(identity, later.expression, later.neck), later.camera).abs().max() < 1
