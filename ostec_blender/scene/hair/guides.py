"""The hair's Curves data: the guides that the artist grooms, and their attachment to the head."""

import bpy
import numpy as np
from bpy.types import Curves, Mesh, Object

from ..blocks import make_single_user
from ..fit_space import estimate_affine, read_basis
from ..images import decode_srgb
from ..result import Hairstyle
from ..spaces import blender_from_head, read, read_attribute, write, write_attribute
from ..transforms import get_scale, get_world_matrix, invert, transform_points
from .attributes import COLOR, GROWN, GUIDE, LIFT, SURFACE_UV, UV_MAP, WIDTH
from .surface import SurfacePoints, find_surface_points, find_uv_points

# Blender's reverse UV lookup rasterizes every triangle into a grid of fixed cell size on each evaluation. At this
# scale a triangle covers about one cell instead of a hundred. A power of two keeps the coordinates exact.
UV_SCALE = 1 / 16
ROOT_CORNERS = "ostec_root_corners"  # a custom property of the curves: the loop indices of each root's triangle
GUIDE_COUNT = "ostec_guide_count"  # a custom property of the curves: how many were grown
GUIDE_RADIUS = 2e-4  # meters, which shows only without the modifier
GROOM_TOLERANCE = 2e-4  # meters


def new_guides(name: str, hairstyle: Hairstyle) -> Curves:
    """In fit space."""
    arrays, curves = hairstyle.arrays, bpy.data.hair_curves.new(name)
    points, colors = blender_from_head(arrays["points"]), decode_srgb(arrays["colors"] / np.float32(255))
    count, point_count = points.shape[:2]
    curves.add_curves([point_count] * count)
    write(curves.position_data, "vector", points)
    write_attribute(curves, GROWN, "FLOAT_VECTOR", "POINT", points)
    write_attribute(curves, LIFT, "FLOAT_VECTOR", "POINT", blender_from_head(arrays["lifts"]))
    write_attribute(curves, COLOR, "FLOAT_COLOR", "POINT", np.dstack([colors, np.ones((count, point_count))]))
    write_attribute(curves, "radius", "FLOAT", "POINT", np.full(count * point_count, GUIDE_RADIUS))
    write_attribute(curves, WIDTH, "FLOAT", "CURVE", arrays["widths"])
    write_attribute(curves, GUIDE, "INT", "CURVE", np.arange(count) + 1)
    curves[GUIDE_COUNT], curves.use_sculpt_collision = count, True
    return curves


def read_offsets(curves: Curves) -> np.ndarray:
    """The index of each guide's root, and then the point count."""
    return read(curves.curve_offset_data, "value", dtype=np.int32)


def read_roots(curves: Curves) -> np.ndarray:
    return read_attribute(curves, "position")[read_offsets(curves)[:-1]]


def has_guides(curves: Curves) -> bool:
    return len(curves.curves) > 0 and all(name in curves.attributes for name in (GROWN, GUIDE))


def estimate_guide_matrix(curves: Curves) -> np.ndarray:
    """The matrix from fit space to the guides' local space, which Set Origin and Apply Transform change."""
    if not has_guides(curves):
        return np.eye(4)
    roots = read_offsets(curves)[:-1][read_attribute(curves, GUIDE) > 0]
    if len(roots) < 10:
        return np.eye(4)
    return estimate_affine(read_attribute(curves, GROWN)[roots], read_attribute(curves, "position")[roots])


def is_groomed(curves: Curves) -> bool:
    """Whether the artist has added, deleted or moved a guide."""
    expected_ids = np.arange(curves.get(GUIDE_COUNT, 0)) + 1
    if not has_guides(curves) or not np.array_equal(read_attribute(curves, GUIDE), expected_ids):
        return True
    matrix = estimate_guide_matrix(curves)
    errors = transform_points(matrix, read_attribute(curves, GROWN)) - read_attribute(curves, "position")
    return bool(np.abs(errors).max() > GROOM_TOLERANCE * get_scale(matrix))


def locate_roots(hair: Object, head: Object, mesh: Mesh, positions: np.ndarray) -> SurfacePoints:
    """On `mesh`, whose vertices are at `positions` in the head's local space."""
    head_from_hair = invert(get_world_matrix(head)) @ get_world_matrix(hair)
    return find_surface_points(mesh, positions, transform_points(head_from_hair, read_roots(hair.data)))


def read_attached_roots(curves: Curves, mesh: Mesh) -> SurfacePoints | None:
    """The roots without a search, if each one's surface UV still lies in the triangle that `attach_guides` found."""
    if UV_MAP not in mesh.uv_layers or SURFACE_UV not in curves.attributes:
        return None
    corners = np.array(curves.get(ROOT_CORNERS, ()), np.int32).reshape(-1, 3)
    return find_uv_points(mesh, UV_MAP, corners, read_attribute(curves, SURFACE_UV))


def move_guides(hair: Object, head: Object, offsets: np.ndarray) -> None:
    """Translate each guide by its row of `offsets`, in the head's local space. This does not count as grooming."""
    make_single_user(hair)
    curves, hair_from_head = hair.data, invert(get_world_matrix(hair)) @ get_world_matrix(head)
    offsets = (offsets @ hair_from_head[:3, :3].T).repeat(np.diff(read_offsets(curves)), 0)
    grown = read_attribute(curves, GROWN) + offsets @ invert(estimate_guide_matrix(curves))[:3, :3].T
    write_attribute(curves, GROWN, "FLOAT_VECTOR", "POINT", grown)
    write(curves.position_data, "vector", read_attribute(curves, "position") + offsets)
    curves.update_tag()


def attach_guides(hair: Object, head: Object) -> None:
    """Store each root's coordinates in the attachment UV map, which is made if the head lacks it."""
    mesh = head.data
    if UV_MAP not in mesh.uv_layers:
        if not mesh.uv_layers or mesh.uv_layers.new(name=UV_MAP) is None:
            return  # the head has no UV map to copy, or all the eight that Blender allows
        write_attribute(mesh, UV_MAP, "FLOAT2", "CORNER", read_attribute(mesh, UV_MAP) * UV_SCALE)
    roots = locate_roots(hair, head, mesh, read_basis(mesh))
    write_attribute(hair.data, SURFACE_UV, "FLOAT2", "CURVE", roots.interpolate_corners(read_attribute(mesh, UV_MAP)))
    hair.data.surface_uv_map, hair.data[ROOT_CORNERS] = UV_MAP, roots.corners.ravel()
