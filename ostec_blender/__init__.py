"""OSTeC for Blender. Importing this package does not import bpy, so `client` can be used without Blender."""


def register() -> None:
    from . import ui

    ui.register()


def unregister() -> None:
    from . import ui

    ui.unregister()
