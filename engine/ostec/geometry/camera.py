"""The pinhole camera: P in OSTeC's Eq. 2. Its few parameters stay on the host, where they decide crops and views."""

from dataclasses import dataclass, replace

import numpy as np

from ..ops.arrays import Array, convert_like

FRONTAL_ROTATION = np.diag([1.0, -1.0, -1.0])


def project_points(
    points: Array, rotation: Array, translation: Array, focal: Array, centre: Array
) -> tuple[Array, Array]:
    """Map (..., N, 3) head-space points to (..., N, 2) pixels and (..., N) depths. The other arguments broadcast."""
    local = (rotation @ points.swapaxes(-1, -2)).swapaxes(-1, -2) + translation  # in the layout of `transform_points`
    return local[..., :2] * (focal / local[..., 2:]) + centre, local[..., 2]


@dataclass(frozen=True)
class Camera:
    """Camera space has x to the right, y down and z forward. The first pixel's center is (0.5, 0.5)."""

    rotation: np.ndarray  # (3, 3) camera from head
    translation: np.ndarray  # (3,) the head's origin in camera space, in meters
    focal: float  # pixels
    centre: tuple[float, float]  # the principal point
    size: tuple[int, int]  # width, height

    @classmethod
    def from_orbit(
        cls, yaw: float, pitch: float, target: np.ndarray, span: float, size: int, distance: float = 1.5
    ) -> "Camera":
        """A square view of `span` meters around `target`, with the head at `yaw` and `pitch` degrees."""
        rotation = make_rotation(yaw, pitch, 0.0)
        translation = np.array([0.0, 0.0, distance]) - rotation @ target
        return cls(rotation, translation, size * distance / span, (size / 2, size / 2), (size, size))

    @property
    def position(self) -> np.ndarray:
        return -self.rotation.T @ self.translation

    @property
    def pixels_per_meter(self) -> float:
        """At the head's origin."""
        return float(self.focal / self.translation[2])

    @property
    def angles(self) -> tuple[float, float, float]:
        """The head's yaw, pitch and roll in degrees, relative to the ray from the camera to the head."""
        x, y, z = self.translation / np.linalg.norm(self.translation)
        skew = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
        matrix = FRONTAL_ROTATION @ (np.eye(3) + skew + skew @ skew / (1 + z)) @ self.rotation
        yaw, roll = np.arctan2(-matrix[2, 0], matrix[2, 2]), np.arctan2(matrix[0, 1], matrix[1, 1])
        yaw, pitch, roll = np.degrees([yaw, -np.arcsin(np.clip(matrix[2, 1], -1, 1)), roll]).tolist()
        return yaw, pitch, roll

    def project(self, points: Array) -> tuple[Array, Array]:
        """Map (..., 3) head-space points to (..., 2) pixels and (...) depths."""
        values = convert_like([*self.rotation.ravel(), *self.translation, self.focal, *self.centre], points)
        pixels, depths = project_points(
            points.reshape(-1, 3), values[:9].reshape(3, 3), values[9:12], values[12:13], values[13:]
        )
        return pixels.reshape(*points.shape[:-1], 2), depths.reshape(points.shape[:-1])

    def crop(self, left: float, top: float, scale: float, size: tuple[int, int]) -> "Camera":
        """Return the camera of the image region whose corner is at (`left`, `top`), magnified by `scale`."""
        centre = (self.centre[0] - left) * scale, (self.centre[1] - top) * scale
        return replace(self, focal=self.focal * scale, centre=centre, size=size)

    def resize(self, scale: float) -> "Camera":
        return self.crop(0, 0, scale, (round(self.size[0] * scale), round(self.size[1] * scale)))


def make_rotation(yaw: float, pitch: float, roll: float) -> np.ndarray:
    """Camera from head. Positive degrees turn the nose to the image's right, lift it, and roll clockwise."""
    # Yaw is applied first, so that a profile is not at the gimbal lock.
    angles = np.radians([yaw, -pitch, -roll])
    (cy, cx, cz), (sy, sx, sz) = np.cos(angles), np.sin(angles)
    about_x, about_y = (
        np.array([[1, 0, 0], [0, cx, -sx], [0, sx, cx]]),
        np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]]),
    )
    return FRONTAL_ROTATION @ np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]]) @ about_x @ about_y
