# mypy: disable-error-code="valid-type"
"""The tool with which the artist drags pins and paints the mask. Each finished drag is one undo step."""

import json
from typing import ClassVar

import bpy
import numpy as np
from bpy.props import EnumProperty
from bpy.types import Area, Context, Event, Operator

from .. import session
from ..scene import duplicates, heads, masks, portraits
from ..scene.blocks import alive
from . import overlay, viewport
from .base import UNSAVED, redraw
from .fit_ops import TOOLS, mark_mask, request_preview

HELP = {
    "PINS": "Drag a point onto the face  |  Right click: free a pin  |  Esc: done",
    "MASK": "Paint: keep off the skin  |  Shift: force onto it  |  Ctrl: erase  |  [ ]: brush size  |  Esc: done",
}
FOLLOW_SECONDS = 0.1  # between checks for another photo, and for a refit that had to wait
REACH = 14  # how near a click must be to a point, in pixels of the interface
SPACES = (bpy.types.SpaceView3D, bpy.types.SpaceImageEditor)


class OSTEC_OT_mark(Operator):
    bl_idname, bl_label = "ostec.mark", "Mark Photo"
    tool: EnumProperty(items=TOOLS, options=UNSAVED)
    _handlers: ClassVar[list[tuple[bpy.types.Space, object]]] = []  # empty unless the tool is running

    @classmethod
    def description(cls, context: Context, properties: bpy.types.OperatorProperties) -> str:
        return next(text for tool, _, text in TOOLS if tool == properties.tool)

    @classmethod
    def poll(cls, context: Context) -> bool:
        return context.area is not None and context.area.type in ("VIEW_3D", "IMAGE_EDITOR")

    def invoke(self, context: Context, event: Event) -> set[str]:
        session.tool = "" if session.tool == self.tool else self.tool
        if self._handlers or not session.tool:  # the running tool follows the switch
            return {"CANCELLED"}
        if head := heads.current_head(context):
            duplicates.separate_cameras(head)
        self._editor, self._area = context.area.ui_type, context.area.as_pointer()
        self._shown: tuple[object, ...] = ()
        self._dragged: dict[int, np.ndarray] = {}
        self._stroke: list[list[float]] = []
        self._mouse, self._radius, self._refit = np.zeros(2), 30.0, False
        self._mask, self._masked = np.zeros((1, 1), np.uint8), (b"", "", (0, 0))
        self._handlers.extend((s, s.draw_handler_add(self.paint, (), "WINDOW", "POST_PIXEL")) for s in SPACES)
        self._timer = context.window_manager.event_timer_add(FOLLOW_SECONDS, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def area(self, context: Context) -> Area | None:
        return next((area for area in context.screen.areas if area.as_pointer() == self._area), None)

    def follow(self, context: Context, area: Area) -> None:
        """Show the active photo: through its camera if it has one, and else in the Image Editor."""
        shot = heads.current_shot(context)
        image, through = shot.upright or shot.photo, self._editor == "VIEW_3D" and bool(alive(shot.camera))
        shown = (session.tool, through, image and image.name)
        if shown == self._shown:
            return
        self._shown = shown
        context.workspace.status_text_set(HELP[session.tool])
        request_preview(context, "INVOKE_DEFAULT")
        if through:
            area.ui_type = "VIEW_3D"
            viewport.look_through(context, shot)
        else:
            area.ui_type = "IMAGE_EDITOR"
            area.spaces.active.image = image
            with context.temp_override(area=area, region=viewport.main_region(area)):
                bpy.ops.image.view_all(fit_view=True)
        area.tag_redraw()

    def modal(self, context: Context, event: Event) -> set[str]:
        outcome = {"CANCELLED"}  # after an exception Blender ends the operator without calling `cancel`
        try:
            outcome = self.handle(context, event)
        finally:
            if outcome == {"CANCELLED"}:
                self.cancel(context)
        return outcome

    def handle(self, context: Context, event: Event) -> set[str]:
        area, pressed = self.area(context), event.type if event.value == "PRESS" else ""
        if area is None or not session.tool or pressed in ("ESC", "RET") or min(heads.current_shot(context).size) == 0:
            return {"CANCELLED"}
        if event.type == "TIMER":
            self.follow(context, area)
            self.refit_when_free(context)
            return {"PASS_THROUGH"}
        place, region = overlay.Placement.of(area, heads.current_shot(context)), viewport.main_region(area)
        if place is None or not (self._dragged or self._stroke or over_photo(area, event)):
            return {"PASS_THROUGH"}
        self._mouse = np.array([event.mouse_x - region.x, event.mouse_y - region.y], float)
        used = (self.pin if session.tool == "PINS" else self.brush)(context, event, place)
        self.refit_when_free(context)
        if used or session.tool == "MASK":
            area.tag_redraw()
        return {"RUNNING_MODAL"} if used else {"PASS_THROUGH"}

    def refit_when_free(self, context: Context) -> None:
        if self._refit and not session.busy() and not self._dragged:
            self._refit = False
            if (head := heads.current_head(context)) and alive(head.ostec.shot.camera):
                bpy.ops.ostec.refit("INVOKE_DEFAULT", True)

    def pin(self, context: Context, event: Event, place: overlay.Placement) -> bool:
        pixel, shot = place.photo_from_region(self._mouse), heads.current_shot(context)
        if self._dragged:
            (index,) = self._dragged
            self._dragged[index] = pixel
            if event.type == "LEFTMOUSE" and event.value == "RELEASE":
                self._dragged, self._refit = {}, True
                bpy.ops.ostec.pin("EXEC_DEFAULT", True, landmark=index, position=pixel)
            return True
        if event.type not in ("LEFTMOUSE", "RIGHTMOUSE") or event.alt:  # Alt stands in for the middle button
            return False
        points = overlay.handles(shot) if event.type == "LEFTMOUSE" else portraits.pins_of(shot)
        gaps = {index: np.hypot(*place.region_from_photo(point) - self._mouse) for index, point in points.items()}
        if event.value == "PRESS" and min(gaps.values(), default=np.inf) < REACH * context.preferences.system.ui_scale:
            index = min(gaps, key=gaps.__getitem__)
            if event.type == "LEFTMOUSE":
                self._dragged = {index: pixel}
            else:
                bpy.ops.ostec.pin("EXEC_DEFAULT", True, landmark=index, remove=True)
                self._refit = True
        return True

    def brush(self, context: Context, event: Event, place: overlay.Placement) -> bool:
        if event.type in ("LEFT_BRACKET", "RIGHT_BRACKET") and event.value == "PRESS":
            self._radius = float(np.clip(self._radius * (0.8 if event.type == "LEFT_BRACKET" else 1.25), 3, 300))
            return True
        if not (self._stroke or (event.type == "LEFTMOUSE" and event.value == "PRESS" and not event.alt)):
            return False
        pixel, radius = place.photo_from_region(self._mouse), self._radius / abs(place.scale[0])
        value = masks.MASK_VALUES["ERASE" if event.ctrl else "INCLUDE" if event.shift else "EXCLUDE"]
        last = np.array(self._stroke[-1][:2]) if self._stroke else pixel
        steps = int(np.hypot(*pixel - last) / (radius / 3)) if self._stroke else 1
        dabs = [[*point, radius, value] for point in np.linspace(last, pixel, steps + 1)[1:]]
        self._stroke += dabs
        masks.paint(self._mask, np.array(dabs), heads.current_shot(context).size)
        if event.type == "LEFTMOUSE" and event.value == "RELEASE":
            mark_mask(context, np.array(self._stroke))
            self._stroke = []
            bpy.ops.ed.undo_push(message="Paint Mask")
        return True

    def paint(self) -> None:
        context = bpy.context
        shot, head = heads.current_shot(context), heads.current_head(context)
        place = overlay.Placement.of(context.area, shot) if context.area.as_pointer() == self._area else None
        if place is None:
            return
        unit, dabs = context.preferences.system.ui_scale, portraits.dabs_of(shot)
        if (marks := (dabs.tobytes(), shot.imported_mask, tuple(shot.size))) != self._masked:
            self._masked = marks
            self._mask = masks.compose_mask(shot.imported_mask, dabs, shot.size)
        overlay.draw_mask(self._mask, place, np.array(shot.size))
        if session.tool == "MASK":
            overlay.draw_brush(self._mouse, self._radius)
            return
        overlay.draw_pins(shot, place, self._dragged, unit)
        if head is not None and head.ostec.shot_index == 0 and len(faces := json.loads(head.ostec.faces)) > 1:
            overlay.draw_faces(faces, place, unit)

    @classmethod
    def unregister(cls) -> None:
        """Blender calls this when the add-on is switched off, which may be while the tool is running."""
        while cls._handlers:
            space, handler = cls._handlers.pop()
            space.draw_handler_remove(handler, "WINDOW")
        session.tool = ""

    def cancel(self, context: Context) -> None:
        self.unregister()
        context.window_manager.event_timer_remove(self._timer)
        if context.screen is not None:
            context.workspace.status_text_set(None)
            if area := self.area(context):
                area.ui_type = self._editor
        redraw(context)


def over_photo(area: Area, event: Event) -> bool:
    """Whether the pointer is in the main region, and not on the sidebar or a bar that lies over it."""
    return [
        region.type
        for region in area.regions
        if 0 <= event.mouse_x - region.x < region.width and 0 <= event.mouse_y - region.y < region.height
    ] == ["WINDOW"]


CLASSES = (OSTEC_OT_mark,)
