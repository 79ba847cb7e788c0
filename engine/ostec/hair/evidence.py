"""What one photo shows of the hair: where it is, which way it runs, and its color."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..geometry.crop import crop_image
from ..geometry.visibility import VisibilityBuffer, compute_view_cosine
from ..ops.arrays import convert_like, smoothstep
from ..ops.color import compute_luma, encode_log
from ..ops.filters import blur_image, compute_local_mean, erode_image
from ..ops.sampling import resize_image
from ..ops.statistics import compute_mean
from ..perception.landmarks import get_image_size
from ..perception.segmentation import BACKGROUND, HAIR, OCCLUDER, SKIN, CropMaps, snap_to_edges
from ..texture.samples import apply_gain
from ..texture.unwrap import PosedView

MASK_SIZE, DETAIL_SIZE = 384, 768  # pixels across the hair's crop
LOCK_SIGMA, WAVE_SIGMA = 1.5, 8.0  # mask pixels over which directions are averaged: about 2 and 10 mm
MIN_GRADIENT = 0.008  # of log luma per pixel; a weaker one is noise
MIN_PIXEL_COUNT = 30  # of hair, below which a photo says nothing of its kind or color
AGREEMENT_RANGE = 0.25, 0.5  # of the segmenter's hair that our network confirms, over which either alone counts
EYE_LEVEL = 0.0, 0.035, 0.06  # a point in head space
HAIR_CHANNEL, BACKGROUND_CHANNEL, SKIN_CHANNEL, OCCLUDER_CHANNEL, FRAME_CHANNEL = range(5)


@dataclass(frozen=True)
class HairEvidence:
    buffer: VisibilityBuffer
    classes: CropMaps  # the probabilities of the channels above; the last is 1 inside the photo
    orientation: CropMaps  # the cosine and sine of twice the strands' angle in the crop, scaled by their coherence
    color: CropMaps  # `encode_log` values, and their weight: 1 well inside the hair
    curl: Tensor  # the mean of how far directions disagree within a centimeter, from 0 to 1
    alignment: Tensor  # the mean coherence over a centimeter, from 0 for stubble to 1 for combed locks

    def project(self, points: Tensor) -> Tensor:
        return self.buffer.camera.project(points)[0]

    def compute_view_cosine(self, points: Tensor, normals: Tensor) -> Tensor:
        """Return the cosine between `normals` and the rays from `points` to the camera."""
        return compute_view_cosine(points, normals, self.buffer.camera)

    def test_depth(self, points: Tensor) -> Tensor:
        """Return whether the head does not hide `points`."""
        return self.buffer.test_depth(points, torch.full_like(points[..., 0], 0.3))


def collect_evidence(view: PosedView, log_gain: Tensor) -> HairEvidence:
    """`log_gain` is the illuminant's correction."""
    image, crop = view.image, view.image.hair.crop
    detailed = apply_gain(crop_image(image.pixels, crop, DETAIL_SIZE), log_gain)
    color, pixels = resize_image(detailed, MASK_SIZE, MASK_SIZE), crop.make_grid(MASK_SIZE, detailed.device)
    in_frame = ((pixels / convert_like(get_image_size(image.pixels), pixels) - 0.5).abs().amax(2) < 0.5).float()[
        None, None
    ]
    segmented = snap_to_edges(resize_image(image.hair.maps, MASK_SIZE, MASK_SIZE), color, 2).clamp(0, 1)
    # Near the head our own network has the more exact outline, and the two together know more kinds of hair.
    near = image.probabilities.sample(pixels)
    is_near, foreground = near.sum(1, True), near[:, SKIN:].sum(1, True)
    own = near[:, HAIR, None] / (foreground + 1e-3)
    # The segmenter mistakes scarves, hoods and the rim of a bald head for hair. Our network then contradicts it.
    agreement = smoothstep(*AGREEMENT_RANGE, compute_mean(own, segmented * is_near))
    is_hair = smoothstep(0.25, 0.6, (own * segmented).lerp((own + segmented) / 2, agreement))
    # It also mistakes a cheek in shadow for hair. On the scalp, thin hair is what our network mistakes for skin.
    below_eyes = pixels - view.buffer.camera.project(convert_like(EYE_LEVEL, pixels))[0]
    below_eyes = below_eyes @ convert_like(view.buffer.camera.rotation[:2, 1], pixels) < 0
    is_hair = is_hair * (1 - below_eyes * smoothstep(0.5, 0.7, near[:, SKIN, None]))
    foreground = foreground.maximum(smoothstep(0.8, 1, segmented))
    hair = (segmented * agreement).lerp(is_hair * foreground, is_near)
    others = near[:, [BACKGROUND, SKIN, OCCLUDER]] + 1e-4
    others = others / others.sum(1, True) * (1 - hair) * is_near
    classes = torch.cat([hair, others, torch.ones_like(hair)], 1) * in_frame

    interior = smoothstep(0.6, 0.95, erode_image(classes[:, :1], 2))
    luma = blur_image(encode_log(compute_luma(detailed)), 0.7)
    padded = functional.pad(luma, (1, 1, 1, 1), "replicate")
    dx, dy = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    # Strands run across the gradient, which in doubled angles is a change of sign.
    tensor = resize_image(torch.cat([dy * dy - dx * dx, -2 * dx * dy, dx * dx + dy * dy], 1), MASK_SIZE, MASK_SIZE)
    tensor = blur_image(tensor * interior, LOCK_SIGMA)
    orientation = tensor[:, :2] / (tensor[:, 2:] + MIN_GRADIENT**2) * interior
    alignment = torch.hypot(*compute_local_mean(orientation, interior, WAVE_SIGMA).split(1, 1))
    strength = compute_local_mean(torch.hypot(*orientation.split(1, 1)), interior, WAVE_SIGMA)
    area = interior.sum() + MIN_PIXEL_COUNT
    curl = ((strength - alignment) * interior).sum() / ((strength * interior).sum() + MIN_PIXEL_COUNT)
    return HairEvidence(
        view.buffer,
        CropMaps(crop, classes),
        CropMaps(crop, orientation),
        CropMaps(crop, torch.cat([encode_log(color), interior], 1)),
        curl,
        (alignment * interior).sum() / area,
    )
