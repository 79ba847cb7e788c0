"""Putting a head on a rigged body. Every change can be taken back by `detach_head`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Object

from ..client import protocol
from . import binding, bodies, colors, materials, neck
from .blocks import make_single_user
from .body_materials import ORIGINAL, get_original
from .character import get_armature, list_bound_meshes, list_other_heads
from .fit_space import estimate_fit_matrix, read_basis
from .hair.surface import find_surface_points
from .images import pack_texture, retire, texture_files
from .model_shape import find_nearest_indices
from .reading import topology
from .spaces import blender_from_head, head_from_blender, read
from .transforms import get_scale, get_world_matrix, invert, transform_points
from .weights import read_weights

MASK_RAMP = 0.1  # meters over which the mask's weights rise from 0 to 1, which is more than an edge of a neck
PIN_LEVEL = 0.6  # of the way up the neck, at which shape keys have their full effect
NORMAL_LEVEL, NORMAL_DISTANCE = 0.3, 0.025  # the same, and meters, over which renders take the body's normals
MIN_BONE_WEIGHT = 1e-3


def write_head(head: Object, directory: Path, bake_colors: bool) -> protocol.TexturedMesh:
    """Save the basis in head space, with the textures as they are without a neck blend.

    `bake_colors` writes the chosen skin tone into the files.
    """
    vertices = transform_points(invert(estimate_fit_matrix(head)), read_basis(head.data))
    arrays = topology(head.data, materials.textured_uv_map(head))
    np.savez(directory / "head.npz", vertices=head_from_blender(vertices), **arrays)
    nodes = [node for slot in head.material_slots for _, node in materials.texture_nodes(slot.material)]
    images = [node.image for node in nodes]
    try:
        for node in nodes:
            node.image = get_original(node.image)
        tiles = materials.write_tiles(head, directory)
        if bake_colors:
            colors.show_colors(head)
            colors.bake_tiles(head, tiles)
        return {"mesh": directory / "head.npz", "textures": tiles}
    finally:
        for node, image in zip(nodes, images, strict=True):
            node.image = image
        colors.show_colors(head)


def join_head(
    head: Object, armature: Object, meshes: Sequence[Object], body: bodies.BodyFiles, arrays: Mapping
) -> None:
    """Hide the old head, and bind `head`, which is in place, with its neck on the body's. `arrays` are the engine's."""
    make_single_user(head)
    local_from_fit = estimate_fit_matrix(head)
    world_from_fit = get_world_matrix(head) @ local_from_fit
    origin, normal = (blender_from_head(arrays[name]) for name in ("plane_origin", "plane_normal"))
    for obj, vertices, is_hidden in zip(meshes, body.vertices, body.split_by_mesh(arrays["is_hidden"]), strict=True):
        fit_from_local, basis = invert(world_from_fit) @ get_world_matrix(obj), read_basis(obj.data)
        # The mask's weights are on the vertices before the modifiers, and the engine saw those after them.
        own_vertices = vertices if len(basis) == len(vertices) else basis
        heights, own_heights = (
            (transform_points(fit_from_local, v) - origin) @ normal for v in (vertices, own_vertices)
        )
        nearest = find_nearest_indices(vertices, own_vertices)
        is_by_plane, ramp = ((heights > 0) == is_hidden)[nearest], (0.5 + own_heights / MASK_RAMP).clip(0, 1)
        bodies.hide_old_head(obj, np.where(is_by_plane, ramp, is_hidden[nearest]), smooth=True)
    bodies.hide_rigid_parts(armature)

    loop, levels = arrays["loop"], arrays["levels"]
    joined = transform_points(local_from_fit, blender_from_head(arrays["vertices"]))
    cut = [obj for obj in meshes if bodies.OLD_HEAD in obj.modifiers]
    positions, normals, loop_weights = sample_seam(head, cut, joined[loop])
    # The weights fall from the seam on, so that the neck twists on both sides of it.
    spread = arrays["loop_weights"] * ((1 - levels) ** 2 * (1 + levels))[:, None]
    joined += spread @ (positions - joined[loop])  # Blender cuts a bent quad along another line than the engine
    deform_names = {bone.name for bone in armature.data.bones if bone.use_deform}
    weights = {name: row for name, row in loop_weights.items() if name in deform_names and row.max() > MIN_BONE_WEIGHT}
    total = np.sum([np.full(len(loop), 1e-9), *weights.values()], 0)
    neck.add_modifiers(head, joined, fade_out(levels / PIN_LEVEL), arrays["is_removed"])
    neck.set_seam_normals(head, joined, loop, normals)
    skin = next(obj for obj, mask in zip(meshes, body.split_by_mesh(arrays["is_seam"]), strict=True) if mask.any())
    distance = NORMAL_DISTANCE * get_scale(local_from_fit)
    neck.add_normal_transfer(head, skin, fade_out(levels / NORMAL_LEVEL), distance)
    binding.bind_head(head, armature, {name: spread @ (row / total) for name, row in weights.items()})


def fade_out(values: np.ndarray) -> np.ndarray:
    """The smoothstep that falls from 1 at 0 to 0 at 1."""
    values = values.clip(0, 1)
    return 1 - values * values * (3 - 2 * values)


def sample_seam(
    head: Object, meshes: Sequence[Object], points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """The positions, normals and weights of the masked `meshes` nearest to (R, 3) `points`, in the head's space."""
    positions, normals, distances = points.copy(), np.zeros_like(points), np.full(len(points), np.inf)
    weights: dict[str, np.ndarray] = {}
    for obj in meshes:
        matrix = invert(get_world_matrix(head)) @ get_world_matrix(obj)
        with bodies.evaluate_at_rest(obj, masked=True) as mesh:
            if not mesh.polygons:
                continue
            vertices = transform_points(matrix, read(mesh.vertices, "co", 3))
            found = find_surface_points(mesh, vertices, points)
            nearest = found.interpolate_vertices(vertices)
            is_nearer = np.linalg.norm(nearest - points, axis=1) < distances
            positions[is_nearer], distances[is_nearer] = (
                nearest[is_nearer],
                np.linalg.norm(nearest - points, axis=1)[is_nearer],
            )
            corner_normals = read(mesh.corner_normals, "vector", 3) @ invert(matrix)[:3, :3]
            normals[is_nearer] = found.interpolate_corners(corner_normals)[is_nearer]
            weights = {name: row * ~is_nearer for name, row in weights.items()}
            for name, row in read_weights(obj, mesh).items():
                weights[name] = weights.get(name, 0) + found.interpolate_vertices(row[:, None])[:, 0] * is_nearer
    return positions, normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30), weights


