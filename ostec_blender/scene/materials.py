"""Principled materials, wired plainly enough for Blender's exporters to follow."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeGuard

import bpy
import numpy as np
from bpy.types import Material, Mesh, Node, NodeTree, Object

from ..client import protocol
from .blocks import is_head, make_single_user
from .images import pack_texture, retire, save_png, texture_files
from .result import FIRST_TILE, MAPS
from .spaces import read
from .transforms import get_meters_per_unit

PART = "ostec_part"  # on the materials that we made
GROUP = "ostec_group"  # on our shader node groups: their original name
SHADER, UV, NORMAL, TINT = "OSTeC Shader", "OSTeC UV", "OSTeC Normal Map", "OSTeC Tint"
SKIN = {
    "Base Color": (0.55, 0.55, 0.55, 1.0),  # clay, until there is a texture
    "Roughness": 0.5,
    "Specular IOR Level": 0.35,  # as an IOR of 1.4 gives, which exporters would drop
    "Subsurface Weight": 0.25,
    "Subsurface Radius": (1.0, 0.38, 0.22),
    "Subsurface Scale": 0.003,
}
EYE = {"Roughness": 0.06, "Specular IOR Level": 0.325}  # as the cornea's IOR of 1.376 gives
SURFACES = {"mouth": {"Roughness": 0.3}, "teeth": {"Roughness": 0.25}, "eye_left": EYE, "eye_right": EYE}
SURFACES["hair"] = {"Roughness": 0.6, "Specular IOR Level": 0.15}  # as the cards of head.glb
PLAIN = {
    "color": (0.5, 0.5, 0.5, 1),
    "normal": (0.5, 0.5, 1, 1),
    "roughness": (0.25, 0.25, 0.25, 1),
    "seen": (0, 0, 0, 1),
}
INVENTED = (0.0, 0.55, 1.0, 1.0)


def new_node_material(name: str) -> Material:
    material = bpy.data.materials.new(name)
    if material.node_tree is None:  # before Blender 5
        material.use_nodes = True
    return material


def new_material(owner: str, part: str) -> Material:
    material = new_node_material(f"{owner} {part}")
    material[PART] = part
    shader = next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED")
    shader.name = SHADER
    shader.subsurface_method = "BURLEY"  # a random walk would escape through the open neck, mouth and eye sockets
    for name, value in SURFACES.get(part, SKIN).items():
        shader.inputs[name].default_value = value
    shader.inputs["Subsurface Scale"].default_value /= get_meters_per_unit()
    return material


def is_ours(material: Material | None) -> TypeGuard[Material]:
    return material is not None and material.node_tree is not None and SHADER in material.node_tree.nodes


def texture_nodes(material: Material | None) -> Iterator[tuple[str, Node]]:
    if not is_ours(material):
        return
    for kind in MAPS:
        node = material.node_tree.nodes.get(f"OSTeC {kind}")
        if node is not None and node.image is not None:
            yield kind, node


def is_textured(obj: Object) -> bool:
    return any(True for slot in obj.material_slots for _ in texture_nodes(slot.material))


def textured_uv_map(obj: Object) -> str:
    """The name of the UV map that the textures were made for."""
    trees = [slot.material.node_tree for slot in obj.material_slots if is_ours(slot.material)]
    names = [tree.nodes[UV].uv_map for tree in trees if UV in tree.nodes]
    return next((name for name in names if name in obj.data.uv_layers), active_uv_map(obj))


def active_uv_map(obj: Object) -> str:
    return obj.data.uv_layers.active.name if obj.data.uv_layers.active else ""


def ensure_node(material: Material, name: str, kind: str, location: tuple[int, int]) -> tuple[Node, bool]:
    """The node of this name, and whether it is new."""
    nodes = material.node_tree.nodes
    if name in nodes:
        return nodes[name], False
    node = nodes.new(kind)
    node.name, node.label, node.location = name, name.removeprefix("OSTeC ").title(), location
    return node, True


def wear(material: Material, kind: str, files: dict[int, Path], uv_map: str) -> None:
    """Give the material this map. A node that is already there keeps its links, which the artist may have changed."""
    tree = material.node_tree
    shader = tree.nodes[SHADER]
    uv, _ = ensure_node(material, UV, "ShaderNodeUVMap", (-900, 0))
    node, new = ensure_node(material, f"OSTeC {kind}", "ShaderNodeTexImage", (-650, 300 - 290 * MAPS.index(kind)))
    name, old = f"{material.name} {kind}", node.image
    uv.uv_map, node.image = uv_map, pack_texture(name, files, colour=kind == "color")
    if old is not None:
        retire(old)
        node.image.name = name
    if kind == "normal":
        bump, _ = ensure_node(material, NORMAL, "ShaderNodeNormalMap", (-300, -50))
        bump.uv_map = uv_map
    if not new:
        return
    tree.links.new(uv.outputs["UV"], node.inputs["Vector"])
    if kind == "normal":
        tree.links.new(node.outputs["Color"], bump.inputs["Color"])
        tree.links.new(bump.outputs["Normal"], shader.inputs["Normal"])
    elif kind != "seen":
        tree.links.new(node.outputs["Color"], shader.inputs["Base Color" if kind == "color" else "Roughness"])
    if kind == "color":
        tree.nodes.active = node  # the one that Solid shading shows and Texture Paint paints


def insert_after_color(material: Material, name: str, build_group: Callable[[], NodeTree]) -> Node:
    """Pass the color texture through the first input and output of a node group, which all materials share."""
    nodes, links = material.node_tree.nodes, material.node_tree.links
    group = next((x for x in bpy.data.node_groups if x.get(GROUP) == name and not x.library), None) or build_group()
    color, count = dict(texture_nodes(material))["color"].outputs["Color"], sum(x.type == "GROUP" for x in nodes)
    node, _ = ensure_node(material, name, "ShaderNodeGroup", (-330, 480 + 200 * count))
    group[GROUP], node.node_tree = name, group
    for socket in [link.to_socket for link in color.links]:
        links.new(node.outputs[0], socket)
    links.new(color, node.inputs[0])
    if "UV" in node.inputs and UV in nodes:
        links.new(nodes[UV].outputs["UV"], node.inputs["UV"])
    return node


def dissolve_node(material: Material, name: str) -> None:
    """Remove the node, if there is one, and link what fed its first input to what its first output fed."""
    tree = material.node_tree
    if node := tree.nodes.get(name):
        for source in [link.from_socket for link in node.inputs[0].links]:
            for socket in [link.to_socket for link in node.outputs[0].links]:
                tree.links.new(source, socket)
        tree.nodes.remove(node)


def separate_materials(objects: Sequence[Object]) -> list[Material]:
    """Our materials on `objects`. One that another head wears too is replaced by a copy first."""
    others = [obj for obj in bpy.data.objects if obj not in objects and (is_head(obj) or is_head(obj.parent))]
    foreign, worn = {slot.material for obj in others for slot in obj.material_slots}, dict[Material, Material]()
    for obj in objects:
        for index, material in enumerate([slot.material for slot in obj.material_slots]):
            if material is not None and PART in material and material not in worn:
                worn[material] = material.copy() if material in foreign else material
            if worn.get(material, material) != material:
                make_single_user(obj)
                obj.material_slots[index].material = worn[material]
    return list(worn.values())


def own_material(obj: Object, index: int) -> Material:
    """A material of ours in this slot that no other object wears. One of the artist's stays in the file."""
    make_single_user(obj)
    while len(obj.material_slots) <= index:
        obj.data.materials.append(None)
    slot = obj.material_slots[index]
    if not is_ours(slot.material):
        if slot.material is not None:
            slot.material.use_fake_user = True
        slot.material = new_material(obj.name, "skin")
    elif slot.material.users > 1 + slot.material.use_fake_user:
        slot.material = slot.material.copy()
    return slot.material


