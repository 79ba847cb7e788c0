"""Between Blender's meshes and materials and the records that the presets and the GLB writer take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import bpy
import numpy as np
from bpy.types import ID, Image, Material, Mesh, Node, NodeSocket, Object

from .. import materials
from ..blocks import new_object, temporary
from ..images import encode_srgb, pixels_of
from ..mesh import add_vertex_groups, new_smooth_mesh
from ..spaces import read, read_attribute, write
from ..weights import read_weights, remove_groups
from . import atlas, presets, records
from .modifiers import read_positions
from .parts import Part

SHADER_INPUTS = {"color": "Base Color", "normal": "Normal", "roughness": "Roughness"}


def find_image_node(socket: NodeSocket) -> Node | None:
    """The first node with an image upstream of `socket`."""
    for link in socket.links:
        node = link.from_node
        if (
            found := node
            if node.type == "TEX_IMAGE" and node.image
            else next(filter(None, map(find_image_node, node.inputs)), None)
        ):
            return found
    return None


def find_image_nodes(material: Material) -> dict[str, Node]:
    inputs = material.node_tree.nodes[materials.SHADER].inputs
    return {kind: node for kind, name in SHADER_INPUTS.items() if (node := find_image_node(inputs[name]))}


def read_material(material: Material | None) -> records.Material:
    if not materials.is_ours(material):
        return records.Material(material.name if material else "", source=material)
    inputs = material.node_tree.nodes[materials.SHADER].inputs
    maps = {kind: node.image for kind, node in find_image_nodes(material).items()}
    size = maps["normal"].size[0] if "normal" in maps else 0
    color, roughness = encode_srgb(np.array(inputs["Base Color"].default_value[:3])), inputs["Roughness"].default_value
    return records.Material(
        material.name, material.get(materials.PART, ""), maps, size, color.tolist(), roughness, material
    )


def read_texture(image: Image, size: int) -> np.ndarray:
    """An `atlas.TextureReader`. Scaling an image spoils it for the exporters, so a copy is scaled."""
    with temporary() as blocks:
        blocks.append(copy := image.copy())
        copy.scale(size, size)
        pixels = pixels_of(copy)[::-1, :, :3]
        pixels = encode_srgb(pixels) if copy.is_float and not copy.colorspace_settings.is_data else pixels.clip(0, 1)
    return np.broadcast_to((255 * pixels + 0.5).astype(np.uint8), (size, size, 3))


def read_colors(mesh: Mesh, corners: np.ndarray, triangles: np.ndarray) -> np.ndarray | None:
    """The (T, 3, 4) color attribute that a material shows, if there is one."""
    trees = [material.node_tree for material in mesh.materials if material and material.node_tree]
    for node in (node for tree in trees for node in tree.nodes if node.type == "VERTEX_COLOR"):
        attribute = mesh.color_attributes.get(node.layer_name or mesh.color_attributes.default_color_name)
        if attribute and node.outputs["Color"].is_linked:
            return read(attribute.data, "color", 4).clip(0, 1)[triangles if attribute.domain == "POINT" else corners]
    return None


def read_skin(obj: Object, bone_nodes: Mapping[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """`records.Mesh.joints` and `weights`. A vertex in no bone's group follows node 1, the first bone.

    The other vertex groups are removed from `obj`.
    """
    remove_groups(obj, set(obj.vertex_groups.keys()) - bone_nodes.keys())  # weights are read one by one, in Python
    groups = {bone_nodes[name]: row for name, row in read_weights(obj).items()}
    weights = np.array(list(groups.values()), np.float32).reshape(-1, len(obj.data.vertices)).T
    columns, weights = records.select_strongest_joints(np.column_stack([weights, ~weights.any(1)]))
    return np.array([*groups, 1])[columns], weights


def read_mesh(part: Part, bone_nodes: Mapping[str, int]) -> records.Mesh:
    """`bone_nodes` has the node index of each deforming bone."""
    mesh = part.copy.data
    mesh.calc_loop_triangles()
    corners = read(mesh.loop_triangles, "loops", 3, np.int32)
    triangles = read_attribute(mesh, ".corner_vert")[corners]
    slots = [read_material(material) for material in mesh.materials or [None]]
    joints, weights = read_skin(part.copy, bone_nodes) if part.is_skinned else (None, None)
    return records.Mesh(
        part.name,
        read_positions(mesh),
        triangles,
        read(mesh.corner_normals, "vector", 3).take(corners, 0),
        {name: read_attribute(mesh, name).take(corners, 0) for name in mesh.uv_layers.keys()},  # noqa: SIM118
        read(mesh.loop_triangles, "material_index", dtype=np.int32).clip(0, len(slots) - 1),
        slots,
        part.targets,
        joints,
        weights,
        read_colors(mesh, corners, triangles),
        part.role,
        part.node,
        source=part.source,
    )


@dataclass
class MaterialBuilder:
    """Makes the Blender material of each record once. New images are saved in `directory`."""

    preset: presets.Preset
    directory: Path
    blocks: list[ID]
    built: dict[records.Material, Material | None] = field(default_factory=dict)

    def get_material(self, record: records.Material) -> Material | None:
        if record not in self.built:
            self.built[record] = self.build_material(record)
        return self.built[record]

    def build_material(self, record: records.Material) -> Material | None:
        pixels = {kind: image for kind, image in record.maps.items() if isinstance(image, np.ndarray)}
        material = record.source
        if pixels:
            self.blocks.append(material := material.copy())
            material.name = record.name
        for kind, image in pixels.items():
            path = self.save_image(image, record.name, kind)
            if kind not in find_image_nodes(material):
                materials.wear(material, kind, {materials.FIRST_TILE: path}, "")
                self.blocks.append(find_image_nodes(material)[kind].image)
            self.blocks.append(loaded := bpy.data.images.load(str(path)))
            loaded.colorspace_settings.is_data = kind != "color"
            find_image_nodes(material)[kind].image = loaded
        for kind in find_image_nodes(material).keys() - record.maps.keys() if materials.is_ours(material) else ():
            tree = material.node_tree  # of a copy, as the images of every material have been staged
            tree.links.remove(tree.nodes[materials.SHADER].inputs[SHADER_INPUTS[kind]].links[0])
        return material

    def save_image(self, pixels: np.ndarray, name: str, kind: str) -> Path:
        (height, width), is_lossy = pixels.shape[:2], self.preset.has_atlas
        path = self.directory / f"{len(self.built)}_{bpy.path.clean_name(name)}_{kind}.{'jpg' if is_lossy else 'png'}"
        values = np.ones((height, width, 4), np.float32)
        np.divide(pixels[::-1], np.float32(255), out=values[..., :3])
        with temporary() as blocks:
            blocks.append(image := bpy.data.images.new(path.name, width, height))
            image.pixels.foreach_set(values.ravel())
            image.filepath_raw, image.file_format = str(path), "JPEG" if is_lossy else "PNG"
            image.save(quality=atlas.JPEG_QUALITY if is_lossy else 0)
        return path


def new_triangle_object(
    name: str, positions: np.ndarray, triangles: np.ndarray, uv_maps: Mapping[str, np.ndarray], blocks: list[ID]
) -> Object:
    data = new_smooth_mesh(name, positions, np.full(len(triangles), 3), triangles, np.zeros((triangles.size, 2)))
    blocks += [data, obj := new_object(name, data, bpy.context.scene.collection)]
    data.uv_layers.remove(data.uv_layers[0])
    for uv_map, uvs in uv_maps.items():
        write(data.uv_layers.new(name=uv_map, do_init=False).data, "uv", uvs)
    return obj


def build_part(mesh: records.Mesh, nodes: Sequence[records.Node], builder: MaterialBuilder) -> Part:
    obj = new_triangle_object(mesh.name, mesh.positions, mesh.triangles, mesh.uv_maps, builder.blocks)
    data = obj.data
    if mesh.colors is not None:
        write(data.color_attributes.new("Color", "FLOAT_COLOR", "CORNER").data, "color", mesh.colors)
    for record in mesh.materials:
        data.materials.append(builder.get_material(record))
    write(data.polygons, "material_index", mesh.material_indices)
    data.normals_split_custom_set(mesh.normals.reshape(-1, 3).tolist())
    if mesh.joints is not None and mesh.weights is not None:
        joints = np.unique(mesh.joints).tolist()
        add_vertex_groups(obj, {nodes[i].name: (mesh.weights * (mesh.joints == i)).sum(1) for i in joints})
    return Part(mesh.source, obj, mesh.name, mesh.role, mesh.targets, mesh.joints is not None, mesh.node)
