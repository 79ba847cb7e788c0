"""The photos and labels of the data folder, which docs/benchmarks.md describes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

FRONT, THREE_QUARTERS, PROFILES = (3,), (2, 4), (1, 5)  # the London set's view numbers
VIEWS = (1, 2, 3, 4, 5)
YAW_BINS = ("0-30", "30-60", "60-90")


@dataclass(frozen=True, eq=False)
class Labelled:
    path: Path
    points: np.ndarray  # (68, 2) pixels
    group: str  # a yaw bin, or the set's name where it gives no yaw

    @property
    def box(self) -> np.ndarray:
        """Left, top, right and bottom."""
        return np.append(self.points.min(0), self.points.max(0))

    @property
    def side(self) -> float:
        return float(np.sqrt(np.ptp(self.points, axis=0).prod()))


@cache
def aflw2000(data: Path, limit: int | None) -> list[Labelled]:
    """The first `limit` of each yaw bin."""
    folder = data / "photos" / "aflw2000"
    faces = [
        Labelled(folder / name, np.array(label["landmarks_68"])[:, :2], YAW_BINS[min(int(abs(label["yaw"]) / 30), 2)])
        for name, label in sorted(json.loads((folder / "annotations.json").read_bytes()).items())
    ]
    return [face for group in YAW_BINS for face in [one for one in faces if one.group == group][:limit]]


def lfpw(data: Path, limit: int | None) -> list[Labelled]:
    """The files put the first pixel's centre at 1, and we at 0.5."""
    return [
        Labelled(path.with_suffix(".jpg"), np.loadtxt(path, skiprows=3, max_rows=68) - 0.5, "lfpw")
        for path in sorted((data / "photos" / "lfpw").iterdir())
        if path.suffix == ".pts"
    ][:limit]


def london(data: Path, people: str, limit: int | None, views: Sequence[int] = VIEWS) -> list[Path]:
    """These views of the first `limit` people of "benchmark" or "train"."""
    photos = [path for path in sorted((data / "photos" / "london" / people).iterdir()) if path.match("[!.]*_[01]?.*")]
    chosen = sorted({person_of(path) for path in photos})[:limit]
    return [path for path in photos if person_of(path) in chosen and view_of(path) in views]


def person_of(photo: Path) -> str:
    return photo.stem.rpartition("_")[0]


def view_of(photo: Path) -> int:
    return int(photo.stem.rpartition("_")[2])


def read_bgr_image(path: Path, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    image = cv2.imread(str(path), flags)
    if image is None:
        raise FileNotFoundError(f"{path} is not a readable image.")
    return image
