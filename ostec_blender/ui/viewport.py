"""Bringing results into view."""

import bpy
from bpy.types import Area, Context, Image, Object, PropertyGroup
from mathutils import Euler, Vector

from ..scene import cameras
from ..scene.blocks import alive, is_head
from ..scene.fit_space import estimate_world_matrix
from ..scene.transforms import get_scale, invert, to_matrix


def area_of(context: Context, kind: str) -> Area | None:
    """The editor that the button was pressed in, or else the largest of this kind."""
    if context.area is not None and context.area.type == kind:
        return context.area
    areas = [area for area in context.screen.areas if area.type == kind] if context.screen else []
    return max(areas, key=lambda area: area.width * area.height, default=None)


def show_textures(context: Context) -> None:
    area = area_of(context, "VIEW_3D")
    if area is not None and area.spaces.active.shading.type in ("WIREFRAME", "SOLID"):
        area.spaces.active.shading.type = "MATERIAL"


def show_head(context: Context, head: Object) -> None:
    context.view_layer.update()
    hide_overlapping(context, head)
    area = area_of(context, "VIEW_3D")
    if area is not None:
        view, world_matrix = area.spaces.active.region_3d, estimate_world_matrix(head)
        view.view_perspective, view.view_distance = "PERSP", 0.55 * get_scale(world_matrix)
        view.view_location = to_matrix(world_matrix) @ Vector((0, -0.02, 0))
        view.view_rotation = to_matrix(world_matrix).to_quaternion() @ Euler((1.52, 0, 0.35)).to_quaternion()
        show_textures(context)


def hide_overlapping(context: Context, head: Object) -> None:
    """Close the Outliner's eye on earlier heads that stand in this one's place, and on Blender's start-up cube."""
    cube = context.view_layer.objects.get("Cube")
    if cube and cube.type == "MESH" and len(cube.data.vertices) == 8 and cube.matrix_world.is_identity:
        cube.hide_set(True)
    fit_from_world = invert(estimate_world_matrix(head))
    for layer in context.view_layer.layer_collection.children:
        others = [obj for obj in layer.collection.objects if is_head(obj) and obj != head]
        ours = len(others) == 1 and layer.collection.name == others[0].name
        if ours and Vector((fit_from_world @ estimate_world_matrix(others[0]))[:3, 3]).length < 0.1:
            layer.hide_viewport = True


def look_through(context: Context, shot: PropertyGroup) -> None:
    """The viewport gets a camera of its own, so the scene's camera and resolution stay as they are."""
    area = area_of(context, "VIEW_3D")
    if area is None or not alive(shot.camera):
        return
    cameras.hang_photo(shot.camera, shot.upright or shot.photo, shot.size)
    space, region = area.spaces.active, main_region(area)
    if (space.camera, space.region_3d.view_perspective) != (shot.camera, "CAMERA"):
        space.use_local_camera, space.camera = True, shot.camera
        space.region_3d.view_perspective = "CAMERA"
        bars = {bar.type: bar.width * bpy.context.preferences.system.use_region_overlap for bar in area.regions}
        free = max(region.width - bars["TOOLS"] - bars["UI"], region.width / 3)
        # Blender draws the frame's longer side as (zoom / 100 + sqrt(1/2))^2 of the region's longer side.
        fill = 0.95 * min(free / shot.size[0], region.height / shot.size[1])
        share = fill * max(shot.size) / max(region.width, region.height)
        space.region_3d.view_camera_zoom = 100 * (share**0.5 - 0.5**0.5)
        space.region_3d.view_camera_offset = (bars["UI"] - bars["TOOLS"]) / (4 * share * region.width), 0


def main_region(area: Area) -> bpy.types.Region:
    return next(region for region in area.regions if region.type == "WINDOW")


def show_image(context: Context, image: Image) -> None:
    """Show it in an Image Editor, opening a window if the screen has none."""
    area = area_of(context, "IMAGE_EDITOR")
    if area is None:
        bpy.ops.wm.window_new()
        area = context.window_manager.windows[-1].screen.areas[0]
        area.ui_type = "IMAGE_EDITOR"
    area.spaces.active.image = image
