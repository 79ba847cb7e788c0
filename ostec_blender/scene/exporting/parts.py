"""Which objects belong to an export, and a copy of each with no modifier, shape key or parent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import bpy
import numpy as np
from bpy.types import ID, Object

from .. import character, materials
from ..attachments import ATTACHMENT
from ..blocks import alive, is_head, new_object
from ..fit_space import FITTED, estimate_world_matrix
from ..hair import baking
from ..hair.attributes import UV_MAP
from ..hair.objects import get_hair
from ..heads import surface_of
from ..reading import evaluated, free_copy
from ..spaces import read_attribute, write_attribute
from ..transforms import get_scale, get_world_matrix, invert, to_matrix, transform_points
from . import records
from .modifiers import apply_modifiers, copy_evaluated_mesh, extract_shape_keys

GEOMETRY_TYPES = ("MESH", "CURVE", "SURFACE", "FONT", "CURVES")
LOOK_PREFIX = "eyeLook"  # under a look target these keys are masked to the lids, and the eye bones turn the eyeballs


@dataclass(frozen=True, eq=False)
class Part:
    source: Object  # the scene's object, whose transform and shape key values the part follows
    copy: Object  # with no transform of its own
    name: str
    role: str  # as `records.Mesh.role`
    targets: Sequence[records.MorphTarget] = ()
    is_skinned: bool = False
    node: int | None = None  # as `records.Mesh.node`


def list_descendants(obj: Object) -> Iterator[Object]:
    """Without other heads and their children."""
    for child in obj.children:
        if not is_head(child):
            yield from (child, *list_descendants(child))


def list_companions(head: Object, armature: Object | None) -> list[Object]:
    """The rendered objects to export beside the head's surface and its hair: lashes, a body, and the artist's props."""
    surface = surface_of(head)
    roots = filter(None, (head, surface, alive(head.ostec.rig), armature))
    found = [obj for root in roots for obj in list_descendants(root)] + character.list_body_meshes(head)
    found += character.list_bound_meshes(armature) if armature else []
    has_own_eyes = surface != head and character.get_inner_parts(head) is None  # our lashes would not fit its lids
    return [
        obj
        for obj in dict.fromkeys(found)
        if obj.type in GEOMETRY_TYPES
        and obj not in (surface, get_hair(head))
        and bpy.context.scene in obj.users_scene
        and not (obj.hide_render or (has_own_eyes and ATTACHMENT in obj))
    ]


def copy_part(
    obj: Object, role: str, armature: Object | None, subdivide: bool, is_animated: bool, blocks: list[ID]
) -> Part:
    copy, targets = free_copy(obj, blocks), []
    is_skinned = obj.type == "MESH" and armature is not None and character.get_armature(obj) == armature
    for modifier in list(copy.modifiers):
        if modifier.type == "ARMATURE" or (modifier.type == "SUBSURF" and not subdivide):
            copy.modifiers.remove(modifier)
    if obj.type == "MESH":
        copy.add_rest_position_attribute = False
        targets = apply_modifiers(copy, extract_shape_keys(copy, () if is_animated else (LOOK_PREFIX,), blocks), blocks)
        data = copy.data
        for name in {FITTED, UV_MAP} - {materials.textured_uv_map(obj)}:
            if name in data.attributes:
                data.attributes.remove(data.attributes[name])
    elif obj.type == "CURVES":
        blocks.append(data := evaluated(copy).copy())
        data.surface = None
    else:
        data = copy_evaluated_mesh(copy, blocks)
    blocks.append(bare := new_object(copy.name, data, bpy.context.scene.collection))
    for index, slot in enumerate(obj.material_slots[: len(data.materials)]):
        data.materials[index] = slot.material if slot.link == "OBJECT" else data.materials[index]
    return Part(obj, bare, obj.name, role, targets, is_skinned)


def copy_cards(head: Object, skin: Part, directory: Path, clip: bool, blocks: list[ID]) -> Part | None:
    """The hair cards, which follow the bones and the shape keys of `skin`. See `baking.bake_cards`."""
    skin_matrix = get_world_matrix(skin.source)
    baked = baking.bake_cards(head, get_hair(head), skin.copy, skin_matrix, directory, clip, blocks)
    if baked is None:
        return None
    cards, roots = baked
    min_offset = records.MIN_CARD_OFFSET * get_scale(invert(skin_matrix) @ estimate_world_matrix(head))
    targets = records.gather_targets(skin.targets, len(skin.copy.data.vertices), roots, min_offset)
    return replace(skin, copy=cards, name=cards.name, role="hair", targets=[x for x in targets if len(x.indices)])


def transform_part(part: Part, matrix: np.ndarray) -> Part:
    """Transform the copy's data and the targets."""
    data = part.copy.data
    if part.copy.type == "CURVES":
        positions = transform_points(matrix, read_attribute(data, "position"))
        write_attribute(data, "position", "FLOAT_VECTOR", "POINT", positions)
        if "radius" in data.attributes:
            write_attribute(data, "radius", "FLOAT", "POINT", read_attribute(data, "radius") * get_scale(matrix))
        return part
    data.transform(to_matrix(matrix))
    if np.linalg.det(matrix) < 0:
        data.flip_normals()
    axes = matrix[:3, :3].T.astype(np.float32)
    return replace(part, targets=[replace(target, offsets=target.offsets @ axes) for target in part.targets])
