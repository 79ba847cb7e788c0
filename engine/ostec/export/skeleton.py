"""The head's five bones and their skin weights."""

from collections.abc import Mapping

import numpy as np

from .records import Node

EYES = {"Eye.L": "eye_left", "Eye.R": "eye_right"}  # bone -> region
# Name -> the parent's name, and the heights of the head and the tail above the neck pivot in meters.
SPINE = {"Chest": ("", -0.12, -0.06), "Neck": ("Chest", -0.06, 0.0), "Head": ("Neck", 0.0, 0.17)}
EYE_AXES = np.array([[-1, 0, 0], [0, 0, 1], [0, 1, 0]])  # of a Blender bone that points forward, with no roll


def compute_bone_weights(regions: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Chest and Neck share the engine's weight for the shoulders, so moving as one they give its pose."""
    shoulders, eyes = regions["shoulders"], {bone: regions[region] for bone, region in EYES.items()}
    chest = np.rint(255 * shoulders**4) / 255
    return {"Chest": chest, "Neck": shoulders - chest, "Head": 1 - shoulders - sum(eyes.values()), **eyes}


def build_skeleton(neck_pivot: np.ndarray, eye_centers: np.ndarray) -> list[Node]:
    """Return a root, and then the bones in the order of `compute_bone_weights`."""
    bones = {name: (parent, neck_pivot + np.array([0, height, 0])) for name, (parent, height, _) in SPINE.items()}
    bones |= {name: ("Head", center) for name, center in zip(EYES, eye_centers, strict=True)}
    nodes = [Node("Rig", None, np.eye(4))]
    for name, (parent, position) in bones.items():
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([EYE_AXES if name in EYES else np.eye(3), position])
        matrix[:3, 3] -= bones[parent][1] if parent else 0
        nodes.append(Node(name, ["", *bones].index(parent), matrix, True))
    return nodes
