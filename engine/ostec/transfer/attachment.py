"""Joins a head of the model's topology to a body at the neck. Lengths are in meters, in head space."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.csgraph import laplacian
from scipy.spatial import KDTree

from ..errors import OstecError
from ..head.layout import SKIN_VERTEX_COUNT
from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from .alignment import MAX_ERROR, Samples, SurfaceMatcher
from .connectivity import Connectivity, build_adjacency, select_connected, solve_free_values
from .layers import average_by_label
from .seam import NECK_PLANE, SEARCH_RADIUS, Plane, Section, cut_section, find_neck_loop
from .similarity import Similarity
from .skin_tone import (
    BLACK_LEVEL,
    SurfaceColors,
    blend_maps,
    measure_skin_similarity,
    quantize,
    rasterize_fields,
    resize_map,
    tint_skin,
    tint_textures,
)
from .slots import DEFAULT_TEXELS, Maps, Slot, Textures
from .surface import normalize_vectors
from .uv_mesh import UvMesh

HEAD_JOINT = np.array([0.0, -0.02, 0.0])  # where a skeleton's head bone starts
HEAD_JOINT_HEIGHT = 1.58  # of an adult, above the ground
MIN_HEAD_TRIANGLES = 20
SEAM_HEIGHTS, SEAM_TILTS = np.arange(-0.04, 0.021, 0.004), np.radians(np.arange(-16, 17, 4))
HEIGHT_COST, TILT_COST, COLOR_COST = 0.6, 0.04, 0.25  # the radius worth a meter, a radian, and a loop without skin
IRREGULARITY_COST = 20  # which keeps the cut off the folds of a collar, as the head cannot follow those
BLEND_LENGTH = 0.06  # along the skin, over which the neck passes from the body to the head
TANGENT_LEVEL = 0.7  # of that length, below which the neck is drawn to the body's tangent planes
BLUR_DEGREES = 12  # the standard deviation around the neck with which the body's ridges are smoothed out
MAX_SLOPE = 0.5  # the sine of those planes' tilt, which a collar's edge exceeds
SKIRT_LENGTH, SKIRT_DEPTH = 0.003, 0.003  # of the row of faces that lies under the body's edge and hides cracks


@dataclass(frozen=True)
class Body:
    mesh: UvMesh  # every mesh of the character, in its rest pose
    textures: Textures
    head_weights: np.ndarray  # (V,) for the head bone and its descendants


@dataclass(frozen=True)
class NeckBand:
    """The head's vertices around the seam."""

    loop: np.ndarray  # (R,) indices, in order
    skirt: np.ndarray  # (S,) the other vertices of the polygons just below it
    is_removed: np.ndarray  # (V,) the shoulders below the skirt
    levels: np.ndarray  # (V,) 0 at the loop and below it, and 1 where the head is left as it is
    loop_weights: np.ndarray  # (V, R) that interpolate values of the loop up the neck


@dataclass(frozen=True)
class Attachment:
    body_from_head: Similarity
    band: NeckBand
    vertices: np.ndarray  # (V, 3) of the joined head
    plane: Plane
    is_hidden: np.ndarray  # (B,) the body's vertices that belong to its old head
    is_seam: np.ndarray  # (B,) those just below the seam
    head_textures: Iterable[tuple[Slot, Maps]]
    body_textures: Iterable[tuple[Slot, Maps]]


