"""The artist's materials as texture files for the engine, and tinted copies of them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Material, Node, NodeSocket, Object

from ..client import protocol
from .blocks import temporary
from .images import decode_srgb, encode_srgb, pack_texture, pixels_of, retire, save_png, texture_files
from .materials import SKIN
from .result import FIRST_TILE

ORIGINAL = "ostec_original"  # a custom property of a material or an image: the data-block that it stands in for
SOCKETS = {"color": "Base Color", "roughness": "Roughness", "normal": "Normal"}
SPECULAR = "Specular IOR Level"
DEFAULT_COLOR, DEFAULT_ROUGHNESS = (0.8, 0.8, 0.8, 1.0), 0.5  # of a face without a material


def get_original(block: bpy.types.ID | None) -> bpy.types.ID | None:
    return block and (block.get(ORIGINAL) or block)


def find_shader(material: Material | None) -> Node | None:
    nodes = material.node_tree.nodes if material and material.node_tree else ()
    return next((node for node in nodes if node.type == "BSDF_PRINCIPLED"), None)


def find_image_node(socket: NodeSocket) -> Node | None:
    """The first Image Texture upstream."""
    for link in socket.links:
        if link.from_node.type == "TEX_IMAGE" and link.from_node.image:
            return link.from_node
        if node := next(filter(None, map(find_image_node, link.from_node.inputs)), None):
            return node
    return None


def write_material(material: Material | None, index: int, directory: Path, kinds: Iterable[str]) -> list[protocol.Tile]:
    """Write the maps of `kinds`. A constant color or roughness becomes a small image."""
    shader, tiles = find_shader(material), dict[int, dict[str, protocol.File]]()
    for kind in kinds:
        socket, stem = shader and shader.inputs[SOCKETS[kind]], f"body_{index}_{kind}"
        if node := socket and find_image_node(socket):
            files = texture_files(node.image, directory, stem)
        elif kind == "normal":
            continue
        else:
            if kind == "color":
                linear = socket.default_value if socket else getattr(material, "diffuse_color", DEFAULT_COLOR)
                texel = encode_srgb(np.array([*linear[:3], 1]))
            else:
                texel = np.array([socket.default_value if socket else DEFAULT_ROUGHNESS] * 3 + [1])
            files = {FIRST_TILE: save_png(np.broadcast_to(texel, (8, 8, 4)), directory / f"{stem}.png")}
        for tile, path in files.items():
            tiles.setdefault(tile, {})[kind] = path
    return [{"material": index, "tile": tile, "maps": maps} for tile, maps in tiles.items()]


def make_tinted_material(original: Material | None, files: dict[int, Path]) -> Material:
    """A copy of `original` whose base color comes from `files`, by UV tile."""
    material = original.copy() if original else bpy.data.materials.new("Skin")
    material[ORIGINAL], shader = original, find_shader(material)
    if shader:  # or a highlight would end at the seam
        shader.inputs[SPECULAR].default_value = SKIN[SPECULAR]
    if node := shader and find_image_node(shader.inputs["Base Color"]):
        if node.image.source == "TILED":  # the engine returns only the tiles that show skin
            files = texture_files(node.image, next(iter(files.values())).parent, "untinted") | files
        alpha_mode, node.image = node.image.alpha_mode, pack_texture(f"{node.image.name} tinted", files, True)
        node.image.alpha_mode = alpha_mode
        return material
    with temporary() as blocks:
        blocks.append(image := bpy.data.images.load(str(files[FIRST_TILE])))
        material.diffuse_color = (*decode_srgb(pixels_of(image)[0, 0, :3]), 1)
    if shader:
        shader.inputs["Base Color"].default_value = material.diffuse_color
    return material


def tint_materials(
    meshes: Sequence[Object], materials: Sequence[Material | None], tiles: Sequence[protocol.Tile]
) -> None:
    """`tiles` have the tinted color maps of those of `materials` that show skin."""
    for index in {tile["material"] for tile in tiles}:
        files = {tile["tile"]: Path(tile["maps"]["color"]) for tile in tiles if tile["material"] == index}
        tinted = make_tinted_material(materials[index], files)
        for obj in meshes:
            if not obj.material_slots:
                obj.data.materials.append(None)
            for slot in obj.material_slots:
                if slot.material == materials[index]:
                    slot.material = tinted


def restore_materials(obj: Object) -> None:
    for slot in obj.material_slots:
        if (tinted := slot.material) and ORIGINAL in tinted:
            slot.material, shader = tinted[ORIGINAL], find_shader(tinted)
            if not tinted.users:
                node = shader and find_image_node(shader.inputs["Base Color"])
                image = node and node.image
                bpy.data.materials.remove(tinted)
                if image:
                    retire(image)
