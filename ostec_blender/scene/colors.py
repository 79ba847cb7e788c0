"""Skin tone and iris color: nodes after the color textures, which an export bakes into its copies of them."""

from collections.abc import Callable, Sequence
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Image, Material, Node, NodeTree, Object

from ..client import protocol
from . import materials
from .blocks import alive, is_head, temporary
from .images import MARK, decode_srgb, encode_srgb, pixels_of, save_png
from .model_shape import face_parts
from .nodes import ShaderGraph

SKIN_TONE, IRIS_COLOR = "OSTeC Skin Tone", "OSTeC Iris Color"  # the nodes
SKIN_PARTS, EYE_PARTS = ("face", "head", "skin"), ("eye_left", "eye_right")
CLAY, DEFAULT_IRIS = (0.55, 0.55, 0.55), (0.04, 0.02, 0.01)  # linear; shown for a head without textures
MIN_LEVEL, PUPIL_LEVEL, MAX_IRIS_CONTRAST = 1e-3, 0.0018, 1.8
IRIS_RING, IRIS_EDGE = (0.5, 0.8), (0.86, 0.98)  # in units of its radius: where it is measured, and where it fades
MEASURED_SIZE = 128  # texels across at most
Measurement = tuple[tuple[float, ...], float]  # a linear color, and for an iris its radius in UV
_measurements: dict[tuple[str, str], Measurement] = {}  # by the function and the image's checksum


