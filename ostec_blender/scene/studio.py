"""A turntable with studio lights, in a scene of its own so that the artist's lights and render settings stay theirs."""

from collections.abc import Mapping
from math import atan2, radians, tau
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Object, Scene, World
from mathutils import Euler, Vector

from .blocks import new_object
from .fit_space import estimate_world_matrix
from .hair.objects import get_hair
from .hair.shading import raise_transparent_bounces
from .heads import surface_of
from .reading import evaluated
from .spaces import read_attribute
from .transforms import get_scale, get_world_matrix, invert, to_matrix, transform_points

CENTRE = Vector((0.0, -0.015, -0.02))  # of the bust, in fit space
DISTANCE, LENS = 1.05, 105.0
HALF_SENSOR_WIDTH = 18.0  # millimeters
HAIR_MARGIN = 0.012  # meters between the hair and the edge of the frame
# Degrees round from the camera and up, strength, and apparent size in degrees. All are white, and with the sky
# they add up to about one on skin that faces the camera, so that it shows its texture's own colour.
LIGHTS = {"Key": (-30, 22, 2.1, 22), "Fill": (50, 5, 0.5, 50), "Rim": (140, 30, 1.2, 20)}
SKY, BACKDROP = 0.3, 0.045


def build_studio(head: Object, frames: int, size: int, samples: int) -> Scene:
    scene = bpy.data.scenes.new(f"{head.name} Turntable")
    surface = surface_of(head)
    for obj in {surface, surface.find_armature(), get_hair(head), *surface.children_recursive}:
        if obj is not None and obj.type != "CAMERA":
            scene.collection.objects.link(obj)
    # The camera and lights go round the head, which looks the same as its turning and leaves its animation alone.
    table = new_object("Turntable", None, scene.collection)
    table.empty_display_size = 0.05
    world_matrix, (center, lens) = estimate_world_matrix(head), compute_framing(head)
    table.location, table.scale = to_matrix(world_matrix) @ center, [get_scale(world_matrix)] * 3
    yaw = atan2(-world_matrix[0, 1], world_matrix[1, 1])  # of the Y axis, which mirroring the head leaves alone
    table.driver_add("rotation_euler", 2).driver.expression = f"{yaw} - (frame - 1) * {tau / frames}"
    scene.camera = new_object("Turntable Camera", bpy.data.cameras.new("Turntable Camera"), scene.collection, table)
    scene.camera.data.lens, scene.camera.data.display_size = lens, 0.1
    scene.camera.data.clip_start, scene.camera.data.clip_end = 0.1 * table.scale.x, 100 * table.scale.x
    aim(scene.camera, 0, 2)
    for name, (around, up, strength, spread) in LIGHTS.items():
        light = bpy.data.lights.new(name, "SUN")
        light.energy, light.angle = strength, radians(spread)
        aim(new_object(name, light, scene.collection, table), around, up)
    scene.world = studio_world()
    scene.frame_start, scene.frame_end = 1, frames
    scene.render.engine, scene.render.resolution_x, scene.render.resolution_y = "CYCLES", size, size
    scene.render.use_persistent_data = True
    scene.cycles.samples, scene.cycles.max_bounces = samples, 12  # with fewer, light hair renders gray
    raise_transparent_bounces(scene)
    scene.cycles.use_denoising = bool(scene.cycles.denoiser)  # some Linux distributions' builds have none
    scene.cycles.denoising_prefilter = "NONE"  # the others take fine strands for noise
    scene.render.hair_type = "STRIP"
    scene.cycles.device = "GPU"  # the CPU, if none is set up
    scene.view_settings.view_transform = "Standard"  # AgX would grey the skin
    for setting in scene.render.bl_rna.properties.keys():  # noqa: SIM118
        if setting.startswith("use_stamp"):  # Blender would write the .blend file's path into each picture
            setattr(scene.render, setting, False)
    return scene


def compute_framing(head: Object) -> tuple[Vector, float]:
    """The center in fit space, and the focal length, at which the bust and its hair stay in the frame at every yaw."""
    hair = get_hair(head)
    if hair is None or not hair.data.curves:
        return CENTRE, LENS
    curves = evaluated(hair) or hair.data
    positions = read_attribute(curves if curves.curves else hair.data, "position")  # Preview Cards outputs no curves
    points = transform_points(invert(estimate_world_matrix(head)) @ get_world_matrix(hair), positions) - CENTRE
    radii = np.hypot(points[:, 0], points[:, 1]).clip(max=DISTANCE / 2)
    heights, half_size = points[:, 2] * DISTANCE / (DISTANCE - radii), DISTANCE * HALF_SENSOR_WIDTH / LENS
    bottom, top = min(-half_size, heights.min() - HAIR_MARGIN), max(half_size, heights.max() + HAIR_MARGIN)
    half_size = max((top - bottom) / 2, radii.max() + HAIR_MARGIN)
    return CENTRE + Vector((0, 0, (top + bottom) / 2)), DISTANCE * HALF_SENSOR_WIDTH / half_size


def aim(obj: Object, around: float, up: float) -> None:
    obj.rotation_euler = Euler((radians(90 - up), 0, radians(around)))
    obj.location = obj.rotation_euler.to_matrix() @ Vector((0, 0, DISTANCE))


def studio_world() -> World:
    """An even white sky, which the camera sees as dark grey."""
    world = bpy.data.worlds.new("Studio")
    if world.node_tree is None:  # before Blender 5
        world.use_nodes = True
    nodes, links = world.node_tree.nodes, world.node_tree.links
    background = next(node for node in nodes if node.type == "BACKGROUND")
    background.inputs["Color"].default_value = (1, 1, 1, 1)
    path, strength = nodes.new("ShaderNodeLightPath"), nodes.new("ShaderNodeMapRange")
    path.location, strength.location = (-450, 300), (-220, 300)
    strength.inputs["To Min"].default_value, strength.inputs["To Max"].default_value = SKY, BACKDROP
    links.new(path.outputs["Is Camera Ray"], strength.inputs["Value"])
    links.new(strength.outputs["Result"], background.inputs["Strength"])
    return world


def turntable_frames(scene: Scene) -> dict[str, float]:
    return {f"turntable_{frame:04}": 360 * (frame - 1) / scene.frame_end for frame in range(1, scene.frame_end + 1)}


def render_views(scene: Scene, yaws: Mapping[str, float], folder: Path) -> None:
    """Render NAME.png for each name, with the head turned by so many degrees."""
    for name, yaw in yaws.items():
        frame, part = divmod(yaw % 360 / 360 * scene.frame_end, 1)
        scene.frame_set(int(frame) + 1, subframe=part)
        with bpy.context.temp_override(scene=scene):  # the operator's own `scene` would take the current one's frame
            bpy.ops.render.render()
        result = next(image for image in bpy.data.images if image.type == "RENDER_RESULT")
        result.save_render(str(folder / f"{name}.png"), scene=scene)
    scene.frame_set(1)
