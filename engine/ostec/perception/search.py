"""Finds the faces in a photo, at any size and roll. Detectors propose crops, and the landmarker confirms them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from ..geometry.crop import OrientedCrop, crop_image, reduce_image
from ..head.model import HeadModel
from ..networks.interfaces import Detection, Detector, Landmarker
from .landmarks import Landmarks, get_image_size, locate_landmarks, make_head_crop

FACE_METERS = 0.15  # the side of a detector's box
ACCEPT_THRESHOLD, REJECT_THRESHOLD = 0.005, 0.013  # of `Landmarks.uncertainty`
QUARTER_TURNS = tuple(turn * np.pi / 2 for turn in range(4))
OVERVIEW_SIZE = 2048  # the photo's longer side during the search
MIN_FACE_FRACTION = 0.12  # of a detector's crop; smaller faces may be missed
MAX_PROPOSAL_COUNT = 40  # that are checked at each scale
DETECTOR_BATCH_SIZE = 8


def find_faces(
    image: Tensor, detectors: Sequence[Detector], landmarker: Landmarker, model: HeadModel, min_count: int = 1
) -> list[Landmarks]:
    """Return them largest first. Finer tiles are searched while there are under `min_count`, or only small ones."""
    extent = np.array(get_image_size(image))
    factor = int(min(-(-extent.max() // OVERVIEW_SIZE), extent.min()))
    if factor > 1:
        width, height = (extent // factor).tolist()
        image = reduce_image(image[..., : height * factor, : width * factor], height, width)
    faces: list[Landmarks] = []
    for tile_side, proposals in _generate_proposals(image, detectors, landmarker.span, faces):
        for crop in proposals[:MAX_PROPOSAL_COUNT]:
            if any(face.uncertainty < ACCEPT_THRESHOLD and _is_near(face, crop.centre) for face in faces):
                continue
            face = refine_crop(image, crop, landmarker, model)
            overlapping = [other for other in faces if _is_near(other, face.box.mean(0))]
            if face.uncertainty < min([REJECT_THRESHOLD, *(other.uncertainty for other in overlapping)]):
                faces[:] = [other for other in faces if not _is_near(other, face.box.mean(0))] + [face]
        largest = max((face.pixels_per_meter for face in faces if face.uncertainty < ACCEPT_THRESHOLD), default=0)
        if len(faces) >= min_count and largest * FACE_METERS > MIN_FACE_FRACTION * tile_side:
            break
    faces.sort(key=lambda face: -face.pixels_per_meter)
    return [
        replace(f, pixels=f.pixels * factor, sigmas=f.sigmas * factor, pixels_per_meter=f.pixels_per_meter * factor)
        for f in faces
    ]


def refine_crop(image: Tensor, crop: OrientedCrop, landmarker: Landmarker, model: HeadModel) -> Landmarks:
    """Locate landmarks in a rough `crop`, and again in the crop that they imply."""
    face = locate_landmarks(image, crop, landmarker, model)
    for _ in range(2):
        last, crop = crop, make_head_crop(face.estimate_camera(get_image_size(image)), landmarker.span)
        change = np.linalg.norm(crop.to_image(np.eye(2)) - last.to_image(np.eye(2)), axis=1).max() / last.side
        if face.uncertainty > 3 * REJECT_THRESHOLD or change < 0.08 or not 0.3 < crop.side / last.side < 3:
            break
        face = locate_landmarks(image, crop, landmarker, model)
    return face


def detect_faces(
    image: Tensor, tiles: Sequence[OrientedCrop], detector: Detector, threshold: float
) -> Iterator[tuple[OrientedCrop, Detection]]:
    """Yield each detection with the tile to which its coordinates are relative."""
    for start in range(0, len(tiles), DETECTOR_BATCH_SIZE):
        batch = tiles[start : start + DETECTOR_BATCH_SIZE]
        found = detector(torch.cat([crop_image(image, tile, detector.size) for tile in batch]), threshold)
        yield from ((tile, one) for tile, detections in zip(batch, found, strict=True) for one in detections)


def _is_near(face: Landmarks, pixel: np.ndarray) -> bool:
    return bool(np.linalg.norm(face.box.mean(0) - pixel) < 0.6 * FACE_METERS * face.pixels_per_meter)


def _generate_proposals(
    image: Tensor, detectors: Sequence[Detector], span: float, faces: list[Landmarks]
) -> Iterator[tuple[float, list[OrientedCrop]]]:
    """Yield each scale's tile side, and its crops that may hold a head. The caller keeps `faces` up to date."""
    extent = np.array(get_image_size(image), float)
    middle, side = extent / 2, extent.max()

    def propose_crops(tiles: list[OrientedCrop], used: Sequence[Detector], threshold: float) -> list[OrientedCrop]:
        scored = []
        for tile, hit in (pair for detector in used for pair in detect_faces(image, tiles, detector, threshold)):
            across, down = hit.mouth - hit.eyes.mean(0)
            size = float(np.ptp(hit.box, axis=0).max() * tile.side * span / FACE_METERS)
            crop = OrientedCrop(tile.to_image(hit.box.mean(0)), size, tile.roll + np.arctan2(-across, down))
            scored.append((hit.score + 0.2 * (tile.roll == 0), crop))
        return [crop for _, crop in sorted(scored, key=lambda pair: -pair[0]) if crop.side > 24]

    def make_tiles(count: int, rolls: Sequence[float]) -> list[OrientedCrop]:
        tile = side / count
        counts = np.ceil(np.maximum(extent - tile, 0) / (0.7 * tile)).astype(int) + 1
        axes = (np.linspace(min(tile, e) / 2, e - min(tile, e) / 2, n) for e, n in zip(extent, counts, strict=True))
        return [OrientedCrop(np.array([x, y]), tile, roll) for x, y, roll in product(*axes, rolls)]

    yield side, propose_crops([OrientedCrop(middle, side, roll) for roll in QUARTER_TURNS], detectors[:1], 0.4)
    if not any(face.uncertainty < ACCEPT_THRESHOLD for face in faces):
        # A face that fills the frame needs a border, and a profile a lower threshold.
        tiles = [OrientedCrop(middle, 1.6 * side, roll) for roll in np.arange(8) * np.pi / 4]
        yield side, propose_crops(tiles, detectors, 0.3)
    if not faces:
        yield (
            side,
            [OrientedCrop(middle, zoom * extent.min(), roll) for zoom, roll in product((1.0, 1.8), QUARTER_TURNS)],
        )
    for count in (2, 5, 10):
        if side / count > 150:
            rolls = QUARTER_TURNS[:1] if count == 10 else QUARTER_TURNS
            if faces:  # the people of a group have the same roll
                rolls = (make_head_crop(faces[0].estimate_camera(get_image_size(image)), span).roll,)
            yield side / count, propose_crops(make_tiles(count, rolls), detectors[:1], 0.5)
