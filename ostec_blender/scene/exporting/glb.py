"""A GLB. Blender's exporter translates the materials, and the engine's writer adds everything else."""

from pathlib import Path

import bpy
import numpy as np
from bpy.types import ID, Material, Object

from .. import materials
from ..blocks import selection, temporary
from . import document, gltf, presets, records
from .conversion import MaterialBuilder, find_image_nodes, new_triangle_object

SWATCH_UVS = np.array([[0.25, 0.25], [0.75, 0.25], [0.5, 0.75]])


def write_glb(scene: records.Scene, builder: MaterialBuilder, path: Path) -> None:
    with temporary() as blocks:
        swatches = {
            material: build_swatch(mesh, material, builder, blocks)
            for material, mesh in presets.list_materials(scene).items()
        }
        with selection(*swatches.values()):
            options = {"use_active_scene": True, "use_selection": True, "export_animations": False}
            bpy.ops.export_scene.gltf(filepath=str(path), export_format="GLB", **options)
        content, blob = document.decode_glb(path.read_bytes())
        primitives = {node["name"]: content["meshes"][node["mesh"]]["primitives"][0] for node in content["nodes"]}
        indices = {material: primitives[obj.name].get("material") for material, obj in swatches.items()}
    path.write_bytes(gltf.encode_scene(scene, builder.preset, document.copy_materials(content, blob), indices))


def build_swatch(mesh: records.Mesh, material: records.Material, builder: MaterialBuilder, blocks: list[ID]) -> Object:
    """One triangle with `material` and with the UV maps of `mesh`, in the UDIM tile where `mesh` has that material."""
    triangle = (mesh.material_indices == mesh.materials.index(material)).argmax()
    uv_maps = {name: SWATCH_UVS + np.floor(uvs[triangle].mean(0)) for name, uvs in mesh.uv_maps.items()}
    obj = new_triangle_object("OSTeC Swatch", np.eye(3), np.arange(3)[None], uv_maps, blocks)
    obj.data.materials.append(builder.get_material(material))
    if "roughness" in material.maps:
        link_metallic_to_roughness(obj.data.materials[0])
    return obj


def link_metallic_to_roughness(material: Material) -> None:
    """glTF packs both in one image. If they share one, the exporter embeds its file and does not encode another."""
    tree, inputs = material.node_tree, material.node_tree.nodes[materials.SHADER].inputs
    if not (inputs["Metallic"].is_linked or inputs["Metallic"].default_value):
        product = tree.nodes.new("ShaderNodeMath")
        product.operation, product.inputs[1].default_value = "MULTIPLY", 0
        tree.links.new(find_image_nodes(material)["roughness"].outputs["Color"], product.inputs[0])
        tree.links.new(product.outputs[0], inputs["Metallic"])
