"""Applying modifiers to a mesh and to its shape keys. Blender's exporters drop either the one or the other."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import bpy
import numpy as np
from bpy.types import ID, Mesh, Object

from ...client import OstecError
from ..blocks import new_object
from ..reading import evaluated
from ..spaces import read, read_attribute, write_attribute
from ..weights import read_weights
from . import records

# These modifiers interpolate attributes, so each key's offsets pass through them as one. Evaluating them for each key
# would take a second for a subdivision, and would give each key another topology for the others.
SUBDIVISIONS = {"MULTIRES", "SUBSURF"}
INTERPOLATING = {"DECIMATE", "EDGE_SPLIT", "MASK", "TRIANGULATE", "WELD", *SUBDIVISIONS}
EXACT_PREFIX = "eyeBlink"  # these keys are subdivided exactly, so that the lids meet
OFFSETS = "ostec_offsets_{}"
MIN_OFFSET = 2e-6  # of the mesh's size; less is the rounding of a modifier


def read_positions(mesh: Mesh) -> np.ndarray:
    return read_attribute(mesh, "position")


def write_positions(mesh: Mesh, positions: np.ndarray) -> None:
    write_attribute(mesh, "position", "FLOAT_VECTOR", "POINT", positions)
    mesh.update()


def copy_evaluated_mesh(obj: Object, blocks: list[ID], all_layers: bool = True) -> Mesh:
    """`all_layers` evaluates the modifiers a second time, to keep the layers that the viewport does not need."""
    graph = bpy.context.evaluated_depsgraph_get()
    options = {"preserve_all_data_layers": all_layers, "depsgraph": graph}
    mesh = bpy.data.meshes.new_from_object(obj.evaluated_get(graph), **options)
    blocks.append(mesh)
    return mesh


def extract_shape_keys(obj: Object, unmasked_prefixes: tuple[str, ...], blocks: list[ID]) -> list[records.MorphTarget]:
    """Remove and return the keys of `obj`. Each is multiplied by its vertex group, but for `unmasked_prefixes`."""
    if obj.data.shape_keys is None:
        return []
    first, *keys = obj.data.shape_keys.key_blocks
    basis, targets = read(first.points, "co", 3), []
    masked = [key.name for key in keys if key.vertex_group and not key.name.startswith(unmasked_prefixes)]
    groups = read_weights(obj) if masked else {}
    for key in keys:
        reference = basis if key.relative_key == first else read(key.relative_key.points, "co", 3)
        offsets = read(key.points, "co", 3) - reference
        if key.name in masked and key.vertex_group in groups:
            offsets *= groups[key.vertex_group][:, None]
        targets.append(records.MorphTarget.from_dense(key.name, offsets, 0.0 if key.mute else key.value))
    # `shape_key_clear` would leave the block of keys in the file.
    blocks.append(plain := new_object(obj.name, obj.data, bpy.context.scene.collection))
    plain.show_only_shape_key = obj.hide_viewport = True  # the modifiers of `obj` need not be evaluated yet
    obj.data, obj.hide_viewport = copy_evaluated_mesh(plain, blocks), False
    return targets


def apply_modifiers(obj: Object, targets: Sequence[records.MorphTarget], blocks: list[ID]) -> list[records.MorphTarget]:
    """Replace the data of `obj`, which has no shape keys, by the output of its modifiers. Returns the new `targets`."""
    stack = [modifier for modifier in obj.modifiers if modifier.show_viewport]
    for modifier in stack:
        modifier.show_viewport = False
    for _, group in groupby(stack, lambda modifier: (modifier.type in INTERPOLATING, modifier.type in SUBDIVISIONS)):
        modifiers = list(group)
        for modifier in modifiers:
            modifier.show_viewport = True
        targets = apply_visible_modifiers(obj, modifiers[0].type, targets, blocks)
        for modifier in modifiers:
            modifier.show_viewport = False
    obj.modifiers.clear()
    return list(targets)


def apply_visible_modifiers(
    obj: Object, kind: str, targets: Sequence[records.MorphTarget], blocks: list[ID]
) -> list[records.MorphTarget]:
    source, basis = obj.data, read_positions(obj.data)
    moving = [target for target in targets if len(target.indices)]
    exact = [
        x for x in moving if kind not in INTERPOLATING or (kind in SUBDIVISIONS and x.name.startswith(EXACT_PREFIX))
    ]
    carried = {OFFSETS.format(index): target for index, target in enumerate(moving) if target not in exact}
    for name, target in carried.items():
        write_attribute(source, name, "FLOAT_VECTOR", "POINT", target.to_dense(len(basis)))
    source.update()
    mesh = copy_evaluated_mesh(obj, blocks, all_layers=kind not in SUBDIVISIONS)
    if not mesh.polygons:
        obj.data = mesh
        return []
    positions, results = read_positions(mesh), {}
    min_offset = MIN_OFFSET * float(np.ptp(positions, axis=0).max())
    for name, target in carried.items():
        results[target] = records.MorphTarget.from_dense(target.name, read_attribute(mesh, name), min_offset=min_offset)
        for owner in (source, mesh):
            owner.attributes.remove(owner.attributes[name])
    for target in exact:
        write_positions(source, basis + target.to_dense(len(basis)))
        if len((result := evaluated(obj)).vertices) != len(positions):
            cause = f"The modifiers give the shape key {target.name!r} another number of vertices."
            raise OstecError("bad_mesh", cause, "Remove the modifier that adds or merges vertices by position.")
        offsets = read_positions(result) - positions
        results[target] = records.MorphTarget.from_dense(target.name, offsets, min_offset=min_offset)
    obj.data = mesh
    return [replace(results.get(target, target), weight=target.weight) for target in targets]
