"""Gives another mesh the shape, shape keys and textures of a head. Lengths are in meters, in head space."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import laplacian
from scipy.spatial import KDTree

from ..errors import OstecError
from ..head.layout import SKIN_VERTEX_COUNT
from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from ..progress import Progress
from .alignment import fit_identity, locate_head
from .baking import transfer_textures
from .closest import TriangleBvh
from .connectivity import Connectivity, solve_free_values
from .correspondence import Correspondence
from .layers import Layer, average_by_label, classify_pair
from .registration import register_nonrigid
from .similarity import Similarity
from .skin_tone import SurfaceColors, blend_maps, measure_skin_similarity, rasterize_fields, tint_textures
from .slots import DEFAULT_TEXELS, Maps, Slot, Textures
from .surface import SurfacePoints
from .uv_mesh import UvMesh

MAX_HEAD_VERTICES = 150_000  # each has an offset in every shape key
FADE_RANGE = 0.97, 0.1  # of the region "shoulders", over which the target passes from its own shape to the head's
COLLAR_LEVEL, COLLAR_DISTANCE = 0.4, 0.025  # of that region, beyond which other colors are cloth; the fade's width
HEAD_RADIUS = 0.2  # around the origin, beyond which no vertex belongs to the head
MAX_DISTANCE = 0.012  # between a vertex and the wrapped model, beyond which it follows its neighbors
MAX_STRETCH, STRETCH_TOLERANCE = 2.5, 0.002  # of an edge's image on the model with its lips and lids apart
MIN_HEAD_FRACTION = 0.5  # of a loose piece that lies around the head, above which it belongs to the old head


@dataclass(frozen=True)
class Retargeting:
    target_from_head: Similarity
    is_hidden: np.ndarray  # (V,) the target's loose eyes, teeth, lashes and hair
    indices: np.ndarray  # (N,) the target's vertices that change
    vertices: np.ndarray  # (N, 3) their new positions
    influence: np.ndarray  # (N,) 1 on the head, and falling to 0 down the neck
    fields: np.ndarray  # (N, C) the head's per-vertex fields, times `influence`
    textures: Iterable[tuple[Slot, Maps]]  # whole maps, for the materials on the head
    tinted_textures: Iterable[tuple[Slot, Maps]]  # color maps, for the other materials that show skin


@dataclass(frozen=True)
class TexturedMesh:
    mesh: UvMesh
    textures: Textures


def retarget_head(
    model: HeadModel,
    head: TexturedMesh,
    fields: np.ndarray,
    target: TexturedMesh,
    hint: Similarity,
    size: int,
    progress: Progress,
) -> Retargeting:
    """`fields` are (V, C) values of the head's vertices. `hint` takes head space to where the head is on the target."""
    progress("Finding the face", 0, 3)
    welded = Connectivity.from_triangles(target.mesh.vertices, target.mesh.topology.triangles)
    pieces = welded.pieces[welded.triangles[:, 0]]
    transform, skin_piece = locate_head(model, target.mesh, pieces, hint)
    is_skin, mesh = pieces == skin_piece, _transform_mesh(target.mesh, transform.inverse)
    progress("Wrapping the head", 1, 3)
    fitted = fit_identity(model, mesh.select_triangles(is_skin))
    # Eyeballs and teeth show where the lids and lips are. Hair and lashes would attract the skin.
    layers = classify_pair(UvMesh.from_topology(model.topology, fitted), mesh)[1].layers
    wrapped = register_nonrigid(model, fitted, mesh.select_triangles(is_skin | (layers == Layer.ENCLOSED)))
    is_skull = (model.arrays.regions["face"] > 0.5) & (np.arange(len(wrapped)) < SKIN_VERTEX_COUNT)
    head_from_mean = Similarity.from_points(wrapped[is_skull], head.mesh.vertices[is_skull])
    mesh, wrapped = _transform_mesh(mesh, head_from_mean), head_from_mean.transform_points(wrapped)
    welded = Connectivity(
        welded.labels, mesh.vertices[np.unique(welded.labels, return_index=True)[1]], welded.triangles
    )

    progress("Transferring the shape keys", 2, 3)
    source = UvMesh.from_topology(model.topology, wrapped)
    is_used = is_skin | (layers == Layer.ENCLOSED)
    is_near = (np.linalg.norm(welded.positions, axis=1) < HEAD_RADIUS) & (welded.pieces == skin_piece)
    if is_near.sum() > MAX_HEAD_VERTICES:
        cause = f"The mesh has {is_near.sum():,} vertices around its head, and the limit is {MAX_HEAD_VERTICES:,}."
        raise OstecError("mesh_too_large", cause, "Use a lower subdivision level.")
    points = _match_vertices(source, mesh.select_triangles(is_used), welded.triangles[is_used], is_near)
    values = np.column_stack([np.ones(len(wrapped)), head.mesh.vertices - wrapped, fields])
    colors = SurfaceColors(mesh.select_triangles(is_skin), target.textures)
    tone = colors.estimate_tone(model, wrapped)
    fade = _compute_fade(model, welded.positions[is_near], points, colors, tone)
    values = _interpolate_fields(model, source, welded, is_near, points, values, fade).astype(np.float32)
    influence, moved = values[welded.labels, 0], mesh.vertices + values[welded.labels, 1:4]
    indices, is_hidden = np.flatnonzero(influence > 1e-4), _find_loose_pieces(model, source, welded, skin_piece)
    visible = mesh.select_triangles(~is_hidden[welded.triangles[:, 0]])
    return Retargeting(
        transform.compose(head_from_mean.inverse),
        is_hidden[welded.labels],
        indices,
        moved[indices],
        influence[indices],
        values[welded.labels[indices], 4:],
        *_transfer_maps(model, head, source, replace(target, mesh=visible), influence, tone, size, progress),
    )