def wear_tiles(obj: Object, tiles: Sequence[protocol.Tile], uv_map: str) -> None:
    maps: dict[tuple[int, str], dict[int, Path]] = defaultdict(dict)
    for tile in tiles:
        for kind in filter(tile["maps"].__contains__, MAPS):
            maps[tile["material"], kind][tile["tile"]] = Path(tile["maps"][kind])
    for (index, kind), files in maps.items():
        # Eyes and teeth come with colour alone, and a UDIM image that lacks one of its tiles renders pink there.
        for number in {tile["tile"] for tile in tiles if tile["material"] == index} - files.keys():
            path = next(iter(files.values())).with_name(f"plain_{index}_{kind}_{number}.png")
            files[number] = save_png(np.broadcast_to(PLAIN[kind], (8, 8, 4)), path)
        wear(own_material(obj, index), kind, files, uv_map)


def polygon_tiles(mesh: Mesh, uv_map: str) -> np.ndarray:
    """The UDIM number of each polygon's middle."""
    uvs = read(mesh.uv_layers[uv_map].data, "uv", 2)
    starts, sizes = (read(mesh.polygons, name, dtype=np.int32) for name in ("loop_start", "loop_total"))
    middles = np.add.reduceat(uvs, starts) / sizes[:, None]
    return FIRST_TILE + np.floor(middles).astype(np.int32) @ [1, 10]


