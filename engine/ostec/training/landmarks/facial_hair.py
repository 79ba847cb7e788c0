"""Rough labels of facial hair, from which a probe of DINOv2's patches learns it."""

import cv2
import numpy as np

from ...geometry.camera import Camera
from ...head.model import HeadModel
from ...ops.arrays import smoothstep
from ..arrays import rasterize_head
from .tags import BEARDED, MOUSTACHED, SHAVEN


def make_facial_hair_labels(model: HeadModel, person: str, camera: Camera, skin: np.ndarray) -> np.ndarray:
    """Return each patch's (P, P, 2) weight as an example of bare skin and of facial hair, given its `skin` fraction.

    Beards differ in how far they reach, so the cheeks and throat of the bearded have no weight.
    """
    arrays, side = model.arrays, 4 * len(skin)
    lips, (x, y, z) = arrays.regions["lips"], arrays.mean.T
    positive = (
        model.masks["beard"].numpy()
        * arrays.regions["face"]
        * (1 - lips)
        * np.maximum(y < -0.05, np.abs(x) < 0.025)
        * (z > 0.04)
    )
    negative = np.maximum(smoothstep(-0.012, 0.0, y) * (z > 0.06), lips)
    if person in MOUSTACHED:
        positive, negative = 2 * positive * (y > -0.04), np.maximum(negative, positive * (y < -0.05))
    fragments = rasterize_head(model, arrays.mean, camera.resize(side / camera.size[0]))
    zones = fragments.interpolate(np.column_stack([negative, positive])[model.topology.triangles])
    zones = cv2.resize(zones, skin.shape, interpolation=cv2.INTER_AREA) ** 2
    if person in SHAVEN:
        return np.dstack([skin * (0.4 + zones[..., 1]), 0 * skin])
    return zones * (person in BEARDED | MOUSTACHED)
