"""Drawing pins, the mask and the faces of a group over the photo, in the 3D View or the Image Editor."""

import json
from dataclasses import dataclass
from typing import Self

import blf
import gpu
import numpy as np
from bpy.types import Area, PropertyGroup
from bpy_extras.view3d_utils import location_3d_to_region_2d
from gpu_extras.batch import batch_for_shader
from mathutils import Vector
from numpy.typing import ArrayLike

from ..scene.blocks import alive
from ..scene.cameras import read_intrinsics
from ..scene.masks import MASK_VALUES
from ..scene.portraits import pins_of
from .viewport import main_region

# iBUG's 68 points as lines: jaw, brows, nose, eyes and lips.
OPEN, CLOSED = ((0, 17), (17, 22), (22, 27), (27, 31), (31, 36)), ((36, 42), (42, 48), (48, 60), (60, 68))
EDGES = [(i, i + 1) for a, b in OPEN + CLOSED for i in range(a, b - 1)] + [(b - 1, a) for a, b in CLOSED]
# What is offered on a photo that has no fit: each point's name, and where it waits in a photo of side 1.
STARTERS = {
    36: ("Right eye, outer corner", -0.14, -0.12),
    45: ("Left eye, outer corner", 0.14, -0.12),
    27: ("Between the eyes", 0.0, -0.17),
    30: ("Nose tip", 0.0, 0.0),
    48: ("Mouth, right corner", -0.13, 0.1),
    54: ("Mouth, left corner", 0.13, 0.1),
    8: ("Chin", 0.0, 0.22),
}
FREE, PINNED, LINE, WHITE = (0.3, 1, 0.45, 1), (1, 0.25, 0.1, 1), (0.3, 1, 0.45, 0.45), (1, 1, 1, 1)
CIRCLE = np.stack([np.cos(np.linspace(0, 2 * np.pi, 33)), np.sin(np.linspace(0, 2 * np.pi, 33))], 1)


@dataclass(frozen=True)
class Placement:
    """Where the photo lies in an editor's main region."""

    corner: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, area: Area, shot: PropertyGroup) -> Self | None:
        """None while the editor shows something else."""
        region, space, size = main_region(area), area.spaces.active, np.array(shot.size)
        if min(size) == 0:
            return None
        if area.type == "IMAGE_EDITOR" and space.image == (shot.upright or shot.photo):
            ends = [region.view2d.view_to_region(*uv, clip=False) for uv in ((0, 1), (1, 0))]
        elif area.type == "VIEW_3D" and alive(shot.camera) and space.camera == shot.camera:
            if space.region_3d.view_perspective != "CAMERA" or shot.camera.data.type != "PERSP":
                return None
            focal, center = read_intrinsics(shot.camera, tuple(size))
            rays = (np.array([(0, 0), size]) - center) / focal
            points = [shot.camera.matrix_world @ Vector((x, -y, -1)) for x, y in rays]
            ends = [location_3d_to_region_2d(region, space.region_3d, point) for point in points]
        else:
            return None
        if None in ends or np.equal(*ends).any():  # as in an editor that has not been drawn yet
            return None
        return cls(np.array(ends[0], float), (np.array(ends[1]) - ends[0]) / size)

    def region_from_photo(self, pixels: ArrayLike) -> np.ndarray:
        return np.asarray(pixels) * self.scale + self.corner

    def photo_from_region(self, position: np.ndarray) -> np.ndarray:
        return (np.asarray(position) - self.corner) / self.scale


def handles(shot: PropertyGroup) -> dict[int, tuple[float, float]]:
    """The pixel of each landmark that can be dragged."""
    (width, height), side = shot.size, min(shot.size)
    waiting = {index: (width / 2 + x * side, height / 2 + y * side) for index, (_, x, y) in STARTERS.items()}
    return {**(dict(enumerate(json.loads(shot.landmarks))) or waiting), **pins_of(shot)}


def draw(kind: str, points: np.ndarray, colour: tuple[float, ...]) -> None:
    shader = gpu.shader.from_builtin("UNIFORM_COLOR")
    shader.bind()
    shader.uniform_float("color", colour)
    gpu.state.blend_set("ALPHA")
    batch_for_shader(shader, kind, {"pos": np.reshape(points, (-1, 2)).tolist()}).draw(shader)
    gpu.state.blend_set("NONE")


def draw_discs(centres: list[np.ndarray], radius: float, colour: tuple[float, ...]) -> None:
    rim = CIRCLE[::4]
    fan = np.stack([0 * rim[1:], rim[:-1], rim[1:]], 1).reshape(-1, 2)
    for size, shade in ((radius + 1, (0, 0, 0, 0.8)), (radius, colour)) if centres else ():
        draw("TRIS", np.array(centres)[:, None] + size * fan, shade)


def draw_label(text: str, position: np.ndarray, unit: float) -> None:
    blf.size(0, 12 * unit)
    x, y = position[0] - blf.dimensions(0, text)[0] / 2, position[1] + 9 * unit
    for shift, colour in ((1, (0, 0, 0, 1)), (0, WHITE)):
        blf.color(0, *colour)
        blf.position(0, x + shift, y - shift, 0)
        blf.draw(0, text)


def draw_pins(shot: PropertyGroup, place: Placement, dragged: dict[int, np.ndarray], unit: float) -> None:
    points = {index: place.region_from_photo(dragged.get(index, pixel)) for index, pixel in handles(shot).items()}
    pinned = {*pins_of(shot), *dragged}
    if len(points) == 68:
        draw("LINES", np.array([points[index] for edge in EDGES for index in edge]), LINE)
    else:
        for index in points.keys() & STARTERS.keys():
            draw_label(STARTERS[index][0], points[index], unit)
    draw_discs([points[index] for index in points.keys() - pinned], 3 * unit, FREE)
    draw_discs([points[index] for index in pinned], 5 * unit, PINNED)


def draw_faces(boxes: list[list[float]], place: Placement, unit: float) -> None:
    for number, (left, top, right, bottom) in enumerate(boxes):
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)])
        draw("LINE_STRIP", place.region_from_photo(corners), WHITE)
        draw_label(f"Face {number}", place.region_from_photo(corners[:2].mean(0)), unit)


def draw_mask(mask: np.ndarray, place: Placement, size: np.ndarray) -> None:
    """Each row's runs of one value are drawn as rectangles."""
    cell = place.scale * size / mask.shape[::-1]
    for mode, colour in (("EXCLUDE", (1, 0.1, 0.1, 0.45)), ("INCLUDE", (0.1, 1, 0.3, 0.35))):
        rows, columns = np.nonzero(np.diff(mask == MASK_VALUES[mode], prepend=False, append=False))
        if len(rows):
            top, left, right = rows[::2], columns[::2], columns[1::2]
            corners = np.array([(left, top), (right, top), (right, top + 1), (left, top + 1)])[[0, 1, 2, 0, 2, 3]]
            draw("TRIS", corners.transpose(2, 0, 1) * cell + place.corner, colour)


def draw_brush(position: np.ndarray, radius: float) -> None:
    draw("LINE_STRIP", position + radius * CIRCLE, WHITE)
