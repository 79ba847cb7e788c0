"""Normals, tangents and seams of triangle meshes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import numpy as np

from .records import Mesh, MorphTarget, find_moved_rows, gather_targets

MIN_NORMAL_CHANGE = 0.02  # about a degree; a smaller change of a normal is not stored
MIN_SHADING_OFFSET = 5e-5  # meters; a triangle whose vertices move less keeps its normal
SEAM_TOLERANCE = 2.0**-16  # of UVs, normals and colors that count as equal


def normalize(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("...c,...c->...", vectors, vectors)).clip(1e-30)[..., None]


def compute_triangle_normals(columns: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return (3, T) normals, twice as long as the areas, from (3, V) positions and (3, T) vertex indices."""
    a, b, c = (columns.take(indices, 1) for indices in corners)
    (x0, y0, z0), (x1, y1, z1) = b - a, c - a
    return np.stack([y0 * z1 - z0 * y1, z0 * x1 - x0 * z1, x0 * y1 - y0 * x1])


def sum_at_vertices(values: np.ndarray, corners: np.ndarray, vertex_count: int) -> np.ndarray:
    """Add each triangle's (C, T) `values` to its (3, T) `corners`. Returns (C, `vertex_count`)."""
    indices = corners.ravel()
    return np.stack([np.bincount(indices, np.concatenate([row] * 3, dtype=float), vertex_count) for row in values])


