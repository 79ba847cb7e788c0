"""The aligned crop of a face, which a recognizer reads."""

import numpy as np
import torch
from torch import Tensor

from ..geometry.crop import OrientedCrop, crop_image
from .interfaces import FaceEmbedder


def fit_similarity(template: Tensor, points: Tensor) -> Tensor:
    """Return the (B, 2, 2) least-squares rotation and scale from an (N, 2) `template` to (B, N, 2) `points`."""
    source, target = template - template.mean(0), points - points.mean(1, keepdim=True)
    covariance = target.mT @ source / source.square().sum()
    cosine, sine = covariance[:, 0, 0] + covariance[:, 1, 1], covariance[:, 1, 0] - covariance[:, 0, 1]
    return torch.stack([cosine, -sine, sine, cosine], 1).unflatten(1, (2, 2))


def append_translation(linear: Tensor, template: Tensor, points: Tensor) -> Tensor:
    """Return the (B, 2, 3) transforms that have this `linear` part, and map one centroid to the other."""
    return torch.cat([linear, (points.mean(1) - linear @ template.mean(0))[..., None]], 2)


def make_chip_crop(embedder: FaceEmbedder, landmarks: np.ndarray) -> OrientedCrop:
    """Return the crop around the (68, 2) `landmarks` of an image."""
    transform = embedder.compute_chip_transforms(torch.from_numpy(landmarks).float()[None])[0].double().numpy()
    cosine, sine = transform[:, 0]
    centre = transform @ [embedder.size / 2, embedder.size / 2, 1]
    return OrientedCrop(centre, embedder.size * float(np.hypot(cosine, sine)), float(np.arctan2(sine, cosine)))


def embed_face(embedder: FaceEmbedder, image: Tensor, landmarks: np.ndarray) -> Tensor:
    """Return the (D,) embedding of the face in a uint8 `image`, averaged with its mirror image's."""
    chip = crop_image(image, make_chip_crop(embedder, landmarks), embedder.size)
    return embedder.embed_chips(torch.cat([chip, chip.flip(3)])).mean(0)
