# mypy: disable-error-code="valid-type"
"""Texturing the scene as it is now."""

from math import cos, radians, sin

import bpy
from bpy.props import FloatProperty, StringProperty
from bpy.types import Context
from mathutils import Vector

from .. import session, tasks
from ..client import OstecError, Settings
from ..scene import cameras, heads
from ..scene.blocks import object_mode, select_only
from ..scene.fit_space import estimate_world_matrix
from ..scene.transforms import invert
from . import viewport
from .base import UNSAVED, Action, Job, TakesPhoto, TakesSettings

REGION = "Redo"


class Textures(TakesSettings, Job):
    def show(self, context: Context) -> None:
        viewport.show_textures(context)

    def another_seed(self, context: Context) -> Settings:
        return self.reseeded(context, heads.require_head(context).ostec.redos + 1)


class OSTEC_OT_complete_texture(Textures):
    """Texture the mesh as it is now, on its active UV map, from the photos and the view cameras that are there"""

    bl_idname, bl_label = "ostec.complete_texture", "Generate Texture"

    def steps(self, context: Context) -> session.Steps:
        return tasks.texture(heads.require_head(context), self.settings(context))

    def show(self, context: Context) -> None:
        super().show(context)
        area = viewport.area_of(context, "VIEW_3D")
        if area is not None and area.spaces.active.use_local_camera:  # the photo would cover the texture
            area.spaces.active.region_3d.view_perspective = "PERSP"
            if head := heads.current_head(context):
                viewport.show_head(context, head)


class OSTEC_OT_redo_view(Textures):
    """Fill again, with another seed, what the selected view camera rules. The rest is kept, your paint included"""

    bl_idname, bl_label = "ostec.redo_view", "Regenerate View"
    view: StringProperty(description="The view camera's name, if not the active object", options=UNSAVED)

    def steps(self, context: Context) -> session.Steps:
        head = heads.require_head(context)
        view = bpy.data.objects.get(self.view) if self.view else context.view_layer.objects.active
        if view not in cameras.view_cameras(head):
            raise OstecError("no_view", "No view camera is selected.", "Select one in the head's Views collection.")
        return tasks.redo(head, self.another_seed(context), view, "")


class OSTEC_OT_paint_region(Action):
    """Paint the region that Regenerate Region fills again, as the weights of a vertex group"""

    bl_idname, bl_label = "ostec.paint_region", "Paint Region"

    def act(self, context: Context) -> None:
        surface = heads.surface_of(heads.require_head(context))
        if not surface.visible_get():
            raise OstecError("hidden", f"{surface.name!r} is hidden.", "Show it in the Outliner.")
        object_mode()
        select_only(surface)
        groups = surface.vertex_groups
        groups.active_index = (groups.get(REGION) or groups.new(name=REGION)).index
        bpy.ops.object.mode_set(mode="WEIGHT_PAINT")


class OSTEC_OT_redo_region(Textures):
    """Fill the painted region again with another seed. The rest is kept, your paint included"""

    bl_idname, bl_label = "ostec.redo_region", "Regenerate Region"
    group: StringProperty(description="The vertex group", default=REGION, options=UNSAVED)

    def steps(self, context: Context) -> session.Steps:
        return tasks.redo(heads.require_head(context), self.another_seed(context), None, self.group or REGION)


class OSTEC_OT_add_view(Action):
    """Add a view camera that looks at the head from where you do"""

    bl_idname, bl_label = "ostec.add_view", "Add View"
    yaw: FloatProperty(description="Degrees that the nose turns to the picture's right", options=UNSAVED)
    pitch: FloatProperty(description="Degrees that the nose lifts", options=UNSAVED)

    def act(self, context: Context) -> None:
        head, area = heads.require_head(context), viewport.area_of(context, "VIEW_3D")
        yaw, pitch = radians(self.yaw), radians(self.pitch)
        direction = Vector((-sin(yaw) * cos(pitch), -cos(yaw) * cos(pitch), -sin(pitch)))
        if self.by_hand and area is not None:
            turn = area.spaces.active.region_3d.view_rotation
            direction = Vector(invert(estimate_world_matrix(head))[:3, :3] @ turn.to_matrix().col[2])
        cameras.add_view(head, cameras.orbit_view(direction))
        head.ostec.texture_is_current = False


class OSTEC_OT_transfer(Textures):
    """Bake the head's textures, your paint included, onto your own mesh, or without one onto the active UV map"""

    bl_idname, bl_label = "ostec.transfer", "Transfer Textures"
    target: StringProperty(description="The name of a mesh that is lined up with the head", options=UNSAVED)

    def steps(self, context: Context) -> session.Steps:
        head = heads.require_head(context)
        target = context.scene.objects.get(self.target) if self.target else heads.surface_of(head)
        if target is None or target.type != "MESH":
            raise OstecError("bad_mesh", f"The scene has no mesh {self.target!r}.", "Name a mesh object.")
        return tasks.transfer(head, target, self.settings(context).size)


class OSTEC_OT_frontalize(TakesPhoto, TakesSettings, Job):
    """Make a picture of the person facing the camera"""

    bl_idname, bl_label = "ostec.frontalize", "Frontalize"

    def steps(self, context: Context) -> session.Steps:
        head = None if self.filepath or self.image else heads.current_head(context)
        return tasks.frontalize(head or self.photo(context), self.settings(context))

    def show(self, context: Context) -> None:
        viewport.show_image(context, context.scene.ostec.frontal)


CLASSES = (
    OSTEC_OT_complete_texture,
    OSTEC_OT_redo_view,
    OSTEC_OT_paint_region,
    OSTEC_OT_redo_region,
    OSTEC_OT_add_view,
    OSTEC_OT_transfer,
    OSTEC_OT_frontalize,
)