def attach_head(
    model: HeadModel, head: UvMesh, textures: Textures, body: Body, align: bool, seam_offset: float, match_skin: bool
) -> Attachment:
    """With `align`, `body` has any scale and its head joint at the origin. Otherwise it is in head space already."""
    transform = place_head(model, head.vertices, body) if align else Similarity()
    mesh = replace(body.mesh, vertices=transform.inverse.transform_points(body.mesh.vertices))
    welded, band = Connectivity.from_triangles(mesh.vertices, mesh.topology.triangles), build_band(model)
    nominal = Plane.from_loop(head.vertices[band.loop]).shift(seam_offset, 0)
    is_near = np.linalg.norm(mesh.centers - nominal.origin, axis=1) < SEARCH_RADIUS
    if not is_near.any():
        raise _make_neck_error()
    body_colors = SurfaceColors(mesh.select_triangles(is_near), body.textures)
    tone = body_colors.estimate_tone(model, head.vertices)
    section = choose_section(welded, welded.triangles[is_near], nominal, body_colors, tone)
    vertices = deform_neck(head, band, section, _compute_normals(welded))

    head_colors, targets = SurfaceColors(head, textures), body_colors.sample_maps(vertices[band.loop])
    similarity, new_tone = (
        measure_skin_similarity(targets["color"], tone),
        head_colors.estimate_tone(model, head.vertices),
    )
    # Hair or a collar that is painted on the body at the seam must not spread up the neck.
    targets["color"] = tone + similarity[:, None] * (targets["color"] - tone)
    is_tinted = match_skin and bool(textures)
    if is_tinted:
        targets["color"] = tint_skin(targets["color"], tone, new_tone)
    return Attachment(
        transform,
        band,
        vertices,
        section.plane,
        find_old_head(welded, section, body.head_weights)[welded.labels],
        np.isin(welded.labels, section.edges[:, 0]),
        blend_neck(head, textures, band, head_colors.sample_maps(head.vertices[band.loop])["color"], targets),
        tint_textures(body.textures, tone, new_tone) if is_tinted else (),
    )


def place_head(model: HeadModel, head: np.ndarray, body: Body) -> Similarity:
    """Return the scale and translation that put the face on the old one, or without one, the head on the joint."""
    is_head = body.head_weights[body.mesh.topology.triangles].min(1) > 0.5
    above_joint = body.mesh.centers[is_head & (body.mesh.centers[:, 1] > 0)]
    if len(above_joint) < MIN_HEAD_TRIANGLES:
        scale = float(-body.mesh.vertices[:, 1].min() / HEAD_JOINT_HEIGHT)
        if not scale > 0:
            raise _make_neck_error()
        return Similarity(scale, translation=-scale * HEAD_JOINT)
    old, skull = body.mesh.select_triangles(is_head), Samples.from_head(model, head, 0.012, scalp=True)
    # The first guess compares only what lies above the joint, as hair and weights may reach down the neck.
    scale = float(
        np.ptp(above_joint, axis=0).sum() / np.ptp(skull.points[skull.points[:, 1] > HEAD_JOINT[1]], axis=0).sum()
    )
    matcher, face = SurfaceMatcher(old), Samples.from_head(model, head, 0.008)
    on_skull = matcher.refine_transform(skull, Similarity(scale, translation=-scale * HEAD_JOINT), 10, rotate=False)
    on_face = matcher.refine_transform(face, on_skull, 20, rotate=False)
    return on_face if matcher.measure_error(face, on_face) < MAX_ERROR else on_skull


