"""From the paths that a user names to jobs."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ..errors import OstecError
from ..io.naming import folded
from ..io.photos import is_image_file, is_photo
from ..pipeline.jobs import Job, Source
from ..settings import Settings
from .report import is_contact_sheet


def find_jobs(
    paths: Iterable[str | os.PathLike[str]],
    settings: Settings,
    textured: bool = True,
    one_person: bool = False,
    mask: Path | None = None,
    on_warning: Callable[[str], None] = warnings.warn,
) -> list[Job]:
    """A job for each photo, or one for them all. `mask` is the first photo's, or a folder of masks, by stem."""
    named = [Path(path) for path in paths]
    found = (photo for path in named for photo in (photos_in(path) if path.is_dir() else [path]))
    photos = list({photo.absolute(): photo for photo in found}.values())
    if not photos:
        cause = f"There are no photos in {', '.join(repr(path.resolve().name) for path in named)}."
        raise OstecError("no_photos", cause, "Name the folder that holds them; subfolders are not searched.")
    if mask is None or mask.is_dir():
        masks = match_masks(photos, mask, on_warning) if mask else {}
        sources = [Source(photo, masks.get(photo)) for photo in photos]
    elif one_person or len(photos) == 1:
        sources = [Source(photos[0], mask), *map(Source, photos[1:])]
    else:
        remedy = "Name a folder of masks that have the photos' stems."
        raise OstecError("bad_setting", "One mask file cannot serve several heads.", remedy)
    groups = [tuple(sources)] if one_person else [(source,) for source in sources]
    return [Job(group, settings, textured) for group in groups]


def match_masks(photos: Sequence[Path], directory: Path, on_warning: Callable[[str], None]) -> dict[Path, Path]:
    """Map photos to the masks in `directory` that have their stems, in any letter case. Unused masks are reported."""
    files = photos_in(directory)
    files_by_stem = defaultdict(list)
    for path in files:
        files_by_stem[folded(path.stem)].append(path)
    masks = {}
    for photo in photos:
        candidates = files_by_stem[folded(photo.stem)]
        candidates = [path for path in candidates if is_photo(path)] or candidates  # face.png beside its face.xcf
        candidates = [path for path in candidates if path.stem == photo.stem] or candidates
        if len(candidates) > 1:
            cause = f"The masks {candidates[0].name!r} and {candidates[1].name!r} both match {photo.name!r}."
            raise OstecError("bad_setting", cause, "Keep one of them.")
        if candidates:
            masks[photo] = candidates[0]
    photo_stems = {folded(photo.stem) for photo in photos}
    for path in files:
        if folded(path.stem) not in photo_stems:
            on_warning(f"The mask {path.name!r} matches no photo. Give it its photo's stem.")
    if not masks:
        raise OstecError("bad_setting", "No mask is named like a photo.", "Give each mask its photo's stem.")
    return masks


def photos_in(folder: Path) -> list[Path]:
    visible = (path for path in sorted(folder.iterdir()) if not path.name.startswith(".") and path.is_file())
    return [path for path in visible if is_image_file(path) and not is_contact_sheet(path)]
