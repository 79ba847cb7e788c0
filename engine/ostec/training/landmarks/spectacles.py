"""Model-made labels of spectacles in roughly frontal photos, so that real frames are not learnt as skin."""

import cv2
import numpy as np

from ...geometry.camera import Camera
from ...head.model import HeadModel
from ...ops.arrays import smoothstep
from ..arrays import rasterize_head


def find_spectacles(model: HeadModel, image: np.ndarray, head: np.ndarray, camera: Camera, dark: bool) -> np.ndarray:
    """Return the (H, W) probability that each pixel of a wearer's photo shows a frame or a dark lens."""
    arrays, fragments = model.arrays, rasterize_head(model, head, camera)
    centred = arrays.mean - arrays.mean[arrays.landmarks_68[27]]
    x, y, z = centred.T
    eye = centred[arrays.landmarks_68[[42, 45]]].mean(0)

    def exclude_ellipse(centre_x: float, centre_y: float, width: float, height: float) -> np.ndarray:
        return smoothstep(0.9, 1.1, np.hypot((np.abs(x) - centre_x) / width, (y - centre_y) / height))

    def render_mask(zone: np.ndarray) -> np.ndarray:
        return fragments.interpolate(zone[model.topology.triangles][..., None])[..., 0]

    zone = (
        smoothstep(0.02, 0.014, y)
        * smoothstep(-0.046, -0.038, y)
        * (z > -0.095)
        * exclude_ellipse(0, -0.045, 0.021, 0.016)
    )
    logarithm = np.log(image + np.float32(25))
    kernel_size = 2 * round(0.009 * camera.pixels_per_meter) + 1
    contrast = np.abs(logarithm - np.log(cv2.medianBlur(image, kernel_size) + np.float32(25))).max(2)
    thin = cv2.dilate(smoothstep(0.15, 0.28, cv2.GaussianBlur(contrast, (0, 0), 0.8)), np.ones((kernel_size // 4,) * 2))
    if not dark:
        return render_mask(zone * exclude_ellipse(eye[0], eye[1], 0.019, 0.01)) * thin
    cheeks = np.median(logarithm[render_mask(arrays.regions["cheeks"] * (y < -0.04)) > 0.3], 0)
    unlike_skin = smoothstep(0.35, 0.6, np.abs(logarithm - cheeks).max(2))
    return np.maximum(
        render_mask(zone) * np.maximum(thin, unlike_skin),
        render_mask(1 - exclude_ellipse(eye[0], eye[1], 0.022, 0.015)),
    )
