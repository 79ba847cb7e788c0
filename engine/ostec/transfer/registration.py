"""Non-rigid registration of the head model to another mesh. The `model` is on the CPU."""

from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from ..geometry.laplacian import solve_screened_poisson
from ..head.layout import SKIN_VERTEX_COUNT
from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from .closest import TriangleBvh
from .layers import Layer, classify_pair
from .sliding import slide_features
from .surface import convert_to_tensor, normalize_vectors
from .uv_mesh import UvMesh

SMOOTHING_LENGTHS = (0.04, 0.02, 0.01, 0.005, 0.003, 0.0015, 0.0008, 0.0004)  # meters, in each round
ITERATION_COUNT = 200  # of conjugate gradients; 150 come within 0.01 mm of a direct solve, on average
UV_TOLERANCE = 0.004  # of a tile; subdivision moves an island's edge by less


def register_nonrigid(model: HeadModel, head: np.ndarray, target: UvMesh) -> np.ndarray:
    """Move the model's roughly aligned (V, 3) vertices `head` onto `target`'s skin, with decreasing stiffness."""
    source, layered = classify_pair(UvMesh.from_topology(model.topology, head), target)
    # The rounds below move vertices only along normals, so the features are moved onto the target's first.
    bvh, registered = TriangleBvh(target.corners, layered.layers != Layer.ENCLOSED), slide_features(source, layered)
    for length in SMOOTHING_LENGTHS:
        skin = registered[:SKIN_VERTEX_COUNT]
        normals = model.mesh.compute_normals(convert_to_tensor(registered))[:SKIN_VERTEX_COUNT].numpy()
        found = bvh.find_closest(skin[None], normals[None])
        offsets = found.interpolate(target.corners)[0] - skin
        target_normals = normalize_vectors(found.interpolate(target.normals)[0])
        depth = np.sum(offsets * target_normals, 1)
        # Beyond a cropped edge the closest point lies sideways, and must not pull the skin to that edge.
        tangential = np.linalg.norm(offsets - depth[:, None] * target_normals, axis=1)
        weights = smoothstep(0.002, 0.0, tangential - 0.3 * np.abs(depth)) / (1 + (depth / (0.005 + length)) ** 2)
        weights *= smoothstep(0, 0.5, np.sum(normals * target_normals, 1))
        skin += _smooth_offsets(model, depth[:, None] * target_normals, weights, length)
    return extrapolate_displacement(model, head, registered, np.arange(len(head)) < SKIN_VERTEX_COUNT)


def extrapolate_displacement(model: HeadModel, before: np.ndarray, after: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return `after` where it is `known`. Other skin moves smoothly, and inner parts with their nearest vertices."""
    offsets = np.where(known[:, None], after - before, 0)
    skin, known_skin = offsets[:SKIN_VERTEX_COUNT], known[:SKIN_VERTEX_COUNT]
    if not known_skin.all():
        skin[~known_skin] = _smooth_offsets(model, skin, known_skin, 0.002)[~known_skin]
    is_solved = known | (np.arange(len(known)) < SKIN_VERTEX_COUNT)
    distances, neighbors = KDTree(before[is_solved]).query(before[~is_solved], 16)
    weights = (distances + 1e-5) ** -2.0
    weights /= weights.sum(1, keepdims=True)
    offsets[~is_solved] = np.einsum("vn,vnc->vc", weights, offsets[is_solved][neighbors])
    for names in (("eye_left",), ("eye_right",), ("mouth", "teeth")):
        part = np.any([model.arrays.regions[name] > 0.5 for name in names], 0)
        if not known[part].any():
            offsets[part] = offsets[part].mean(0)  # eyeballs and jaws keep their shape
    return (before + offsets).astype(np.float32)


def match_by_uvs(model: HeadModel, target: UvMesh) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the positions of the model's vertices on a mesh with the model's materials and UVs, and which it has.

    That is the model's head after cropping, subdivision or triangulation. Any other mesh gives None.
    """
    mean, flat, (model_flat, model_bvh) = model.arrays.mean, _flatten_uvs(target), _index_model_uvs(model)
    step = max(len(flat) // 5000, 1)
    on_model = model_bvh.find_closest(flat[None, ::step].mean(2))
    if (on_model.depth < UV_TOLERANCE).mean() < 0.995:
        return None
    # A plain UV square lies on the model's islands too, so the positions on the head must also agree.
    expected, actual = on_model.interpolate(mean[model.topology.triangles])[0], target.corners[::step].mean(1)
    expected, actual = expected - expected.mean(0), actual - actual.mean(0)
    residuals = expected - actual @ np.linalg.lstsq(actual, expected)[0]
    if np.sqrt(np.sum(residuals**2) / np.sum(expected**2)) > 0.15:
        return None
    found = TriangleBvh(flat).find_closest(model_flat.reshape(1, -1, 3))
    order = np.argsort(-found.depth[0], stable=True)  # so that each vertex's best corner is written last
    indices = model.topology.triangles.ravel()[order]
    vertices, distances = np.zeros_like(mean), np.zeros(len(mean))
    vertices[indices], distances[indices] = found.interpolate(target.corners)[0, order], found.depth[0, order]
    known = distances < UV_TOLERANCE / 10
    return (vertices, known) if known[:SKIN_VERTEX_COUNT].sum() > 100 else None


def _smooth_offsets(model: HeadModel, offsets: np.ndarray, weights: np.ndarray, length: float) -> np.ndarray:
    values, data_weights = convert_to_tensor(offsets), convert_to_tensor(weights[:, None])
    return solve_screened_poisson(
        model.skin_laplacian, values, data_weights, length, iteration_count=ITERATION_COUNT
    ).numpy()


def _flatten_uvs(mesh: UvMesh) -> np.ndarray:
    """Return the UV map as (T, 3, 3) triangles, with the material index as their z."""
    materials = mesh.topology.polygon_parts[:, None, None].repeat(3, 1)
    return np.concatenate([mesh.topology.triangle_uvs, materials], 2, dtype=np.float32)


@lru_cache(1)
def _index_model_uvs(model: HeadModel) -> tuple[np.ndarray, TriangleBvh]:
    flat = _flatten_uvs(UvMesh.from_topology(model.topology, model.arrays.mean))
    return flat, TriangleBvh(flat)
