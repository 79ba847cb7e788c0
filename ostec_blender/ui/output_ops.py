# mypy: disable-error-code="valid-type"
"""Exports and renders."""

import re
from pathlib import Path
from typing import ClassVar

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, StringProperty
from bpy.types import Context, Event, Object, UILayout

from ..client import OstecError
from ..scene import heads, studio
from ..scene.export import PRESET_FORMATS, SUFFIXES, ExportOptions, export
from ..scene.hair.objects import get_hair, get_modifier
from . import viewport
from .base import UNSAVED, Action, Browses, user_path

PRESET_ITEMS = (
    ("FULL", "Full", "Every polygon and texture"),
    ("GAME", "Game", "Three levels of detail with baked normals, as GLB or FBX"),
    ("WEB", "Web", "One GLB of at most 4 MB and 20,000 triangles"),
)


class OSTEC_OT_export(Browses, Action):
    """Export the head with its hair and props, and with the textures, rig and keyframes that the format can hold"""

    bl_idname, bl_label = "ostec.export", "Export"
    bl_options: ClassVar[set[str]] = set()
    filepath: StringProperty(subtype="FILE_PATH", options=UNSAVED)
    check_existing: BoolProperty(default=True, options={"HIDDEN"})
    format: EnumProperty(
        name="Format",
        description="Used unless the name ends in a known way",
        items=[(key, key, "") for key in SUFFIXES],
    )
    preset: EnumProperty(name="Preset", items=PRESET_ITEMS, options={"SKIP_SAVE"})
    animation: BoolProperty(name="Animation", description="Export the keyframes, baked on every frame", default=True)
    subdivide: BoolProperty(name="Apply Subdivision", description="Export the smoothed mesh, with all its shape keys")
    cards: BoolProperty(name="Hair Cards", description="Export the hair as a textured mesh", default=True)
    strands: BoolProperty(name="Hair Strands in USD", description="Export the hair as curves, as Alembic always does")

    def invoke(self, context: Context, event: Event) -> set[str]:
        head = heads.current_head(context)
        self.filepath = bpy.path.clean_name(head.name if head else "head") + SUFFIXES[self.format][0]
        return super().invoke(context, event)

    def check(self, context: Context) -> bool:
        """Keep the browser's file name in step with the format, so that its warning about overwriting is right."""
        path = Path(self.filepath)
        if not path.name or path.suffix.lower() in SUFFIXES[self.format]:
            return False
        self.filepath = self.filepath.removesuffix(path.suffix if format_of(path) else "") + SUFFIXES[self.format][0]
        return True

    def act(self, context: Context) -> None:
        head, path = heads.require_head(context), user_path(self.filepath)
        if not self.filepath or path.is_dir():
            raise OstecError("no_path", "The export has no file name.", "Give one, such as head.glb.")
        if not format_of(path):
            path = path.with_name(path.name + SUFFIXES[self.format][0])
        if self.cards and get_hair(head) and not get_modifier(head):
            self.report({"WARNING"}, "The hair has lost its modifier, which makes the cards. Press Regrow Hair.")
        options = ExportOptions(self.preset, self.subdivide, self.cards, self.strands, self.animation)
        for warning in export(head, path, format_of(path), options):
            self.report({"WARNING"}, warning)
        self.report({"INFO"}, f"Exported {path.name}")


def format_of(path: Path) -> str:
    return next((kind for kind, suffixes in SUFFIXES.items() if path.suffix.lower() in suffixes), "")


class OSTEC_OT_turntable(Action):
    """Make a scene in which the head turns under studio lights. Render it as an animation"""

    bl_idname, bl_label = "ostec.turntable", "Turntable"
    frames: IntProperty(name="Frames", default=96, min=1, max=9999, options=UNSAVED)
    size: IntProperty(name="Size", default=1024, min=16, max=8192, options=UNSAVED)
    samples: IntProperty(name="Samples", default=32, min=1, options=UNSAVED)
    directory: StringProperty(description="Render into this folder now", subtype="DIR_PATH", options=UNSAVED)
    yaws: StringProperty(description="Render stills at these whole degrees only, such as 0 45 -90", options=UNSAVED)

    def act(self, context: Context) -> None:
        if not re.fullmatch(r"(-?\d{1,3}( +|$))*", self.yaws):
            raise OstecError("bad_setting", f"The yaws cannot be {self.yaws!r}.", "Give whole degrees between spaces.")
        stills = {f"yaw_{yaw:03}": yaw for yaw in (int(text) % 360 for text in self.yaws.split())}
        scene = studio.build_studio(heads.require_head(context), self.frames, self.size, self.samples)
        if self.directory:
            (folder := user_path(self.directory)).mkdir(parents=True, exist_ok=True)
            studio.render_views(scene, stills or studio.turntable_frames(scene), folder)
        if self.by_hand:
            context.window.scene = scene
            if area := viewport.area_of(context, "VIEW_3D"):
                space = area.spaces.active
                space.use_local_camera, space.camera, space.region_3d.view_perspective = False, scene.camera, "CAMERA"
                space.shading.use_scene_lights = space.shading.use_scene_world = True


def draw_export(layout: UILayout, context: Context, head: Object) -> None:
    for preset, label, _ in PRESET_ITEMS:
        split = layout.split(factor=0.2)
        split.label(text=label)
        row = split.row(align=True)
        for kind in PRESET_FORMATS[preset]:
            button = row.operator("ostec.export", text=kind)
            button.format, button.preset = kind, preset
    layout.operator("ostec.turntable", icon="LIGHT")


CLASSES = (OSTEC_OT_export, OSTEC_OT_turntable)
