"""Ways to look at a scene that use none of the add-on's own code."""

import json
import struct
import tempfile
from pathlib import Path

import bpy
import numpy as np
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Euler, Vector

PACKAGE = "bl_ext.user_default.ostec"
PHOTO = Path(__file__).parents[2] / "examples" / "portrait.jpg"
QUICK = {"quality": "draft", "size": 512, "hair": "none"}
SMALL = QUICK | {"size": 256}
QUICK_WITH_HAIR = SMALL | {"hair": "auto"}
NOSE_TIP, CHIN = 30, 8


def array(items, name, width):
    values = np.empty(len(items) * width, np.float32)
    items.foreach_get(name, values)
    return values.reshape(-1, width)


def posed(obj):
    """World positions, after shape keys and modifiers."""
    evaluated = obj.evaluated_get(bpy.context.evaluated_depsgraph_get())
    matrix = np.array(evaluated.matrix_world)
    return array(evaluated.data.vertices, "co", 3) @ matrix[:3, :3].T + matrix[:3, 3]


def summary_of(result):
    return json.loads((result / "result.json").read_text())


def landmark_vertices(result):
    return np.load(result / "head.npz")["landmarks_68"]


def skin_between(head, result, *pairs):
    """For each pair of landmarks, the vertex of the outer skin that lies midway between them, seen from the front."""
    places, marks = posed(head), landmark_vertices(result)
    gaps = [np.hypot(*(places - places[marks[list(pair)]].mean(0))[:, ::2].T) for pair in pairs]
    return [np.where(gap < 0.003, places[:, 1], np.inf).argmin() for gap in gaps]


def project(points, camera, size):
    """Pixels from the top left, by Blender's own camera maths."""
    scene = bpy.context.scene
    scene.render.resolution_x, scene.render.resolution_y = size
    views = np.array([world_to_camera_view(scene, camera, Vector(point))[:2] for point in points])
    return (views * [1, -1] + [0, 1]) * np.array(size)


def weights(obj, group):
    index = obj.vertex_groups[group].index
    return np.array([sum(g.weight for g in vertex.groups if g.group == index) for vertex in obj.data.vertices])


def pixels(image, channel_count=3):
    """(H, W, channel_count), top row first."""
    values = np.empty(len(image.pixels), np.float32)
    image.pixels.foreach_get(values)
    return values.reshape(image.size[1], image.size[0], -1)[::-1, :, :channel_count]


def read_picture(path):
    image = bpy.data.images.load(str(path))
    values = pixels(image)
    bpy.data.images.remove(image)
    return values


def fill(image, values):
    image.pixels.foreach_set(np.dstack([values, np.ones(values.shape[:2])])[::-1].astype(np.float32).ravel())


def write_picture(values, path):
    image = bpy.data.images.new("written", values.shape[1], values.shape[0])
    fill(image, values)
    image.filepath_raw = str(path)
    image.save()
    bpy.data.images.remove(image)
    return path


def write_turned_jpeg(values: np.ndarray, path: Path) -> Path:
    """As a phone saves it: stored sideways, with an EXIF orientation."""
    image = bpy.data.images.new("turned", *values.shape[:2])
    fill(image, np.rot90(values))
    image.filepath_raw, image.file_format = str(path), "JPEG"
    image.save()
    bpy.data.images.remove(image)
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x0112, 3, 1, 6, 0, 0)
    path.write_bytes(b"\xff\xd8\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + path.read_bytes()[2:])
    return path


def shader(material):
    return next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED")


def image_at(socket):
    """The first image upstream."""
    for link in socket.links:
        if link.from_node.type == "TEX_IMAGE":
            return link.from_node.image
        for earlier in link.from_node.inputs:
            if image := image_at(earlier):
                return image
    return None


def base_colour(obj, slot=0):
    return image_at(shader(obj.material_slots[slot].material).inputs["Base Color"])


def seen_map(obj):
    return pixels(obj.material_slots[0].material.node_tree.nodes["OSTeC seen"].image)[..., 0]


def texels(obj, vertices, size):
    """The rows and columns of these vertices, for indexing their texture."""
    _, corners = np.unique(array(obj.data.loops, "vertex_index", 1), return_index=True)  # the face's side of a seam
    uvs = array(obj.data.uv_layers.active.data, "uv", 2)[corners[vertices]] % 1
    return ((1 - uvs[:, 1]) * size).astype(int), (uvs[:, 0] * size).astype(int)


def render(obj, yaw=0, size=96):
    """The object alone under an even white sky, on black."""
    scene = bpy.data.scenes.new("Look")
    scene.camera = bpy.data.objects.new("Look", bpy.data.cameras.new("Look"))
    scene.camera.data.type, scene.camera.data.ortho_scale = "ORTHO", 0.28
    scene.camera.rotation_euler = Euler((np.pi / 2, 0, np.radians(yaw)))
    scene.camera.location = scene.camera.rotation_euler.to_matrix() @ Vector((0, 0, 1))
    scene.collection.objects.link(obj)
    scene.world = bpy.data.worlds.new("Look")
    if scene.world.node_tree is None:  # before Blender 5
        scene.world.use_nodes = True
    scene.world.node_tree.nodes["Background"].inputs["Color"].default_value = (1, 1, 1, 1)
    scene.render.engine, scene.render.resolution_x, scene.render.resolution_y = "CYCLES", size, size
    scene.cycles.samples, scene.cycles.use_denoising, scene.render.film_transparent = 32, False, True
    scene.view_settings.view_transform = "Standard"
    with tempfile.TemporaryDirectory() as folder:
        scene.render.filepath = str(Path(folder, "look.png"))
        bpy.ops.render.render(scene=scene.name, write_still=True)
        values = read_picture(scene.render.filepath)
    bpy.data.scenes.remove(scene)
    return values


def difference(first, second):
    """Mean difference of two renders in 8-bit levels, over the head, with the sampling noise averaged down."""
    first, second = (picture.reshape(32, 3, 32, 3, 3).mean((1, 3)) for picture in (first, second))
    return 255 * np.abs(first - second)[np.minimum(first, second).max(-1) > 0.1].mean()


def remove_views(head):
    """The generator runs once for each view camera, and at the QUICK quality not at all without any."""
    bpy.data.batch_remove(list(head.ostec.views.objects))


def inventory():
    kinds = ("objects", "meshes", "armatures", "cameras", "collections", "materials", "images", "shape_keys")
    return {kind: sorted(block.name for block in getattr(bpy.data, kind)) for kind in kinds}


def activate(obj):
    bpy.ops.object.select_all(action="DESELECT")
    obj.select_set(True)
    bpy.context.view_layer.objects.active = obj
