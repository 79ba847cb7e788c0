import numpy as np
import pytest
import torch

from ostec.geometry.camera import Camera
from ostec.geometry.mesh import TriangleMesh
from ostec.geometry.topology import Topology
from ostec.geometry.visibility import compute_visibility

CAMERA = Camera(np.diag([1.0, -1.0, -1.0]), np.array([0, 0, 1.0]), 1000.0, (100.0, 80.0), (180, 200))


@pytest.fixture(scope="module")
def card_before_wall():
    """The card is halfway to the camera, so it hides x from 0.02 to 0.06 and y from 0 to 0.02 of the wall."""
    wall = [[-0.1, -0.1, 0], [0.1, -0.1, 0], [0.1, 0.1, 0], [-0.1, 0.1, 0]]
    card = [[0.01, 0, 0.5], [0.03, 0, 0.5], [0.03, 0.01, 0.5], [0.01, 0.01, 0.5]]
    topology = Topology(np.array([4, 4]), np.zeros(2, int), np.arange(8), np.zeros((8, 2)))
    return compute_visibility(
        TriangleMesh.from_topology(topology, 8, torch.device("cpu")), torch.tensor(wall + card), CAMERA
    )


def test_the_view_cosine_is_the_cosine_to_the_camera(card_before_wall):
    assert card_before_wall.view_cosine[:4].numpy() == pytest.approx(1 / np.sqrt(1.02))


@pytest.mark.parametrize(
    ("point", "margin", "is_visible"),
    [
        ((0.02, 0.005, 0.5), 0, True),
        ((0.04, 0.01, 0), 0, False),
        ((-0.04, 0.01, 0), 0, True),
        ((0.04, -0.01, 0), 0, True),
        ((0.058, 0.01, 0), 0, False),
        ((0.062, 0.01, 0), 0, True),
        ((0.062, 0.01, 0), 0.004, False),
        ((0.066, 0.01, 0), 0.004, True),
        ((0.078, -0.05, 0), 0, True),
        ((0.082, -0.05, 0), 0, False),  # the frame ends at x = 0.08
        ((0, 0.082, 0), 0, False),  # and at y = 0.08
        ((0, 0, 2), 0, False),
    ],
)
def test_the_depth_test(card_before_wall, point, margin, is_visible):
    assert card_before_wall.test_depth(torch.tensor([point]).float(), torch.ones(1), margin).tolist() == [is_visible]


@pytest.mark.parametrize("yaw", [-60, 60])
def test_the_nose_hides_skin_that_faces_the_camera(model, yaw):
    buffer = compute_visibility(model.mesh, model.mean, Camera.from_orbit(yaw, 0, np.zeros(3), 0.4, 256))
    is_visible, facing = buffer.test_depth(model.mean, buffer.view_cosine), buffer.view_cosine > 0.2
    cheeks, towards = (model.regions["cheeks"] > 0.5) & facing, -yaw / abs(yaw) * model.mean[:, 0]
    beyond_nose = (model.regions["face"] > 0.5) & facing & (towards < 0) & ((model.mean[:, 1] - 0.01).abs() < 0.02)
    assert is_visible[cheeks & (towards > 0.03)].all()
    assert (beyond_nose & ~is_visible).sum() > 5
