# mypy: disable-error-code="valid-type"
"""The panel section and operators that adjust a head's colors, size and proportions."""

from bpy.props import BoolProperty
from bpy.types import Context, Object, UILayout

from ..client import OstecError
from ..scene import attachments, colors, heads, materials, proportions
from ..scene.character import is_attached
from ..scene.properties import APPEARANCE_PROPERTIES
from ..scene.sliders import SLIDERS
from .base import UNSAVED, Action

COLORS = ("skin_tone", "iris_color")


def draw_controls(layout: UILayout, context: Context, head: Object) -> None:
    appearance = head.ostec.appearance
    layout.enabled = head.library is None
    column = layout.column()
    column.enabled = materials.is_textured(heads.surface_of(head))
    for name in COLORS:
        column.row().prop(appearance, name)
    layout.prop(appearance, "eyelashes")
    row = layout.row()
    row.enabled = not is_attached(head)
    row.prop(appearance, "head_size", slider=True)
    column = layout.column(align=True)
    if obstacle := proportions.find_shape_obstacle(head):
        column.enabled = False
        column.label(text=obstacle, icon="INFO")
    for name in SLIDERS:
        column.prop(appearance, name, slider=True)
    layout.operator("ostec.adjust", text="Reset All").reset = True


class OSTEC_OT_adjust(Action):
    """Set the head's colors, size and proportions, or reset them to the photo's"""

    bl_idname, bl_label = "ostec.adjust", "Adjust Appearance"
    __annotations__ = {name: make(options=UNSAVED) for name, make in APPEARANCE_PROPERTIES.items()}
    __annotations__["reset"] = BoolProperty(description="Start from the photo's appearance", options=UNSAVED)

    def act(self, context: Context) -> None:
        head = heads.require_head(context)
        given = {name: getattr(self, name) for name in filter(self.properties.is_property_set, APPEARANCE_PROPERTIES)}
        check_values(head, given)
        values = {name: value for name, value in given.items() if name in SLIDERS}
        if not proportions.find_shape_obstacle(head):
            heads.set_proportions(head, values if self.reset else proportions.get_values(head) | values)
        if self.reset:
            given = {"head_size": 1.0} | given
            for name in COLORS:
                colors.set_color(head, name, None)
        for name in given.keys() - values.keys():
            setattr(head.ostec.appearance, name, given[name])


def check_values(head: Object, given: dict[str, object]) -> None:
    if head.library is not None:
        raise OstecError("linked", f"{head.name!r} is linked from another file.", "Make it local, or adjust it there.")
    if given.keys() & SLIDERS.keys() and (obstacle := proportions.find_shape_obstacle(head)):
        raise OstecError("bad_mesh", obstacle, "Clear the Target Mesh, or press Refit for a new head.")
    if "head_size" in given and is_attached(head):
        raise OstecError("attached", f"{head.name!r} is on a body.", "Detach it, and attach it again with Align off.")
    if given.get("eyelashes") and attachments.build_attachments(head) is None:
        raise OstecError("bad_mesh", f"The eyelids of {head.name!r} were not found.", "Press Refit for a new head.")


CLASSES = (OSTEC_OT_adjust,)