def read_linear(image: Image) -> np.ndarray:
    pixels = pixels_of(image)
    step = max(len(pixels) // MEASURED_SIZE, 1)
    color = pixels[step // 2 :: step, step // 2 :: step, :3]
    return color if image.is_float else decode_srgb(color)


def compute_radii(height: int, width: int) -> np.ndarray:
    """The distance in UV of each texel from the middle."""
    return np.hypot(*np.meshgrid(*((np.arange(count) + 0.5) / count - 0.5 for count in (width, height))))


def measure_skin(color: np.ndarray) -> Measurement:
    """The median of the nose and cheeks."""
    height, width = color.shape[:2]
    return tuple(np.median(color[height // 2 : 2 * height // 3 + 1, width // 4 : -width // 4], (0, 1)).tolist()), 0


def measure_iris(color: np.ndarray) -> Measurement:
    radii, level = compute_radii(*color.shape[:2]) / face_parts.IRIS_RADIUS, encode_srgb(color.mean(2))
    iris, sclera = (level[np.abs(radii - ring) < 0.15].mean() for ring in (0.6, 1.5))
    radius = np.sqrt(((level < (iris + sclera) / 2) | (radii < 0.7))[radii < 1.4].mean()) * 1.4
    ring = color[(radii > IRIS_RING[0] * radius) & (radii < IRIS_RING[1] * radius)]
    return tuple(ring.mean(0).tolist()), float(radius * face_parts.IRIS_RADIUS)


def measure_material(material: Material | None, measure: Callable[[np.ndarray], Measurement]) -> Measurement | None:
    node = dict(materials.texture_nodes(material)).get("color")
    if node is None:
        return None
    key = measure.__name__, node.image.get(MARK) or str(node.image.session_uid)
    if key not in _measurements:
        if min(node.image.size) < 32 or node.image.channels < 3:
            return None
        _measurements[key] = measure(read_linear(node.image))
    return _measurements[key]


def measure_part(
    head: Object, parts: Sequence[str], measure: Callable[[np.ndarray], Measurement]
) -> Measurement | None:
    """Of the first textured material of these `parts`, on the head or else on its Target Mesh."""
    worn = (slot.material for obj in filter(None, (head, alive(head.ostec.own_mesh))) for slot in obj.material_slots)
    return next(
        filter(None, (measure_material(x, measure) for x in worn if x and x.get(materials.PART) in parts)), None
    )


def get_chosen_color(head: Object, name: str) -> Sequence[float] | None:
    return getattr(head.ostec, name)[:] if head.ostec.is_property_set(name) else None


def get_skin_tone(head: Object) -> Sequence[float]:
    return get_chosen_color(head, "skin_tone") or (measure_part(head, SKIN_PARTS, measure_skin) or [CLAY])[0]


def get_iris_color(head: Object) -> Sequence[float]:
    return get_chosen_color(head, "iris_color") or (measure_part(head, EYE_PARTS, measure_iris) or [DEFAULT_IRIS])[0]


def set_color(head: Object, name: str, color: Sequence[float] | None) -> None:
    """Set "skin_tone" or "iris_color" to a linear color, or with None to the textures' own."""
    if color is None:
        head.ostec.property_unset(name)
    else:
        setattr(head.ostec, name, color)
    show_colors(head, force=True)


def show_colors(head: Object, force: bool = False) -> None:
    """Bring the nodes up to date with the chosen colors and the current textures."""
    tone, iris = get_chosen_color(head, "skin_tone"), get_chosen_color(head, "iris_color")
    if not (tone or iris or force):
        return
    skin = tone and measure_part(head, SKIN_PARTS, measure_skin)
    objects = [head, *(child for child in head.children if not is_head(child))]
    for material in materials.separate_materials([*objects, *filter(None, [alive(head.ostec.own_mesh)])]):
        part, texture = material.get(materials.PART), dict(materials.texture_nodes(material)).get("color")
        if tone and skin and texture and part in SKIN_PARTS:
            inputs = ensure_color_node(material, SKIN_TONE, build_skin_group).inputs
            inputs["Gain"].default_value = np.divide(tone, np.maximum(skin[0], MIN_LEVEL))
        elif iris and part in EYE_PARTS and (measured := measure_material(material, measure_iris)):
            inputs = ensure_color_node(material, IRIS_COLOR, build_iris_group).inputs
            inputs["Iris"].default_value, inputs["Radius"].default_value = iris, measured[1]
            inputs["Level"].default_value = max(np.mean(measured[0]) - PUPIL_LEVEL, MIN_LEVEL)
        else:
            remove_color_nodes(material)


def ensure_color_node(material: Material, name: str, build_group: Callable[[], NodeTree]) -> Node:
    return material.node_tree.nodes.get(name) or materials.insert_after_color(material, name, build_group)


def remove_color_nodes(material: Material) -> None:
    for name in (SKIN_TONE, IRIS_COLOR):
        materials.dissolve_node(material, name)


def build_skin_group() -> NodeTree:
    graph = ShaderGraph(SKIN_TONE)
    return graph.finish(color=(graph.add_input("Color", "Color") * graph.add_input("Gain", "Vector")).minimum(1))


def build_iris_group() -> NodeTree:
    graph = ShaderGraph(IRIS_COLOR)
    color, uv, iris = (
        graph.add_input("Color", "Color"),
        graph.add_input("UV", "Vector"),
        graph.add_input("Iris", "Vector"),
    )
    radius = (uv.compute("FRACTION") - (0.5, 0.5, 0.0)).norm() / graph.add_input("Radius", "Float")
    contrast = ((color.dot(1 / 3) - PUPIL_LEVEL) / graph.add_input("Level", "Float")).clamp(0, MAX_IRIS_CONTRAST)
    weight = ((radius - IRIS_EDGE[0]) / (IRIS_EDGE[1] - IRIS_EDGE[0])).clamp(0, 1)
    return graph.finish(color=(iris * contrast).minimum(1).lerp(color, weight))


def evaluate_node(node: Node, color: np.ndarray) -> np.ndarray:
    """What the node's group makes of an (H, W, 3) linear tile."""
    if node.name == SKIN_TONE:
        return color * np.float32(node.inputs["Gain"].default_value)
    iris, radius, level = (np.float32(node.inputs[name].default_value) for name in ("Iris", "Radius", "Level"))
    contrast = ((color.mean(2, keepdims=True) - PUPIL_LEVEL) / level).clip(0, MAX_IRIS_CONTRAST)
    weight = np.interp(compute_radii(*color.shape[:2]) / radius, IRIS_EDGE, (0, 1))[..., None]
    return (iris * contrast).clip(0, 1) * (1 - weight) + color * weight


def bake_tiles(obj: Object, tiles: Sequence[protocol.Tile]) -> None:
    """Replace the color files that `materials.write_tiles` wrote for `obj` by ones that hold the chosen colors."""
    baked: dict[Path, Path] = {}  # several tiles name the one file of an image that repeats
    for tile in [tile for tile in tiles if "color" in tile["maps"]]:
        nodes, path = obj.material_slots[tile["material"]].material.node_tree.nodes, Path(tile["maps"]["color"])
        if (node := nodes.get(SKIN_TONE) or nodes.get(IRIS_COLOR)) and not node.mute:
            baked[path] = baked.get(path) or bake_file(node, path)
            tile["maps"] = {**tile["maps"], "color": baked[path]}


def bake_file(node: Node, path: Path) -> Path:
    with temporary() as blocks:
        blocks.append(image := bpy.data.images.load(str(path)))
        pixels = pixels_of(image)
        color = pixels[..., :3] if image.is_float else decode_srgb(pixels[..., :3])
    pixels[..., :3] = encode_srgb(evaluate_node(node, color))
    path.unlink()
    return save_png(pixels, path.with_suffix(".png"))
