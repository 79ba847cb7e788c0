"""The materials of the strands and of the cards."""

from collections.abc import Mapping
from pathlib import Path

import bpy
from bpy.types import Material

from .. import materials
from ..nodes import Graph, Socket
from ..result import FIRST_TILE
from .attributes import COLOR, DYE_BIAS, DYE_GAIN, OCCLUSION

ROUGHNESS, RADIAL_ROUGHNESS = 0.25, 0.45
IOR = 1.3  # below keratin's, because the color from the photo already holds some of the sheen
DIFFUSE_WEIGHT, ALBEDO_GAIN = 0.35, 1.9
ALPHA_CUTOFF, BACK_TRANSLUCENCY = 0.35, 0.7
TRANSPARENT_BOUNCES = 256  # Cycles renders black where a ray crosses more cards than this; its default is 8
PREVIEW = "OSTeC Preview"  # the name of each node that an export of the cards replaces starts with this


def new_strand_material(name: str) -> Material:
    material = materials.new_node_material(name)
    material.node_tree.nodes.clear()
    graph = Graph(material.node_tree)
    color = graph.add("ShaderNodeAttribute", attribute_name=COLOR)
    # A strand's color is that of the hair as a whole, which is darker than its fibers because they shade each other.
    red, green, blue = color.split()
    gain = 1 + (ALBEDO_GAIN - 1) * graph.add("ShaderNodeAttribute", attribute_name=OCCLUSION)["color"].split()[0]
    albedo = color * (gain / (1 + (gain - 1) * red.maximum(green).maximum(blue)))
    options = {"model": "CHIANG", "parametrization": "COLOR", "radial_roughness": RADIAL_ROUGHNESS, "ior": IOR}
    fiber = graph.add("ShaderNodeBsdfHairPrincipled", albedo, roughness=ROUGHNESS, random_roughness=0.2, **options)
    # The hair BSDF reaches its color only after many bounces. A diffuse part keeps it with a scene's usual few.
    shader = graph.add("ShaderNodeMixShader", DIFFUSE_WEIGHT, fiber, graph.add("ShaderNodeBsdfDiffuse", albedo))
    graph.add("ShaderNodeOutputMaterial", shader, target="CYCLES")
    shader = graph.add("ShaderNodeBsdfPrincipled", color, roughness=0.45, specular_ior_level=0.2)
    graph.add("ShaderNodeOutputMaterial", shader, target="EEVEE")
    graph.arrange_nodes()
    return material


def new_card_material(owner: str, maps: Mapping[str, Path], uv_map: str) -> Material:
    material = materials.new_material(owner, "hair")
    for kind, path in maps.items():
        materials.wear(material, kind, {FIRST_TILE: path}, uv_map)
    graph, nodes = Graph(material.node_tree), material.node_tree.nodes
    existing, atlas = set(nodes.keys()), dict(materials.texture_nodes(material))["color"]
    atlas.image.alpha_mode = "CHANNEL_PACKED"  # the color stays valid where the alpha is 0
    gain, bias = (graph.add("ShaderNodeAttribute", attribute_name=name)["vector"] for name in (DYE_GAIN, DYE_BIAS))
    color = Socket(graph, atlas.outputs["Color"]).compute("MULTIPLY_ADD", gain, bias).minimum(1)
    shader, output = nodes[materials.SHADER], material.node_tree.get_output_node("ALL")
    connect_alpha(material, clip=True)
    # The back of a card faces the head, and would render black at the silhouette if no light came through it.
    weight = graph.add("ShaderNodeNewGeometry")["backfacing"] * BACK_TRANSLUCENCY
    graph.connect(color * (1 - weight), shader.inputs["Base Color"])
    alpha = Socket(graph, shader.inputs["Alpha"].links[0].from_socket)
    translucent = graph.add("ShaderNodeBsdfTranslucent", color * (weight * alpha))
    graph.connect(graph.add("ShaderNodeAddShader", Socket(graph, shader.outputs[0]), translucent), output.inputs[0])
    for index, node in enumerate([node for node in nodes if node.name not in existing]):
        node.name, node.location = f"{PREVIEW} {index}", (-1100 + 180 * index, 600)
    nodes.active = atlas
    return material


def connect_alpha(material: Material, clip: bool) -> None:
    """The glTF and USD exporters read these two Math nodes as a cutoff. The others need a direct link."""
    graph, atlas = Graph(material.node_tree), dict(materials.texture_nodes(material))["color"]
    alpha = Socket(graph, atlas.outputs["Alpha"])
    shader = material.node_tree.nodes[materials.SHADER]
    graph.connect(1 - (alpha < ALPHA_CUTOFF) if clip else alpha, shader.inputs["Alpha"])


def simplify_card_material(material: Material, clip: bool) -> None:
    """Rewire a copy of the cards' material for exporters, which cannot follow attributes."""
    tree, atlas = material.node_tree, dict(materials.texture_nodes(material)).get("color")
    if atlas is None:  # the artist's own material
        return
    for node in [node for node in tree.nodes if node.name.startswith(PREVIEW)]:
        tree.nodes.remove(node)
    inputs, output = tree.nodes[materials.SHADER].inputs, tree.get_output_node("ALL")
    if output is not None and not output.inputs["Surface"].is_linked:
        tree.links.new(tree.nodes[materials.SHADER].outputs[0], output.inputs["Surface"])
    if not inputs["Base Color"].is_linked:
        tree.links.new(atlas.outputs["Color"], inputs["Base Color"])
    if not inputs["Alpha"].is_linked:
        connect_alpha(material, clip)


def use_strand_width(scene: bpy.types.Scene) -> None:
    """By default EEVEE draws each strand one pixel wide. That is changed only if the scene has no other hair."""
    if sum(obj.type == "CURVES" or bool(obj.particle_systems) for obj in scene.objects) == 1:
        scene.render.hair_type = "STRIP"


def raise_transparent_bounces(scene: bpy.types.Scene) -> None:
    if hasattr(scene, "cycles"):  # the Cycles add-on may be disabled
        scene.cycles.transparent_max_bounces = max(scene.cycles.transparent_max_bounces, TRANSPARENT_BOUNCES)
