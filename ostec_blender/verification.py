"""Telling a retouched photo from another image at the same path, by whether the face is still where it was fitted."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .client import Job, Settings
from .publishing import compute_digest
from .scene.portraits import Portrait
from .scene.result import read_result
from .session import worker

# Mean landmark displacement over the diagonal of the face. Color grading, blur and a painted spot gave at most 0.005,
# and the closest of 49 pairs of different people's aligned portraits gave 0.017.
MAX_DISPLACEMENT = 0.01
MAX_DISPLACEMENT_WITHOUT_DIGEST = 0.03  # release 0.4.0 stored no digest, and its engine's fit differs from a later one


def find_replaced(
    portraits: Sequence[Portrait], settings: Settings, output_directory: Path
) -> Generator[Job, dict[str, Any], list[Portrait]]:
    """The portraits whose file is another image now. The engine runs only if a file's digest has changed."""
    fitted = [portrait for portrait in portraits if portrait.fitted_landmarks]
    changed = [portrait.has_changed() for portrait in fitted]
    if not any(changed):
        return []
    messages = [replace(portrait, pins=portrait.fitted_pins).message() for portrait in fitted]
    reply = yield worker().fit(messages, settings, output_directory)
    replaced = []
    photos = read_result(Path(reply["folder"])).summary["photos"]
    for portrait, photo, has_changed in zip(fitted, photos, changed, strict=True):
        expected = np.array(portrait.fitted_landmarks)
        displacement = np.linalg.norm(photo["landmarks_68"] - expected, axis=1).mean()
        limit = MAX_DISPLACEMENT if portrait.fitted_digest else MAX_DISPLACEMENT_WITHOUT_DIGEST
        is_resized = tuple(photo["camera"]["size"]) != tuple(portrait.size)
        if has_changed and (is_resized or displacement > limit * np.linalg.norm(np.ptp(expected, axis=0))):
            replaced.append(portrait)
        elif has_changed:
            portrait.fitted_digest = compute_digest(portrait.file)
    return replaced
