"""What each pixel of the training photos shows, according to DINOv2.

Colour classes about a fitted head are right more often than not, but take a hat for hair and a curl for skin. A linear
probe of DINOv2's patches, fitted to those rough labels, cannot repeat their mistakes, as it knows things by their look.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...geometry.camera import Camera
from ...head.model import HeadModel
from ...networks.device import fast_dtype
from ...networks.masks import PersonSegmenter
from ...ops.arrays import smoothstep
from ...ops.color import upload_image
from ...ops.sampling import resize_image
from ...perception.segmentation import snap_to_edges
from ..arrays import quantize_array
from .facial_hair import make_facial_hair_labels
from .photos import TrainingPhoto
from .pixel_labels import SIZE, classify_colors, render_class_prior
from .tags import BALD, COVERED

PATCH_COUNT, PATCH_SIZE = 28, 14
RARE_WEIGHT = 8.0  # the weight of a covered or a bald head
CLASS_WEIGHTS = np.array([0.6, 1.3, 1], np.float32)  # the rough labels make too much of the skin
PROBE_STEPS, PROBE_BATCH = 1500, 4096
ROBUSTNESS = 0.5  # the exponent of the generalised cross entropy (Zhang and Sabuncu, 2018)


def parse_photos(
    model: HeadModel,
    photos: Sequence[TrainingPhoto],
    cameras: Sequence[Camera | None],
    teacher: str,
    device: torch.device,
) -> list[np.ndarray]:
    """For each photo, (H, W, 4) uint8 probabilities of skin, hair, occluder and facial hair.

    The photos with a camera train the probes.
    """
    features, segmenter = extract_patch_features(photos, teacher, device), PersonSegmenter(device)
    persons = [segment_person(upload_image(photo.pixels, device) / 255, segmenter) for photo in photos]
    posed = {index: camera for index, camera in enumerate(cameras) if camera}

    def run_probe(seeds: list[np.ndarray]) -> list[np.ndarray]:
        weights = torch.from_numpy(np.stack(seeds)).flatten(0, 2).to(device)
        probe = fit_probe(features[list(posed)].flatten(0, 1), weights).requires_grad_(False)
        return [
            probe(one.float()).softmax(1).unflatten(0, (PATCH_COUNT, PATCH_COUNT)).cpu().numpy() for one in features
        ]

    probabilities = run_probe(
        [make_rough_labels(model, photos[index], persons[index], camera) for index, camera in posed.items()]
    )
    skins = [one[..., 0] * pool_patches(person) for one, person in zip(probabilities, persons, strict=True)]
    facial_hair = run_probe(
        [make_facial_hair_labels(model, photos[index].person, camera, skins[index]) for index, camera in posed.items()]
    )
    return [refine_probabilities(*parts) for parts in zip(photos, persons, probabilities, facial_hair, strict=True)]


def pool_patches(fractions: np.ndarray) -> np.ndarray:
    return cv2.resize(fractions, (PATCH_COUNT, PATCH_COUNT), interpolation=cv2.INTER_AREA)


@torch.no_grad()
def extract_patch_features(photos: Sequence[TrainingPhoto], teacher: str, device: torch.device) -> Tensor:
    """(photos, PATCH_COUNT * PATCH_COUNT, channels)"""
    from transformers import Dinov2Model

    network = Dinov2Model.from_pretrained(teacher, dtype=fast_dtype(device), use_safetensors=True).to(device)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=device)[..., None, None]
    images = (upload_image(cv2.resize(photo.pixels, (PATCH_COUNT * PATCH_SIZE,) * 2), device) / 255 for photo in photos)
    return torch.cat([network((image - mean) / deviation).last_hidden_state[:, 1:].half() for image in images])


@torch.no_grad()
def segment_person(image: Tensor, segmenter: PersonSegmenter) -> np.ndarray:
    mask = resize_image(segmenter(resize_image(image, segmenter.size, segmenter.size)).sigmoid(), *image.shape[2:])
    return smoothstep(0.15, 0.85, snap_to_edges(mask, image, 3))[0, 0].cpu().numpy()


def make_rough_labels(model: HeadModel, photo: TrainingPhoto, person: np.ndarray, camera: Camera) -> np.ndarray:
    """(PATCH_COUNT, PATCH_COUNT, 3) the weight of each patch as an example of skin, hair and occluder."""
    fractions = (
        classify_colors(photo.pixels, person, render_class_prior(model, camera), 5)
        * cv2.resize(person, (SIZE, SIZE))[..., None]
    )
    return apply_tags(model, pool_patches(fractions), photo.person, camera)


def apply_tags(model: HeadModel, fractions: np.ndarray, person: str, camera: Camera) -> np.ndarray:
    """What passed for hair may be a collar below the nose. Above the brows of the tagged, it is a hat or a scalp."""
    heights = camera.project(model.arrays.mean[model.arrays.landmarks_68])[0][:, 1] / camera.size[1]
    rows = (np.arange(PATCH_COUNT)[:, None] + 1) / PATCH_COUNT
    if person in COVERED | BALD:
        fractions[..., 0 if person in BALD else 2] += RARE_WEIGHT * (rows < heights[17:27].min()) * fractions[..., 1]
    fractions[..., 1] *= np.where(rows < heights[30], 1, 0.3) * (person not in COVERED | BALD)
    return fractions * CLASS_WEIGHTS


def fit_probe(features: Tensor, weights: Tensor) -> torch.nn.Linear:
    """From (N, channels) features and (N, classes) weighted labels."""
    probe = torch.nn.Linear(features.shape[1], weights.shape[1], device=features.device)
    optimizer = torch.optim.Adam(probe.parameters())
    (labelled,) = (weights.sum(1) > 0.3).nonzero(as_tuple=True)
    for step in range(PROBE_STEPS):
        drawn = labelled[torch.randint(len(labelled), (PROBE_BATCH,), device=features.device)]
        logs = functional.log_softmax(probe(features[drawn].float()), 1)
        optimizer.param_groups[0]["lr"] = 0.003 * (1 - step / PROBE_STEPS)
        optimizer.zero_grad()
        (-weights[drawn] * (ROBUSTNESS * logs).exp()).mean().backward()
        optimizer.step()
    return probe


def refine_probabilities(
    photo: TrainingPhoto, person: np.ndarray, probabilities: np.ndarray, facial_hair: np.ndarray
) -> np.ndarray:
    """The photo's own colours place the edges, which the patches give only to a centimetre."""
    inside = pool_patches(person)[..., None] + 0.01
    prior = cv2.GaussianBlur(cv2.resize(probabilities * inside, (SIZE, SIZE)), (0, 0), 1)
    prior = (prior / prior.sum(2, keepdims=True)) ** 2 + 1e-4
    fractions = cv2.resize(classify_colors(photo.pixels, person, prior, 4), person.shape) * person[..., None]
    return quantize_array(np.dstack([fractions, cv2.resize(facial_hair[..., 1], person.shape)]))
