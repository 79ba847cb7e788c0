"""The hair as plain objects for an export: a skinned mesh of cards, and curves without a modifier."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import bpy
import numpy as np
from bpy.types import ID, Material, Mesh, Object
from mathutils import Vector
from mathutils.bvhtree import BVHTree

from .. import materials
from ..blocks import new_object, temporary
from ..images import decode_srgb, encode_srgb, pixels_of, save_png
from ..mesh import add_vertex_groups, new_smooth_mesh
from ..reading import evaluated, free_copy, stand_in
from ..spaces import read, read_attribute, write, write_attribute
from ..transforms import get_meters_per_unit, get_scale, get_world_matrix, invert, transform_points
from .attributes import COLOR, DYE_BIAS, DYE_GAIN, NORMAL, ROOT
from .guides import read_offsets
from .modifier import find_modifier, set_inputs
from .objects import get_control, set_surface
from .shading import simplify_card_material


@contextmanager
def copy_unposed_hair(head: Object, hair: Object, cards: bool) -> Iterator[Object]:
    """On a head without its armature. Cards get shape keys of their own, so theirs is also without an expression."""
    with stand_in(head, None) as (surface, _), temporary() as blocks:
        for modifier in list(surface.modifiers):
            if modifier.type in ("ARMATURE", "SUBSURF"):
                surface.modifiers.remove(modifier)
        surface.show_only_shape_key, surface.active_shape_key_index = cards, 0
        copy = free_copy(hair, blocks)
        set_surface(copy, surface)
        if modifier := find_modifier(copy):
            modifier.show_viewport = True
            set_inputs(modifier, cards=cards, viewport=1.0)
        yield copy


def bake_cards(
    head: Object, hair: Object, skin: Object, skin_matrix: np.ndarray, directory: Path, clip: bool, blocks: list[ID]
) -> tuple[Object, np.ndarray] | None:
    """The cards, and for each of their vertices the one of `skin` at its root, or None if there are no cards.

    They are in the local space of `skin`, whose world matrix is `skin_matrix`, and have its vertex groups.
    A recolored atlas is written to `directory`. `clip` gives the material an alpha cutoff.
    """
    with copy_unposed_hair(head, hair, cards=True) as copy:
        source = copy_instanced_mesh(copy)
    if source is not None:
        blocks.append(source)
    if source is None or not source.polygons or ROOT not in source.attributes:
        return None
    matrix = invert(skin_matrix) @ get_world_matrix(hair)
    blocks.append(mesh := transform_cards(source, f"{head.name} Hair Cards", matrix))
    blocks.append(cards := new_object(mesh.name, mesh, bpy.context.scene.collection))
    if source.materials and source.materials[0] is not None:
        blocks.append(material := source.materials[0].copy())
        mesh.materials.append(material)
        simplify_card_material(material, clip)
        gain, bias = (read_attribute(source, name)[0] for name in (DYE_GAIN, DYE_BIAS))
        dye_atlas(material, gain, bias, directory, blocks)
    roots, root_indices = np.unique(read_attribute(source, ROOT), axis=0, return_inverse=True)
    vertices = find_root_vertices(skin, transform_points(matrix, roots))[root_indices.ravel()]
    copy_vertex_groups(skin, cards, vertices)
    return cards, vertices


def find_root_vertices(skin: Object, roots: np.ndarray) -> np.ndarray:
    """For each root, the nearest vertex of the nearest polygon of `skin`, which has no modifiers."""
    tree, mesh = BVHTree.FromObject(skin, bpy.context.evaluated_depsgraph_get()), skin.data

    def find_vertex(root: Vector) -> int:
        return min(
            mesh.polygons[tree.find_nearest(root)[2]].vertices, key=lambda i: (mesh.vertices[i].co - root).length
        )

    return np.array([find_vertex(Vector(root)) for root in roots.tolist()])


def copy_instanced_mesh(hair: Object) -> Mesh | None:
    """The mesh that the modifiers of a Curves object output appears as its instance."""
    for instance in bpy.context.evaluated_depsgraph_get().object_instances:
        if instance.is_instance and instance.parent.original == hair and instance.object.type == "MESH":
            return instance.object.data.copy()
    return None


def transform_cards(source: Mesh, name: str, matrix: np.ndarray) -> Mesh:
    """A new mesh with only positions, UVs and custom normals."""
    sizes, corners = (
        read(source.polygons, "loop_total", dtype=np.int32),
        read(source.loops, "vertex_index", dtype=np.int32),
    )
    positions = transform_points(matrix, read(source.vertices, "co", 3))
    mesh = new_smooth_mesh(name, positions, sizes, corners, read(source.uv_layers[0].data, "uv", 2))
    normals = read_attribute(source, NORMAL) @ invert(matrix)[:3, :3]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
    if np.sum(normals * read(mesh.vertex_normals, "vector", 3)) < 0:  # mirrored
        mesh.flip_normals()
    mesh.normals_split_custom_set_from_vertices(normals.tolist())
    return mesh


def dye_atlas(material: Material, gain: np.ndarray, bias: np.ndarray, directory: Path, blocks: list[ID]) -> None:
    node = dict(materials.texture_nodes(material)).get("color")
    if node is None or np.allclose([gain - 1, bias], 0, atol=1e-4):
        return
    pixels = pixels_of(node.image)
    pixels[..., :3] = encode_srgb(decode_srgb(pixels[..., :3]) * gain + bias)
    node.image = bpy.data.images.load(str(save_png(pixels, directory / "dyed.png")))
    blocks.append(node.image)


def copy_vertex_groups(source: Object, target: Object, vertices: np.ndarray) -> None:
    """Each vertex of `target` takes the weights of the one of `source` that `vertices` names."""
    unique, indices = np.unique(vertices, return_inverse=True)
    weights = np.zeros((len(source.vertex_groups), len(unique)))
    for column, index in enumerate(unique.tolist()):
        for member in source.data.vertices[index].groups:
            weights[member.group, column] = member.weight
    groups = zip(source.vertex_groups.keys(), weights, strict=True)
    add_vertex_groups(target, {name: row[indices] for name, row in groups if row.any()})


def bake_strands(head: Object, hair: Object, blocks: list[ID]) -> Object:
    """All the strands of a render, in world space and in meters."""
    curves = bpy.data.hair_curves.new(hair.name)
    blocks += [curves, strands := new_object(hair.name, curves, bpy.context.scene.collection)]
    matrix = get_world_matrix(hair) * get_meters_per_unit()
    with copy_unposed_hair(head, hair, cards=False) as copy:
        source = evaluated(copy)
        if len(source.curves):
            curves.add_curves(np.diff(read_offsets(source)).tolist())
            write(curves.position_data, "vector", transform_points(matrix, read_attribute(source, "position")))
            write_attribute(curves, "radius", "FLOAT", "POINT", read_attribute(source, "radius") * get_scale(matrix))
            write_attribute(curves, "displayColor", "FLOAT_COLOR", "POINT", read_attribute(source, COLOR))
    blocks.append(material := materials.new_material(head.name, "hair"))
    material.name = f"{head.name} hair strands"
    material.node_tree.nodes[materials.SHADER].inputs["Base Color"].default_value = get_control(head, "color")
    curves.materials.append(material)
    return strands
