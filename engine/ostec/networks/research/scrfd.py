"""insightface's SCRFD as the detector."""

from pathlib import Path

import numpy as np
from insightface.model_zoo.scrfd import SCRFD
from onnxruntime import InferenceSession
from torch import Tensor

from ...ops.color import download_image
from ..interfaces import Detection
from ..weights import bad_model

BELOW_FOREHEAD = 0.8  # of a box's height: SCRFD's reach the hairline, while a Detection's starts near the brows


class ScrfdDetector:
    size = 640

    def __init__(self, path: Path) -> None:
        self.file = path
        try:
            self.network = SCRFD(str(path), InferenceSession(path, providers=["CPUExecutionProvider"]))
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise bad_model(path, error) from error
        if not self.network.use_kps:
            raise bad_model(path, "it is not an SCRFD detector with five key points")

    def __call__(self, crops: Tensor, threshold: float) -> list[list[Detection]]:
        return [self._detect_faces(download_image(crop), threshold) for crop in crops.split(1)]

    def _detect_faces(self, image: np.ndarray, threshold: float) -> list[Detection]:
        boxes, keys = self.network.detect(np.ascontiguousarray(image[..., ::-1]), det_thresh=threshold)
        detections = []
        for box, key_points in zip(boxes, keys, strict=True):
            (left, top), (right, bottom), *points = np.vstack([box[:2], box[2:4], key_points]) / self.size
            side, middle = BELOW_FOREHEAD * (bottom - top), (left + right) / 2
            face = np.array([[middle - side / 2, bottom - side], [middle + side / 2, bottom]])
            detections.append(Detection(face, float(box[4]), np.array(points[:2]), np.mean(points[3:], 0)))
        return detections
