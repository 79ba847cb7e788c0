"""Mesh simplification by half-edge collapses, many in each pass.

The error is Hoppe's quadric with attributes ("New quadric metric for simplifying meshes with appearance attributes",
1999), over the UVs and the morph targets. A vertex has one wedge for each side of a seam. No vertex moves, so those
that remain keep their exact offsets, skin weights and UVs.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from .records import Mesh
from .surface import compute_triangle_normals, normalize, select_corners, split_vertices, sum_at_vertices

PROJECTION_COUNT = 7  # the targets' offsets are projected at random to this many attributes
TARGET_WEIGHT, UV_WEIGHT, BORDER_WEIGHT = 0.3, 0.5, 2.0  # of their errors, relative to the distance from the surface
CANDIDATE_FRACTION = 0.35  # of the vertices, the cheapest first, that a pass considers
MIN_NORMAL_COSINE = 0.5  # between a triangle before and after a collapse
MIN_TRIANGLE_QUALITY = 0.08  # twice the area over the sum of the squared edges, relative to an equilateral triangle's
ROWS, COLUMNS = np.triu_indices(4)
CHUNK_SIZE = 2048  # edges whose quadrics fit in the CPU's cache


def simplify_mesh(
    mesh: Mesh, triangle_counts: Sequence[int], importance: np.ndarray, locks_border: np.ndarray
) -> Iterator[Mesh]:
    """Yield a mesh for each of the descending `triangle_counts`. It has more only if no edge can collapse.

    `importance` (T,) scales each triangle's error. The open edges of triangles with `locks_border` (T,) are kept.
    """
    simplifier = Simplifier(mesh, importance, locks_border)
    for count in triangle_counts:
        while len(simplifier.triangles) > count and simplifier.collapse_edges(len(simplifier.triangles) - count):
            pass
        is_unchanged = len(simplifier.triangles) == len(mesh.triangles)
        yield mesh if is_unchanged else select_corners(mesh, simplifier.corners[simplifier.triangles])


def contains(sorted_keys: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return sorted_keys.take(np.searchsorted(sorted_keys, queries), mode="clip") == queries


def find_half_edges(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the start and the end of the edge after each corner, and whether no other triangle has that edge."""
    starts, ends = triangles.ravel(), triangles[:, [1, 2, 0]].ravel()
    keys = np.minimum(starts, ends).astype(np.int64) << 32 | np.maximum(starts, ends)
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return starts, ends, counts[inverse] != 2


