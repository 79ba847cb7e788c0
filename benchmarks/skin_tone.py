"""Whether the base color keeps the person's skin tone. The photo is measured without the engine's de-lighting."""

import cv2
import numpy as np
import torch
from heads import crop_head
from skimage.color import deltaE_ciede2000, rgb2lab

from ostec.geometry.visibility import compute_visibility
from ostec.head.model import HeadModel
from ostec.io.records import Completion, Fit

MIN_VIEW_COSINE = 0.5  # of a cheek
SIZE = 512


def measure_photo_cheeks(fit: Fit) -> np.ndarray:
    """Return the CIELAB of the cheeks' pixels that face the camera, without the darkest and the lightest quarter."""
    model, (image, camera) = fit.rig.model, crop_head(fit, SIZE)
    buffer = compute_visibility(model.mesh, torch.from_numpy(fit.vertices()), camera, camera)
    attributes = torch.stack([model.regions["cheeks"], buffer.view_cosine], 1)
    cheeks, view_cosine = model.mesh.interpolate(buffer.fragments, attributes)[0].numpy()
    colors = rgb2lab(image[(cheeks > 0.5) & (view_cosine > MIN_VIEW_COSINE)])
    low, high = np.quantile(colors[:, 0], [0.25, 0.75])
    return colors[(colors[:, 0] >= low) & (colors[:, 0] <= high)].mean(0)


def measure_texture_cheeks(model: HeadModel, completion: Completion) -> np.ndarray:
    """Return the CIELAB of both cheeks, observed or not."""
    cheeks = (model.get_map("cheeks", SIZE) * model.get_atlas(SIZE).on_island > 0.5)[0, 0, :, :SIZE].numpy()
    color = cv2.resize(completion.textures["face_color"], (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    return rgb2lab(color[cheeks]).mean(0)


def measure_cheek_error(fit: Fit, completion: Completion) -> dict[str, float]:
    """Return CIEDE2000, and the texture minus the photo along each axis."""
    photo, texture = measure_photo_cheeks(fit), measure_texture_cheeks(fit.rig.model, completion)
    return {"CIEDE2000": float(deltaE_ciede2000(photo, texture)), **dict(zip("Lab", texture - photo, strict=True))}
