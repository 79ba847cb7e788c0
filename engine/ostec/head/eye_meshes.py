"""The lashes, the lids' shadows and the tear line of a head. It needs only NumPy, as the add-on shares it.

Each is constructed from vertices of the lids, so its shape key is the same construction on the shaped head.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..ops.arrays import smoothstep
from .face_parts import find_eye_centers, load_face_parts

TEXTURE_NAME = "eyelashes_color"
# The v of the first and the last row of each grid in that texture. u runs from the inner corner to the outer.
UPPER_LASH_BAND, LOWER_LASH_BAND, SHADOW_BAND, TEAR_BAND = (0.63, 0.99), (0.44, 0.61), (0.4, 0.27), (0.24, 0.2)
# This rectangle of the face tile, as its u and its v range, is copied to the bottom of that texture, up to CREASE_TOP.
CREASE_WINDOW, CREASE_TOP = ((7 / 32, 25 / 32), (22 / 32, 25 / 32)), 0.1875
# Of the upper and the lower lashes: the length in eyeball radii, and the elevation of each segment in degrees.
LASH_LENGTHS, LASH_ELEVATIONS = (0.48, 0.28), ((8, 36, 62), (-20, -36, -50))
BLINK_ROTATION = 1.5  # of the upper lashes, relative to the angle by which their lid turns about the eyeball
SHADOW_ROWS = 0.0, 0.15, 0.35, 0.6, 0.85, 1.0  # fractions of the distance from the upper margin to the lower one
SHADOW_CLEARANCE, TEAR_WIDTH, CREASE_CLEARANCE = 0.02, 0.03, 0.023  # eyeball radii
CREASE_CLOSURE = 0.6  # of the eye, at which the crease's shadow sinks into the lid
MIN_OFFSET = 2e-5  # meters; a smaller offset is not stored


class Patch(NamedTuple):
    positions: np.ndarray  # (1 + K, N, 3) at rest and in each shape key
    normals: np.ndarray
    uvs: np.ndarray
    anchors: np.ndarray
    quads: np.ndarray


@dataclass(frozen=True, eq=False)
class Attachment:
    """A further mesh on the neutral head. Its material is double-sided, and blends by its texture's alpha."""

    name: str
    vertices: np.ndarray  # (N, 3) float32, in head space
    normals: np.ndarray  # (N, 3) float32
    uvs: np.ndarray  # (N, 2) float32, v up
    quads: np.ndarray  # (Q, 4) int32, counter-clockwise from the side of the normals
    keys: np.ndarray  # (K, N, 3) float32 offsets, one for each shape key of the head
    anchors: np.ndarray  # (N,) int32, the vertex of the head whose bone weights each vertex takes
    texture: str  # the file stem of its sRGB color and alpha
    roughness: float
    specular: float  # as `specularFactor` of glTF: 1 reflects 4% at normal incidence


def build_eye_meshes(neutral: np.ndarray, keys: np.ndarray) -> tuple[Attachment, ...]:
    """Return the meshes for a (V, 3) `neutral` head with (K, V, 3) `keys`, both in head space."""
    parts = load_face_parts()

    def gather(indices: np.ndarray) -> np.ndarray:
        return neutral[indices] + np.concatenate([np.zeros_like(keys[:1, indices]), keys[:, indices]])

    # Positions are (1 + K, eye, column, 3), about the eyeball's center, which no shape key moves.
    centers, radii = find_eye_centers(neutral)[:, None], np.ptp(neutral[parts.eyeballs, 1], axis=1)[:, None, None] / 2
    margins, roots = (
        np.moveaxis(gather(indices) - centers[:, None], 2, 0) for indices in (parts.margins, parts.lash_lines)
    )
    upper, lower = parts.margins.swapaxes(0, 1)
    matte = [
        _index_grid(_span_opening(margins[0], margins[1], radii), centers, SHADOW_BAND, upper),
        _cover_creases(gather(parts.creases) - centers, centers, radii, *margins),
        _index_grid(_grow_lashes(roots[1], radii, 1), centers, LOWER_LASH_BAND, lower),
        _index_grid(_grow_lashes(roots[0], radii, 0), centers, UPPER_LASH_BAND, upper),
    ]
    tears = _index_grid(_fill_lower_margin(margins[0], margins[1], radii), centers, TEAR_BAND, lower)
    return _join_patches("Eyelashes", matte, 0.8, 0.0), _join_patches("Tear Line", [tears], 0.1, 1.0)


def _join_patches(name: str, patches: Sequence[Patch], roughness: float, specular: float) -> Attachment:
    """Their order is that of drawing, for renderers that do not sort transparent faces."""
    starts = np.cumsum([0, *(len(one.uvs) for one in patches[:-1])])
    positions = np.concatenate([one.positions for one in patches], 1, dtype=np.float32)
    offsets = positions[1:] - positions[0]
    return Attachment(
        name,
        positions[0],
        np.concatenate([one.normals for one in patches], dtype=np.float32),
        np.concatenate([one.uvs for one in patches], dtype=np.float32),
        np.concatenate([one.quads + start for one, start in zip(patches, starts, strict=True)], dtype=np.int32),
        offsets * (np.abs(offsets).max(2, keepdims=True) > MIN_OFFSET),
        np.concatenate([one.anchors for one in patches], dtype=np.int32),
        TEXTURE_NAME,
        roughness,
        specular,
    )