def build_band(model: HeadModel) -> NeckBand:
    mean, loop, topology = model.arrays.mean, find_neck_loop(model), model.topology
    adjacency, is_skin = build_adjacency(mean, topology.triangles), np.arange(len(mean)) < SKIN_VERTEX_COUNT
    is_below = select_connected(adjacency, ~np.isin(np.arange(len(mean)), loop), mean[:, 1:2].argmin(0))
    polygons = np.arange(len(topology.polygon_sizes)).repeat(topology.polygon_sizes)
    around = np.unique(topology.corner_vertices[np.isin(polygons, polygons[np.isin(topology.corner_vertices, loop)])])
    skirt = around[is_below[around]]
    # The loop climbs in steps, so distances are to its projection, or they would ripple the skin.
    curve = gaussian_filter1d(NECK_PLANE.project_points(mean[loop]).repeat(8, 0), 8, 0, mode="wrap")
    distances = KDTree(curve).query(mean)[0]
    to_face = KDTree(mean[is_skin & (model.unite_regions("face", "ears").numpy() > 0.5)]).query(mean)[0]
    levels = np.where(is_skin, distances / np.minimum(BLEND_LENGTH, distances + to_face), 1).clip(max=1)
    levels[is_below] = levels[loop] = 0
    # Farther up, a vertex takes a wider stretch of the loop.
    near, loop_weights = np.flatnonzero(levels < 1), np.zeros((len(mean), len(loop)), np.float32)
    squares = np.square(mean[near, None] - mean[loop]).sum(2)
    squares -= squares.min(1, keepdims=True)
    loop_weights[near] = np.exp(-squares / (0.004 + 0.02 * np.sqrt(levels[near, None])) ** 2)
    loop_weights[near] /= loop_weights[near].sum(1, keepdims=True)
    loop_weights[loop] = np.eye(len(loop))
    return NeckBand(loop, skirt, is_below & ~np.isin(np.arange(len(mean)), skirt), levels, loop_weights)


def choose_section(
    body: Connectivity, triangles: np.ndarray, nominal: Plane, colors: SurfaceColors, tone: np.ndarray
) -> Section:
    """Return the cut near `nominal` that is narrow and lies on skin, so that it passes between hair and collar."""
    scored = []
    for height, tilt in product(SEAM_HEIGHTS, SEAM_TILTS):
        if section := cut_section(body, triangles, nominal.shift(height, tilt)):
            skin = measure_skin_similarity(colors.sample_maps(section.points)["color"], tone).mean()
            cost = section.radius + HEIGHT_COST * abs(height) + TILT_COST * abs(tilt) + COLOR_COST * (1 - skin)
            scored.append((cost + IRREGULARITY_COST * section.irregularity, section))
    if not scored:
        raise _make_neck_error()
    return min(scored, key=lambda entry: entry[0])[1]


