"""What to do next. The panel's one big button follows from this alone."""

from dataclasses import dataclass
from enum import Enum

from bpy.types import Context

from .. import session
from ..scene import heads, materials


class Next(Enum):
    """The step that it belongs to, the operator, its label and its icon."""

    CANCEL = ("", "ostec.cancel", "Cancel", "CANCEL")
    INSTALL = ("Install", "ostec.install", "Install Engine", "IMPORT")
    CHOOSE_PORTRAIT = ("Portrait", "ostec.choose_portrait", "Choose Portrait", "FILE_IMAGE")
    MAKE_HEAD = ("Fit", "ostec.complete", "Make Head", "USER")
    REFIT = ("Fit", "ostec.refit", "Refit", "FILE_REFRESH")
    COMPLETE_TEXTURE = ("Texture", "ostec.complete_texture", "Generate Texture", "TEXTURE")
    EXPORT = ("Export", "ostec.export", "Export", "EXPORT")


@dataclass(frozen=True)
class Status:
    busy: bool = False
    engine_ready: bool = False
    portrait: bool = False
    head: bool = False
    fitted: bool = False
    textured: bool = False


def read_status(context: Context) -> Status:
    head = heads.current_head(context)
    return Status(
        busy=session.busy(),
        engine_ready=session.engine_status() == "ready",
        portrait=heads.selected_portrait(context) is not None,
        head=head is not None,
        fitted=head is not None and not heads.needs_refit(head),
        textured=head is not None and head.ostec.texture_is_current and materials.is_textured(heads.surface_of(head)),
    )


def next_action(status: Status) -> Next:
    if status.busy:
        return Next.CANCEL
    if status.fitted and status.textured:
        return Next.EXPORT
    if not status.engine_ready:
        return Next.INSTALL
    if status.head:
        return Next.COMPLETE_TEXTURE if status.fitted else Next.REFIT
    return Next.MAKE_HEAD if status.portrait else Next.CHOOSE_PORTRAIT
