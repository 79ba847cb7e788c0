"""The folds of a smile, which darken and dent the face's material as the mouthSmile keys rise."""

from pathlib import Path

from bpy.types import Material, NodeTree, Object

from . import materials
from .attachments import drive_by_shape_key
from .images import pack_texture, retire
from .nodes import ShaderGraph
from .result import FIRST_TILE
from .transforms import get_meters_per_unit

WRINKLES = "OSTeC Wrinkles"  # the group node, and the prefix of the others
MAP, BUMP, NORMAL, REROUTE = (f"{WRINKLES} {name}" for name in ("Map", "Bump", "Normal", "Reroute"))
EXPORT_SHADER, EXPORT_OUTPUT = f"{WRINKLES} Shader for Exporters", f"{WRINKLES} Output for Exporters"
# A shape key -> the head's custom property that it drives. A duplicate that shares the material has its own.
PROPERTIES = {"mouthSmileRight": "ostec_smile_right", "mouthSmileLeft": "ostec_smile_left"}
MIDDLE_WIDTH = 0.1  # in u, over which the two sides blend
DEPTH = 0.001  # meters, of a fold that halves the color


def build_wrinkle_group() -> NodeTree:
    graph = ShaderGraph(WRINKLES)
    color, uv, value = (
        graph.add_input("Color", "Color"),
        graph.add_input("UV", "Vector"),
        graph.add_input("Map", "Float"),
    )
    right, left = (
        graph.add("ShaderNodeAttribute", attribute_type="OBJECT", attribute_name=name)["color"].split()[0].clamp(0, 1)
        for name in PROPERTIES.values()
    )
    stops = right.lerp(left, ((uv.split()[0] - 0.5) / MIDDLE_WIDTH + 0.5).clamp(0, 1)) * (255 * value - 128) / 64
    return graph.finish(color=color * stops.compute_reversed("POWER", 2), height=stops)


def set_wrinkles(head: Object, path: Path | None) -> None:
    """Give the head's face the map at `path`, in place of any earlier one."""
    face = next((slot.material for slot in head.material_slots), None)
    has_color = "color" in dict(materials.texture_nodes(face))
    if not (face and has_color and (path or WRINKLES in face.node_tree.nodes)):
        return
    face = materials.own_material(head, 0)
    previous = face.node_tree.nodes[MAP].image if MAP in face.node_tree.nodes else None
    remove_nodes(face)
    if previous is not None:
        retire(previous)
    for name in PROPERTIES.values():
        if name in head:
            head.driver_remove(f'["{name}"]')
            del head[name]
    if path is None:
        return
    add_nodes(face, path)
    for key, name in PROPERTIES.items():
        head[name] = 0.0
        if head.data.shape_keys and key in head.data.shape_keys.key_blocks:
            drive_by_shape_key(head.driver_add(f'["{name}"]').driver, head, key)


def add_nodes(material: Material, path: Path) -> None:
    nodes, links = material.node_tree.nodes, material.node_tree.links
    shader, active = nodes[materials.SHADER], nodes.active
    sources = {socket.name: socket.links[0].from_socket for socket in shader.inputs if socket.links}
    sources["Base Color"] = dict(materials.texture_nodes(material))["color"].outputs["Color"]
    group = materials.insert_after_color(material, WRINKLES, build_wrinkle_group)
    texture, _ = materials.ensure_node(material, MAP, "ShaderNodeTexImage", (-650, 600))
    texture.image = pack_texture(f"{material.name} wrinkles", {FIRST_TILE: path}, colour=False)
    links.new(nodes[materials.UV].outputs["UV"], texture.inputs["Vector"])
    links.new(texture.outputs["Color"], group.inputs["Map"])
    bump, _ = materials.ensure_node(material, BUMP, "ShaderNodeBump", (-130, -250))
    bump.inputs["Distance"].default_value = DEPTH / get_meters_per_unit()
    links.new(group.outputs["Height"], bump.inputs["Height"])
    # Blender's glTF exporter takes the first image upstream as the normal map. This node is 0 * that map + the bump.
    normal, _ = materials.ensure_node(material, NORMAL, "ShaderNodeVectorMath", (-130, -480))
    normal.operation = "MULTIPLY_ADD"
    for socket in (normal.inputs[0], bump.inputs["Normal"]) if "Normal" in sources else ():
        links.new(sources["Normal"], socket)
    links.new(bump.outputs["Normal"], normal.inputs[2])
    links.new(normal.outputs[0], shader.inputs["Normal"])

    # Blender's FBX and OBJ exporters take the first shader that is linked straight to any output, and see only the
    # images that are linked straight to it. So the reroute hides the real shader, and this pair shows them the maps.
    outputs, (x, y) = [link.to_socket for link in shader.outputs[0].links], map(int, shader.location)
    reroute, _ = materials.ensure_node(material, REROUTE, "NodeReroute", (x + 270, y - 35))
    links.new(shader.outputs[0], reroute.inputs[0])
    for socket in outputs:
        links.new(reroute.outputs[0], socket)
    plain, _ = materials.ensure_node(material, EXPORT_SHADER, "ShaderNodeBsdfPrincipled", (x, y - 700))
    output, _ = materials.ensure_node(material, EXPORT_OUTPUT, "ShaderNodeOutputMaterial", (x + 300, y - 700))
    links.new(plain.outputs[0], output.inputs[0])
    for name, socket in sources.items():
        links.new(socket, plain.inputs[name])
    nodes.active = active


def remove_nodes(material: Material) -> None:
    nodes = material.node_tree.nodes
    for node in [nodes[name] for name in (MAP, BUMP, EXPORT_SHADER, EXPORT_OUTPUT) if name in nodes]:
        nodes.remove(node)
    for name in (NORMAL, WRINKLES, REROUTE):
        materials.dissolve_node(material, name)
