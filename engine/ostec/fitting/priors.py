"""Priors of the pose and the expression."""

import math
from collections.abc import Mapping
from itertools import product

import numpy as np

NECK_SIGMAS = tuple(map(math.radians, (12, 30, 8)))  # nod, turn, tilt
LOG_DISTANCE_SIGMA, LOG_FOCAL_SIGMA = 0.8, 0.8
RECORDED_LOG_FOCAL_SIGMA = 0.1  # a cropped photo still carries the whole frame's value

# An L1 penalty keeps unneeded blendshapes at exactly zero. Those that could replace a person's own features have a
# higher one than those of a smile or a blink.
COMMON_BLENDSHAPES = ("mouthSmile", "jawOpen", "eyeBlink", "eyeLook", "mouthUpperUp", "mouthLowerDown")
COMMON_PENALTY, RARE_PENALTY = 2.0, 10.0
WEIGHT_SIGMA, ASYMMETRY_SIGMA, GAZE_SIGMA = 0.4, 0.15, 0.05
COUPLING_SIGMA = 0.1  # of the cheeks and lids about what a smile implies
CLOSED_JAW_SIGMA = (
    0.014  # of jawOpen where the teeth meet. The lips alone cannot separate a dropped jaw from a dropped lip
)


def make_expression_prior(
    names: tuple[str, ...], smile_couplings: Mapping[str, float], teeth_closed: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return A and b of the cost e·A·e / 2 + b·e of the weights e >= 0 of the blendshapes `names`."""
    penalty = np.array([COMMON_PENALTY if name.startswith(COMMON_BLENDSHAPES) else RARE_PENALTY for name in names])
    precision = np.eye(len(names)) / WEIGHT_SIGMA**2
    for left, name in enumerate(names):
        if name.endswith("Left") and name not in ("jawLeft", "mouthLeft"):
            right = name.removesuffix("Left") + "Right"
            right = {"eyeLookInRight": "eyeLookOutRight", "eyeLookOutRight": "eyeLookInRight"}.get(right, right)
            difference = np.zeros(len(names))
            difference[[left, names.index(right)]] = 1, -1
            precision += np.outer(difference, difference) / (GAZE_SIGMA if "Look" in name else ASYMMETRY_SIGMA) ** 2
    for (name, coupling), side in product(smile_couplings.items(), ("Left", "Right")):
        difference = np.zeros(len(names))
        difference[[names.index(name + side), names.index("mouthSmile" + side)]] = 1, -coupling
        precision += np.outer(difference, difference) / COUPLING_SIGMA**2
        penalty[names.index(name + side)] = 0
    precision[names.index("jawOpen"), names.index("jawOpen")] += teeth_closed / CLOSED_JAW_SIGMA**2
    penalty[names.index("mouthClose")] *= 5  # it only undoes jawOpen's parting of the lips, and distorts them alone
    return precision, penalty
