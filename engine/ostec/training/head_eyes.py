"""Finds the mean head's eyelid topology, which `head.eyelids.Eye` holds."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra, laplacian
from scipy.sparse.linalg import splu

from ..geometry.topology import Topology
from ..head.eyelids import find_eyeball_center
from ..head.layout import SKIN_VERTEX_COUNT

# The landmarks along the upper and the lower lid, from the inner corner of the eye to the outer.
MARGINS = {"Left": ((42, 43, 44, 45), (42, 47, 46, 45)), "Right": ((39, 38, 37, 36), (39, 40, 41, 36))}
CORRECTION_RADIUS = 0.023  # meters from the eye's center


def make_edge_lengths(topology: Topology, mean: np.ndarray) -> sparse.csr_array:
    sizes, starts = topology.polygon_sizes, topology.corner_vertices
    following = np.arange(len(starts)) + 1
    following[np.cumsum(sizes) - 1] -= sizes
    return sparse.csr_array(
        (np.linalg.norm(mean[starts] - mean[starts[following]], axis=1), (starts, starts[following]))
    )


def find_eye(
    side: str,
    edges: sparse.csr_array,
    mean: np.ndarray,
    normals: np.ndarray,
    eyeball: np.ndarray,
    landmarks: np.ndarray,
    blendshapes: dict[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """Return the fields of `Eye` for the side "Left" or "Right", whose `eyeball` vertex indices are given."""
    center, names = find_eyeball_center(torch.from_numpy(mean[eyeball])).numpy(), list(blendshapes)
    upper, lower = (find_edge_path(edges, landmarks[list(indices)].tolist()) for indices in MARGINS[side])
    upper = np.setdiff1d(upper, lower)
    near = np.setdiff1d(np.flatnonzero(np.linalg.norm(mean - center, axis=1) < CORRECTION_RADIUS), eyeball)

    # The margins separate the socket and the lids' inner side from the rest of the skin.
    rest = np.setdiff1d(np.arange(len(mean)), np.concatenate([upper, lower]))
    components = connected_components(edges[rest][:, rest], directed=False)[1]

    # Harmonic weights: 1 at one vertex of the upper margin, 0 on the rest of both margins and outside the radius.
    free = np.setdiff1d(near, np.concatenate([upper, lower]))
    rows = sparse.csr_array(laplacian((edges + edges.T).power(-1)))[free].astype(float)
    weights = splu(rows[:, free].tocsc()).solve(-rows[:, upper].toarray())

    looks = [name for name in names if name.startswith("eyeLook") and name.endswith(side)]
    skin = near[near < SKIN_VERTEX_COUNT]
    arms = mean[skin] - center
    faces_outward = np.sum(normals[skin] * arms, 1) > 0.1 * np.linalg.norm(arms, axis=1)
    return {
        "eyeball": eyeball,
        "upper_margin": upper,
        "lower_margin": lower,
        "lining": np.intersect1d(edges[upper].indices, rest[components != components[0]]),
        "surround": np.concatenate([free, upper]),
        "surround_weights": np.vstack([weights, np.eye(len(upper))]).astype(np.float32),
        "outer_skin": np.union1d(skin[faces_outward], upper),
        "blink_index": np.array([names.index(f"eyeBlink{side}")]),
        "look_indices": np.array([names.index(name) for name in looks]),
        "look_matrices": np.stack(
            [np.linalg.lstsq(mean[eyeball] - center, blendshapes[name][eyeball])[0] for name in looks]
        ),
    }


def find_edge_path(edges: sparse.csr_array, stops: Sequence[int]) -> np.ndarray:
    """Return the vertices of the shortest path along `edges` through `stops`."""
    path = [stops[0]]
    for stop in stops[1:]:
        predecessors = dijkstra(edges, indices=stop, return_predecessors=True, limit=CORRECTION_RADIUS)[1]
        while path[-1] != stop:
            path.append(predecessors[path[-1]])
    return np.array(path)
