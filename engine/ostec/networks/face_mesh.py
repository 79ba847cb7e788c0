"""MediaPipe's 468-point face mesh and its iris network: precise on lids and lips, up to about 50 degrees of yaw."""

import torch
from torch import Tensor

from ..assets import ASSETS
from .graph import Graph

MESH_FILE, IRIS_FILE = (ASSETS / "mediapipe" / f"{name}.safetensors" for name in ("face_mesh", "iris"))


class FaceMesh:
    """Expects an upright square about 1.5 times the face's box."""

    size = 192

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.graph = Graph.read(MESH_FILE).to(device)

    def __call__(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """From (B, 3, 192, 192) RGB in 0..1 to (B, 468, 3) points in units of the side, and (B,) presence in 0..1."""
        points, presence = self.graph(crops)
        return points.reshape(-1, 468, 3) / self.size, presence.flatten().sigmoid()


class Iris:
    """Expects the eye on the image's left, level, in a square 2.3 times its width. Mirror the other eye."""

    size = 64

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.graph = Graph.read(IRIS_FILE).to(device)

    def __call__(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """From (B, 3, 64, 64) RGB in 0..1 to (B, 71, 3) contour and (B, 5, 3) iris points in units of the side.

        The contour starts with the 16 points of the lids, and the iris with its centre.
        """
        contour, iris = self.graph(crops)
        return contour.reshape(-1, 71, 3) / self.size, iris.reshape(-1, 5, 3) / self.size
