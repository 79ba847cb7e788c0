"""The head's mesh, with its shape keys and vertex groups."""

from collections.abc import Mapping

import bpy
import numpy as np
from bpy.types import Mesh, Object

from .fit_space import FITTED
from .result import Result
from .spaces import write, write_attribute
from .weights import write_weights

CROP = "Crop at Neck"


def new_smooth_mesh(
    name: str, vertices: np.ndarray, polygon_sizes: np.ndarray, corner_vertices: np.ndarray, corner_uvs: np.ndarray
) -> Mesh:
    mesh = bpy.data.meshes.new(name)
    mesh.vertices.add(len(vertices))
    mesh.loops.add(corner_vertices.size)
    mesh.polygons.add(len(polygon_sizes))
    write(mesh.vertices, "co", vertices)
    write(mesh.loops, "vertex_index", corner_vertices)
    write(mesh.polygons, "loop_start", np.cumsum(polygon_sizes) - polygon_sizes)
    mesh.update(calc_edges=True)
    mesh.shade_smooth()
    write(mesh.uv_layers.new(name="UVMap", do_init=False).data, "uv", corner_uvs)
    return mesh


def new_mesh(name: str, result: Result, units_per_meter: float) -> Mesh:
    topology = (result.head[key] for key in ("polygon_sizes", "corner_vertices", "corner_uvs"))
    mesh = new_smooth_mesh(name, result.neutral * units_per_meter, *topology)
    write(mesh.polygons, "material_index", result.head["polygon_parts"])
    write_attribute(mesh, FITTED, "FLOAT_VECTOR", "POINT", result.neutral)
    return mesh


def add_shape_keys(head: Object, result: Result, units_per_meter: float) -> None:
    neutral = result.neutral
    head.shape_key_add(name="Basis", from_mix=False)
    for name, offsets in result.shape_keys():
        add_fitted_key(head, name, (neutral + offsets) * units_per_meter, offsets)


def add_fitted_key(head: Object, name: str, vertices: np.ndarray, offsets: np.ndarray) -> None:
    """Add a key at the local `vertices`, which a refit replaces for as long as it has these `offsets` in fit space."""
    key = head.shape_key_add(name=name, from_mix=False)
    write(key.points, "co", vertices)
    key.value = 0
    head.ostec.key_sizes.add().name = name
    head.ostec.key_sizes[name].size = size_of(offsets)


def size_of(offsets: np.ndarray) -> float:
    return float(np.abs(offsets).sum(dtype=float))


def add_vertex_groups(obj: Object, groups: Mapping[str, np.ndarray]) -> None:
    for name, weights in groups.items():
        write_weights(obj, name, np.rint(weights * 255).astype(float) / 255)


def set_crop(head: Object, crop: bool) -> None:
    """A modifier hides the shoulders, so the vertex order stays the same."""
    if crop and CROP not in head.modifiers:
        mask = head.modifiers.new(CROP, "MASK")
        mask.vertex_group, mask.invert_vertex_group, mask.use_smooth, mask.threshold = "shoulders", True, True, 0.45
    elif not crop and CROP in head.modifiers:
        head.modifiers.remove(head.modifiers[CROP])