def compute_attributes(mesh: Mesh, corners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return the (W, A) attributes of the wedges at `corners`, in the unit of the positions."""
    projections = np.zeros((len(mesh.positions), PROJECTION_COUNT))
    for target in mesh.targets:
        basis = np.linalg.qr(random.normal(size=(PROJECTION_COUNT, 3)))[0]
        projections[target.indices] += TARGET_WEIGHT * target.offsets @ basis.T
    attributes = [projections[mesh.triangles.ravel()[corners]]]
    for uvs in list(mesh.uv_maps.values())[:1]:
        lengths, uv_lengths = (
            np.bincount(mesh.material_indices, np.linalg.norm(x - x[:, [1, 2, 0]], axis=2).sum(1))
            for x in (mesh.positions[mesh.triangles], uvs)
        )
        scales = (lengths / uv_lengths.clip(1e-9))[mesh.material_indices[corners // 3], None]
        attributes.append(UV_WEIGHT * scales * uvs.reshape(-1, 2)[corners])
    return np.hstack(attributes)


def compute_quadrics(
    points: np.ndarray, attributes: np.ndarray, triangles: np.ndarray, importance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each wedge's quadric and features. The error of moving wedge i to j is quadrics[i] @ features[j]."""
    a, b, c = points[triangles.T]
    normals = np.cross(b - a, c - a)
    areas = np.linalg.norm(normals, axis=1).clip(1e-14)
    normals /= areas[:, None]
    first, second, third = attributes[triangles.T]
    gradients = (
        np.cross(c - a, normals)[:, :, None] * (second - first)[:, None]
        + np.cross(normals, b - a)[:, :, None] * (third - first)[:, None]
    ) / areas[:, None, None]
    # Column 0 is the triangle's plane, and the others give each attribute as an affine function of position.
    functions = np.concatenate([normals[:, :, None], gradients], 2)
    constants = np.pad(first, ((0, 0), (1, 0))) - np.einsum("tc,tca->ta", a, functions)
    functions = np.concatenate([functions, constants[:, None]], 1)
    squares = (functions @ functions.transpose(0, 2, 1))[:, ROWS, COLUMNS]
    terms = np.column_stack([squares, functions[:, :, 1:].reshape(len(a), -1), np.ones(len(a))])
    quadrics = sum_at_vertices(np.ascontiguousarray(terms.T) * (areas * importance), triangles.T, len(points)).T.copy()

    starts, ends, is_border = find_half_edges(triangles)
    starts, ends, owners = starts[is_border], ends[is_border], np.flatnonzero(is_border) // 3
    sides = np.cross(points[ends] - points[starts], normals[owners])
    planes = np.column_stack([sides, -(sides * points[starts]).sum(1)])
    for wedges in (starts, ends):
        squares = BORDER_WEIGHT * importance[owners, None] * planes[:, ROWS] * planes[:, COLUMNS]
        np.add.at(quadrics[:, : len(ROWS)], wedges, squares)

    homogeneous = np.column_stack([points, np.ones(len(points))])
    features = (
        homogeneous[:, ROWS] * homogeneous[:, COLUMNS] * np.where(ROWS == COLUMNS, 1, 2),
        -2 * (homogeneous[:, :, None] * attributes[:, None]).reshape(len(points), -1),
        np.square(attributes).sum(1),
    )
    return quadrics, np.column_stack(features)


class Simplifier:
    """`triangles` index the wedges. An edge from vertex u to v has the key u << 32 | v."""

    def __init__(self, mesh: Mesh, importance: np.ndarray, locks_border: np.ndarray) -> None:
        self.random, self.vertex_count = np.random.default_rng(0), len(mesh.positions)
        self.corners, self.triangles = split_vertices(mesh, list(mesh.uv_maps.values()))
        self.vertices = mesh.triangles.ravel()[self.corners].astype(np.int64)
        points = (mesh.positions - mesh.positions.mean(0, float))[self.vertices]
        attributes = compute_attributes(mesh, self.corners, self.random)
        self.quadrics, self.features = compute_quadrics(points, attributes, self.triangles, importance)
        self.columns = np.ascontiguousarray(points.T, np.float32)
        self.uvs = np.ascontiguousarray(attributes[:, PROJECTION_COUNT:].T)
        starts, _, is_open = find_half_edges(mesh.triangles)
        self.is_locked = np.zeros(self.vertex_count, bool)
        self.is_locked[starts[is_open & locks_border.repeat(3)]] = True
        self.rejected = np.array([-1], np.int64)  # the sorted keys of collapses that would fold the surface

    def collapse_edges(self, max_triangle_count: int) -> bool:
        """Remove about `max_triangle_count` triangles at most. Returns False if there was no collapse left to try."""
        starts, ends, is_border = find_half_edges(self.triangles)
        starts, ends = np.append(starts, ends[is_border]), np.append(ends, starts[is_border])
        is_border = np.append(is_border, is_border[is_border])
        edges, edge_indices = np.unique(self.vertices[starts] << 32 | self.vertices[ends], return_inverse=True)
        costs = self.compute_costs(starts, ends, is_border, edges, edge_indices)

        firsts = np.flatnonzero(np.diff(edges >> 32, prepend=-1))
        cheapest = np.minimum.reduceat(costs, firsts).repeat(np.diff(firsts, append=len(edges)))
        candidates = np.flatnonzero((costs == cheapest) & (costs < np.inf))
        candidates = candidates[np.diff(edges[candidates] >> 32, prepend=-1) > 0]
        if not len(candidates):
            return False
        count = min(int(CANDIDATE_FRACTION * len(candidates)) + 1, 2 * max_triangle_count)
        candidates = candidates[np.argsort(costs[candidates], kind="stable")[:count]]

        is_candidate, destinations = np.zeros(len(edges), bool), np.arange(len(self.vertices))
        is_candidate[candidates] = True
        moves = is_candidate[edge_indices]
        destinations[starts[moves]] = ends[moves]
        is_valid = self.check_collapses(edges[candidates], edges, destinations)
        self.rejected = np.sort(np.append(self.rejected, edges[candidates[~is_valid]]))
        chosen = self.select_independent(edges[candidates[is_valid]], edges)[: (max_triangle_count + 1) // 2]

        is_removed = np.zeros(self.vertex_count, bool)
        is_removed[chosen >> 32] = True
        moved = np.flatnonzero(is_removed[self.vertices] & (destinations != np.arange(len(destinations))))
        self.quadrics[destinations[moved]] += self.quadrics[moved]
        triangles = np.where(is_removed[self.vertices], destinations, np.arange(len(destinations)))[self.triangles]
        a, b, c = self.vertices[triangles.T]
        self.triangles = triangles[(a != b) & (b != c) & (c != a)]
        return True

    def compute_costs(
        self, starts: np.ndarray, ends: np.ndarray, is_border: np.ndarray, edges: np.ndarray, edge_indices: np.ndarray
    ) -> np.ndarray:
        """Return the error of collapsing each of `edges`, or infinity unless each wedge can slide along its seam."""
        errors = np.empty(len(starts))
        for first in range(0, len(starts), CHUNK_SIZE):
            chunk = slice(first, first + CHUNK_SIZE)
            errors[chunk] = np.einsum(
                "eq,eq->e", self.quadrics.take(starts[chunk], 0), self.features.take(ends[chunk], 0)
            )
        is_used, is_on_border = np.zeros((2, len(self.vertices)), bool)
        is_used[starts], is_on_border[starts[is_border]] = True, True
        errors[is_on_border[starts] & ~is_border] = np.inf
        costs, origins = np.bincount(edge_indices, errors), edges >> 32
        wedge_counts = np.bincount(self.vertices[is_used], minlength=self.vertex_count)
        costs[(np.bincount(edge_indices) != wedge_counts[origins]) | self.is_locked[origins]] = np.inf
        costs[contains(self.rejected, edges)] = np.inf
        return costs

    def check_collapses(self, collapses: np.ndarray, edges: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        """Return whether each collapse keeps the mesh a manifold, and folds no triangle in space or in the UV map."""
        rows, columns = np.nonzero(destinations[self.triangles] != self.triangles)
        before = np.stack([self.triangles[rows, (columns + step) % 3] for step in range(3)])
        after = np.stack([destinations[before[0]], *before[1:]])
        origins, (a, b, c) = self.vertices[before[0]], self.vertices[after]
        vanishes = (a == b) | (a == c)

        def measure_triangles(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            normals, points = compute_triangle_normals(self.columns, corners), self.columns.take(corners, 1)
            squares = np.square(points - points[:, [1, 2, 0]]).sum((0, 1)).clip(1e-30)
            steps = self.uvs.take(corners[1:], 1) - self.uvs.take(corners[:1], 1)
            winding = np.sign(steps[0, 0] * steps[1, 1] - steps[0, 1] * steps[1, 0]) if len(steps) else np.zeros(1)
            return normalize(normals.T), np.linalg.norm(normals, axis=0) * 12**0.5 / squares, winding

        (old_normals, old_quality, old_winding), (normals, quality, winding) = map(measure_triangles, (before, after))
        folds = (np.einsum("tc,tc->t", old_normals, normals) < MIN_NORMAL_COSINE) & (old_quality > 0)
        folds |= (quality < np.minimum(old_quality, MIN_TRIANGLE_QUALITY)) | (winding * old_winding < 0)
        fold_counts, vanished_counts = (
            np.bincount(origins[mask], minlength=self.vertex_count)[collapses >> 32]
            for mask in (folds & ~vanishes, vanishes)
        )
        owners, neighbors = list_neighbors(collapses >> 32, edges)
        is_shared = contains(edges, (collapses << 32)[owners] | neighbors)
        return (fold_counts == 0) & (np.bincount(owners[is_shared], minlength=len(collapses)) == vanished_counts)

    def select_independent(self, collapses: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Return `collapses`, in order, less those with an end next to the vertex that an earlier one removes."""
        owners, neighbors = list_neighbors(collapses >> 32, edges)
        bounds, rings = np.searchsorted(owners, np.arange(len(collapses) + 1)).tolist(), neighbors.tolist()
        blocked: set[int] = set()
        chosen = []
        for index, key in enumerate(collapses.tolist()):
            if key >> 32 not in blocked and key & 0xFFFFFFFF not in blocked:
                blocked.update(rings[bounds[index] : bounds[index + 1]], (key >> 32,))
                chosen.append(index)
        return collapses[chosen]


def list_neighbors(vertices: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each of the sorted `edges` that starts at one of `vertices`, that one's index and the edge's end."""
    firsts = np.searchsorted(edges, vertices << 32)
    counts = np.searchsorted(edges, (vertices + 1) << 32) - firsts
    owners = np.arange(len(vertices)).repeat(counts)
    return owners, edges[np.arange(len(owners)) + (firsts - counts.cumsum() + counts)[owners]] & 0xFFFFFFFF
