"""Panels and operators. They gather inputs, and leave the work to `tasks` and `scene`."""

import shutil

import bpy

from .. import session
from ..scene import previews, properties
from . import (
    character_ops,
    control_ops,
    engine_ops,
    fit_ops,
    hair_ops,
    handlers,
    head_ops,
    marking,
    output_ops,
    panels,
    preferences,
    texture_ops,
)

MODULES = (
    properties,
    preferences,
    engine_ops,
    head_ops,
    fit_ops,
    marking,
    texture_ops,
    hair_ops,
    control_ops,
    character_ops,
    output_ops,
    panels,
)
register_classes, unregister_classes = bpy.utils.register_classes_factory(
    [cls for module in MODULES for cls in module.CLASSES]
)


def register() -> None:
    register_classes()
    bpy.types.Object.ostec = bpy.props.PointerProperty(type=properties.OstecHead)
    bpy.types.Scene.ostec = bpy.props.PointerProperty(type=properties.OstecScene)
    for event, handler in handlers.HANDLERS:
        event.append(handler)
    shutil.rmtree(session.user_folder() / "photos", ignore_errors=True)  # release 0.4.0 kept copies of portraits there


def unregister() -> None:
    session.close()
    previews.delete_files()
    for event, handler in handlers.HANDLERS:
        event.remove(handler)
    del bpy.types.Object.ostec, bpy.types.Scene.ostec
    unregister_classes()
