"""The closest point on a triangle mesh, through a bounding volume hierarchy."""

import numba
import numpy as np

from ..ops.jit import compile_kernel
from .surface import SurfacePoints

LEAF_SIZE = 2  # triangles
# Lips and lids lie closer to each other than two meshes agree, so a triangle that faces away counts as further off.
BACKFACE_PENALTY = 0.01  # meters, for opposite normals


class TriangleBvh:
    def __init__(self, corners: np.ndarray, mask: np.ndarray | None = None) -> None:
        """Index (T, 3, 3) triangles, or those in a (T,) `mask`. A search returns indices into all of `corners`.

        Node n has the children 2n + 1 and 2n + 2, and the leaves share one level.
        """
        indices = np.arange(len(corners)) if mask is None else np.flatnonzero(mask)
        levels = int(np.ceil(np.log2(max(len(indices) / LEAF_SIZE, 1))))
        order = np.arange(LEAF_SIZE << levels) * len(indices) // (LEAF_SIZE << levels)  # repeats fill the last level
        centres = np.ascontiguousarray(np.einsum("tci->it", corners[indices]) / 3)
        for level in range(levels):
            nodes = order.reshape(1 << level, -1)
            coordinates = centres.take(nodes, 1)
            longest = coordinates[np.ptp(coordinates, axis=2).argmax(0), np.arange(len(nodes))]
            order = np.take_along_axis(nodes, longest.argpartition(nodes.shape[1] // 2, 1), 1).ravel()
        self._order = indices[order].astype(np.int32)
        self._corners = np.ascontiguousarray(corners[self._order], np.float32)
        leaves = self._corners.reshape(-1, 3 * LEAF_SIZE, 3).swapaxes(0, 1).copy()  # reduces fastest along axis 0
        boxes = [np.stack([leaves.min(0), leaves.max(0)], 1)]
        for _ in range(levels):
            pairs = boxes[-1].reshape(-1, 4, 3)
            boxes.append(np.stack([pairs.min(1), pairs.max(1)], 1))
        self._boxes = np.concatenate(boxes[::-1])

    def find_closest(
        self, points: np.ndarray, normals: np.ndarray | None = None, where: np.ndarray | None = None
    ) -> SurfacePoints:
        """Return the surface points closest to (H, W, 3) `points`, with the distances as their `depth`."""
        shape = points.shape[:2]
        face_index, barycentrics, distance = _search(
            self._boxes,
            self._corners,
            np.ascontiguousarray(points, np.float32).reshape(-1, 3),
            np.ascontiguousarray(np.zeros_like(points) if normals is None else normals, np.float32).reshape(-1, 3),
            np.ones(shape, bool).ravel() if where is None else where.ravel(),
        )
        face_index = np.where(face_index < 0, np.int32(-1), self._order[face_index])
        return SurfacePoints(face_index.reshape(shape), barycentrics.reshape(*shape, 3), distance.reshape(shape))


@compile_kernel()
def _search(
    boxes: np.ndarray, corners: np.ndarray, points: np.ndarray, normals: np.ndarray, where: np.ndarray
) -> tuple[np.ndarray, ...]:
    face_index = np.full(len(points), -1, np.int32)
    barycentrics = np.zeros((len(points), 3), np.float32)
    distance = np.full(len(points), np.inf, np.float32)
    nodes, gaps, first_leaf = np.zeros(64, np.int64), np.zeros(64), len(boxes) // 2
    best, level_count = 0, round(np.log2(first_leaf + 1))
    for i in range(len(points)):
        if not where[i]:
            continue
        point, normal = _read_row(points, i), _read_row(normals, i)
        # The previous point's triangle is usually near, which prunes most of the tree at once.
        cost, squared, b, c = _measure_triangle(corners, best, point, normal)
        # The siblings on the path from its leaf to the root hold all other leaves, at one box test for each level.
        leaf, stack_size = first_leaf + best // LEAF_SIZE, 0
        for level in range(level_count - 1, -1, -1):
            sibling = (((leaf + 1) >> level) ^ 1) - 1
            nodes[stack_size], gaps[stack_size] = sibling, _measure_box_distance(boxes, sibling, point)
            stack_size += gaps[stack_size] < cost
        nodes[stack_size], gaps[stack_size] = leaf, 0.0
        stack_size += 1
        while stack_size:
            stack_size -= 1
            node = nodes[stack_size]
            if gaps[stack_size] >= cost:
                continue
            if node >= first_leaf:
                for index in range((node - first_leaf) * LEAF_SIZE, (node - first_leaf + 1) * LEAF_SIZE):
                    found = _measure_triangle(corners, index, point, normal)
                    if found[0] < cost:
                        best, (cost, squared, b, c) = index, found
                continue
            near, far = 2 * node + 1, 2 * node + 2
            near_gap, far_gap = _measure_box_distance(boxes, near, point), _measure_box_distance(boxes, far, point)
            if far_gap < near_gap:
                near, far, near_gap, far_gap = far, near, far_gap, near_gap
            nodes[stack_size], gaps[stack_size], nodes[stack_size + 1], gaps[stack_size + 1] = (
                far,
                far_gap,
                near,
                near_gap,
            )
            stack_size += 2
        face_index[i], distance[i] = best, np.sqrt(squared)
        barycentrics[i, 0], barycentrics[i, 1], barycentrics[i, 2] = 1 - b - c, b, c
    return face_index, barycentrics, distance


Vector = tuple[float, float, float]


@numba.njit(inline="always")
def _read_row(array: np.ndarray, i: int) -> Vector:
    return float(array[i, 0]), float(array[i, 1]), float(array[i, 2])


@numba.njit(inline="always")
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@numba.njit(inline="always")
def _subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@numba.njit(inline="always")
def _measure_box_distance(boxes: np.ndarray, node: int, point: Vector) -> float:
    x = max(boxes[node, 0, 0] - point[0], point[0] - boxes[node, 1, 0], 0.0)
    y = max(boxes[node, 0, 1] - point[1], point[1] - boxes[node, 1, 1], 0.0)
    z = max(boxes[node, 0, 2] - point[2], point[2] - boxes[node, 1, 2], 0.0)
    return x * x + y * y + z * z


@numba.njit(inline="always")
def _project_onto_edge(along: float, length: float) -> float:
    return min(max(along / (length + 1e-30), 0.0), 1.0)


@numba.njit
def _measure_triangle(
    corners: np.ndarray, index: int, point: Vector, normal: Vector
) -> tuple[float, float, float, float]:
    """The cost, the squared distance, and the weights of the second and third corners."""
    origin = np.float64(corners[index, 0, 0]), np.float64(corners[index, 0, 1]), np.float64(corners[index, 0, 2])
    e = corners[index, 1, 0] - origin[0], corners[index, 1, 1] - origin[1], corners[index, 1, 2] - origin[2]
    f = corners[index, 2, 0] - origin[0], corners[index, 2, 1] - origin[1], corners[index, 2, 2] - origin[2]
    p = _subtract(point, origin)
    ee, ef, ff, pe, pf = _dot(e, e), _dot(e, f), _dot(f, f), _dot(p, e), _dot(p, f)
    determinant = ee * ff - ef * ef
    b, c = ff * pe - ef * pf, ee * pf - ef * pe
    if determinant > 1e-10 * ee * ff and b >= 0 and c >= 0 and b + c <= determinant:
        b, c = b / determinant, c / determinant
    else:  # on the nearest of the three edges; the distances omit the p.p that they share
        s, t, u = (
            _project_onto_edge(pe, ee),
            _project_onto_edge(pf, ff),
            _project_onto_edge(pf - pe - ef + ee, ee - 2 * ef + ff),
        )
        least = np.inf
        for x, y in ((s, 0.0), (0.0, t), (1 - u, u)):
            excess = x * (x * ee - 2 * pe) + y * (y * ff - 2 * pf) + 2 * x * y * ef
            if excess < least:
                least, b, c = excess, x, y
    offset = p[0] - b * e[0] - c * f[0], p[1] - b * e[1] - c * f[1], p[2] - b * e[2] - c * f[2]
    squared = _dot(offset, offset)
    face_normal = e[1] * f[2] - e[2] * f[1], e[2] * f[0] - e[0] * f[2], e[0] * f[1] - e[1] * f[0]
    agreement = _dot(face_normal, normal)
    if agreement >= 0:
        return squared, squared, b, c
    return squared + (BACKFACE_PENALTY * agreement) ** 2 / _dot(face_normal, face_normal), squared, b, c
