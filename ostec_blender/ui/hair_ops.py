# mypy: disable-error-code="valid-type"
"""Growing, styling and grooming the hair."""

from dataclasses import replace

import bpy
from bpy.props import BoolProperty
from bpy.types import Context, Object

from .. import session, tasks
from ..client import OstecError
from ..scene import heads
from ..scene.blocks import object_mode, select_only
from ..scene.hair import objects as hair_objects
from ..scene.hair.modifier import CONTROLS
from ..scene.properties import control_property
from .base import UNSAVED, Action
from .texture_ops import Textures


def require_hair(head: Object) -> Object:
    hair = hair_objects.get_hair(head)
    if hair is None:
        raise OstecError("no_hair", f"{head.name!r} has no hair.", "Press Grow Hair.")
    return hair


class OSTEC_OT_grow_hair(Textures):
    """Grow the photo's hair, in place of any grooming. A head without hair also gets the textures that go with it"""

    bl_idname, bl_label = "ostec.grow_hair", "Grow Hair"

    def steps(self, context: Context) -> session.Steps:
        return tasks.texture(heads.require_head(context), replace(self.settings(context), hair="auto"), regrow=True)


class OSTEC_OT_style_hair(Action):
    """Set the hair's controls, or reset them to the photo's style"""

    bl_idname, bl_label = "ostec.style_hair", "Style Hair"
    __annotations__ = {name: control_property(name, options=UNSAVED) for name in CONTROLS}
    __annotations__["reset"] = BoolProperty(description="Start from the photo's style", options=UNSAVED)

    def act(self, context: Context) -> None:
        head = heads.require_head(context)
        hair, modifier = require_hair(head), hair_objects.get_modifier(head)
        if modifier is None:
            raise OstecError("no_hair", f"{hair.name!r} has lost its modifier.", "Press Regrow Hair.")
        values = hair_objects.get_default_controls(modifier) if self.reset else {}
        values |= {name: getattr(self, name) for name in filter(self.properties.is_property_set, CONTROLS)}
        hair_objects.set_controls(head, **values)


class OSTEC_OT_groom_hair(Action):
    """Comb, cut and add guides with Blender's sculpt brushes. Refit and Generate Texture keep groomed hair"""

    bl_idname, bl_label = "ostec.groom_hair", "Groom"

    def act(self, context: Context) -> None:
        head = heads.require_head(context)
        hair = require_hair(head)
        if not hair.visible_get():
            raise OstecError("hidden", f"{hair.name!r} is hidden.", "Show it in the Outliner.")
        object_mode()
        select_only(hair)
        hair_objects.set_controls(head, cards=False)
        bpy.ops.object.mode_set(mode="SCULPT_CURVES")


CLASSES = (OSTEC_OT_grow_hair, OSTEC_OT_style_hair, OSTEC_OT_groom_hair)
