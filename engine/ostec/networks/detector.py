"""MediaPipe's BlazeFace detectors. "full" is made for faces up to 5 m from the camera, and "short" up to 2 m."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ..assets import ASSETS
from .graph import Graph
from .interfaces import Detection

FILES = {reach: ASSETS / "mediapipe" / f"detector_{reach}.safetensors" for reach in ("full", "short")}
SIZES = {"full": 192, "short": 128}
GRIDS = {"full": [(4, 1)], "short": [(8, 2), (16, 6)]}  # stride in pixels, anchors in each cell
SAME_FACE = 0.3  # boxes that overlap by more than this, as intersection over union, are averaged


def anchor_centres(size: int, grids: list[tuple[int, int]]) -> np.ndarray:
    centres = []
    for stride, count in grids:
        axis = np.arange(stride / 2, size, stride)
        centres.append(np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2).repeat(count, 0))
    return np.concatenate(centres)


def merge_overlaps(points: np.ndarray, scores: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Weighted non-maximum suppression of (N, K, 2) points, of which the first two are a box's corners."""
    merged = []
    while len(scores):
        best = scores.argmax()
        areas = np.prod(points[:, 1] - points[:, 0], 1)
        common = np.minimum(points[:, 1], points[best, 1]) - np.maximum(points[:, 0], points[best, 0])
        overlap = common.clip(0).prod(1)
        same = overlap > SAME_FACE * (areas + areas[best] - overlap)
        same[best] = True
        merged.append((np.average(points[same], 0, scores[same]), float(scores[best])))
        points, scores = points[~same], scores[~same]
    return merged


class FaceDetector:
    def __init__(self, reach: Literal["full", "short"], device: torch.device | str = "cpu") -> None:
        self.file, self.size = FILES[reach], SIZES[reach]
        self.graph = Graph.read(self.file).to(device)
        self.anchors = anchor_centres(self.size, GRIDS[reach])

    @torch.no_grad()
    def __call__(self, crops: Tensor, threshold: float) -> list[list[Detection]]:
        offsets, logits = self.graph(2 * crops - 1)
        return [self._decode_faces(rows, threshold) for rows in torch.cat([offsets, logits.sigmoid()], 2).cpu().numpy()]

    def _decode_faces(self, rows: np.ndarray, threshold: float) -> list[Detection]:
        raw, scores = rows[:, :-1].reshape(-1, 8, 2), rows[:, -1]  # center, size, both eyes, nose, mouth, both ears
        raw[:, 0], raw[:, 1] = raw[:, 0] - raw[:, 1] / 2, raw[:, 0] + raw[:, 1] / 2
        kept = (scores > threshold) & (raw[:, 1] > raw[:, 0]).all(1)
        points = (raw[kept] + self.anchors[kept, None]) / self.size
        return [Detection(p[:2], score, p[2:4], p[5]) for p, score in merge_overlaps(points, scores[kept])]
