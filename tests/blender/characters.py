"""Small rigged bodies and capture files, and measurements of a head on a body."""

from pathlib import Path

import bmesh
import bpy
import numpy as np
from bpy.types import Object
from mathutils import Matrix, Vector
from mathutils.bvhtree import BVHTree

from tests.blender import helpers as h

# The names of the root, the neck, the head and the two arms.
SKELETONS = {
    "mixamo": tuple(f"mixamorig:{name}" for name in ("Hips", "Neck", "Head", "LeftArm", "RightArm")),
    "rigify": ("DEF-spine", "DEF-spine.004", "DEF-spine.006", "DEF-upper_arm.L", "DEF-upper_arm.R"),
    "unreal": ("pelvis", "neck_01", "head", "upperarm_l", "upperarm_r"),
}
BONES = ((0, 0, 1.0), (0, 0, 1.48), (0, 0, 1.6), (0.2, 0, 1.42), (-0.2, 0, 1.42))
# The height and the radius of each ring of the body, from the ground to the crown.
PROFILE = [(0, 0.1), (1.2, 0.15), (1.4, 0.17), (1.46, 0.1), (1.48, 0.062), (1.5, 0.055), (1.53, 0.053), (1.56, 0.055)]
PROFILE += [(1.58, 0.07), (1.62, 0.085), (1.66, 0.09), (1.7, 0.085), (1.74, 0.06), (1.76, 0.01)]
SIDE_COUNT = 20
SKIN, CLOTH = (0.45, 0.3, 0.22), (0.1, 0.2, 0.7)  # sRGB
CHANNELS = ("EyeBlinkLeft", "EyeLookOutLeft", "JawOpen", "HeadYaw", "HeadPitch", "HeadRoll", "LeftEyeYaw")


def link(name: str, data: bpy.types.ID | None) -> Object:
    obj = bpy.data.objects.new(name, data)
    bpy.context.scene.collection.objects.link(obj)
    return obj


def make_armature(skeleton: str, matrix: Matrix) -> Object:
    armature, names = link("Skeleton", bpy.data.armatures.new("Skeleton")), SKELETONS[skeleton]
    h.activate(armature)
    bpy.ops.object.mode_set(mode="EDIT")
    bones = armature.data.edit_bones
    for name, start, parent in zip(names, BONES, (None, 0, 1, 0, 0), strict=True):
        bone = bones.new(name)
        # Unreal's bones do not point along the limbs.
        direction = Vector((0.1, 0, 0) if skeleton == "unreal" else (0, 0, 0.1))
        bone.head, bone.tail = matrix @ Vector(start), matrix @ (Vector(start) + direction)
        bone.parent = None if parent is None else bones[names[parent]]
    if skeleton == "mixamo":
        eye = bones.new("mixamorig:LeftEye")
        eye.head, eye.tail = matrix @ Vector((0.04, -0.06, 1.68)), matrix @ Vector((0.04, -0.06, 1.7))
        eye.parent = bones[names[2]]
    bpy.ops.object.mode_set(mode="OBJECT")
    return armature


def make_body(skeleton: str, scale: float = 1, ring_count: int = len(PROFILE)) -> tuple[Object, Object]:
    """A mannequin with a shirt and a loose eye, and its armature. Unreal's is modeled with Y up, under a rotation."""
    matrix = Matrix.Scale(scale, 4) @ Matrix.Rotation(-np.pi / 2 * (skeleton == "unreal"), 4, "X")
    armature, angles = make_armature(skeleton, matrix), np.arange(SIDE_COUNT) * 2 * np.pi / SIDE_COUNT
    points = [(radius * np.cos(a), radius * np.sin(a), z) for z, radius in PROFILE[:ring_count] for a in angles]
    corners = [(ring * SIDE_COUNT, side) for ring in range(ring_count - 1) for side in range(SIDE_COUNT)]
    quads = [
        [start + row + (side + step) % SIDE_COUNT for row, step in ((0, 0), (0, 1), (SIDE_COUNT, 1), (SIDE_COUNT, 0))]
        for start, side in corners
    ]
    body = add_skinned_mesh("Body", points, quads, armature, SKELETONS[skeleton], matrix)
    uvs = [(0.5, points[loop.vertex_index][2] / 2) for loop in body.data.loops]
    body.data.uv_layers.new().data.foreach_set("uv", np.ravel(uvs))
    body.data.materials.append(make_material(np.where(np.arange(64)[:, None, None] < 20, SKIN, CLOTH).repeat(4, 1)))
    eye_points = [(0.04, -0.09, 1.68), (0.05, -0.09, 1.68), (0.04, -0.09, 1.69)]
    add_skinned_mesh("Old Eye", eye_points, [(0, 1, 2)], armature, SKELETONS[skeleton], matrix)
    armature.matrix_world = Matrix.Translation((scale, 0, 0)) @ matrix.to_quaternion().inverted().to_matrix().to_4x4()
    return body, armature


def add_skinned_mesh(name, points, polygons, armature, bone_names, matrix) -> Object:
    obj = link(name, bpy.data.meshes.new(name))
    obj.data.from_pydata([matrix @ Vector(point) for point in points], [], polygons, shade_flat=False)
    for bone, weights in zip(bone_names, np.eye(3), strict=False):
        group = obj.vertex_groups.new(name=bone)
        for index, point in enumerate(points):
            group.add([index], np.interp(point[2], (1.44, 1.51, 1.58), weights), "REPLACE")
    obj.parent, obj.modifiers.new("Armature", "ARMATURE").object = armature, armature
    return obj


