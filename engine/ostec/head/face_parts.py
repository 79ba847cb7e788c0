"""The vertices of the lids, lips and tongue. It needs only NumPy, as the add-on shares it."""

from dataclasses import dataclass, fields
from functools import cache

import numpy as np

from ..assets import ASSETS

FACE_PARTS_DIRECTORY = ASSETS / "face_parts"
INDEX_FILE = FACE_PARTS_DIRECTORY / "vertices.npz"
EYELASHES_FILE = FACE_PARTS_DIRECTORY / "eyelashes.png"  # the texture of a head whose own lashes were not measured
IRIS_RADIUS = 0.12  # in the eyeball's UVs: a 12 mm iris


@dataclass(frozen=True, eq=False)
class FaceParts:
    """Vertex indices unless noted, as `training/pack_face_parts.py` finds them. The left eye comes first."""

    eyeballs: np.ndarray  # (2, N)
    margins: np.ndarray  # (2, 2, C) where the upper and the lower lid touch each eyeball, from the inner corner
    lash_lines: np.ndarray  # (2, 2, C) the outer edge of those margins
    creases: np.ndarray  # (2, N) the part of each upper lid that a blink stretches
    crease_quads: np.ndarray  # (Q, 4) indices into the left one
    crease_uvs: np.ndarray  # (N, 2) of the left one, in the face tile
    tongue: np.ndarray  # (N,) without the vertices that it shares with the floor of the mouth
    incisor_edges: np.ndarray  # (N,) the lowest of the two upper central incisors
    landmarks: np.ndarray  # (68,)

    def list_eye_vertices(self) -> np.ndarray:
        """Return all that `eye_meshes` reads."""
        return np.unique(
            np.concatenate([x.ravel() for x in (self.eyeballs, self.margins, self.lash_lines, self.creases)])
        )


@cache
def load_face_parts() -> FaceParts:
    with np.load(INDEX_FILE) as file:
        return FaceParts(*(file[item.name] for item in fields(FaceParts)))


def find_eye_centers(vertices: np.ndarray) -> np.ndarray:
    """Return the (2, 3) pivots of the eyeballs, as `eyelids.find_eyeball_center` does on tensors."""
    eyeballs = vertices[load_face_parts().eyeballs]
    return eyeballs.min(1) + np.ptp(eyeballs, axis=1)[:, [0, 1, 1]] / 2