def write_tiles(obj: Object, folder: Path, prefix: str = "") -> list[protocol.Tile]:
    """The textures as they are now, as one set of files for each material slot and UV tile in use."""
    slots = read(obj.data.polygons, "material_index", dtype=np.int32)
    numbers = polygon_tiles(obj.data, textured_uv_map(obj))
    tiles: list[protocol.Tile] = []
    for index, slot in enumerate(obj.material_slots):
        used: dict[int, dict[str, protocol.File]] = {tile: {} for tile in np.unique(numbers[slots == index]).tolist()}
        for kind, node in texture_nodes(slot.material):
            part = bpy.path.clean_name(slot.material.get(PART, "skin"))
            files = texture_files(node.image, folder, f"{prefix}{index}_{part}_{kind}")
            for tile, maps in used.items():
                if path := files.get(tile if node.image.source == "TILED" else FIRST_TILE):
                    maps[kind] = path
        tiles += [{"material": index, "tile": tile, "maps": maps} for tile, maps in used.items() if maps]
    return tiles


def set_tint(material: Material | None, tint: bool) -> None:
    """Tint what no photo saw. The nodes exist only while the tint is on, as exporters cannot see through them."""
    if not is_ours(material):
        return
    nodes, links = material.node_tree.nodes, material.node_tree.links
    base, seen = nodes[SHADER].inputs["Base Color"], dict(texture_nodes(material)).get("seen")
    if TINT in nodes:
        for link in nodes[TINT].inputs["Color1"].links:
            links.new(link.from_socket, base)
        for node in [node for node in nodes if node.name.startswith(TINT)]:
            nodes.remove(node)
    if tint and seen is not None and base.links:
        amount, _ = ensure_node(material, f"{TINT} Amount", "ShaderNodeMapRange", (-350, -500))
        amount.inputs["To Min"].default_value, amount.inputs["To Max"].default_value = 0.45, 0.0
        mix, _ = ensure_node(material, TINT, "ShaderNodeMixRGB", (-200, 400))
        mix.inputs["Color2"].default_value = INVENTED
        links.new(seen.outputs["Color"], amount.inputs["Value"])
        links.new(amount.outputs["Result"], mix.inputs["Fac"])
        links.new(base.links[0].from_socket, mix.inputs["Color1"])
        links.new(mix.outputs["Color"], base)
