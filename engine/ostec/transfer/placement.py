"""Aligns the head model with the scene's mesh, because completion runs on the model's own topology."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ..errors import OstecError
from ..geometry.camera import Camera
from ..geometry.topology import Topology
from ..head.layout import SKIN_VERTEX_COUNT
from ..head.model import HeadModel
from .registration import extrapolate_displacement, match_by_uvs, register_nonrigid
from .similarity import Similarity
from .uv_mesh import UvMesh


@dataclass(frozen=True)
class MeshPose:
    """A mesh as it stands in one photo."""

    camera: Camera
    vertices: np.ndarray  # (V, 3)


@dataclass(frozen=True)
class Placement:
    head_from_scene: Similarity
    poses: tuple[MeshPose, ...]  # of the model, in head space
    source: UvMesh | None  # to bake from, in head space; None if the mesh takes the model's textures as they are
    exact: bool = False  # whether `source` has the mesh's own triangles


def place_model(
    model: HeadModel,
    topology: Topology,
    mesh: UvMesh,
    poses: Sequence[MeshPose],
    fit_poses: Callable[[], Sequence[MeshPose]],
) -> Placement:
    """`poses` are of `mesh`. `fit_poses` returns the model's, and is called only for a mesh not derived from it."""
    has_model_topology = len(mesh.vertices) == len(model.mean) and all(
        np.array_equal(getattr(topology, name), getattr(model.topology, name))
        for name in ("polygon_sizes", "corner_vertices")
    )
    meshes = [replace(mesh, vertices=pose.vertices) for pose in poses]
    found = (
        (one.vertices, np.ones(len(one.vertices), bool)) if has_model_topology else match_by_uvs(model, one)
        for one in meshes
    )
    if matches := [match for match in found if match is not None]:
        if mesh.mirrored:  # each vertex now lies where its counterpart belongs
            mirror_index = model.arrays.mirror_index
            matches = [(vertices[mirror_index], known[mirror_index]) for vertices, known in matches]
        transform = _estimate_head_transform(model, *matches[0])
        heads = [_fill_missing(model, transform.transform_points(vertices), known) for vertices, known in matches]
    else:
        fitted = fit_poses()
        starts = [
            _align_fitted_head(model, head, pose.camera, one)
            for head, pose, one in zip(fitted, poses, meshes, strict=True)
        ]
        transform = Similarity.from_points(starts[0], fitted[0].vertices)
        # The photos are read on the fitted heads, whose features lie on theirs, whatever the shape of the mesh.
        heads = [transform.transform_points(start) for start in starts]
    placed = tuple(
        MeshPose(transform.transform_camera(pose.camera), head) for pose, head in zip(poses, heads, strict=True)
    )
    if not matches:
        target = replace(mesh, vertices=transform.transform_points(poses[0].vertices))
        registered = register_nonrigid(model, heads[0], target)
        return Placement(transform, placed, UvMesh.from_topology(model.topology, registered))
    if mesh.mirrored:
        return Placement(transform, placed, UvMesh.from_topology(model.topology, heads[0]))
    if not has_model_topology or (
        np.array_equal(topology.polygon_parts, model.topology.polygon_parts)
        and np.allclose(topology.corner_uvs, model.topology.corner_uvs, rtol=0, atol=1e-5)
    ):
        return Placement(transform, placed, None)
    corners = mesh.polygon_corners
    parts = model.topology.polygon_parts.repeat(model.topology.polygon_sizes)[corners[:, 0]].astype(np.int32)
    with_model_uvs = replace(mesh.topology, polygon_parts=parts, corner_uvs=model.topology.corner_uvs[corners.ravel()])
    return Placement(transform, placed, replace(mesh, vertices=heads[0], topology=with_model_uvs), exact=True)


def _estimate_head_transform(model: HeadModel, vertices: np.ndarray, known: np.ndarray) -> Similarity:
    """It is the identity for a head that lies about where a fit leaves it, so that both give the same views."""
    skull = known & (model.arrays.regions["shoulders"] < 0.5) & (np.arange(len(known)) < SKIN_VERTEX_COUNT)
    transform = Similarity.from_points(vertices[skull], model.arrays.mean[skull])
    angle, distance = Rotation.from_matrix(transform.rotation).magnitude(), np.linalg.norm(transform.translation)
    return Similarity() if 0.8 < transform.scale < 1.25 and angle < 0.2 and distance < 0.04 else transform


def _fill_missing(model: HeadModel, vertices: np.ndarray, known: np.ndarray) -> np.ndarray:
    return vertices if known.all() else extrapolate_displacement(model, model.arrays.mean, vertices, known)


def _align_fitted_head(model: HeadModel, fitted: MeshPose, camera: Camera, mesh: UvMesh) -> np.ndarray:
    """Return the `fitted` head on the pixels that it has in the photo, as far from the scene's `camera` as `mesh`."""
    landmarks, (pixels, depths) = model.arrays.landmarks_68, fitted.camera.project(fitted.vertices)
    # Another focal length needs another distance for the same image of a head of the same size.
    depths = depths + depths[landmarks].mean() * (camera.focal / fitted.camera.focal - 1)
    rays = np.column_stack([(pixels - camera.centre) / camera.focal, np.ones(len(pixels))])
    start = (rays * depths[:, None] - camera.translation) @ camera.rotation
    left, top = pixels[landmarks].min(0)
    crop_camera = camera.crop(left, top, 128 / np.ptp(pixels[landmarks], axis=0).max(), (128, 128))
    on_model, on_mesh = (one.rasterize_view(crop_camera) for one in (UvMesh.from_topology(model.topology, start), mesh))
    on_both = on_model.covered & on_mesh.covered
    if on_both.sum() > 0.6 * on_model.covered.sum():
        ratios = on_mesh.depth[on_both] / on_model.depth[on_both]
        ratio = np.median(ratios)
        if np.median(np.abs(ratios / ratio - 1)) * depths.mean() < 0.015:
            return camera.position + ratio * (start - camera.position)
    remedy = "Look through the photo camera, and move the mesh until its eyes, nose and mouth lie on the photo's."
    raise OstecError("not_lined_up", "The mesh is not lined up with the face in the photo.", remedy)
