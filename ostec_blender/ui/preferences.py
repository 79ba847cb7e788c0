# mypy: disable-error-code="valid-type"
"""Where the engine comes from. This is kept in the preferences alone, so that no .blend file can name a program."""

from bpy.props import StringProperty
from bpy.types import AddonPreferences, Context

from .. import session
from .panels import draw_task, install_label

STATES = {
    "missing": ("The engine is not installed, or has not been checked", "INFO"),
    "stale": ("The engine is from another release", "ERROR"),
    "ready": ("The engine is ready", "CHECKMARK"),
}


class OstecPreferences(AddonPreferences):
    bl_idname = session.__package__
    python: StringProperty(
        name="Own Python",
        description="An interpreter in which ostec is installed. Leave it empty to have the engine installed for you",
        subtype="FILE_PATH",
    )

    def draw(self, context: Context) -> None:
        layout = self.layout
        text, icon = STATES[session.engine_status()]
        layout.label(text=text, icon=icon)
        draw_task(layout, context)
        if session.busy():
            layout.operator("ostec.cancel", icon="CANCEL")
        else:
            layout.operator("ostec.install", text=install_label(), icon="IMPORT")
        layout.prop(self, "python")
        layout.label(text=f"Installed in {session.user_folder()}", translate=False)


CLASSES = (OstecPreferences,)
