"""The sidebar, which is the same in the 3D View and the Image Editor. Drawing changes nothing."""

import json
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import fields

from bpy.types import Context, Object, Panel, UILayout, UIList

from .. import session
from ..client import Settings
from ..scene import heads, materials
from ..scene.hair.objects import get_hair, get_modifier
from ..scene.mesh import CROP
from .character_ops import draw_animation, draw_character
from .control_ops import draw_controls
from .output_ops import draw_export
from .status import Next, next_action, read_status

STEPS = ("Install", "Portrait", "Fit", "Texture", "Export")
MAX_WARNINGS, MAX_FACES = 4, 12


def paragraph(layout: UILayout, context: Context, text: str, icon: str = "NONE") -> None:
    """Labels do not wrap by themselves."""
    width = context.region.width / context.preferences.system.ui_scale
    column = layout.column(align=True)
    column.scale_y = 0.8
    for number, line in enumerate(textwrap.wrap(text, max(int((width - 50 - 25 * (icon != "NONE")) / 6.2), 12))):
        column.label(text=line, icon="BLANK1" if number and icon != "NONE" else icon, translate=False)


def draw_task(layout: UILayout, context: Context) -> None:
    """The progress of the running task, or what the last one had to say."""
    task = session.task
    if task is None:
        return
    if task.running and task.job is not None:
        layout.progress(factor=task.job.progress, text=task.job.stage)
    elif task.error is not None and task.error.code != "cancelled":
        box = layout.box()
        paragraph(box, context, task.error.cause, "ERROR")
        paragraph(box, context, task.error.remedy, "BLANK1")
        if task.error.code == "no_face" and not has_head(context) and has_photo(context):
            box.operator("ostec.open_photo", text="Start from Pins", icon="PINNED").tool = "PINS"
    elif task.warnings:
        box = layout.box()
        for warning in task.warnings[:MAX_WARNINGS]:
            paragraph(box, context, warning, "INFO")
        if len(task.warnings) > MAX_WARNINGS:
            box.label(text=f"and {len(task.warnings) - MAX_WARNINGS} more", icon="BLANK1")


def install_label() -> str:
    if session.named_python():
        return "Check Engine"
    return "Update Engine" if session.engine_status() == "stale" else "Install Engine"


def draw_main(layout: UILayout, context: Context) -> None:
    action, head = next_action(read_status(context)), heads.current_head(context)
    step, operator, label, icon = action.value
    if step:
        layout.label(text=f"Step {STEPS.index(step) + 1} of {len(STEPS)}: {step}")
    else:
        draw_task(layout, context)
    button = layout.row()
    button.scale_y = 2.2
    button.operator(operator, text=install_label() if action is Next.INSTALL else label, icon=icon)
    if action is Next.CANCEL:
        return
    if action is Next.MAKE_HEAD:
        layout.operator("ostec.fit")
    draw_task(layout, context)
    if action is Next.INSTALL:
        paragraph(layout, context, "This downloads PyTorch, once. Your photos never leave this computer.")
    elif subject := head or heads.selected_portrait(context):
        row = layout.row(align=True)
        row.label(text=subject.name, translate=False, icon="USER" if head else "FILE_IMAGE")
        row.operator("ostec.choose_portrait", text="", icon="FILEBROWSER")
        if head is None:
            layout.template_icon(layout.icon(subject), scale=6)


def draw_portrait(layout: UILayout, context: Context, head: Object | None) -> None:
    layout.template_ID(context.scene.ostec, "photo", open="ostec.choose_portrait")
    column = layout.column()
    column.enabled = heads.selected_portrait(context) is not None
    row = column.row(align=True)
    row.operator("ostec.complete", text="New Head")
    row.operator("ostec.fit")
    column = layout.column()
    column.enabled = head is not None or heads.selected_portrait(context) is not None
    column.operator("ostec.frontalize")
    column = layout.column(align=True)
    column.operator("ostec.sample", icon="COMMUNITY")
    column.operator("ostec.batch", icon="FILE_FOLDER")
    column.operator("ostec.import_result", icon="IMPORT")


def draw_fit(layout: UILayout, context: Context, head: Object | None) -> None:
    shot = heads.current_shot(context)
    if head is not None:
        row = layout.row()
        row.template_list("OSTEC_UL_photos", "", head.ostec, "shots", head.ostec, "shot_index", rows=2)
        column = row.column(align=True)
        column.operator("ostec.add_photo", text="", icon="ADD")
        column.operator("ostec.remove_photo", text="", icon="REMOVE")
        if shot.photo is None:
            layout.template_ID(shot, "photo", open="image.open")
        row = layout.row(align=True)
        row.operator("ostec.look", icon="HIDE_OFF")
        row.operator("ostec.look", text="", icon="OUTPUT").render = True
    is_open = head is not None or shot.photo == heads.selected_portrait(context)
    for tool, text, icon, marks in (
        ("PINS", "Drag Pins", "PINNED", shot.pins),
        ("MASK", "Paint Mask", "BRUSH_DATA", shot.dabs or shot.imported_mask),
    ):
        row = layout.row(align=True)
        operator = "ostec.mark" if is_open else "ostec.open_photo"
        row.operator(operator, text=text, icon=icon, depress=session.tool == tool).tool = tool
        if is_open and marks:
            row.operator("ostec.clear_marks", text="", icon="X").tool = tool
    if head is None:
        return
    if (faces := len(json.loads(head.ostec.faces))) > 1:
        grid = layout.grid_flow(row_major=True, columns=3, align=True)
        for face in range(min(faces, MAX_FACES)):
            grid.operator("ostec.refit", text=f"Face {face}", depress=face == head.ostec.face).face = face
    layout.operator("ostec.refit", icon="FILE_REFRESH")