def make_material(pixels: np.ndarray) -> bpy.types.Material:
    material, image = bpy.data.materials.new("Outfit"), bpy.data.images.new("Outfit", *pixels.shape[1::-1])
    if material.node_tree is None:  # before Blender 5
        material.use_nodes = True
    h.fill(image, pixels)
    node = material.node_tree.nodes.new("ShaderNodeTexImage")
    node.image = image
    material.node_tree.links.new(node.outputs["Color"], h.shader(material).inputs["Base Color"])
    return material


def make_other_topology(head: Object) -> Object:
    """Another face with a third of the triangles and one UV tile, in decimeters, with Y up, away from the origin."""
    mesh, editable = bpy.data.meshes.new("Own"), bmesh.new()
    editable.from_mesh(head.data)
    is_inner = np.any([h.weights(head, name) > 0.5 for name in ("mouth", "teeth", "eye_right")], 0)
    bmesh.ops.delete(editable, geom=[vertex for vertex in editable.verts if is_inner[vertex.index]])
    editable.to_mesh(mesh)
    points = h.array(mesh.vertices, "co", 3)
    points = points * (1.08, 1, 0.95) + 0.003 * np.sin(25 * points[:, [2, 2, 1]]) * (0, 1, 1)
    mesh.vertices.foreach_set("co", (10 * points[:, [0, 2, 1]] * (1, 1, -1) + (3, 7, 0)).ravel())
    mesh.uv_layers[0].data.foreach_set("uv", (h.array(mesh.uv_layers[0].data, "uv", 2) / (6, 1)).ravel())
    mesh.polygons.foreach_set("material_index", np.zeros(len(mesh.polygons), np.int32))
    obj = link("Own", mesh)
    obj.modifiers.new("Decimate", "DECIMATE").ratio = 0.3
    obj.data = bpy.data.meshes.new_from_object(obj.evaluated_get(bpy.context.evaluated_depsgraph_get()))
    obj.modifiers.clear()
    obj.vertex_groups.clear()
    return obj


def turn_bone(armature: Object, name: str, axis: str, degrees: float) -> None:
    """Rotate the bone about a world axis through its head."""
    bpy.context.view_layer.update()
    bone = armature.pose.bones[name]
    world = armature.matrix_world @ bone.matrix
    pivot = Matrix.Translation(world.translation)
    turn = pivot @ Matrix.Rotation(np.radians(degrees), 4, axis) @ pivot.inverted()
    bone.matrix = armature.matrix_world.inverted() @ turn @ world


def get_evaluated_mesh(obj: Object) -> bpy.types.Mesh:
    return obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).data


def measure_distances(obj: Object, points: np.ndarray) -> np.ndarray:
    """From (N, 3) world `points` to the object's surface."""
    polygons = [polygon.vertices[:] for polygon in get_evaluated_mesh(obj).polygons]
    tree = BVHTree.FromPolygons(h.posed(obj).tolist(), polygons)
    return np.array([tree.find_nearest(point)[3] for point in points.tolist()])


def find_seam(body: Object) -> list[int]:
    """The vertices that the mask has cut into the evaluated body."""
    group, vertices = body.vertex_groups["Hide Old Head"].index, get_evaluated_mesh(body).vertices
    return [v.index for v in vertices if any(g.group == group and abs(g.weight - 0.5) < 1e-5 for g in v.groups)]


def measure_gap(head: Object, body: Object) -> float:
    return measure_distances(head, h.posed(body)[find_seam(body)]).max()


def measure_seam_angle(head: Object, body: Object) -> float:
    """The greatest angle in degrees between the normals of the two meshes, at the vertices that they share."""
    seam, normals = find_seam(body), []
    for mesh, obj in ((get_evaluated_mesh(obj), obj) for obj in (head, body)):
        corners = np.unique(h.array(mesh.loops, "vertex_index", 1), return_index=True)[1]
        normals.append(
            h.array(mesh.corner_normals, "vector", 3)[corners]
            @ np.array(obj.matrix_world.to_quaternion().to_matrix()).T
        )
    distances = np.linalg.norm(h.posed(head) - h.posed(body)[seam, None], axis=2)
    is_shared = distances.min(1) < 1e-4
    assert is_shared.mean() > 0.5
    cosines = np.sum(normals[0][distances.argmin(1)] * normals[1][seam], 1)[is_shared]
    return np.degrees(np.arccos(cosines.clip(-1, 1))).max()


def make_capture_rows() -> list[list[str]]:
    """One second at 30 samples a second, with a timecode that counts 60, as the app writes it."""
    rows = [["Timecode", "BlendShapeCount", *CHANNELS]]
    for index in range(31):
        ramp, (second, frame) = index / 30, divmod(31 + 2 * index, 60)
        values = (1 - ramp, 0.4 * ramp, 0.8 * ramp, -0.5 * ramp, 0, 0, 0.3 * ramp)
        rows.append([f"13:13:{4 + second:02}:{frame:02}.652", "61", *(f"{value:.10f}" for value in values)])
    return rows


def write_capture(path: Path, rows: list[list[str]] | None = None) -> str:
    path.write_text("".join(",".join(row) + "\n" for row in rows or make_capture_rows()))
    return str(path)
