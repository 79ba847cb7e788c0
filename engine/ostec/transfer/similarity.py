"""Similarity transforms of a mesh together with its cameras."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.camera import Camera


@dataclass(frozen=True)
class Similarity:
    scale: float = 1.0
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    translation: np.ndarray = field(default_factory=lambda: np.zeros(3))

    @classmethod
    def from_points(cls, points: np.ndarray, targets: np.ndarray) -> "Similarity":
        """The transform that takes (N, 3) `points` nearest to their `targets`."""
        start, end = points.mean(0, float), targets.mean(0, float)
        rotation = Rotation.align_vectors(targets - end, points - start)[0].as_matrix()
        scale = float(np.linalg.norm(targets - end) / np.linalg.norm(points - start))
        return cls(scale, rotation, end - scale * rotation @ start)

    @property
    def inverse(self) -> "Similarity":
        return Similarity(1 / self.scale, self.rotation.T, -self.rotation.T @ self.translation / self.scale)

    @property
    def matrix(self) -> np.ndarray:
        """(4, 4)"""
        return np.vstack([np.column_stack([self.scale * self.rotation, self.translation]), [0, 0, 0, 1]])

    def compose(self, first: "Similarity") -> "Similarity":
        """Return the transform that applies `first` and then this one."""
        translation = self.scale * self.rotation @ first.translation + self.translation
        return Similarity(self.scale * first.scale, self.rotation @ first.rotation, translation)

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        return (self.scale * points @ self.rotation.T + self.translation).astype(np.float32)

    def transform_camera(self, camera: Camera) -> Camera:
        """Return the camera that projects the transformed points to the pixels that they have in `camera`."""
        rotation = camera.rotation @ self.rotation.T
        return replace(
            camera, rotation=rotation, translation=self.scale * camera.translation - rotation @ self.translation
        )