def compute_vertex_normals(positions: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return (V, 3) area-weighted unit normals."""
    sums = sum_at_vertices(compute_triangle_normals(positions.T.copy(), triangles.T), triangles.T, len(positions))
    return normalize(sums.T).astype(np.float32)


def compute_normal_targets(mesh: Mesh) -> list[MorphTarget]:
    """Return how each of the mesh's targets changes its smooth normals. Only triangles that move are visited."""
    columns, corners = np.ascontiguousarray(mesh.positions.T), np.ascontiguousarray(mesh.triangles.T, np.intp)
    count, areas = len(mesh.positions), compute_triangle_normals(columns, corners)
    sums = sum_at_vertices(areas, corners, count).astype(np.float32)
    normals, changes = sums / np.sqrt(np.square(sums).sum(0)).clip(1e-30), []
    for target in mesh.targets:
        moved, is_moved = columns.copy(), np.zeros(count, bool)
        for row, values in zip(moved, columns.take(target.indices, 1) + target.offsets.T, strict=True):
            row[target.indices] = values
        is_moved[target.indices.take(find_moved_rows(target.offsets, MIN_SHADING_OFFSET))] = True
        triangles = np.flatnonzero(is_moved.take(corners).any(0))
        touched = corners.take(triangles, 1)
        added = sum_at_vertices(compute_triangle_normals(moved, touched) - areas.take(triangles, 1), touched, count)
        change = sums + added.astype(np.float32)
        change = change / np.sqrt(np.square(change).sum(0)).clip(1e-30) - normals
        (indices,) = (np.square(change).sum(0) > MIN_NORMAL_CHANGE**2).nonzero()
        changes.append(MorphTarget(target.name, indices, np.ascontiguousarray(change.take(indices, 1).T)))
    return changes


def compute_tangents(positions: np.ndarray, normals: np.ndarray, uvs: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return (V, 4) unit vectors along u, and the sign by which normal x tangent points along v."""
    corners = np.ascontiguousarray(triangles.T, np.intp)
    (a, b, c), (uv_a, uv_b, uv_c) = ([x.T.take(indices, 1) for indices in corners] for x in (positions, uvs))
    (u0, v0), (u1, v1) = uv_b - uv_a, uv_c - uv_a
    sign = np.sign(u0 * v1 - u1 * v0)
    along_u, along_v = (
        sum_at_vertices(sign * values, corners, len(positions)).T
        for values in ((b - a) * v1 - (c - a) * v0, (c - a) * u0 - (b - a) * u1)
    )
    # The small term gives a vertex of triangles without area some direction.
    tangents = normalize(np.cross(np.cross(normals, along_u + np.array([1e-20, 2e-20, 3.1e-20])), normals))
    handedness = np.where((np.cross(normals, tangents) * along_v).sum(1) < 0, -1, 1)
    return np.column_stack([tangents, handedness]).astype(np.float32)


def split_vertices(mesh: Mesh, attributes: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Split vertices between materials, and where any of the (T, 3, C) `attributes` differs.

    Returns a flat corner index for each new vertex, ordered by material and by old vertex, and the (T, 3) triangles.
    """
    digests = np.zeros(mesh.triangles.size, np.uint64)
    for values in attributes:
        for column in np.rint(values.reshape(len(digests), -1).T / np.float32(SEAM_TOLERANCE)).astype(np.int64):
            digests = (digests ^ (digests >> np.uint64(29)) ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    groups = (mesh.material_indices[:, None].astype(np.int64) * len(mesh.positions) + mesh.triangles).ravel()
    shift = 63 - int(groups.max()).bit_length()
    keys = groups << shift | (digests >> np.uint64(64 - shift)).view(np.int64)
    _, corners, triangles = np.unique(keys, return_index=True, return_inverse=True)
    return corners, triangles.reshape(-1, 3)


def select_corners(mesh: Mesh, corners: np.ndarray) -> Mesh:
    """Return the mesh of the (T, 3) flat corner indices, without unused vertices."""
    vertices, triangles = np.unique(mesh.triangles.ravel()[corners].ravel(), return_inverse=True)

    def gather_corners(values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, values.shape[2])[corners]

    return replace(
        mesh,
        positions=mesh.positions[vertices],
        triangles=triangles.reshape(-1, 3),
        normals=gather_corners(mesh.normals),
        uv_maps={name: gather_corners(uvs) for name, uvs in mesh.uv_maps.items()},
        material_indices=mesh.material_indices[corners[:, 0] // 3],
        targets=gather_targets(mesh.targets, len(mesh.positions), vertices),
        joints=None if mesh.joints is None else mesh.joints[vertices],
        weights=None if mesh.weights is None else mesh.weights[vertices],
        colors=None if mesh.colors is None else gather_corners(mesh.colors),
    )


def join_meshes(first: Mesh, second: Mesh) -> Mesh:
    """Append a skinned mesh to another. Targets are matched by name, and UV maps by their order in `first`."""
    vertex_count, shape = len(first.positions), second.triangles.shape
    uv_maps = zip(first.uv_maps.items(), chain(second.uv_maps.values(), repeat(np.zeros((*shape, 2)))), strict=False)
    targets = {target.name: target for target in first.targets}
    for target in second.targets:
        base = targets.get(target.name, replace(target, indices=target.indices[:0], offsets=target.offsets[:0]))
        indices, offsets = np.append(base.indices, vertex_count + target.indices), [base.offsets, target.offsets]
        targets[target.name] = replace(base, indices=indices, offsets=np.concatenate(offsets))
    names = ("positions", "normals", "joints", "weights")
    stacked: dict[str, Any] = {name: np.concatenate([getattr(first, name), getattr(second, name)]) for name in names}
    return replace(
        first,
        **stacked,
        triangles=np.concatenate([first.triangles, vertex_count + second.triangles]),
        uv_maps={name: np.concatenate([uvs, others], dtype=np.float32) for (name, uvs), others in uv_maps},
        material_indices=np.append(first.material_indices, len(first.materials) + second.material_indices),
        materials=[*first.materials, *second.materials],
        targets=list(targets.values()),
        colors=None if first.colors is None else np.concatenate([first.colors, np.ones((*shape, 4), np.float32)]),
    )


def get_tile_uvs(mesh: Mesh) -> np.ndarray:
    """Return the (T, 3, 2) textured UVs, each triangle moved from its UDIM tile to the first."""
    uvs = next(iter(mesh.uv_maps.values()))
    return uvs - np.floor(uvs.mean(1, keepdims=True))