def _normalize(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def _grow_lashes(roots: np.ndarray, radii: np.ndarray, lid: int) -> np.ndarray:
    """Return the rows of the upper (`lid` 0) or the lower lashes, from `roots` to tips."""
    along = np.linspace(0, 1, roots.shape[2])
    length = LASH_LENGTHS[lid] * radii[..., 0] * (0.35 + 0.65 * smoothstep(0, 0.55, along)) * (1 - 0.3 * along**6)
    latitude = np.arctan2(roots[..., 1], np.hypot(roots[..., 0], roots[..., 2]))
    rotation = BLINK_ROTATION * (latitude - latitude[0])
    azimuth = 0.7 * np.arctan2(roots[0, ..., 0], roots[0, ..., 2]) + np.array([[0.1], [-0.1]])
    rows = [roots]
    for degrees in LASH_ELEVATIONS[lid]:
        elevation = np.radians(degrees) + rotation
        level = np.cos(elevation)
        direction = np.stack([level * np.sin(azimuth), np.sin(elevation), level * np.cos(azimuth)], -1)
        rows.append(rows[-1] + direction * length[..., None] / len(LASH_ELEVATIONS[lid]))
    return np.stack(rows)


def _span_opening(upper: np.ndarray, lower: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return the rows of a membrane from the `upper` to the `lower` margin, which arches over the cornea."""
    fractions = np.reshape(SHADOW_ROWS, (-1, 1, 1, 1, 1))
    # A closed upper lid overlaps the lower one, and the membrane must not appear in front of them.
    opening = smoothstep(0, 0.3, (upper - lower)[..., 1:2] / radii)
    start = lower + (upper - lower) * smoothstep(0, 0.1, opening)
    first, last = (np.linalg.norm(edge, axis=-1, keepdims=True) for edge in (start, lower))
    arch = opening * radii * (SHADOW_CLEARANCE * np.sin(np.pi * fractions).clip(0) ** 0.5)
    return _normalize(start + fractions * (lower - start)) * (first + fractions * (last - first) + arch)


def _fill_lower_margin(upper: np.ndarray, lower: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return the rows of the meniscus between the eyeball and the `lower` margin."""
    outward = _normalize(lower)
    width = TEAR_WIDTH * radii * smoothstep(0, 0.2, (upper - lower)[..., 1:2] / radii)
    up = _normalize(np.array([0, 1, 0]) - outward * outward[..., 1:2])
    return np.stack([lower + width * (up - 0.5 * outward), lower + width * 0.35 * up, lower + width * 0.4 * outward])


def _cover_creases(
    lids: np.ndarray, centers: np.ndarray, radii: np.ndarray, upper: np.ndarray, lower: np.ndarray
) -> Patch:
    """Return a copy of the `lids` just above them, which sinks as the `upper` margin descends to the `lower` one."""
    parts, heights = load_face_parts(), upper[..., 1].mean(2)
    closure = ((heights[0] - heights) / (heights[0] - lower[0, ..., 1].mean(1)).clip(1e-3)).clip(0, 1)
    forward = _normalize(lids[0] * [1, 0, 1])
    positions = lids + forward * CREASE_CLEARANCE * radii * (1 - closure[..., None, None] / CREASE_CLOSURE) + centers
    low, high = np.transpose(CREASE_WINDOW)
    uvs = (np.concatenate([parts.crease_uvs, parts.crease_uvs * (-1, 1) + (1, 0)]) - low) / (high - low)
    quads = np.concatenate([parts.crease_quads, parts.crease_quads[:, [0, 3, 2, 1]] + len(parts.crease_uvs)])
    return Patch(
        positions.reshape(len(lids), -1, 3), forward.reshape(-1, 3), uvs * (1, CREASE_TOP), parts.creases.ravel(), quads
    )


def _index_grid(grid: np.ndarray, centers: np.ndarray, band: tuple[float, float], anchors: np.ndarray) -> Patch:
    """Flatten a (row, 1 + K, eye, column, 3) `grid` about the eyeballs' `centers`."""
    row_count, shape_count, _, column_count, _ = grid.shape
    rest, index = grid[:, 0], np.arange(grid[:, 0, ..., 0].size).reshape(row_count, 2, column_count)
    quads = np.stack([index[:-1, :, :-1], index[1:, :, :-1], index[1:, :, 1:], index[:-1, :, 1:]], -1)
    normals = np.cross(np.gradient(rest, axis=0), np.gradient(rest, axis=2))
    is_flipped = (normals * rest).sum((0, 2, 3)) < 0
    quads[:, is_flipped], normals[:, is_flipped] = quads[:, is_flipped, :, ::-1], -normals[:, is_flipped]
    # A grid has no area in the corners of the eye, where the second term gives the direction.
    normals = _normalize(_normalize(normals) + 1e-2 * _normalize(rest))
    u, v = np.linspace(0.01, 0.99, column_count), np.linspace(*band, row_count)[:, None, None]
    uvs = np.stack([np.broadcast_to(x, index.shape) for x in (u, v)], -1)
    return Patch(
        (grid + centers).swapaxes(0, 1).reshape(shape_count, -1, 3),
        normals.reshape(-1, 3),
        uvs.reshape(-1, 2),
        np.broadcast_to(anchors, index.shape).ravel(),
        quads.reshape(-1, 4),
    )
