"""A first camera from landmarks, in closed form."""

import numpy as np

from ..geometry.camera import Camera

TYPICAL_DISTANCE = 1.3  # meters from the camera to the head
TYPICAL_FOCAL = 1.8  # in lengths of the photo's longer side


def fit_weak_perspective(
    points: np.ndarray, pixels: np.ndarray, sigmas: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """PIFR's Eq. 2: return two rows of a rotation, the pixels per meter, and the origin's pixel."""
    points = np.column_stack([points, np.ones(len(points))])
    affine = np.linalg.lstsq(points / sigmas[:, None], pixels / sigmas[:, None])[0].T
    u, scales, vt = np.linalg.svd(affine[:, :3], full_matrices=False)
    return u @ vt, scales.mean(), affine[:, 3]


def make_camera(
    rotation: np.ndarray, pixels_per_meter: float, origin: np.ndarray, size: tuple[int, int], focal: float | None = None
) -> Camera:
    """Return the camera that shows the head's origin at the pixel `origin`, with a typical `focal` if none is given."""
    centre = np.array(size) / 2
    focal = focal or float(np.sqrt(TYPICAL_FOCAL * max(size) * TYPICAL_DISTANCE * pixels_per_meter))
    return Camera(rotation, np.append(origin - centre, focal) / pixels_per_meter, focal, (centre[0], centre[1]), size)


def estimate_camera(
    points: np.ndarray, pixels: np.ndarray, sigmas: np.ndarray, size: tuple[int, int], focal: float | None = None
) -> Camera:
    """Return the camera that projects (N, 3) `points` nearest to their `pixels`."""
    rows, scale, origin = fit_weak_perspective(points, pixels, sigmas)
    return make_camera(np.vstack([rows, np.cross(*rows)]), scale, origin, size, focal)
