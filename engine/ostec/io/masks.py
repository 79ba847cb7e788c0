"""From a decoded mask image to its levels, and the check that it covers its photo."""

import numpy as np

from ..errors import OstecError

MIN_DRAWN_LEVEL = 64  # a mask whose green channel stays below this holds labels or a color, not levels
ASPECT_TOLERANCE = 0.01


def extract_mask_levels(pixels: np.ndarray, label: str) -> np.ndarray:
    """Return (h, w) uint8 levels from (h, w, 3) `pixels`. Black with one dark value, as in 0 and 1, gives 0 and 255."""
    levels = np.ascontiguousarray(pixels[..., 1])
    if levels.max() >= MIN_DRAWN_LEVEL:
        return levels
    labels = pixels.max(2)
    if (label_count := np.count_nonzero(np.bincount(labels.ravel())[1:])) > 1:
        cause = f"{label} has no white or mid grey, only {label_count} dark or colored values."
        raise OstecError("bad_mask", cause, "Save it with 0 to exclude, 255 to include and 128 for neither.")
    return (labels > 0) * np.uint8(255)


def check_mask_shape(mask: np.ndarray, label: str, photo_size: tuple[int, int], pixel_aspect: float) -> None:
    """Refuse a mask that is not the photo at some resolution, with square pixels or with those of its file."""
    (mask_height, mask_width), (width, height) = mask.shape, photo_size
    for aspect in (width / height, width / height / pixel_aspect):
        rounding = max(1, aspect)  # one pixel of the mask's shorter side
        if abs(mask_width - mask_height * aspect) <= rounding + ASPECT_TOLERANCE * mask_width:
            return
    cause = f"{label} is {mask_width} x {mask_height} pixels, and its photo is {width} x {height}."
    raise OstecError("bad_mask", cause, "Give the mask the upright photo's aspect ratio, at any resolution.")
