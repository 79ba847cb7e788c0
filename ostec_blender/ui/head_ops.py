# mypy: disable-error-code="valid-type"
"""Making heads: from a portrait, a folder of them, a result folder, or at random."""

import json
from pathlib import Path

import bpy
from bpy.props import BoolProperty, CollectionProperty, IntProperty, IntVectorProperty, StringProperty
from bpy.types import Context, OperatorFileListElement

from .. import session, tasks
from ..client import OstecError
from ..scene import heads
from ..scene.images import MARK, load_photo
from . import viewport
from .base import UNSAVED, Action, Browses, Job, TakesPhoto, TakesSettings, user_path


class PhotoBrowser(Browses):
    filter_glob: StringProperty(
        default="*.jp*g;*.png;*.webp;*.tif*;*.bmp;*.avif;*.hei[cf];*.exr;*.hdr", options={"HIDDEN"}
    )


class OSTEC_OT_choose_portrait(PhotoBrowser, Action):
    """Choose a photo of a face"""

    bl_idname, bl_label = "ostec.choose_portrait", "Choose Portrait"
    filepath: StringProperty(subtype="FILE_PATH", options=UNSAVED)

    def act(self, context: Context) -> None:
        context.scene.ostec.photo = load_photo(user_path(self.filepath))
        if context.space_data is not None and context.space_data.type == "IMAGE_EDITOR":
            context.space_data.image = context.scene.ostec.photo


class OSTEC_OT_complete(TakesPhoto, TakesSettings, Job):
    """Make a new rigged head with a complete texture from the portrait"""

    bl_idname, bl_label = "ostec.complete", "Make Head"

    def steps(self, context: Context) -> session.Steps:
        return tasks.new_head(self.photo(context), self.settings(context), textured=True)

    def show(self, context: Context) -> None:
        viewport.show_head(context, context.view_layer.objects.active)


class OSTEC_OT_fit(TakesPhoto, TakesSettings, Job):
    """Make a new head without a texture, and show it over the photo to be checked and corrected"""

    bl_idname, bl_label = "ostec.fit", "Fit Only"

    def steps(self, context: Context) -> session.Steps:
        return tasks.new_head(self.photo(context), self.settings(context), textured=False)

    def show(self, context: Context) -> None:
        head = context.view_layer.objects.active
        viewport.hide_overlapping(context, head)
        viewport.look_through(context, head.ostec.shot)


class OSTEC_OT_sample(TakesSettings, Job):
    """Make a textured, rigged head of a random person, beside those that are there. Each press gives another"""

    bl_idname, bl_label = "ostec.sample", "Random Head"
    count: IntProperty(description="How many, with consecutive seeds", default=1, min=1, max=100, options=UNSAVED)

    def steps(self, context: Context) -> session.Steps:
        return tasks.random_heads(self.reseeded(context, context.scene.ostec.samples), self.count)

    def show(self, context: Context) -> None:
        viewport.show_head(context, context.view_layer.objects.active)


class OSTEC_OT_import_result(Browses, Action):
    """Build the head of a result folder, which a batch or the ostec command made"""

    bl_idname, bl_label = "ostec.import_result", "Import Result"
    directory: StringProperty(subtype="DIR_PATH", options=UNSAVED)
    photo_directories: CollectionProperty(type=OperatorFileListElement, options=UNSAVED)

    def act(self, context: Context) -> None:
        photo_directories = [user_path(item.name) for item in self.photo_directories]
        for warning in tasks.import_head(user_path(self.directory), photo_directories):
            self.report({"WARNING"}, warning)
        if self.by_hand:
            viewport.show_head(context, context.view_layer.objects.active)


class OSTEC_OT_batch(Browses, TakesSettings, Job):
    """Make a result folder for each photo in a folder. Running it again skips those that are done"""

    bl_idname, bl_label = "ostec.batch", "Batch Process"
    directory: StringProperty(subtype="DIR_PATH", options=UNSAVED)
    files: CollectionProperty(type=OperatorFileListElement, options=UNSAVED)
    output: StringProperty(
        name="Results In", description="Where results go. A relative name is inside the photos' folder", default="heads"
    )
    shard: IntVectorProperty(description="Do only the Ith of N shares", size=2, min=1, default=(1, 1), options=UNSAVED)

    def steps(self, context: Context) -> session.Steps:
        folder = user_path(self.directory)
        paths = [folder / file.name for file in self.files if file.name]
        if not (self.directory or paths):
            raise OstecError("no_photo", "No folder is chosen.", "Choose a folder of photos.")
        out = folder / bpy.path.abspath(self.output)
        return tasks.batch(paths or [folder], self.settings(context), out, tuple(self.shard))

    def show(self, context: Context) -> None:
        path = Path(context.scene.ostec.report)
        report = json.loads(path.read_bytes())
        self.report({"INFO"}, "{done} made, {skipped} done before, {failed} failed. See {0}".format(path, **report))
        sheet = load_photo(path.with_name(report["contact_sheet"]))
        sheet[MARK] = ""
        sheet.reload()
        viewport.show_image(context, sheet)


class OSTEC_OT_show(Action):
    """Switch the photo's expression and neck pose, the crop at the neck, or the tint on invented skin"""

    bl_idname, bl_label = "ostec.show", "Show"
    expression: BoolProperty(options=UNSAVED)
    neck: BoolProperty(options=UNSAVED)
    crop: BoolProperty(options=UNSAVED)
    tint: BoolProperty(options=UNSAVED)

    def act(self, context: Context) -> None:
        record = heads.require_head(context).ostec
        for name in filter(self.properties.is_property_set, ("expression", "neck", "crop", "tint")):
            setattr(record, name, getattr(self, name))


CLASSES = (
    OSTEC_OT_choose_portrait,
    OSTEC_OT_complete,
    OSTEC_OT_fit,
    OSTEC_OT_sample,
    OSTEC_OT_import_result,
    OSTEC_OT_batch,
    OSTEC_OT_show,
)
