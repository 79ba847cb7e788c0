# mypy: disable-error-code="valid-type"
"""What the operators share: errors that name a remedy, and running a task with or without a window."""

from dataclasses import fields, replace
from pathlib import Path
from typing import ClassVar

import bpy
from bpy.props import StringProperty
from bpy.types import Context, Event, Operator

from .. import session
from ..client import OstecError, Settings
from ..scene import heads
from ..scene.properties import settings_from, settings_mixin
from ..tasks import Photo

POLL_SECONDS = 0.02
UNSAVED = {"HIDDEN", "SKIP_SAVE"}


def redraw(context: Context) -> None:
    for window in context.window_manager.windows:
        for area in window.screen.areas:
            if area.type in ("VIEW_3D", "IMAGE_EDITOR", "PREFERENCES"):
                area.tag_redraw()


def user_path(text: str) -> Path:
    return Path(bpy.path.abspath(text)).expanduser().resolve()


class Action(Operator):
    """An operator that is done at once, in `act`."""

    bl_options: ClassVar[set[str]] = {"UNDO"}

    def act(self, context: Context) -> None:
        raise NotImplementedError

    def execute(self, context: Context) -> set[str]:
        try:
            self.act(context)
        except (OstecError, OSError) as error:
            self.report({"ERROR"}, str(session.file_error(error) if isinstance(error, OSError) else error))
            return {"CANCELLED"}
        redraw(context)
        return {"FINISHED"}

    @property
    def by_hand(self) -> bool:
        """Whether a button or menu started it, and not a script."""
        return self.options.is_invoke and not bpy.app.background


class Browses:
    """Opens the file browser when started by hand."""

    def invoke(self, context: Context, event: Event) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}


class TakesPhoto:
    filepath: StringProperty(name="Photo", subtype="FILE_PATH", options=UNSAVED)
    image: StringProperty(description="The name of an image in this file, in place of a path", options=UNSAVED)

    def photo(self, context: Context) -> Photo:
        if self.filepath:
            return user_path(self.filepath)
        image = bpy.data.images.get(self.image) if self.image else heads.selected_portrait(context)
        if image is None:
            raise OstecError("no_photo", "No portrait is selected.", "Choose one, or select an image empty.")
        return image


class Job(Action):
    """An operator that runs a task: to its end when a script calls it, and modal when a button does."""

    def steps(self, context: Context) -> session.Steps:
        raise NotImplementedError

    def show(self, context: Context) -> None:
        """Bring the result into view, after a job that was started by hand."""

    def execute(self, context: Context) -> set[str]:
        try:
            self._task = session.start(self.steps(context))
        except OstecError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        if not (self.by_hand and self._task.running):
            self._task.wait()
            return self.conclude(context)
        self._timer = context.window_manager.event_timer_add(POLL_SECONDS, window=context.window)
        self._shown: tuple[str, int] | None = None
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Context, event: Event) -> set[str]:
        if event.type != "TIMER":
            return {"PASS_THROUGH"}
        running = False
        try:
            running = self._task.poll()
        finally:
            job = self._task.job
            shown = (job.stage, round(100 * job.progress)) if running and job else None
            if shown != self._shown or not running:
                self._shown = shown
                redraw(context)
            if not running:
                context.window_manager.event_timer_remove(self._timer)
        return {"PASS_THROUGH"} if running else self.conclude(context)

    def cancel(self, context: Context) -> None:
        """Blender calls this when the window closes or another file opens, and when a file browser is dismissed."""
        if hasattr(self, "_timer"):
            context.window_manager.event_timer_remove(self._timer)
            session.abandon()

    def conclude(self, context: Context) -> set[str]:
        error = self._task.error
        if error is not None:
            self.report({"INFO" if error.code == "cancelled" else "ERROR"}, str(error))
            return {"CANCELLED"}
        for warning in self._task.warnings:
            self.report({"WARNING"}, warning)
        if self.by_hand:
            self.show(context)
        return {"FINISHED"}


class TakesSettings(settings_mixin(UNSAVED)):  # type: ignore[misc]
    """A script may pass any setting by name. The rest come from the panel."""

    def settings(self, context: Context) -> Settings:
        given = [setting.name for setting in fields(Settings) if self.properties.is_property_set(setting.name)]
        return settings_from(context.scene.ostec.settings, self, given)

    def reseeded(self, context: Context, step: int) -> Settings:
        """With the panel's seed moved on by `step`, unless a script gave one."""
        settings = self.settings(context)
        given = self.properties.is_property_set("seed")
        return settings if given else replace(settings, seed=(settings.seed + step) % 2**31)
