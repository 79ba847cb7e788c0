"""`tongueOut` and the Oculus visemes, from a head's own shape keys. It needs only NumPy, as the add-on shares it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..ops.arrays import smoothstep
from .face_parts import load_face_parts


class TonguePose(NamedTuple):
    """Offsets are in units of the tongue's length."""

    forward: float = 0.0  # of the tip
    tip_lift: float = 0.0
    back_lift: float = 0.0
    flattening: float = 0.0  # the fraction of its thickness that the front loses
    droop: float = 0.0  # of the last fifth


class Articulation(NamedTuple):
    weights: Mapping[str, float]  # of shape keys; a name without its side stands for the left and the right one
    tongue: TonguePose = TonguePose()
    closes_lips: bool = False


# fmt: off
ARTICULATIONS = {
    "tongueOut": Articulation({"jawOpen": 0.29}, TonguePose(0.52, 0.11, 0.03, 0.3, 0.08)),
    "viseme_sil": Articulation({}),
    "viseme_PP": Articulation(
        {"jawOpen": 0.04, "mouthPress": 0.35, "mouthRollLower": 0.22, "mouthRollUpper": 0.22}, closes_lips=True
    ),
    "viseme_FF": Articulation({"jawOpen": 0.06, "mouthRollLower": 0.6, "mouthUpperUp": 0.3, "mouthShrugLower": 0.1}),
    "viseme_TH": Articulation(
        {"jawOpen": 0.23, "mouthUpperUp": 0.2, "mouthLowerDown": 0.12}, TonguePose(0.27, 0.12, 0.02, 0.4)
    ),
    "viseme_DD": Articulation(
        {"jawOpen": 0.14, "mouthUpperUp": 0.2, "mouthLowerDown": 0.25, "mouthStretch": 0.1},
        TonguePose(0.04, 0.17, 0.04, 0.3),
    ),
    "viseme_kk": Articulation(
        {"jawOpen": 0.2, "mouthUpperUp": 0.15, "mouthLowerDown": 0.2, "mouthStretch": 0.2}, TonguePose(-0.08, 0, 0.16)
    ),
    "viseme_CH": Articulation(
        {"jawOpen": 0.05, "mouthFunnel": 0.55, "mouthUpperUp": 0.3, "mouthLowerDown": 0.25}, TonguePose(0, 0.1, 0.05)
    ),
    "viseme_SS": Articulation(
        {"jawOpen": 0.03, "mouthSmile": 0.15, "mouthStretch": 0.2, "mouthUpperUp": 0.25, "mouthLowerDown": 0.4},
        TonguePose(0.02, 0.08),
    ),
    "viseme_nn": Articulation(
        {"jawOpen": 0.12, "mouthUpperUp": 0.1, "mouthLowerDown": 0.12}, TonguePose(0.04, 0.18, 0.03, 0.3)
    ),
    "viseme_RR": Articulation(
        {"jawOpen": 0.1, "mouthFunnel": 0.35, "mouthPucker": 0.3, "mouthUpperUp": 0.1}, TonguePose(-0.12, 0.17, 0.05)
    ),
    "viseme_aa": Articulation({"jawOpen": 0.5, "mouthUpperUp": 0.15, "mouthLowerDown": 0.15}),
    "viseme_E": Articulation(
        {"jawOpen": 0.25, "mouthSmile": 0.2, "mouthStretch": 0.25, "mouthUpperUp": 0.2, "mouthLowerDown": 0.25},
        TonguePose(0, 0, 0.06),
    ),
    "viseme_I": Articulation(
        {"jawOpen": 0.12, "mouthSmile": 0.35, "mouthStretch": 0.2, "mouthUpperUp": 0.2, "mouthLowerDown": 0.3},
        TonguePose(0, 0.03, 0.1),
    ),
    "viseme_O": Articulation({"jawOpen": 0.36, "mouthFunnel": 0.45, "mouthPucker": 0.5}, TonguePose(-0.08, 0, 0.05)),
    "viseme_U": Articulation({"jawOpen": 0.13, "mouthFunnel": 0.35, "mouthPucker": 0.85}, TonguePose(-0.08, 0, 0.1)),
}
# fmt: on
SPEECH_KEY_NAMES = tuple(ARTICULATIONS)
LIP_OVERLAP = 0.001  # meters by which closed lips press into each other


def derive_speech_keys(neutral: np.ndarray, keys: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the (16, V, 3) offsets of SPEECH_KEY_NAMES, from the (V, 3) offsets of ARKit's `keys`, in head space."""
    parts = load_face_parts()
    (upper, lower), closing = parts.landmarks[[62, 66]], keys["mouthClose"]
    speech_keys = np.zeros((len(ARTICULATIONS), *neutral.shape), np.float32)
    for offsets, articulation in zip(speech_keys, ARTICULATIONS.values(), strict=True):
        for stem, weight in articulation.weights.items():
            for name in [stem] if stem in keys else [f"{stem}Left", f"{stem}Right"]:
                offsets += weight * keys[name]
        if articulation.closes_lips:
            gap = (neutral[upper] + offsets[upper] - neutral[lower] - offsets[lower])[1] + LIP_OVERLAP
            offsets += max(gap, 0) / max(closing[lower, 1] - closing[upper, 1], LIP_OVERLAP) * closing
        offsets[parts.tongue] += compute_tongue_offsets(neutral[parts.tongue], articulation.tongue)
    return speech_keys


def derive_missing_keys(neutral: np.ndarray, keys: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the speech keys that `keys` lack, or none if they also lack one that those are made from."""
    stems = {"mouthClose"}.union(*(one.weights for one in ARTICULATIONS.values()))
    has_sources = all(stem in keys or {f"{stem}Left", f"{stem}Right"} <= keys.keys() for stem in stems)
    if not has_sources or keys.keys() >= ARTICULATIONS.keys():
        return {}
    return {
        name: x for name, x in zip(ARTICULATIONS, derive_speech_keys(neutral, keys), strict=True) if name not in keys
    }


def compute_tongue_offsets(tongue: np.ndarray, pose: TonguePose) -> np.ndarray:
    """Return the (N, 3) offsets that give the (N, 3) vertices of the `tongue` this `pose`."""
    _, y, z = tongue.T
    length = np.ptp(z)
    along = (z - z.min()) / length
    front, back = smoothstep(0.3, 0.95, along), smoothstep(0.05, 0.4, along) * smoothstep(0.95, 0.5, along)
    lift = pose.tip_lift * front + pose.back_lift * back - pose.droop * ((along - 0.8).clip(0) / 0.2) ** 2
    flattening = pose.flattening * front * (y[z.argmax()] - y)
    forward = pose.forward * smoothstep(0.1, 1.0, along)
    return np.stack([np.zeros_like(y), length * lift + flattening, length * forward], 1)
