"""The lashes and the tear line: children of the head, built from its lids, whose shape keys follow the head's."""

from collections.abc import Sequence
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Driver, Image, Material, Object
from mathutils import Matrix

from . import binding, materials, rig
from .blocks import alive, make_single_user, new_object
from .character import get_armature
from .fit_space import estimate_mesh_matrix
from .images import pack_texture, retire
from .mesh import add_vertex_groups, new_smooth_mesh
from .model_shape import (
    VERTEX_COUNT,
    eye_meshes,
    face_parts,
    find_nearest_indices,
    read_fit,
    read_shape,
    read_unadjusted,
)
from .result import FIRST_TILE
from .spaces import blender_from_head, write
from .transforms import transform_points

ATTACHMENT = "ostec_attachment"  # a custom property of each object: the attachment's name
TEXTURE_NODE = "OSTeC Eyelashes"
SOLID_COLOR = (0.03, 0.02, 0.02, 0.2)  # Solid shading ignores the texture's alpha


def find_attachments(head: Object) -> list[Object]:
    return [child for child in head.children if ATTACHMENT in child and child.type == "MESH" and alive(child)]


def drive_by_shape_key(driver: Driver, head: Object, name: str) -> None:
    """Make `driver` copy the value of the head's shape key, with no expression."""
    driver.type, target = "AVERAGE", driver.variables.new().targets[0]
    target.id, target.data_path = head, f'data.shape_keys.key_blocks["{bpy.utils.escape_identifier(name)}"].value'


def build_attachments(head: Object) -> tuple[Sequence[eye_meshes.Attachment], list[str], np.ndarray] | None:
    """The meshes for the head's lids as they are now, the names of their keys, and the head's mesh matrix."""
    fit, unadjusted = read_fit(head), read_unadjusted(head.data)
    if fit is None or not unadjusted.any():
        return None
    indices, lids = np.zeros(VERTEX_COUNT, int), face_parts.load_face_parts().list_eye_vertices()
    is_unedited = len(unadjusted) == VERTEX_COUNT and np.allclose(unadjusted, fit, atol=1e-6)
    indices[lids] = lids if is_unedited else find_nearest_indices(unadjusted, fit[lids])
    mesh_matrix = estimate_mesh_matrix(head)
    basis, offsets = read_shape(head, mesh_matrix, indices[lids])
    shapes = np.zeros((1 + len(offsets), VERTEX_COUNT, 3), np.float32)
    shapes[:, lids] = [basis, *offsets.values()]
    return eye_meshes.build_eye_meshes(shapes[0], shapes[1:]), list(offsets), mesh_matrix


def add_attachments(head: Object) -> None:
    """Add those that the head lacks, if its lids can be found."""
    if (built := build_attachments(head)) is None:
        return
    record, present = head.ostec, {obj[ATTACHMENT] for obj in find_attachments(head)}
    record.eyelash_image = record.eyelash_image or pack_eyelashes(head, face_parts.EYELASHES_FILE)
    skull = alive(record.rig) and rig.find_bone(record.rig.data.bones, "Head")
    for one in (one for one in built[0] if one.name not in present):
        name, sizes = f"{head.name} {one.name}", np.full(len(one.quads), 4)
        mesh = new_smooth_mesh(name, one.vertices, sizes, one.quads, one.uvs[one.quads])
        mesh.materials.append(new_attachment_material(name, one, record.eyelash_image))
        obj = new_object(name, mesh, head.users_collection[0], head)
        obj[ATTACHMENT] = one.name
        add_vertex_groups(obj, {skull.name if skull else "Head": np.ones(len(one.vertices))})
        binding.set_armature(obj, alive(record.rig))
        if binding.is_bound(head) and skull and (body := get_armature(head)):
            binding.bind_mesh(obj, record.rig, body, {}, {})
    write_attachments(head, *built)
    record.eyelashes = find_attachments(head)[0]


def update_attachments(head: Object) -> None:
    """Follow a change of the head's basis or shape keys."""
    if find_attachments(head) and (built := build_attachments(head)):
        write_attachments(head, *built)


def write_attachments(
    head: Object, attachments: Sequence[eye_meshes.Attachment], key_names: Sequence[str], mesh_matrix: np.ndarray
) -> None:
    """An object whose vertices the artist has added to or deleted stays as it is."""
    by_name = {one.name: one for one in attachments}
    for obj in find_attachments(head):
        if (one := by_name.get(obj[ATTACHMENT])) is None or len(one.vertices) != len(obj.data.vertices):
            continue
        make_single_user(obj)
        obj.matrix_parent_inverse = obj.matrix_basis = Matrix()
        basis = transform_points(mesh_matrix, blender_from_head(one.vertices))
        write(obj.data.vertices, "co", basis)
        if obj.data.shape_keys is None:
            obj.shape_key_add(name="Basis", from_mix=False)
        keys = obj.data.shape_keys.key_blocks
        write(keys[0].points, "co", basis)
        for name, offsets in zip(key_names, blender_from_head(one.keys) @ mesh_matrix[:3, :3].T, strict=True):
            if name not in keys and offsets.any():
                key = obj.shape_key_add(name=name, from_mix=False)
                key.slider_min, key.slider_max = -10, 10  # the head's key has the range
                drive_by_shape_key(key.driver_add("value").driver, head, name)
            if name in keys:
                write(keys[name].points, "co", basis + offsets)
        obj.data.update()


def remove_attachments(head: Object) -> None:
    """The texture stays with the head."""
    for obj in find_attachments(head):
        blocks = [obj.data, *filter(None, obj.data.materials)]
        bpy.data.objects.remove(obj)
        for block in blocks:
            if not block.users:
                bpy.data.batch_remove([block])
    head.ostec.eyelashes = None


def separate_attachments(head: Object) -> None:
    """A head that was duplicated without its children points at its original's lashes, and gets its own."""
    lashes = alive(head.ostec.eyelashes)
    if lashes and lashes.parent not in (None, head) and head.mode != "EDIT" and head.library is None:
        add_attachments(head)


def pack_eyelashes(head: Object, path: Path) -> Image:
    return pack_texture(f"{head.name} eyelashes", {FIRST_TILE: path}, colour=True)


def new_attachment_material(name: str, attachment: eye_meshes.Attachment, image: Image) -> Material:
    material = materials.new_node_material(name)
    material[materials.PART] = attachment.name
    material.diffuse_color, material.surface_render_method = SOLID_COLOR, "BLENDED"
    tree = material.node_tree
    shader = next(node for node in tree.nodes if node.type == "BSDF_PRINCIPLED")
    shader.inputs["Roughness"].default_value = attachment.roughness
    shader.inputs["Specular IOR Level"].default_value = attachment.specular / 2
    texture, _ = materials.ensure_node(material, TEXTURE_NODE, "ShaderNodeTexImage", (-400, 200))
    texture.image, tree.nodes.active = image, texture
    tree.links.new(texture.outputs["Color"], shader.inputs["Base Color"])
    tree.links.new(texture.outputs["Alpha"], shader.inputs["Alpha"])
    return material


def set_eyelash_texture(head: Object, path: Path) -> None:
    previous, image = head.ostec.eyelash_image, pack_eyelashes(head, path)
    head.ostec.eyelash_image = image
    for material in materials.separate_materials(find_attachments(head)):
        if TEXTURE_NODE in material.node_tree.nodes:
            material.node_tree.nodes[TEXTURE_NODE].image = image
    if previous is not None:
        retire(previous)
        image.name = f"{head.name} eyelashes"
