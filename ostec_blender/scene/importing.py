"""What an imported head needs besides its mesh: the masks in its result directory, and the photos outside it."""

import os
from collections.abc import Sequence
from pathlib import Path

from bpy.types import Object

from ..publishing import compute_digest
from .images import load_photo
from .masks import import_mask
from .result import Result


def link_photos(head: Object, search_directories: Sequence[Path]) -> None:
    """A result holds no path, so each photo is looked for by its name and recognized by its digest."""
    for shot in head.ostec.shots:
        paths = (directory / Path(shot.name).name for directory in search_directories)
        readable = (path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK))
        if path := next((path for path in readable if compute_digest(path) == shot.photo_digest), None):
            shot.photo = load_photo(path)


def restore_masks(head: Object, result: Result) -> list[str]:
    """Returns a warning for each mask that the result does not hold."""
    warnings = []
    for index, (shot, photo) in enumerate(zip(head.ostec.shots, result.summary["photos"], strict=True)):
        if path := result.pictures.get(f"mask_{index}"):
            shot.imported_mask = import_mask(path)
        elif photo["mask_sha256"]:
            warnings.append(f"Release 0.4.0 did not store the mask of {shot.name!r}. Paint it again before a refit.")
    return warnings
