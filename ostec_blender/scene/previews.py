"""Upright copies of the photos that Blender cannot open or would show rotated.

A copy of a portrait is as private as the portrait. Its file lasts only until Blender quits, and a .blend file holds
neither its pixels nor its path. The engine makes it again when it is next needed.
"""

import shutil
import tempfile
from functools import cache
from pathlib import Path

import bpy
from bpy.types import Image, PropertyGroup

from ..publishing import compute_digest
from .images import MARK, load_photo, path_of, set_filepath

FILE_NAME = "ostec_preview"  # a custom property of a preview image: its file's name in the session's directory


@cache
def get_directory() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="ostec-", ignore_cleanup_errors=True)


def delete_files() -> None:
    if get_directory.cache_info().currsize:
        get_directory().cleanup()
    get_directory.cache_clear()


def load_preview(source: Path) -> Image:
    path = Path(get_directory().name, compute_digest(source)[:16] + source.suffix)
    path.parent.mkdir(mode=0o700, exist_ok=True)  # the system may have cleared it
    if not path.is_file():
        shutil.copyfile(source, path)
    image = load_photo(path)
    image[MARK], image[FILE_NAME] = "", path.name
    return image


def is_missing(shot: PropertyGroup) -> bool:
    """Whether the engine must run before the shot's photo can be shown upright."""
    if shot.photo is None:
        return False
    return not shot.is_measured if shot.upright is None else not path_of(shot.upright).is_file()


def list_previews() -> list[Image]:
    return [image for image in bpy.data.images if FILE_NAME in image and image.library is None]


def clear_paths() -> None:
    for image in list_previews():
        set_filepath(image, "filepath_raw", "")


def restore_paths() -> None:
    for image in list_previews():
        path = Path(get_directory().name, Path(image[FILE_NAME]).name)
        image.filepath_raw = str(path) if path.is_file() else ""