def _transform_mesh(mesh: UvMesh, transform: Similarity) -> UvMesh:
    return replace(mesh, vertices=transform.transform_points(mesh.vertices))


def _match_vertices(source: UvMesh, target: UvMesh, triangles: np.ndarray, mask: np.ndarray) -> SurfacePoints:
    """Return the (1, N) source points of the welded vertices in `mask`. `triangles` are the target's, welded."""
    corners = np.zeros(len(mask), int)
    corners[triangles.ravel()] = np.arange(triangles.size)
    faces, corners = np.divmod(corners[mask][None], 3)
    points = SurfacePoints(
        faces.astype(np.int32), np.eye(3, dtype=np.float32)[corners], np.zeros(faces.shape, np.float32)
    )
    normals = average_by_label(triangles.ravel(), target.area_vectors.repeat(3, 0), len(mask))[mask][None]
    normals /= np.linalg.norm(normals, axis=2, keepdims=True) + 1e-30
    return Correspondence(source, target).find_source_points(points, normals, np.ones(faces.shape, bool))


def _compute_fade(
    model: HeadModel, positions: np.ndarray, points: SurfacePoints, colors: SurfaceColors, tone: np.ndarray
) -> np.ndarray:
    """Return (N,) weights that fall from 1 to 0 down the neck, and toward a collar that is one surface with it."""
    shoulders = points.interpolate(model.arrays.regions["shoulders"][model.topology.triangles][..., None])[0, :, 0]
    is_cloth = (shoulders > COLLAR_LEVEL) & (
        measure_skin_similarity(colors.sample_maps(positions)["color"], tone) < 0.1
    )
    to_cloth = KDTree(positions[is_cloth]).query(positions)[0]
    return smoothstep(*FADE_RANGE, shoulders) * smoothstep(0, COLLAR_DISTANCE, to_cloth)


