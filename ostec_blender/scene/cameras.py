"""The engine's pinhole cameras as Blender cameras, and back. They are children of the head, so they follow it."""

from collections.abc import Sequence

import bpy
import numpy as np
from bpy.types import Collection, Image, Object
from mathutils import Vector

from ..client import OstecError, protocol
from .blocks import make_single_user, new_object
from .fit_space import estimate_fit_matrix, estimate_world_matrix
from .spaces import BLENDER_FROM_HEAD
from .transforms import TOLERANCE, get_meters_per_unit, get_world_matrix, invert, to_matrix

SENSOR = 36.0  # millimetres, along the picture's longer side
VIEW_SIZE = (256, 256)  # only the shape matters: the engine renders at its generator's size
FLIP = np.diag([1.0, -1.0, -1.0])  # Blender's cameras look along -Z with +Y up
PLACEMENT = "ostec_placement"  # a custom property of a camera: the matrix in fit space at which it was placed
PLACEMENT_TOLERANCE = 0.02  # of the camera's distance from the head


def new_camera(name: str, collection: Collection, head: Object) -> Object:
    data, meters_per_unit = bpy.data.cameras.new(name), get_meters_per_unit()
    data.display_size, data.clip_start, data.clip_end = 0.06, 0.01 / meters_per_unit, 1000 / meters_per_unit
    return new_object(name, data, collection, head)


def place_camera(obj: Object, head: Object, camera: protocol.Camera) -> None:
    rotation, (width, height), (x, y) = np.array(camera["rotation"]), camera["size"], camera["centre"]
    matrix = np.eye(4)
    matrix[:3, :3] = BLENDER_FROM_HEAD @ rotation.T @ FLIP
    matrix[:3, 3] = BLENDER_FROM_HEAD @ -rotation.T @ camera["translation"]
    set_placement(obj, head, matrix)
    make_single_user(obj)
    data, side = obj.data, max(width, height)
    data.type, data.sensor_fit, data.sensor_width = "PERSP", "AUTO", SENSOR
    data.lens = camera["focal"] * SENSOR / side
    data.shift_x, data.shift_y = (width / 2 - x) / side, (y - height / 2) / side


def set_placement(obj: Object, head: Object, matrix: np.ndarray) -> None:
    """Parent the camera to the head, at `matrix` in fit space."""
    fit_matrix = estimate_fit_matrix(head)
    obj.parent, obj.matrix_parent_inverse, obj.matrix_basis = head, to_matrix(fit_matrix), to_matrix(matrix)
    obj[PLACEMENT] = matrix.ravel().tolist()


def get_placement(obj: Object) -> np.ndarray | None:
    return np.reshape(obj[PLACEMENT], (4, 4)) if PLACEMENT in obj else None


def read_matrix(obj: Object, head: Object) -> np.ndarray | None:
    """The camera's matrix in fit space, without scale, or None if it is sheared or mirrored there.

    Blender drops the shear of a child when it applies a non-uniform scale to the parent. That turns a camera and
    leaves its position, so such a camera is read as it was placed.
    """
    matrix = invert(estimate_world_matrix(head)) @ get_world_matrix(obj)
    axes = matrix[:3, :3] = matrix[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0).clip(1e-30)
    if np.allclose(axes.T @ axes, np.eye(3), rtol=0, atol=TOLERANCE) and np.linalg.det(axes) > 0:
        return matrix
    placement = get_placement(obj)
    if placement is None:
        return None
    distance = np.linalg.norm(matrix[:3, 3] - placement[:3, 3])
    return placement if distance < PLACEMENT_TOLERANCE * np.linalg.norm(placement[:3, 3]) else None


def read_camera(obj: Object, head: Object, size: Sequence[int]) -> protocol.Camera:
    """The camera as it stands now, in the engine's head space, for a picture of this size."""
    if obj.data.type != "PERSP":
        raise OstecError("bad_camera", f"The camera {obj.name!r} has no perspective.", "Set its type to Perspective.")
    matrix = read_matrix(obj, head)
    if matrix is None and obj not in view_cameras(head):
        raise OstecError("bad_camera", f"The camera {obj.name!r} is sheared or mirrored.", "Press Refit.")
    if matrix is None:  # a view needs only its position and its viewing direction
        matrix = invert(estimate_world_matrix(head)) @ get_world_matrix(obj)
        matrix[:3, :3] = Vector(matrix[:3, 2]).to_track_quat("Z", "Y").to_matrix()
    rotation = FLIP @ matrix[:3, :3].T @ BLENDER_FROM_HEAD
    focal, center = read_intrinsics(obj, size)
    return {
        "rotation": rotation.tolist(),
        "translation": (-rotation @ BLENDER_FROM_HEAD.T @ matrix[:3, 3]).tolist(),
        "focal": focal,
        "centre": center,
        "size": list(size),
    }


def read_intrinsics(obj: Object, size: Sequence[int]) -> tuple[float, list[float]]:
    """The focal length and the principal point, in pixels of a picture of this size."""
    data, (width, height) = obj.data, size
    side = {"AUTO": max(size), "HORIZONTAL": width, "VERTICAL": height}[data.sensor_fit]
    focal = data.lens * side / (data.sensor_height if data.sensor_fit == "VERTICAL" else data.sensor_width)
    return focal, [width / 2 - data.shift_x * side, height / 2 + data.shift_y * side]


def hang_photo(obj: Object, image: Image | None, size: Sequence[int]) -> None:
    """Lay the photo half over what the camera sees, in register whatever the scene's own resolution."""
    backgrounds, render = obj.data.background_images, bpy.context.scene.render
    if not backgrounds:
        background = backgrounds.new()
        background.display_depth, background.frame_method, background.alpha = "FRONT", "FIT", 0.55
    frame = np.array([render.resolution_x * render.pixel_aspect_x, render.resolution_y * render.pixel_aspect_y])
    backgrounds[0].image = image
    backgrounds[0].scale = float(np.max(np.array(size) / max(size) / (frame / frame.max())))
    obj.data.show_background_images, obj.data.show_passepartout = True, False


def view_cameras(head: Object) -> list[Object]:
    views = head.ostec.views
    return sorted((obj for obj in views.all_objects if obj.type == "CAMERA"), key=lambda obj: obj.name) if views else []


def add_views_collection(head: Object) -> None:
    head.ostec.views = bpy.data.collections.new(f"{head.name} Views")
    head.users_collection[0].children.link(head.ostec.views)


def add_view(head: Object, camera: protocol.Camera) -> Object:
    record = head.ostec
    if record.views is None:
        add_views_collection(head)
    obj = new_camera(f"{head.name} View {len(view_cameras(head)) + 1}", record.views, head)
    place_camera(obj, head, camera)
    return obj


def orbit_view(direction: Sequence[float]) -> protocol.Camera:
    """A view of the whole head from this direction in fit space."""
    distance, span, target = 1.5, 0.3, np.array([0.0, 0.0, 0.04])
    turn = np.array(Vector(direction).to_track_quat("Z", "Y").to_matrix())
    rotation = FLIP @ turn.T @ BLENDER_FROM_HEAD
    return {
        "rotation": rotation.tolist(),
        "translation": (np.array([0.0, 0.0, distance]) - rotation @ target).tolist(),
        "focal": VIEW_SIZE[0] * distance / span,
        "centre": [side / 2 for side in VIEW_SIZE],
        "size": list(VIEW_SIZE),
    }
