# mypy: disable-error-code="valid-type"
"""Putting the head on the artist's character, and animating it."""

from bpy.props import BoolProperty, FloatProperty, IntProperty, StringProperty
from bpy.types import Context, Event, Object, UILayout

from .. import character_tasks, session
from ..capture import read_capture
from ..client import OstecError
from ..scene import animation, binding, bodies, gaze, heads
from ..scene.blocks import is_head, object_mode, select_only
from ..scene.character import get_armature, get_inner_parts, is_attached, list_head_meshes
from . import viewport
from .base import UNSAVED, Action, Browses, Job, TakesSettings, user_path


class TakesCharacter:
    """Asks for the character in a dialog when started by hand."""

    target: StringProperty(name="Character", description="A mesh of your character, or its armature", options=UNSAVED)

    def invoke(self, context: Context, event: Event) -> set[str]:
        self.target = self.target or suggest_character(context)
        return context.window_manager.invoke_props_dialog(self)

    def draw(self, context: Context) -> None:
        layout: UILayout = self.layout  # type: ignore[attr-defined]
        layout.use_property_split = True
        layout.prop_search(self, "target", context.scene, "objects")

    def find_target(self, context: Context) -> Object:
        return bodies.find_character(context, self.target or suggest_character(context))

    def show(self, context: Context) -> None:
        if head := heads.current_head(context):
            viewport.show_head(context, head)


def suggest_character(context: Context) -> str:
    """The name of a selected mesh or armature, or else of the head's present character, or of another armature."""
    head, objects = heads.current_head(context), context.scene.objects
    own = {part for one in filter(is_head, objects) for part in (*list_head_meshes(one), one.ostec.rig)}
    present = [head.ostec.own_mesh, get_armature(head) if is_attached(head) else None] if head else []
    candidates = [*context.view_layer.objects.selected, *present, *(obj for obj in objects if obj.type == "ARMATURE")]
    return next((obj.name for obj in candidates if obj and obj.type in ("MESH", "ARMATURE") and obj not in own), "")


class OSTEC_OT_attach_to_body(TakesCharacter, Job):
    """Put this head on a rigged body in place of its own, with the neck joined and the skin tones blended"""

    bl_idname, bl_label = "ostec.attach_to_body", "Attach to Body"
    align: BoolProperty(
        name="Align", description="Move and scale the head onto the old one. Off, it stays where it is", default=True
    )
    match_skin: BoolProperty(name="Match Skin", description="Tint the body's skin to the head's tone", default=True)
    seam_offset: FloatProperty(
        name="Seam Offset",
        description="Meters by which to raise the cut in the body's neck",
        min=-0.03,
        max=0.03,
        step=0.2,
        precision=3,
    )

    def draw(self, context: Context) -> None:
        super().draw(context)
        for name in ("align", "match_skin", "seam_offset"):
            self.layout.prop(self, name)

    def steps(self, context: Context) -> session.Steps:
        head, target = heads.require_head(context), self.find_target(context)
        return character_tasks.attach_to_body(head, target, self.align, self.seam_offset, self.match_skin)


class OSTEC_OT_transfer_rig(TakesCharacter, TakesSettings, Job):
    """Give your own mesh this person's shape, textures and shape keys, with the head's eyes, teeth and hair"""

    bl_idname, bl_label = "ostec.transfer_rig", "Transfer Rig"

    def steps(self, context: Context) -> session.Steps:
        head, target = heads.require_head(context), self.find_target(context)
        return character_tasks.transfer_rig(head, target, self.settings(context).size)


class OSTEC_OT_detach(Action):
    """Take the head off the character, which gets its own head and materials back"""

    bl_idname, bl_label = "ostec.detach", "Detach"

    def act(self, context: Context) -> None:
        character_tasks.detach_head(heads.require_head(context))


class OSTEC_OT_import_capture(Browses, Action):
    """Key the shape keys and the head and eye bones from a Live Link Face CSV file"""

    bl_idname, bl_label = "ostec.import_capture", "Import Capture"
    filepath: StringProperty(subtype="FILE_PATH", options=UNSAVED)
    filter_glob: StringProperty(default="*.csv;*.tsv;*.txt", options={"HIDDEN"})
    frame_start: IntProperty(
        name="Start Frame", description="The frame of the first sample", default=1, min=0, max=10**6
    )
    head_rotation: BoolProperty(name="Head Rotation", description="Key the head bone too", default=True)

    def act(self, context: Context) -> None:
        head, path, scene = heads.require_head(context), user_path(self.filepath), context.scene
        end = animation.apply_capture(head, read_capture(path), path.stem, self.frame_start, self.head_rotation)
        scene.frame_end = max(scene.frame_end, end)
        scene.frame_set(scene.frame_current)
        self.report({"INFO"}, f"Keyed frames {self.frame_start} to {end}")


class OSTEC_OT_add_look_target(Action):
    """Make the eyes follow an empty, and the lids follow the eyes"""

    bl_idname, bl_label = "ostec.add_look_target", "Add Look Target"
    target: StringProperty(description="The name of an object to look at, in place of a new empty", options=UNSAVED)

    def act(self, context: Context) -> None:
        head, target = heads.require_head(context), context.scene.objects.get(self.target)
        if self.target and target is None:
            raise OstecError("bad_target", f"The scene has no object {self.target!r}.", "Name one, or none.")
        object_mode()
        target = gaze.add_look_target(head, target)
        if self.by_hand and target.visible_get():
            select_only(target)


class OSTEC_OT_remove_look_target(Action):
    """Free the eyes from their target, which stays in the scene"""

    bl_idname, bl_label = "ostec.remove_look_target", "Remove Look Target"

    def act(self, context: Context) -> None:
        head = heads.require_head(context)
        object_mode()
        gaze.remove_look_target(head)


def draw_character(layout: UILayout, context: Context, head: Object) -> None:
    column = layout.column(align=True)
    column.operator("ostec.attach_to_body", icon="OUTLINER_OB_ARMATURE")
    column.operator("ostec.transfer_rig", icon="MOD_DATA_TRANSFER")
    if binding.is_bound(head) or get_inner_parts(head):
        layout.operator("ostec.detach", icon="UNLINKED")


def draw_animation(layout: UILayout, context: Context, head: Object) -> None:
    layout.operator("ostec.import_capture", icon="ACTION")
    is_constrained = gaze.get_track_constraint(head) is not None
    layout.operator("ostec.remove_look_target" if is_constrained else "ostec.add_look_target", icon="HIDE_OFF")


CLASSES = (
    OSTEC_OT_attach_to_body,
    OSTEC_OT_transfer_rig,
    OSTEC_OT_detach,
    OSTEC_OT_import_capture,
    OSTEC_OT_add_look_target,
    OSTEC_OT_remove_look_target,
)
