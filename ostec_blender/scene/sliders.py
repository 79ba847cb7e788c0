"""The proportion sliders, as smooth displacement fields in head space. Lengths are meters at a value of 1.

A field moves whatever lies in it, so skin, teeth and hair roots stay together, and closed lips stay closed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .model_shape import face_parts, smoothstep

X, Y, Z = np.eye(3, dtype=np.float32)
EYE_RADII = 0.031, 0.019  # from an eye's center: where it starts to move as one with its lids, and where it does
EYE_SCALE = 0.12


@dataclass(frozen=True)
class Face:
    """(N, 3) `points` around the (V, 3) `fit` of a head."""

    fit: np.ndarray
    points: np.ndarray

    def get_landmark(self, *numbers: int) -> np.ndarray:
        """The mean of these of the 68 landmarks."""
        return self.fit[face_parts.load_face_parts().landmarks[list(numbers)]].mean(0)

    def weigh(self, center: np.ndarray, *radii: float) -> np.ndarray:
        """The (N, 1) Gaussian about `center`, with a radius along each axis."""
        return np.exp(-np.square((self.points - center) / np.array(radii, np.float32)) @ np.ones((3, 1), np.float32))

    @cached_property
    def sides(self) -> np.ndarray:
        """(N, 1) from -1 on the right to 1 on the left."""
        return np.tanh((self.points[:, :1] - self.get_landmark(27, 8)[0]) / 0.03)

    @cached_property
    def eye_arms(self) -> np.ndarray:
        """(N, 3) from the center of the nearer eye."""
        left, right = face_parts.find_eye_centers(self.fit)
        return self.points - np.where(self.points[:, :1] > (left[0] + right[0]) / 2, left, right)

    @cached_property
    def eye_weights(self) -> np.ndarray:
        return smoothstep(*EYE_RADII, np.linalg.norm(self.eye_arms, axis=1, keepdims=True))


def widen_jaw(face: Face) -> np.ndarray:
    return 0.008 * X * face.sides * face.weigh(face.get_landmark(4, 12), 0.2, 0.038, 0.06)


def lengthen_chin(face: Face) -> np.ndarray:
    return -0.007 * Y * face.weigh(face.get_landmark(8) - 0.005 * Y, 0.045, 0.025, 0.05)


def project_chin(face: Face) -> np.ndarray:
    return 0.008 * Z * face.weigh(face.get_landmark(8), 0.03, 0.022, 0.04)


def fill_cheeks(face: Face) -> np.ndarray:
    weights = sum(face.weigh(face.get_landmark(*x) + 0.01 * Z, 0.027, 0.028, 0.04) for x in ((2, 48), (14, 54)))
    return 0.005 * (X * face.sides + 0.7 * Z) * weights


def widen_skull(face: Face) -> np.ndarray:
    return (
        0.09
        * X
        * face.points
        * smoothstep(-0.02, 0.07, face.points[:, 1:2])
        * smoothstep(0.11, 0.04, face.points[:, 2:])
    )


def lift_brows(face: Face) -> np.ndarray:
    return 0.004 * Y * face.weigh(face.get_landmark(19, 24) + 0.003 * Y, 0.08, 0.018, 0.04)


def widen_nose(face: Face) -> np.ndarray:
    center = face.get_landmark(31, 35) + 0.007 * Y
    return 0.35 * X * (face.points - center) * face.weigh(center, 0.026, 0.018, 0.03)


def lengthen_nose(face: Face) -> np.ndarray:
    return -0.004 * Y * face.weigh(face.get_landmark(30, 33), 0.024, 0.017, 0.024)


def project_nose(face: Face) -> np.ndarray:
    return 0.006 * Z * face.weigh(face.get_landmark(30) + 0.005 * Y, 0.02, 0.025, 0.018)


def widen_mouth(face: Face) -> np.ndarray:
    center = face.get_landmark(48, 54)
    return 0.22 * X * (face.points - center) * face.weigh(center, 0.042, 0.018, 0.035)


def fill_lips(face: Face) -> np.ndarray:
    center = face.get_landmark(62, 66) + 0.004 * Z
    return (0.45 * Y * (face.points - center) + 0.002 * Z) * face.weigh(center, 0.024, 0.013, 0.012)


def thicken_neck(face: Face) -> np.ndarray:
    """The neck leans forward, and the jaw lies in front of it."""
    _, y, z = np.split(face.points, 3, 1)
    weights = np.exp(-np.square((y + 0.095 + 0.3 * z) / 0.04)) * smoothstep(0.075, 0.03, z)
    arms = face.points * (X + Z)
    return 0.011 * weights * arms / np.hypot(np.linalg.norm(arms, axis=1, keepdims=True), 0.03)


def enlarge_eyes(face: Face) -> np.ndarray:
    return EYE_SCALE * face.eye_arms * face.eye_weights


def separate_eyes(face: Face) -> np.ndarray:
    return 0.0025 * X * np.sign(face.points - face.eye_arms) * face.eye_weights


class Slider(NamedTuple):
    description: str
    displace: Callable[[Face], np.ndarray]
    moves_eyes: bool = False


SLIDERS = {
    "skull_width": Slider("Widen or narrow the head above the ears", widen_skull),
    "brow_height": Slider("Raise or lower the eyebrows", lift_brows),
    "eye_size": Slider("Scale the eyeballs and their lids", enlarge_eyes, True),
    "eye_spacing": Slider("Move the eyes apart or together", separate_eyes, True),
    "nose_width": Slider("Widen or narrow the nostrils", widen_nose),
    "nose_length": Slider("Lower or raise the tip of the nose", lengthen_nose),
    "nose_projection": Slider("Move the tip of the nose forward or back", project_nose),
    "cheek_fullness": Slider("Fill or hollow the cheeks", fill_cheeks),
    "mouth_width": Slider("Widen or narrow the lips and the front teeth", widen_mouth),
    "lip_fullness": Slider("Thicken or thin the lips", fill_lips),
    "jaw_width": Slider("Widen or narrow the lower jaw", widen_jaw),
    "chin_length": Slider("Lower or raise the chin", lengthen_chin),
    "chin_projection": Slider("Move the chin forward or back", project_chin),
    "neck_thickness": Slider("Thicken or thin the neck", thicken_neck),
}


def compute_offsets(face: Face, values: Mapping[str, float]) -> np.ndarray:
    """The (N, 3) offsets of the points. No slider distorts an eyeball."""
    offsets = np.zeros_like(face.points)
    for name, value in values.items():
        slider = SLIDERS[name]
        offsets += value * slider.displace(face) * (1 if slider.moves_eyes else 1 - face.eye_weights)
    return offsets


def compute_key_scales(face: Face, values: Mapping[str, float]) -> np.ndarray:
    """The (N, 1) factors on the offsets of shape keys, by which a blink closes a larger eye."""
    return 1 + EYE_SCALE * values.get("eye_size", 0) * face.eye_weights