def deform_neck(head: UvMesh, band: NeckBand, section: Section, body_normals: np.ndarray) -> np.ndarray:
    """Return the head's (V, 3) vertices with its loop on `section`, and the skin above that tangent to the body."""
    plane, loop, skirt = section.plane, band.loop, band.skirt
    section_angles, up = plane.measure_angles(section.points, section.points), plane.axes[:, 1]
    normals = section.interpolate(body_normals)
    slopes = normals @ up
    columns = np.hstack([section.points, normals + (slopes.clip(-MAX_SLOPE, MAX_SLOPE) - slopes)[:, None] * up]).T
    grid = np.linspace(-np.pi, np.pi, 360, endpoint=False)
    blurred = [np.interp(grid, section_angles, column, period=2 * np.pi) for column in columns]
    blurred = gaussian_filter1d(blurred, BLUR_DEGREES, mode="wrap")

    def sample_section(angles: np.ndarray, blur: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        sharp, smooth = (
            np.array([np.interp(angles, known, column, period=2 * np.pi) for column in table])
            for known, table in ((section_angles, columns), (grid, blurred))
        )
        rows = (sharp + blur * (smooth - sharp)).T
        return rows[:, :3], normalize_vectors(rows[:, 3:])

    # The loop climbs in steps, whose two ends have one angle, so the angles are evened out.
    directions = gaussian_filter1d(
        np.exp(1j * plane.measure_angles(head.vertices[loop], head.vertices[loop])), 1.0, mode="wrap"
    )
    points = sample_section(_snap_to_corners(np.angle(directions), section_angles, section.points))[0]
    offsets = gaussian_filter1d(points - head.vertices[loop], 2.0, 0, mode="wrap")
    joined = head.vertices + smoothstep(1, 0, band.levels)[:, None] * (band.loop_weights @ offsets)
    offsets = np.zeros_like(joined)
    offsets[loop] = points - joined[loop]  # the steps, which the next rows take up between them
    operator = laplacian(build_adjacency(head.vertices, head.topology.triangles).power(-1.0))
    joined += solve_free_values(operator, offsets, (band.levels > 0) & (band.levels < TANGENT_LEVEL))

    near = np.flatnonzero((band.levels > 0) & (band.levels < TANGENT_LEVEL))
    blur = smoothstep(0, TANGENT_LEVEL, band.levels[near])  # the body's ridges end soon above the seam
    anchors, normals = sample_section(plane.measure_angles(joined[near], section.points), blur)
    depths = np.sum((anchors - joined[near]) * normals, 1) * smoothstep(TANGENT_LEVEL, 0.1, band.levels[near])
    joined[near] += depths[:, None] * normals

    anchors, normals = sample_section(plane.measure_angles(joined[skirt], section.points))
    down = normalize_vectors(normals * (normals @ up)[:, None] - up)
    joined[skirt] = anchors + SKIRT_LENGTH * down - SKIRT_DEPTH * normals
    return joined


def find_old_head(body: Connectivity, section: Section, head_weights: np.ndarray) -> np.ndarray:
    """Return the (W,) mask of what lies above the seam, with the loose pieces that follow the head bone."""
    weights = average_by_label(body.pieces[body.labels], head_weights[:, None], body.pieces.max() + 1)[:, 0]
    is_loose = (weights > 0.5)[body.pieces] & (body.pieces != body.pieces[section.edges[0, 0]])
    is_above = section.plane.measure_heights(body.positions) > 0
    return is_loose | select_connected(body.adjacency, is_above, section.edges[:, 1])


def blend_neck(
    head: UvMesh, textures: Textures, band: NeckBand, colors: np.ndarray, targets: Maps
) -> Iterator[tuple[Slot, Maps]]:
    """Yield the head's maps, with the (R, 3) `colors` at its loop brought to the (R, C) `targets` of the body."""
    gains = (targets["color"] + BLACK_LEVEL) / (colors + BLACK_LEVEL)
    gains = 1 + smoothstep(1, 0, band.levels)[:, None] * (band.loop_weights @ gains - 1)
    spread = band.loop_weights @ np.hstack([targets["color"], targets["roughness"]])
    fields = np.column_stack([gains, spread, smoothstep(0.35, 0, band.levels), smoothstep(1, 0, band.levels)])
    for slot, triangles in head.slots.items():
        if slot in textures and (band.levels[head.topology.triangles[triangles]] < 1).any():
            maps, values = dict(textures[slot]), rasterize_fields(head, slot, fields)
            size = maps["color"].shape[1::-1]
            gain, color, roughness, near, far = np.split(values, [3, 6, 7, 8], 2)
            maps["color"] = quantize((maps["color"] + np.float32(BLACK_LEVEL)) * resize_map(gain, size) - BLACK_LEVEL)
            flat = np.full((1, 1, 3), DEFAULT_TEXELS["normal"])
            blended = blend_maps(maps, {"color": resize_map(color, size), "normal": flat}, near)
            yield slot, blended | blend_maps(maps, {"roughness": resize_map(roughness, size)}, far)


def _snap_to_corners(angles: np.ndarray, section_angles: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move each of the loop's `angles` to the sharpest of the section's corners that are nearest to it."""
    before, after = (normalize_vectors(points - np.roll(points, shift, 0)) for shift in (1, -1))
    order = np.sum(before * after, 1).argsort()  # the sharpest is assigned last
    snapped = angles.copy()
    snapped[np.cos(section_angles[order, None] - angles).argmax(1)] = section_angles[order]
    return snapped


def _compute_normals(body: Connectivity) -> np.ndarray:
    corners = body.positions[body.triangles]
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).repeat(3, 0)
    return normalize_vectors(average_by_label(body.triangles.ravel(), areas, len(body.positions)))


def _make_neck_error() -> OstecError:
    remedy = "Give the body a neck that is closed all round, or put the head on it yourself and turn Align off."
    return OstecError("no_neck", "The body has no neck where the head's is.", remedy)
