"""Copies of a part's materials, with their images in plain files, which every format takes."""

from collections.abc import Sequence
from pathlib import Path

import bpy
import numpy as np
from bpy.types import ID, Material, Mesh, Object

from .. import colors, materials, wrinkles
from ..hair.objects import get_card_material
from ..images import load_tiles, texture_files
from ..spaces import read, write
from .parts import Part


def move_uv_map_first(mesh: Mesh, uv_map: str) -> None:
    """OBJ takes only one UV map, and other programs texture with the first."""
    others = {layer.name: read(layer.data, "uv", 2) for layer in mesh.uv_layers if layer.name != uv_map}
    for name, uvs in others.items():
        mesh.uv_layers.remove(mesh.uv_layers[name])
        write(mesh.uv_layers.new(name=name, do_init=False).data, "uv", uvs)
    mesh.uv_layers[uv_map].active = mesh.uv_layers[uv_map].active_render = True


def stage_textures(obj: Object, directory: Path, prefix: str, blocks: list[ID]) -> list[tuple[ID, ID]]:
    """Give `obj` a material for each of its slots and UV tiles. Returns the old and the new materials."""
    mesh, uv_map = obj.data, materials.textured_uv_map(obj)
    if not materials.is_textured(obj) or not uv_map:
        return []
    move_uv_map_first(mesh, uv_map)
    slots, numbers = read(mesh.polygons, "material_index", dtype=np.int32), materials.polygon_tiles(mesh, uv_map)
    twins: dict[int, tuple[ID, ID]] = {}
    tiles = materials.write_tiles(obj, directory, prefix)
    colors.bake_tiles(obj, tiles)
    for tile in tiles:
        index = tile["material"]
        original = obj.material_slots[index].material
        blocks.append(material := original.copy())
        materials.set_tint(material, False)
        colors.remove_color_nodes(material)
        wrinkles.remove_nodes(material)
        for kind, node in materials.texture_nodes(material):
            if kind == "seen" or kind not in tile["maps"]:
                material.node_tree.nodes.remove(node)
            else:
                node.image = bpy.data.images.load(str(tile["maps"][kind]))
                node.image.colorspace_settings.is_data = kind != "color"
                blocks.append(node.image)
        if "seen" in tile["maps"]:
            Path(tile["maps"]["seen"]).unlink(missing_ok=True)
        if index in twins:
            material.name = f"{original.name} {tile['tile']}"
            slots[(slots == index) & (numbers == tile["tile"])] = len(mesh.materials)
            mesh.materials.append(material)
        else:
            mesh.materials[index], twins[index] = material, (original, material)
    write(mesh.polygons, "material_index", slots)
    return list(twins.values())


def stage_custom_images(obj: Object, directory: Path, prefix: str, copies: dict[ID, ID], blocks: list[ID]) -> None:
    """Copy the artist's own images to `directory`, or an OBJ would name their paths.

    `copies` gains the copy of each material and image, which later objects then share.
    """
    for index, material in enumerate(obj.data.materials):
        nodes = material.node_tree.nodes if material and material.node_tree else ()
        names = [node.name for node in nodes if node.type == "TEX_IMAGE" and node.image and node.image not in blocks]
        if names and material not in blocks:
            if material in copies:
                obj.data.materials[index] = copies[material]
                continue
            blocks.append(copies.setdefault(material, material.copy()))
            obj.data.materials[index] = material = copies[material]
        for number, name in enumerate(names):
            node = material.node_tree.nodes[name]
            original, node.image = node.image, None
            if min(original.size) > 0 and any(output.is_linked for output in node.outputs):
                if original not in copies:
                    blocks.append(
                        image := load_tiles(texture_files(original, directory, f"{prefix}{index}_custom_{number}"))
                    )
                    image.colorspace_settings.name, image.alpha_mode = (
                        original.colorspace_settings.name,
                        original.alpha_mode,
                    )
                    copies[original] = image
                node.image = copies[original]


def stage_materials(
    head: Object, parts: Sequence[Part], directory: Path, prefix: str, blocks: list[ID]
) -> list[tuple[ID, ID]]:
    """Write the images of the parts' materials to `directory`. Returns each original material with a copy."""
    pairs: dict[ID, ID] = {}
    copies: dict[ID, ID] = {}
    for index, part in enumerate(parts):
        own_prefix = prefix + ("cards_" if part.role == "hair" else f"object_{index}_" if index else "")
        if part.role == "hair" and part.copy.active_material and (material := get_card_material(head)):
            pairs[material] = part.copy.active_material
        if part.copy.type == "MESH":
            pairs |= stage_textures(part.copy, directory, own_prefix, blocks)
        stage_custom_images(part.copy, directory, own_prefix, copies, blocks)
    return [(original, copy) for original, copy in (pairs | copies).items() if isinstance(original, Material)]
