"""Training sets: aligned photos, or the face textures of result directories. They live on the device as bytes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from ...errors import OstecError
from ...io.photos import is_photo, read_photo
from ...io.summary import SUMMARY
from ...progress import Progress, ignore_progress

COLOR_FILE, SEEN_FILE = "face_color.png", "face_seen.png"
READERS = 4


@dataclass(frozen=True)
class Pictures:
    pixels: Tensor  # (N, 3, S, S) uint8 RGB; textures have the seen map as a fourth channel
    cumulative_probabilities: Tensor  # (N,) the running sum of each picture's probability of being drawn

    @property
    def are_textures(self) -> bool:
        return self.pixels.shape[1] == 4

    def draw_images(self, count: int) -> Tensor:
        """Random pictures in 0..1."""
        index = torch.searchsorted(
            self.cumulative_probabilities, torch.rand(count, device=self.cumulative_probabilities.device)
        )
        return self.pixels[index.clamp(max=len(self.cumulative_probabilities) - 1)] / 255


def read_square(path: Path, size: int) -> np.ndarray:
    pixels = read_photo(path).pixels
    if pixels.shape[0] != pixels.shape[1]:
        raise OstecError("not_square", f"{path} is not square.", "Crop every picture by the same framing rule first.")
    return cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA if len(pixels) > size else cv2.INTER_CUBIC)


def read_texture(directory: Path, size: int) -> np.ndarray:
    return np.dstack([read_square(directory / COLOR_FILE, size), read_square(directory / SEEN_FILE, size)[..., 0]])


def find_photos(directory: Path) -> list[Path]:
    return [path for path in list_visible(directory) if path.is_file() and is_photo(path)]


def find_textures(directory: Path) -> list[Path]:
    """Result directories that are only a fit have no texture, and are passed over."""
    return [
        path
        for path in [directory, *list_visible(directory)]
        if (path / SUMMARY).exists() and (path / COLOR_FILE).exists()
    ]


def list_visible(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not path.name.startswith("."))


def find_pictures(
    directories: Sequence[Path], textures: bool, weights: Sequence[float] | None
) -> tuple[list[Path], np.ndarray]:
    """The pictures, and probabilities that sum to 1: by each directory's weight, or else alike for every picture."""
    if weights and len(weights) != len(directories):
        cause = f"There are {len(weights)} shares for {len(directories)} folders."
        raise OstecError("bad_setting", cause, "Give one share for each folder.")
    paths, probabilities = [], []
    for directory, weight in zip(directories, weights or [0] * len(directories), strict=True):
        if not (found := find_textures(directory) if textures else find_photos(directory)):
            expected = "results of `ostec complete`" if textures else "photos"
            raise OstecError(
                "no_pictures", f"{directory} holds no {expected}.", "Name the folder that they are directly in."
            )
        paths += found
        probabilities += [weight / len(found) or 1.0] * len(found)
    return paths, np.array(probabilities) / sum(probabilities)


def read_pictures(
    directories: Sequence[Path],
    textures: bool,
    size: int,
    device: torch.device,
    weights: Sequence[float] | None = None,
    progress: Progress = ignore_progress,
) -> Pictures:
    paths, probabilities = find_pictures(directories, textures, weights)
    read: Callable[[Path, int], np.ndarray] = read_texture if textures else read_square
    pixels = torch.empty(len(paths), 4 if textures else 3, size, size, dtype=torch.uint8, device=device)
    with ThreadPoolExecutor(READERS) as pool:
        for index, picture in enumerate(pool.map(lambda path: read(path, size), paths)):
            pixels[index] = torch.from_numpy(picture).permute(2, 0, 1)
            progress("read", index + 1, len(paths))
    return Pictures(pixels, torch.tensor(np.cumsum(probabilities), dtype=torch.float32, device=device))
