"""The training photos, cropped to the head and kept as JPEG so that the whole set is one small file."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from ...geometry.crop import OrientedCrop
from ...io.photos import read_photo
from ...networks.detector import FaceDetector
from ...ops.color import upload_image
from ...perception.landmarks import get_image_size
from ...perception.search import detect_faces
from ..arrays import crop_array

SIZE = 384
COLUMNS = ("person", "yaw", "studio", "smiling")
LONDON_YAWS = (-90, -45, 0, 45, 90)  # views 01 to 05, and 06 to 10 again with a smile


@dataclass(frozen=True)
class TrainingPhoto:
    jpeg: np.ndarray
    person: str
    yaw: float  # as the subject was asked to turn; 0 where unknown
    studio: bool = False
    smiling: bool = False

    @cached_property
    def pixels(self) -> np.ndarray:
        return np.asarray(cv2.imdecode(self.jpeg, cv2.IMREAD_COLOR_RGB))

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]


def find_face_box(image: Tensor, detector: FaceDetector, threshold: float) -> np.ndarray | None:
    """Return the (2, 2) corners of the most probable upright face in the uint8 `image`, if there is one."""
    size = get_image_size(image)
    found = detect_faces(image, [OrientedCrop(np.array(size) / 2, max(size))], detector, threshold)
    return next((tile.to_image(face.box) for tile, face in found), None)


def collect_photos(data: Path) -> Iterator[TrainingPhoto]:
    """The London training people, the synthetic portraits, and the synthetic faces that the generator learnt from."""

    def encode_photo(pixels: np.ndarray) -> np.ndarray:
        return cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1]

    for path in sorted((data / "photos/london/train").glob("*.webp")):
        person, view = path.stem.split("_")
        pixels = cv2.resize(read_photo(path).pixels, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
        yield TrainingPhoto(encode_photo(pixels), person, LONDON_YAWS[(int(view) - 1) % 5], True, int(view) > 5)
    detector = FaceDetector("full", device := torch.device("cpu"))
    for path in sorted((data / "photos/synthetic").glob("*.jpg")):
        pixels = read_photo(path).pixels
        if (box := find_face_box(upload_image(pixels, device), detector, 0.3)) is None:
            continue
        side = min(2.8 * np.ptp(box, axis=0).max(), len(pixels))
        crop = OrientedCrop(np.clip(box.mean(0), side / 2, len(pixels) - side / 2), side)
        yield TrainingPhoto(encode_photo(crop_array(pixels, crop, SIZE)), path.stem, 0)
    faces = np.load(data / "generator/training_set.npz")
    for index, jpeg in enumerate(np.split(faces["jpeg"].ravel(), faces["ends"][:-1])[int(faces["real"]) :]):
        yield TrainingPhoto(encode_photo(TrainingPhoto(jpeg, "", 0).pixels), f"face_{index}", 0)


def write_photos(path: Path, photos: list[TrainingPhoto]) -> None:
    columns = {name: np.array([getattr(photo, name) for photo in photos]) for name in COLUMNS}
    jpeg, ends = np.concatenate([photo.jpeg for photo in photos]), np.cumsum([len(photo.jpeg) for photo in photos])
    np.savez(path, allow_pickle=False, jpeg=jpeg, ends=ends, **columns)


def read_photos(path: Path) -> list[TrainingPhoto]:
    file = np.load(path)
    columns = np.split(file["jpeg"], file["ends"][:-1]), *(file[name].tolist() for name in COLUMNS)
    return [TrainingPhoto(*row) for row in zip(*columns, strict=True)]
