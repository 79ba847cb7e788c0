"""Points on a mesh's surface, as barycentric coordinates."""

from dataclasses import dataclass

import numpy as np
from bpy.types import Mesh
from mathutils.bvhtree import BVHTree

from ..spaces import read, read_attribute

MIN_WEIGHT = 1e-3  # keeps a point off its triangle's edges, where a UV seam could make its lookup fail


@dataclass(frozen=True)
class SurfacePoints:
    corners: np.ndarray  # (N, 3) the loop indices of each point's triangle
    vertices: np.ndarray  # (N, 3)
    weights: np.ndarray  # (N, 3)

    def interpolate_vertices(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("nk,nkc->nc", self.weights, values[self.vertices])

    def interpolate_corners(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("nk,nkc->nc", self.weights, values[self.corners])


def find_surface_points(mesh: Mesh, positions: np.ndarray, queries: np.ndarray) -> SurfacePoints:
    """The nearest point to each of (N, 3) `queries`, on `mesh` with its vertices at `positions`."""
    mesh.calc_loop_triangles()
    corners = read(mesh.loop_triangles, "loops", 3, np.int32)
    triangles = read_attribute(mesh, ".corner_vert")[corners]
    tree = BVHTree.FromPolygons(positions.tolist(), triangles.tolist(), all_triangles=True)
    nearest, _, indices, _ = map(np.array, zip(*map(tree.find_nearest, queries.tolist()), strict=True))
    spokes = positions[triangles[indices]] - nearest[:, None]
    areas = np.linalg.norm(np.cross(spokes[:, [1, 2, 0]], spokes[:, [2, 0, 1]]), axis=2) + 1e-30
    weights = np.maximum(areas / areas.sum(1, keepdims=True), MIN_WEIGHT)
    return SurfacePoints(corners[indices], triangles[indices], weights / weights.sum(1, keepdims=True))


def find_uv_points(mesh: Mesh, uv_map: str, corners: np.ndarray, uvs: np.ndarray) -> SurfacePoints | None:
    """The points at (N, 2) `uvs`, or None unless each lies in the triangle that its row of `corners` names."""
    if len(corners) != len(uvs) or corners.max() >= len(mesh.loops):
        return None
    spokes = read_attribute(mesh, uv_map)[corners].astype(float) - uvs[:, None]
    first, second = spokes[:, [1, 2, 0]], spokes[:, [2, 0, 1]]
    areas = first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
    totals = areas.sum(1, keepdims=True)
    if not totals.all() or (weights := areas / totals).min() < -MIN_WEIGHT:
        return None
    return SurfacePoints(corners, read_attribute(mesh, ".corner_vert")[corners], weights)
