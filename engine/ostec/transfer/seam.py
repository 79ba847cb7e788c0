"""Where a head and a body meet: a loop of edges around the model's neck, and a plane through the body's. In meters."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from ..head.layout import SKIN_VERTEX_COUNT
from ..head.model import HeadModel
from .connectivity import Connectivity

SEARCH_RADIUS = 0.16  # around the loop's center, within which the body is cut
MAX_ANGLE_GAP = np.pi / 2  # between neighboring points of a section that surrounds the neck
LOOP_POINT_COUNT = 72  # about as many as the head has around its neck
MIN_RADIUS = 0.02


@dataclass(frozen=True)
class Plane:
    origin: np.ndarray  # (3,)
    axes: np.ndarray  # (3, 3) columns: left, the normal that points to the head, and forward

    @classmethod
    def from_loop(cls, points: np.ndarray) -> "Plane":
        """The plane through (N, 3) `points`, tilted only about the X axis."""
        slope = np.polyfit(points[:, 2], points[:, 1], 1)[0]
        return cls((points.min(0) + points.max(0)) / 2, Rotation.from_rotvec([-np.arctan(slope), 0, 0]).as_matrix())

    def shift(self, height: float, tilt: float) -> "Plane":
        """Move it along its normal, and lower its front by `tilt` radians."""
        return Plane(self.origin + height * self.axes[:, 1], Rotation.from_rotvec([tilt, 0, 0]).as_matrix() @ self.axes)

    def measure_heights(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ self.axes[:, 1]

    def project_points(self, points: np.ndarray) -> np.ndarray:
        return points - self.measure_heights(points)[:, None] * self.axes[:, 1]

    def measure_angles(self, points: np.ndarray, loop: np.ndarray) -> np.ndarray:
        """Return the angles of (N, 3) `points` about the middle of the bounding box of (R, 3) `loop`."""
        local = loop @ self.axes
        left, _, forward = (points @ self.axes - (local.min(0) + local.max(0)) / 2).T
        return np.arctan2(left, forward)


NECK_PLANE = Plane(np.array([0, -0.09, 0]), np.eye(3)).shift(0, np.radians(25))  # of the seam on the mean head


@dataclass(frozen=True)
class Section:
    """A loop in which a plane cuts a body, ordered by angle."""

    plane: Plane
    edges: np.ndarray  # (N, 2) welded vertices, below the plane and above it
    fractions: np.ndarray  # (N,) along the edges
    points: np.ndarray  # (N, 3)

    @property
    def radius(self) -> float:
        """Of a circle with the same perimeter."""
        return float(np.linalg.norm(self.points - np.roll(self.points, 1, 0), axis=1).sum() / (2 * np.pi))

    @property
    def irregularity(self) -> float:
        """The greatest distance between its points and a loop of LOOP_POINT_COUNT evenly spaced ones on it."""
        angles = self.plane.measure_angles(self.points, self.points)
        grid = np.linspace(-np.pi, np.pi, LOOP_POINT_COUNT, endpoint=False)
        coarse = [np.interp(grid, angles, column, period=2 * np.pi) for column in self.points.T]
        errors = self.points.T - [np.interp(angles, grid, column, period=2 * np.pi) for column in coarse]
        return float(np.linalg.norm(errors, axis=0).max())

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """From (W, C) `values` of the welded vertices to (N, C)."""
        return _interpolate_edges(values, self.edges, self.fractions)


def find_neck_loop(model: HeadModel) -> np.ndarray:
    """Return the vertices, in order, between the skin's polygons above NECK_PLANE and those below it."""
    sizes, corners = model.topology.polygon_sizes.astype(int), model.topology.corner_vertices
    starts, following = np.cumsum(sizes) - sizes, np.arange(len(corners)) + 1
    following[starts + sizes - 1] = starts
    is_above = (np.add.reduceat(NECK_PLANE.measure_heights(model.arrays.mean)[corners], starts) > 0).repeat(sizes)
    edges, is_skin = np.column_stack([corners, corners[following]]), corners < SKIN_VERTEX_COUNT
    below = {(end, start) for start, end in edges[is_skin & ~is_above].tolist()}
    successors = {start: end for start, end in edges[is_skin & is_above].tolist() if (start, end) in below}
    loop = [min(successors)]
    while successors[loop[-1]] != loop[0]:
        loop.append(successors[loop[-1]])
    return np.array(loop)


def cut_section(body: Connectivity, triangles: np.ndarray, plane: Plane) -> Section | None:
    """Return the innermost loop around the plane's origin in which it cuts the (T, 3) welded `triangles`, if any."""
    heights = plane.measure_heights(body.positions)
    is_above = heights[triangles] > 0
    triangles = triangles[is_above.any(1) & ~is_above.all(1)]
    if not len(triangles):
        return None
    pairs = np.stack([triangles, np.roll(triangles, 1, 1)], 2)
    pairs = pairs[(heights[pairs] > 0).sum(2) == 1]  # two for each triangle
    edges, nodes = np.unique(np.take_along_axis(pairs, heights[pairs].argsort(1), 1), axis=0, return_inverse=True)
    links = nodes.reshape(-1, 2).T
    loops = connected_components(sparse.coo_array((np.ones(links.shape[1]), links), (len(edges),) * 2), directed=False)
    fractions = heights[edges[:, 0]] / -np.diff(heights[edges])[:, 0]
    points, sections = _interpolate_edges(body.positions, edges, fractions), []
    for label in range(loops[0]):
        indices = np.flatnonzero(loops[1] == label)
        left, _, forward = ((points[indices] - plane.origin) @ plane.axes).T
        angles = np.sort(np.arctan2(left, forward))
        if np.diff(angles, append=angles[0] + 2 * np.pi).max() < MAX_ANGLE_GAP:
            indices = indices[plane.measure_angles(points[indices], points[indices]).argsort()]
            sections.append(Section(plane, edges[indices], fractions[indices], points[indices]))
    return min((one for one in sections if one.radius > MIN_RADIUS), key=lambda one: one.radius, default=None)


def _interpolate_edges(values: np.ndarray, edges: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    return values[edges[:, 0]] + fractions[:, None] * (values[edges[:, 1]] - values[edges[:, 0]])