def _interpolate_fields(
    model: HeadModel,
    source: UvMesh,
    target: Connectivity,
    mask: np.ndarray,
    points: SurfacePoints,
    values: np.ndarray,
    fade: np.ndarray,
) -> np.ndarray:
    """Carry the model's (V, C) `values` to the target's (W, C), times the (N,) `fade` of the vertices in `mask`.

    A vertex of one lip or lid can match the other. Its edges are then torn when those part, and its values are
    interpolated from its neighbors along the target's own surface.
    """
    triangles = model.topology.triangles

    def sample_values(values: np.ndarray) -> np.ndarray:
        sampled = np.zeros((len(mask), values.shape[1]), np.float32)
        sampled[mask] = np.einsum("nk,nkc->nc", points.barycentrics[0], values[triangles[points.face_index[0]]])
        return sampled

    weights = np.zeros((len(mask), 1), np.float32)
    weights[mask, 0] = fade
    is_active, opened = weights[:, 0] > 0, sample_values(model.arrays.opened_mean)
    is_free = is_active & (np.linalg.norm(sample_values(source.vertices) - target.positions, axis=1) > MAX_DISTANCE)
    edges = target.adjacency.tocoo()
    is_torn = (
        np.linalg.norm(opened[edges.row] - opened[edges.col], axis=1) > MAX_STRETCH * edges.data + STRETCH_TOLERANCE
    )
    is_free[edges.row[is_torn & is_active[edges.row] & is_active[edges.col]]] = True
    return solve_free_values(laplacian(target.adjacency.power(-1.0)), sample_values(values) * weights, is_free)


def _find_loose_pieces(model: HeadModel, head: UvMesh, target: Connectivity, skin_piece: int) -> np.ndarray:
    """Return the (W,) mask of the pieces, other than the skin, that lie mostly above the neck or cover the crown."""
    found = TriangleBvh(head.corners).find_closest(target.positions[None])
    shoulders = found.interpolate(model.arrays.regions["shoulders"][model.topology.triangles][..., None])[0, :, 0]
    is_on_head = (shoulders < 0.5) & (np.linalg.norm(target.positions, axis=1) < HEAD_RADIUS)
    is_on_crown = is_on_head & (target.positions[:, 1] > head.vertices[:, 1].max() - 0.03)
    on_head, on_crown = average_by_label(target.pieces, np.c_[is_on_head, is_on_crown], target.pieces.max() + 1).T
    return ((on_head > MIN_HEAD_FRACTION) | (on_crown > 0))[target.pieces] & (target.pieces != skin_piece)


def _transfer_maps(
    model: HeadModel,
    head: TexturedMesh,
    source: UvMesh,
    target: TexturedMesh,
    influence: np.ndarray,
    tone: np.ndarray,
    size: int,
    progress: Progress,
) -> tuple[Iterator[tuple[Slot, Maps]], list[tuple[Slot, Maps]]]:
    """Return the textures and the tinted textures of `Retargeting`. `source` is the head, wrapped onto the target."""
    mesh = target.mesh
    on_head = mesh.select_triangles(influence[mesh.topology.triangles].max(1) > 1e-4)
    materials = np.unique(on_head.topology.polygon_parts)
    new_tone = SurfaceColors(head.mesh, head.textures).estimate_tone(model, head.mesh.vertices)
    tinted = dict(tint_textures(target.textures, tone, new_tone))
    covered = mesh.select_triangles(np.isin(mesh.topology.polygon_parts, materials))
    slots = covered.slots  # raises for unusable UVs

    def generate_textures() -> Iterator[tuple[Slot, Maps]]:
        baked = dict(transfer_textures(source, head.textures, on_head, size, progress=progress))
        for slot in slots:
            # A single image repeats over the tiles.
            own = slot if slot in target.textures else Slot(slot.material, 1001)
            maps = {
                name: np.array([[DEFAULT_TEXELS[name]]], np.uint8) for name in ("color", "normal", "roughness", "seen")
            }
            maps |= {**target.textures.get(own, {}), **tinted.get(own, {})}
            if slot in baked:
                maps |= blend_maps(maps, baked[slot], rasterize_fields(covered, slot, influence[:, None]))
            yield slot, maps

    return generate_textures(), [entry for entry in tinted.items() if entry[0].material not in materials]
