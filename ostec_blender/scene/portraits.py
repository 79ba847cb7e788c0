"""A photo with its pins and mask, held as plain values so that undo or another file cannot pull it from under a job."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import bpy
import numpy as np
from bpy.types import Image, PropertyGroup

from ..client import OstecError, protocol
from ..publishing import compute_digest
from .blocks import find, temporary
from .images import BLENDER_ONLY, load_photo, path_of, photo_file, save_png
from .masks import compose_mask
from .previews import is_missing, load_preview
from .spaces import read

Pins = dict[int, tuple[float, float]]


def pins_of(shot: PropertyGroup) -> Pins:
    return {pin.landmark: tuple(pin.position) for pin in shot.pins}


def set_pin(shot: PropertyGroup, landmark: int, position: Sequence[float] | None) -> None:
    pins = {**pins_of(shot), landmark: position}
    shot.pins.clear()
    for index, place in sorted(pins.items()):
        if place is not None:
            pin = shot.pins.add()
            pin.landmark, pin.position = index, place


def dabs_of(shot: PropertyGroup) -> np.ndarray:
    """(N, 4) the x, y, radius and mask value of each dab of the brush."""
    return read(shot.dabs, "dab", 4)


@dataclass
class Portrait:
    name: str
    file: Path  # what the engine reads
    folder: Path  # for this portrait's temporary files
    origin: Path | None = None
    image_uid: int = 0
    pins: Pins = field(default_factory=dict)
    dabs: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    size: Sequence[int] = (0, 0)
    upright: Path | None = None
    imported_mask: str = ""
    is_edited: bool = False  # whether `file` has unsaved paint over `origin`
    # What the head's last fit used and found.
    fitted_digest: str = ""
    fitted_pins: Pins = field(default_factory=dict)
    fitted_landmarks: Sequence[Sequence[float]] = ()

    @classmethod
    def from_photo(cls, photo: Image | Path, folder: Path) -> Self:
        folder.mkdir()
        if not isinstance(photo, Path):
            origin = path_of(photo) if photo.source == "FILE" else None
            return cls(
                photo.name, photo_file(photo, folder), folder, origin, photo.session_uid, is_edited=photo.is_dirty
            )
        if photo.suffix.lower() not in BLENDER_ONLY or not photo.is_file():
            return cls(photo.name, photo, folder, photo)
        with temporary() as blocks:
            blocks.append(bpy.data.images.load(str(photo)))
            return cls(photo.name, photo_file(blocks[0], folder), folder, photo)

    @classmethod
    def from_shot(cls, shot: PropertyGroup, folder: Path) -> Self:
        if shot.photo is None:
            cause = f"The photo {shot.name!r} is not in this file."
            raise OstecError("missing_photo", cause, "Open it under Correct the Fit. A random head has none.")
        return cls.from_photo(shot.photo, folder).marked(shot)

    def marked(self, shot: PropertyGroup) -> Self:
        self.pins, self.dabs, self.size = pins_of(shot), dabs_of(shot), tuple(shot.size)
        self.imported_mask, self.fitted_digest = shot.imported_mask, shot.photo_digest
        self.fitted_pins = {index: (x, y) for index, x, y in json.loads(shot.fitted_pins or "[]")}
        self.fitted_landmarks = json.loads(shot.landmarks)
        return self

    def has_changed(self) -> bool:
        """Whether the file differs from the one that was fitted. The engine reports one that is missing."""
        paths = [self.file, self.origin] if self.is_edited and self.origin and self.origin.is_file() else [self.file]
        return self.file.is_file() and self.fitted_digest not in map(compute_digest, paths)

    def drop_marks(self) -> None:
        self.pins, self.dabs, self.imported_mask = {}, self.dabs[:0], ""

    def measured(self, upright: Mapping[str, Any]) -> None:
        """Take the engine's word on how the photo looks the right way up."""
        self.size, self.upright = upright["size"], Path(upright["copy"]) if upright["copy"] else None

    def reuse_measurement(self, shot: PropertyGroup) -> bool:
        """Take the shot's upright copy in place of `measured`, and return whether that is still valid."""
        if self.is_edited or not shot.is_measured or is_missing(shot) or self.has_changed():
            return False
        self.upright = shot.upright and path_of(shot.upright)
        return True

    def message(self) -> protocol.Portrait:
        message: protocol.Portrait = {"photo": self.file, "pins": self.pins}
        if len(self.dabs) or self.imported_mask:
            grey = compose_mask(self.imported_mask, self.dabs, self.size)[::-1] / 255
            message["mask"] = save_png(np.dstack([grey, grey, grey, np.ones_like(grey)]), self.folder / "mask.png")
        return message

    def attach(self, shot: PropertyGroup) -> None:
        """Refer to the photo and never pack it: a .blend gets passed on, and a photo can say where it was taken."""
        shot.name, shot.size = self.name, self.size
        shot.photo = find(bpy.data.images, self.image_uid)
        if shot.photo is None and self.origin is not None and self.origin.is_file():
            shot.photo = load_photo(self.origin)
        self.attach_preview(shot)

    def attach_preview(self, shot: PropertyGroup) -> None:
        shot.upright, shot.is_measured = self.upright and load_preview(self.upright), True

    def copy_marks(self, shot: PropertyGroup) -> None:
        for landmark, position in self.pins.items():
            set_pin(shot, landmark, position)
        add_dabs(shot, self.dabs)
        shot.imported_mask = self.imported_mask


def clear_mask(shot: PropertyGroup) -> None:
    shot.dabs.clear()
    shot.imported_mask = ""


def add_dabs(shot: PropertyGroup, dabs: np.ndarray) -> None:
    for dab in dabs:
        shot.dabs.add().dab = dab


def pins_digest(pins: Mapping[Any, Sequence[float]]) -> str:
    return json.dumps(sorted((int(index), round(x, 2), round(y, 2)) for index, (x, y) in pins.items()))