def draw_texture(layout: UILayout, context: Context, head: Object) -> None:
    layout.operator("ostec.complete_texture", icon="TEXTURE")
    layout.operator("ostec.add_view", icon="CAMERA_DATA")
    column = layout.column()
    column.enabled = materials.is_textured(heads.surface_of(head))
    column.operator("ostec.redo_view")
    row = column.row(align=True)
    row.operator("ostec.paint_region")
    row.operator("ostec.redo_region")
    column.prop(head.ostec, "tint")
    layout.label(text="Target Mesh")
    layout.prop(head.ostec, "own_mesh", text="")
    row = layout.row()
    row.enabled = materials.is_textured(head)
    row.operator("ostec.transfer")


def draw_hair(layout: UILayout, context: Context, head: Object) -> None:
    if get_hair(head) is None:
        layout.operator("ostec.grow_hair", icon="CURVES_DATA")
        return
    if get_modifier(head) is not None:
        column = layout.column(align=True)
        for name in ("length", "volume", "curl", "density", "seed"):
            column.prop(head.ostec.hair_controls, name, slider=name != "seed")
        row = layout.row(align=True)
        row.prop(head.ostec.hair_controls, "color", text="")
        row.operator("ostec.style_hair", text="Reset All").reset = True
        layout.prop(head.ostec.hair_controls, "cards")
    row = layout.row(align=True)
    row.operator("ostec.groom_hair", icon="CURVES_DATA")
    row.operator("ostec.grow_hair", text="Regrow Hair")


def draw_rig(layout: UILayout, context: Context, head: Object) -> None:
    column = layout.column(align=True)
    for switch in ("expression", "neck", "crop"):
        column.prop(head.ostec, switch)
    if CROP in head.modifiers:
        layout.prop(head.modifiers[CROP], "threshold", text="Neck Length")


def draw_settings(layout: UILayout, context: Context, head: Object | None) -> None:
    layout.use_property_split, layout.use_property_decorate = True, False
    for setting in fields(Settings):
        if setting.name != "preset":  # Export has a row of buttons for each
            layout.prop(context.scene.ostec.settings, setting.name)


class OSTEC_UL_photos(UIList):
    def draw_item(self, context, layout, data, item, icon, active_data, active_property):  # type: ignore[no-untyped-def]
        layout.label(text=item.name, icon="IMAGE_DATA" if item.camera else "QUESTION", translate=False)


def always(context: Context) -> bool:
    return True


def has_head(context: Context) -> bool:
    return heads.current_head(context) is not None


def has_photo(context: Context) -> bool:
    return has_head(context) or heads.selected_portrait(context) is not None


SECTIONS = (
    ("Portrait", draw_portrait, always),
    ("Correct the Fit", draw_fit, has_photo),
    ("Texture", draw_texture, has_head),
    ("Appearance", draw_controls, has_head),
    ("Hair", draw_hair, has_head),
    ("Rig", draw_rig, has_head),
    ("Character", draw_character, has_head),
    ("Animation", draw_animation, has_head),
    ("Export", draw_export, has_head),
    ("Settings", draw_settings, always),
)


def panels(space: str) -> Iterator[type]:
    main = f"OSTEC_PT_{space.lower()}"
    place = {"bl_space_type": space, "bl_region_type": "UI", "bl_category": "OSTeC"}
    yield type(main, (Panel,), {**place, "bl_label": "OSTeC", "draw": lambda self, c: draw_main(self.layout, c)})
    for section in SECTIONS:
        yield section_panel(main, place, *section)


def section_panel(
    parent: str, place: dict[str, str], label: str, draw: Callable[..., None], shown: Callable[[Context], bool]
) -> type:
    members = {
        **place,
        "bl_label": label,
        "bl_parent_id": parent,
        "bl_options": {"DEFAULT_CLOSED"},
        "poll": classmethod(lambda _, context: shown(context)),
        "draw": lambda self, context: draw(self.layout, context, heads.current_head(context)),
    }
    return type(f"{parent}_{label.split()[-1].lower()}", (Panel,), members)


CLASSES = (OSTEC_UL_photos, *panels("VIEW_3D"), *panels("IMAGE_EDITOR"))