def blend_textures(head: Object, tiles: Sequence[protocol.Tile]) -> None:
    """Show the maps with the neck blend. Each new image keeps the one that it replaces."""
    for index in {tile["material"] for tile in tiles}:
        for kind, node in materials.texture_nodes(materials.own_material(head, index)):
            files = {t["tile"]: Path(t["maps"][kind]) for t in tiles if t["material"] == index and kind in t["maps"]}
            if files:
                if node.image.source == "TILED":  # the engine returns only the tiles that show the neck
                    files = texture_files(node.image, next(iter(files.values())).parent, f"unblended_{kind}") | files
                image = pack_texture(f"{node.image.name} on body", files, kind == "color")
                image[ORIGINAL], node.image = node.image, image
    colors.show_colors(head)


def restore_textures(head: Object) -> None:
    for slot in head.material_slots:
        for _, node in materials.texture_nodes(slot.material):
            if (blended := node.image).get(ORIGINAL):
                node.image = blended.pop(ORIGINAL)
                retire(blended)
    colors.show_colors(head)


def detach_head(head: Object) -> None:
    """Put the head back on its own rig, where it stands, and give the body its old head again."""
    if not binding.is_bound(head):
        return
    armature = get_armature(head)
    for obj in list_bound_meshes(armature) if armature and not list_other_heads(head) else ():
        bodies.restore_mesh(obj)
    neck.remove_join(head)
    restore_textures(head)
    binding.unbind_head(head)
    bpy.context.view_layer.update()
