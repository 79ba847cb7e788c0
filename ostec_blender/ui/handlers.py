"""What happens when a .blend file is loaded or saved."""

import bpy
from bpy.app.handlers import persistent

from .. import session
from ..scene import duplicates, migration, previews


@persistent
def abandon_task(*_: object) -> None:
    session.abandon()


@persistent
def upgrade_file(*_: object) -> None:
    for head in duplicates.list_heads():
        migration.upgrade_head(head)
    for scene in bpy.data.scenes:
        migration.upgrade_preview(scene.ostec.draft)
    previews.restore_paths()


@persistent
def erase_paths(*_: object) -> None:
    migration.erase_temporary_paths()
    previews.clear_paths()


@persistent
def restore_paths(*_: object) -> None:
    previews.restore_paths()


HANDLERS = (
    (bpy.app.handlers.load_pre, abandon_task),
    (bpy.app.handlers.load_post, upgrade_file),
    (bpy.app.handlers.save_pre, erase_paths),
    (bpy.app.handlers.save_post, restore_paths),
    (bpy.app.handlers.save_post_fail, restore_paths),
)
