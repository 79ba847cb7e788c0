"""Installing the engine, and stopping it."""

from typing import ClassVar

from bpy.types import Context

from .. import session, tasks
from .base import Action, Job


class OSTEC_OT_install(Job):
    """Download PyTorch and set up the engine in your Blender folder, or check the Python that you have named"""

    bl_idname, bl_label = "ostec.install", "Install Engine"
    bl_options: ClassVar[set[str]] = set()

    def steps(self, context: Context) -> session.Steps:
        return tasks.install()

    def show(self, context: Context) -> None:
        self.report({"INFO"}, self._task.job and self._task.job.result["summary"])


class OSTEC_OT_cancel(Action):
    """Stop the engine's job. The scene stays as it is"""

    bl_idname, bl_label = "ostec.cancel", "Cancel"
    bl_options: ClassVar[set[str]] = set()

    def act(self, context: Context) -> None:
        if session.task is not None:
            session.task.cancel()


CLASSES = (OSTEC_OT_install, OSTEC_OT_cancel)
