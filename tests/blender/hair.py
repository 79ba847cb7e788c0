"""Readers of a head's hair that use none of the add-on's own code."""

from dataclasses import dataclass

import bpy
import numpy as np
from bpy.types import Curves, Object
from mathutils import Matrix
from mathutils.bvhtree import BVHTree

from tests.blender import helpers as h


@dataclass(frozen=True)
class Strands:
    points: np.ndarray  # (P, 3) in world space
    offsets: np.ndarray  # (N + 1,) the index of each strand's root, and then P

    @property
    def roots(self) -> np.ndarray:
        return self.points[self.offsets[:-1]]

    @property
    def tips(self) -> np.ndarray:
        return self.points[self.offsets[1:] - 1]

    def measure_lengths(self) -> np.ndarray:
        distances = np.r_[0, np.linalg.norm(np.diff(self.points, axis=0), axis=1).cumsum(dtype=float)]
        return distances[self.offsets[1:] - 1] - distances[self.offsets[:-1]]


def transform_points(matrix: Matrix, points: np.ndarray) -> np.ndarray:
    return points @ np.array(matrix)[:3, :3].T + np.array(matrix)[:3, 3]


def get_evaluated(obj: Object) -> Object:
    return obj.evaluated_get(bpy.context.evaluated_depsgraph_get())


def read_curves(curves: Curves, matrix: Matrix) -> Strands:
    offsets = np.empty(len(curves.curve_offset_data), np.int32)
    curves.curve_offset_data.foreach_get("value", offsets)
    return Strands(transform_points(matrix, h.array(curves.position_data, "vector", 3)), offsets)


def read_guides(hair: Object) -> Strands:
    """The curves before the modifier."""
    return read_curves(hair.data, get_evaluated(hair).matrix_world)


def read_strands(hair: Object) -> Strands:
    """The curves after the modifier."""
    evaluated = get_evaluated(hair)
    return read_curves(evaluated.data, evaluated.matrix_world)


def read_cards(hair: Object) -> np.ndarray:
    """The world positions of the vertices that the modifier outputs with Preview Cards."""
    for instance in bpy.context.evaluated_depsgraph_get().object_instances:
        if instance.is_instance and instance.parent.original == hair and instance.object.type == "MESH":
            return transform_points(instance.matrix_world, h.array(instance.object.data.vertices, "co", 3))
    raise AssertionError(f"{hair.name!r} outputs no mesh")


def measure_heights(head: Object, points: np.ndarray) -> np.ndarray:
    """The signed distance from the evaluated head's surface to each of the (N, 3) world `points`."""
    evaluated = get_evaluated(head)
    tree = BVHTree.FromObject(head, bpy.context.evaluated_depsgraph_get())
    local = transform_points(evaluated.matrix_world.inverted(), points)
    nearest, normals, _, distances = map(np.array, zip(*map(tree.find_nearest, local.tolist()), strict=True))
    return np.copysign(distances, ((local - nearest) * normals).sum(1)) * evaluated.matrix_world.median_scale


def comb_guides(hair: Object, offset: tuple[float, float, float]) -> None:
    """Move each tip by `offset` and leave each root, as the Comb brush writes to the original curves."""
    guides = read_curves(hair.data, Matrix())
    factors = np.concatenate([np.linspace(0, 1, count) for count in np.diff(guides.offsets)])
    hair.data.position_data.foreach_set("vector", (guides.points + np.outer(factors, offset)).astype("f").ravel())
    hair.data.update_tag()
