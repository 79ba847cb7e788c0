"""Render head.glb files with Cycles for score_likeness.py. It runs in a Python that has bpy.

Usage: render_heads.py JOBS.json, a list of {glb, views: [{camera, expression, output, resolution, samples}]}.
Cameras are as in result.json. Every mesh of the GLB is drawn, with its own materials, on a transparent background.
"""

import json
import sys

import bpy
from mathutils import Matrix, Vector

BLENDER_FROM_HEAD = Matrix(((1, 0, 0), (0, 0, -1), (0, 1, 0)))


def load_scene(glb: str) -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=glb)
    scene = bpy.context.scene
    scene.render.engine, scene.render.film_transparent, scene.render.use_persistent_data = "CYCLES", True, True
    scene.cycles.use_denoising, scene.cycles.max_bounces, scene.cycles.transparent_max_bounces = False, 3, 64
    scene.view_settings.view_transform = "Standard"
    scene.world = bpy.data.worlds.new("World")
    scene.world.use_nodes = True
    scene.world.node_tree.nodes["Background"].inputs["Color"].default_value = (0.55, 0.55, 0.55, 1)
    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    light = bpy.data.objects.new("Key", bpy.data.lights.new("Key", "SUN"))
    light.data.energy, light.data.angle, light.parent, light.rotation_euler = 1.6, 0.5, scene.camera, (-0.4, 0.25, 0)
    for item in (scene.camera, light):
        scene.collection.objects.link(item)


def render_view(view: dict) -> None:
    scene, camera = bpy.context.scene, view["camera"]
    (width, height), longest = camera["size"], max(camera["size"])
    head_from_camera = Matrix(camera["rotation"]).transposed()
    matrix = (BLENDER_FROM_HEAD @ head_from_camera @ Matrix.Diagonal((1, -1, -1))).to_4x4()
    matrix.translation = BLENDER_FROM_HEAD @ -(head_from_camera @ Vector(camera["translation"]))
    scene.camera.matrix_world, lens = matrix, scene.camera.data
    lens.lens, lens.clip_start = camera["focal"] / longest * lens.sensor_width, 0.01
    lens.shift_x, lens.shift_y = (
        (width / 2 - camera["centre"][0]) / longest,
        (camera["centre"][1] - height / 2) / longest,
    )
    scene.render.resolution_x, scene.render.resolution_y = (
        round(n * view["resolution"] / longest) for n in (width, height)
    )
    scene.cycles.samples, scene.render.filepath = view["samples"], view["output"]
    bpy.ops.render.render(write_still=True)


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as file:
        jobs = json.load(file)
    for job in jobs:
        load_scene(job["glb"])
        for view in job["views"]:
            for shape_keys in bpy.data.shape_keys:
                for key in shape_keys.key_blocks[1:]:
                    key.value = view["expression"].get(key.name, 0)
            render_view(view)
