"""One head from its photos: the job that the command line, Python API, batch, cluster and worker all run."""

import hashlib
import math
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..errors import OstecError
from ..io.masks import check_mask_shape, extract_mask_levels
from ..io.photos import decode_photo, photo_from_array, read_file, read_photo, read_pixel_aspect
from ..io.summary import Summary, guidance_to_json, settings_to_json
from ..perception.photo import AnnotatedImage, Photo
from ..progress import Progress, ignore_progress
from ..settings import Settings

if TYPE_CHECKING:
    from ..io.result import Result
    from .engine import Engine

Picture = str | os.PathLike[str] | bytes | np.ndarray  # a path, the bytes of an image file, or uint8 sRGB pixels
MAX_PHOTOS = 16  # of one head


@dataclass(frozen=True)
class Source:
    """A photo that is not read yet, with what the user says about it."""

    photo: Picture
    mask: Picture | None = None  # black excludes, white trusts the photo, and mid grey does neither
    pins: Mapping[int, tuple[float, float]] = field(default_factory=dict)  # landmark, 0 to 67 -> pixel
    name: str = ""  # for messages and the result folder; by default the file's

    @property
    def path(self) -> Path | None:
        return Path(self.photo) if isinstance(self.photo, str | os.PathLike) else None

    @property
    def label(self) -> str:
        return self.name or (self.path.name if self.path else "")

    @property
    def mask_label(self) -> str:
        return f"The mask {Path(self.mask).name!r}" if isinstance(self.mask, str | os.PathLike) else "The mask"

    def read(self) -> AnnotatedImage:
        photo, mask = load(self.photo, self.label), self.read_mask()
        if mask is not None:
            file = BytesIO(self.photo) if isinstance(self.photo, bytes) else self.path
            height, width = photo.pixels.shape[:2]
            check_mask_shape(mask, self.mask_label, (width, height), read_pixel_aspect(file) if file else 1)
        return AnnotatedImage(photo, self.read_pins(), mask)

    def read_mask(self) -> np.ndarray | None:
        return None if self.mask is None else extract_mask_levels(load(self.mask, "mask").pixels, self.mask_label)

    def read_pins(self) -> dict[int, tuple[float, float]]:
        try:
            pins = {int(index): (float(x), float(y)) for index, (x, y) in self.pins.items()}
            if all(0 <= index < 68 and math.isfinite(x + y) for index, (x, y) in pins.items()):
                return pins
        except (AttributeError, TypeError, ValueError):
            pass
        raise OstecError("bad_pins", "The pins cannot be used.", "Map landmark numbers from 0 to 67 to (x, y) pixels.")

    def describe(self) -> Summary:
        """As result.json will, without decoding the photo."""
        data = read_file(self.path) if self.path else self.photo
        sha256 = hashlib.sha256(data).hexdigest() if isinstance(data, bytes) else load(data, "").sha256
        return {"name": self.label, "sha256": sha256, **guidance_to_json(self.read_pins(), self.read_mask())}

    def portable(self) -> "Source":
        """The same with the files' contents in place of their paths."""
        return Source(read_file(self.path) if self.path else self.photo, self.read_mask(), self.pins, self.label)


def load(picture: Picture, name: str) -> Photo:
    if isinstance(picture, bytes):
        return decode_photo(picture, name)
    if isinstance(picture, str | os.PathLike):
        return replace(read_photo(picture), name=name)
    return photo_from_array(picture, name)


@dataclass(frozen=True)
class Job:
    sources: tuple[Source, ...]  # photos of one person; the first names the result
    settings: Settings
    textured: bool = True  # False stops after the fit
    origin: str | None = None  # a digest of the first photo's path, which tells copies of one photo apart

    def __post_init__(self) -> None:
        if not 1 <= len(self.sources) <= MAX_PHOTOS:
            cause = f"A head cannot be made from {len(self.sources)} photos."
            raise OstecError("photo_count", cause, f"Give 1 to {MAX_PHOTOS} photos of the person.")
        if self.origin is None and (path := self.sources[0].path):
            object.__setattr__(self, "origin", hashlib.sha256(os.fsencode(path.absolute())).hexdigest()[:12])

    def describe(self) -> Summary:
        """The part of result.json that is known beforehand."""
        photos, settings = [source.describe() for source in self.sources], settings_to_json(self.settings)
        return {"textured": self.textured, "settings": settings, "source": self.origin, "photos": photos}

    def portable(self) -> "Job":
        """The same for a machine that cannot see this one's disk."""
        return replace(self, sources=tuple(source.portable() for source in self.sources))

    def run(self, engine: "Engine", progress: Progress = ignore_progress) -> "Result":
        start = time.perf_counter()
        images = [source.read() for source in self.sources]
        read_seconds = time.perf_counter() - start
        result = engine.make_head(images, self.settings, self.textured, progress)
        seconds = {"read": read_seconds, **result.seconds, "total": time.perf_counter() - start}
        return replace(result, seconds=seconds, source=self.origin)
