"""MediaPipe's points on the training photos. They hold to about 50 degrees of yaw, and supervise the first round."""

from collections.abc import Sequence

import numpy as np

from ...networks.detector import FaceDetector
from ...ops.color import upload_image
from ...perception.refinement import LandmarkRefiner
from .photos import TrainingPhoto, find_face_box


def find_teacher_points(photos: Sequence[TrainingPhoto], refiner: LandmarkRefiner) -> np.ndarray:
    """Return (photos, 470, 2) pixels, with NaN for profiles and wherever no face was found."""
    device = refiner.model.device
    detector, points = FaceDetector("full", device), np.full((len(photos), 470, 2), np.nan, np.float32)
    for index, photo in enumerate(photos):
        image = upload_image(photo.pixels, device)
        box = find_face_box(image, detector, 0.4) if abs(photo.yaw) < 60 else None
        if box is not None and (found := refiner.find_points(image, box)) is not None:
            points[index] = found
    return points
