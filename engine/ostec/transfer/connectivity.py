"""The edges and connected pieces of a mesh whose vertices may be split along UV seams."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from .layers import label_grid_cells

WELD_FRACTION = 1e-6  # of the mesh's size


@dataclass(frozen=True, eq=False)
class Connectivity:
    labels: np.ndarray  # (V,) each vertex's welded index
    positions: np.ndarray  # (W, 3)
    triangles: np.ndarray  # (T, 3) of welded indices

    @classmethod
    def from_triangles(cls, vertices: np.ndarray, triangles: np.ndarray) -> "Connectivity":
        labels = label_grid_cells(vertices, WELD_FRACTION * np.ptp(vertices, axis=0).max())
        return cls(labels, vertices[np.unique(labels, return_index=True)[1]], labels[triangles])

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """(W, W) symmetric, with each edge's length."""
        return build_adjacency(self.positions, self.triangles)

    @cached_property
    def pieces(self) -> np.ndarray:
        """(W,) each welded vertex's connected component."""
        return connected_components(self.adjacency, directed=False)[1]


def build_adjacency(vertices: np.ndarray, triangles: np.ndarray) -> sparse.csr_array:
    """Return the symmetric (V, V) matrix of edge lengths."""
    starts, ends = triangles.ravel(), np.roll(triangles, 1, 1).ravel()
    graph = sparse.csr_array(
        (np.ones(2 * len(starts)), (np.r_[starts, ends], np.r_[ends, starts])), (len(vertices),) * 2
    )
    edges = graph.tocoo()
    graph.data[:] = np.linalg.norm(vertices[edges.row] - vertices[edges.col], axis=1) + 1e-12
    return graph


def select_connected(adjacency: sparse.csr_array, allowed: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return the (V,) mask of the vertices that paths within the mask `allowed` reach from the indices `seeds`."""
    labels = np.full(len(allowed), -1)
    labels[allowed] = connected_components(adjacency[allowed][:, allowed], directed=False)[1]
    return allowed & np.isin(labels, labels[seeds])


def solve_free_values(operator: sparse.csr_array, values: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """Return (V, C) `values` with the free rows chosen so that those rows of `operator @ values` are zero."""
    rows, solved = sparse.csr_array(operator)[is_free], values.copy()
    if is_free.any():
        system = rows[:, is_free] + 1e-9 * sparse.diags_array(operator.diagonal()[is_free] + 1e-9)
        solved[is_free] = splu(system.tocsc()).solve(-(rows[:, ~is_free] @ values[~is_free]))
    return solved
