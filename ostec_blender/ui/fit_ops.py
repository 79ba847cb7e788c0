# mypy: disable-error-code="valid-type"
"""Correcting the fit: pins, mask, choice of face and more photos. Positions are pixels of the upright photo."""

import contextlib
from dataclasses import replace
from typing import ClassVar

import bpy
import numpy as np
from bpy.props import BoolProperty, EnumProperty, FloatProperty, FloatVectorProperty, IntProperty
from bpy.types import Context, PropertyGroup

from .. import session, tasks
from ..client import OstecError
from ..scene import heads, masks, portraits, previews
from ..scene.blocks import alive
from . import viewport
from .base import UNSAVED, Action, Job, TakesPhoto, TakesSettings
from .head_ops import PhotoBrowser

TOOLS = [("PINS", "Pins", "Drag landmarks onto the face"), ("MASK", "Mask", "Paint out what hides the skin")]


def open_shot(context: Context) -> PropertyGroup:
    shot = heads.current_shot(context)
    if min(shot.size) == 0:
        raise OstecError("no_head", "No photo is open for marking.", "Select a head, or use Open for Marking.")
    return shot


def mark_mask(context: Context, dabs: np.ndarray) -> None:
    portraits.add_dabs(open_shot(context), dabs)
    outdate_texture(context)


def outdate_texture(context: Context) -> None:
    if head := heads.current_head(context):
        head.ostec.texture_is_current = False


def request_preview(context: Context, execution_context: str) -> None:
    """Have the engine make the active photo's upright copy, if that is missing and the engine is free."""
    if previews.is_missing(heads.current_shot(context)) and not session.busy() and session.engine_status() == "ready":
        # The operator reports its own error, and the head can be shown without its photo.
        with contextlib.suppress(RuntimeError):
            bpy.ops.ostec.load_preview(execution_context)


class OSTEC_OT_load_preview(Job):
    """Make the upright copy of the active photo again"""

    bl_idname, bl_label = "ostec.load_preview", "Load Photo"
    bl_options: ClassVar[set[str]] = {"INTERNAL"}

    def steps(self, context: Context) -> session.Steps:
        return tasks.load_preview(heads.current_head(context))


class OSTEC_OT_refit(TakesSettings, Job):
    """Fit this head again to its photos and pins. Sculpting, UVs and textures are kept"""

    bl_idname, bl_label = "ostec.refit", "Refit"

    def steps(self, context: Context) -> session.Steps:
        head = heads.require_head(context)
        face = self.face if self.properties.is_property_set("face") else head.ostec.face
        return tasks.refit(head, replace(self.settings(context), face=face))

    def show(self, context: Context) -> None:
        if not session.tool and (head := heads.current_head(context)):
            viewport.look_through(context, head.ostec.shot)


class OSTEC_OT_pin(Action):
    """Pin one of the 68 landmarks to a pixel of the active photo, or free it"""

    bl_idname, bl_label = "ostec.pin", "Pin Landmark"
    landmark: IntProperty(min=0, max=67, options=UNSAVED)
    position: FloatVectorProperty(size=2, options=UNSAVED)
    remove: BoolProperty(options=UNSAVED)

    def act(self, context: Context) -> None:
        portraits.set_pin(open_shot(context), self.landmark, None if self.remove else self.position)


class OSTEC_OT_paint_mask(Action):
    """Keep a disc of the active photo off the skin, force it onto the skin, or leave it to the engine again"""

    bl_idname, bl_label = "ostec.paint_mask", "Paint Mask"
    position: FloatVectorProperty(size=2, options=UNSAVED)
    radius: FloatProperty(default=20, min=0, options=UNSAVED)
    mode: EnumProperty(items=[(mode, mode.title(), "") for mode in masks.MASK_VALUES], options=UNSAVED)

    def act(self, context: Context) -> None:
        mark_mask(context, np.array([[*self.position, self.radius, masks.MASK_VALUES[self.mode]]]))


class OSTEC_OT_clear_marks(Action):
    """Remove all of these from the active photo"""

    bl_idname, bl_label = "ostec.clear_marks", "Clear"
    tool: EnumProperty(items=TOOLS, options=UNSAVED)

    def act(self, context: Context) -> None:
        shot = open_shot(context)
        if self.tool == "PINS":
            shot.pins.clear()
        else:
            portraits.clear_mask(shot)
        outdate_texture(context)


class OSTEC_OT_open_photo(TakesPhoto, Job):
    """Mark a portrait that has no head yet, as when no face was found in it"""

    bl_idname, bl_label = "ostec.open_photo", "Open for Marking"
    tool: EnumProperty(items=TOOLS, options=UNSAVED)

    def steps(self, context: Context) -> session.Steps:
        return tasks.open_draft(self.photo(context))

    def show(self, context: Context) -> None:
        if bpy.ops.ostec.mark.poll():
            bpy.ops.ostec.mark("INVOKE_DEFAULT", tool=self.tool)


class OSTEC_OT_add_photo(PhotoBrowser, TakesPhoto, Job):
    """Add another photo of the same person. After a refit, what it sees replaces invented skin"""

    bl_idname, bl_label = "ostec.add_photo", "Add Photo"

    def steps(self, context: Context) -> session.Steps:
        return tasks.add_photo(heads.require_head(context), self.photo(context))


class OSTEC_OT_remove_photo(Action):
    """Remove the active photo, with its camera, from this head"""

    bl_idname, bl_label = "ostec.remove_photo", "Remove Photo"

    def act(self, context: Context) -> None:
        record = heads.require_head(context).ostec
        if len(record.shots) == 1:
            raise OstecError("last_photo", "A head needs one photo.", "Add another before you remove this one.")
        if alive(record.shot.camera):
            bpy.data.objects.remove(record.shot.camera)
        record.shots.remove(min(record.shot_index, len(record.shots) - 1))
        record.shot_index, record.texture_is_current = 0, False


class OSTEC_OT_look(Action):
    """Show the head over the active photo"""

    bl_idname, bl_label = "ostec.look", "Look Through Photo"
    render: BoolProperty(description="Also give the scene the photo's camera and resolution", options=UNSAVED)

    @classmethod
    def description(cls, context: Context, properties: PropertyGroup) -> str:
        return "Give the scene the photo's camera and resolution" if properties.render else cls.__doc__ or ""

    def act(self, context: Context) -> None:
        head = heads.require_head(context)
        if not alive(head.ostec.shot.camera):
            raise OstecError("no_camera", "This photo has no camera yet.", "Press Refit.")
        if self.render:
            heads.render_as_photo(head.ostec.shot)
        heads.hang_photos(head)
        viewport.look_through(context, head.ostec.shot)
        request_preview(context, "INVOKE_DEFAULT" if self.by_hand else "EXEC_DEFAULT")


CLASSES = (
    OSTEC_OT_load_preview,
    OSTEC_OT_refit,
    OSTEC_OT_pin,
    OSTEC_OT_paint_mask,
    OSTEC_OT_clear_marks,
    OSTEC_OT_open_photo,
    OSTEC_OT_add_photo,
    OSTEC_OT_remove_photo,
    OSTEC_OT_look,
)
