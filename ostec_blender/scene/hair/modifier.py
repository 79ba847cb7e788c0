"""The hair's modifier. Its inputs are the only copy of the controls, so a file needs no add-on to change them."""

from dataclasses import dataclass, field
from typing import Any

import bpy
from bpy.types import NodesModifier, NodeTree, Object

from .attributes import COLOR, DYE_BIAS, DYE_GAIN
from .card_nodes import build_cards_group
from .curve_fields import CurveGraph, build_along_group
from .guide_nodes import build_fill_group, build_pose_group, build_shape_group, build_space_group
from .strand_nodes import build_curl_group, build_strands_group

FORMAT_KEY, FORMAT = "ostec_hair", 1  # a custom property of the node group
MIN_COLOR = 1e-3


@dataclass(frozen=True)
class Control:
    label: str
    socket_type: str
    default: Any
    description: str
    limits: dict[str, float] = field(default_factory=dict)


def limit(low: float, high: float) -> dict[str, float]:
    return {"min": low, "max": high}


CONTROLS = {
    "length": Control("Length", "Float", 1.0, "Cut or extend each strand by this factor", limit(0.05, 2)),
    "volume": Control("Volume", "Float", 1.0, "Scale the hair's height above the head", limit(0.1, 3)),
    "curl": Control("Curl", "Float", 0.0, "Above 0 adds waves and then ringlets; below 0 straightens", limit(-1, 1)),
    "density": Control("Density", "Float", 1.0, "Scale the number of strands", limit(0.05, 4)),
    "color": Control("Color", "Color", (0.1, 0.1, 0.1, 1.0), "The hair's mean color. Streaks are kept", limit(0, 1)),
    "seed": Control("Seed", "Int", 0, "Chooses among arrangements of the strands and curls", limit(0, 10**6)),
    "cards": Control("Preview Cards", "Bool", False, "Show the cards that exports hold, in place of the strands"),
}
INPUTS = CONTROLS | {
    "viewport": Control("Viewport Amount", "Float", 0.3, "The fraction of strands outside renders", limit(0.01, 1)),
    "photo_color": Control("Photo Color", "Color", (0.1, 0.1, 0.1, 1.0), "The mean color of the hair as it was grown"),
    "surface": Control("Surface", "Object", None, "The head"),
    "card_object": Control("Card Mesh", "Object", None, "The cards, with each vertex's guide and offset"),
}


def build_hair_group() -> NodeTree:
    graph = CurveGraph("OSTeC Hair")
    guides, inputs = graph.add_input("Guides", "Geometry"), {}
    for name, control in INPUTS.items():
        limits = {f"{key}_value": value for key, value in control.limits.items() if control.socket_type != "Color"}
        options = {"default_value": control.default, "description": control.description, **limits}
        inputs[name] = graph.add_input(control.label, control.socket_type, force_non_field=True, **options)
    length, curl, seed = inputs["length"], inputs["curl"], inputs["seed"]
    surface = graph.add("GeometryNodeObjectInfo", inputs["surface"], transform_space="RELATIVE")["geometry"]

    matrix = graph.call(build_space_group(), guides)
    scale, along = matrix["scale"], build_along_group()
    guides = graph.call(build_fill_group(), graph.add("GeometryNodeSetSplineResolution", guides, resolution=1))
    guides = graph.call(build_shape_group(along), guides, matrix, scale, length, inputs["volume"], curl)
    guides = graph.call(build_pose_group(), guides, surface, scale, length)
    helix = graph.call(build_curl_group(), scale, curl, seed)

    # Bleaching lowers the contrast, or the highlights of dark hair would turn white.
    ratio = inputs["color"] / inputs["photo_color"].maximum(MIN_COLOR)
    contrast = ratio.dot(1 / 3).maximum(1) ** -0.5
    gain, bias = ratio * contrast, inputs["color"] * (1 - contrast)
    color = (graph.read_attribute(COLOR, "FLOAT_COLOR") * gain + bias).minimum(1)
    dyed = graph.store_attribute(guides, COLOR, color, data_type="FLOAT_COLOR")
    amount = 1 + (inputs["viewport"] - 1) * graph.add("GeometryNodeIsViewport")
    strands = graph.call(build_strands_group(), dyed, helix, helix["points"], scale, inputs["density"], amount, seed)

    cards = graph.add("GeometryNodeObjectInfo", inputs["card_object"])["geometry"]
    posed_matrix = graph.add("FunctionNodeMatrixMultiply", guides["skull"], matrix)
    cards = graph.call(build_cards_group(along), cards, guides, helix, posed_matrix)
    cards = graph.store_attribute(graph.store_attribute(cards, DYE_GAIN, gain), DYE_BIAS, bias)
    group = graph.finish(hair=graph.switch(inputs["cards"], strands, cards))
    group.is_modifier, group[FORMAT_KEY] = True, FORMAT
    return group


def find_modifier(hair: Object) -> NodesModifier | None:
    return next((one for one in hair.modifiers if FORMAT_KEY in (getattr(one, "node_group", None) or {})), None)


def ensure_modifier(hair: Object) -> NodesModifier:
    """All the heads of a file share one node group."""
    modifier = find_modifier(hair)
    if modifier is None:
        groups = (group for group in bpy.data.node_groups if group.get(FORMAT_KEY) == FORMAT and not group.library)
        modifier = hair.modifiers.new("OSTeC Hair", "NODES")
        modifier.node_group = next(groups, None) or build_hair_group()
    return modifier


def get_identifier(modifier: NodesModifier, name: str) -> str:
    return modifier.node_group.interface.items_tree[INPUTS[name].label].identifier


def get_input(modifier: NodesModifier, name: str) -> Any:
    identifier = get_identifier(modifier, name)
    # Later releases of Blender 5 have properties for the inputs, where earlier ones have custom properties.
    is_property = hasattr(modifier, "properties")
    value = getattr(modifier.properties.inputs, identifier).value if is_property else modifier[identifier]
    return tuple(value) if INPUTS[name].socket_type == "Color" else value


def set_inputs(modifier: NodesModifier, **values: Any) -> None:
    for name, value in values.items():
        identifier = get_identifier(modifier, name)
        if hasattr(modifier, "properties"):
            getattr(modifier.properties.inputs, identifier).value = value
        elif INPUTS[name].socket_type == "Color":
            modifier[identifier][:] = value
        else:
            modifier[identifier] = value
    modifier.id_data.update_tag()
