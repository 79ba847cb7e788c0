"""What each pixel around the head shows."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..geometry.camera import Camera
from ..geometry.crop import OrientedCrop, crop_image
from ..head.layout import HEAD_CENTER
from ..networks.device import autocast
from ..ops.arrays import convert_like
from ..ops.color import upload_image
from ..ops.filters import blur_image, compute_local_mean, erode_image
from ..ops.sampling import resize_image, sample_image
from .landmarks import get_image_size, make_head_crop
from .networks import SegmentationNetworks
from .photo import AnnotatedImage

BACKGROUND, SKIN, HAIR, OCCLUDER = range(4)  # occluders are clothes, hats, spectacles and hands
SIZE = 448
PERSON_WEIGHT = 0.5  # of MediaPipe's logit. It knows more backgrounds, and our network has more exact outlines
HAIR_SPAN, HAIR_CENTER = 0.5, HEAD_CENTER - (0, 0.03, 0.03)  # meters; the hair's crop reaches past the shoulders


@dataclass(frozen=True)
class CropMaps:
    """Maps over a crop of a photo."""

    crop: OrientedCrop
    maps: Tensor  # (1, C, S, S)

    def sample(self, pixels: Tensor) -> Tensor:
        """Read at (H, W, 2) `pixels` of the photo, and return (1, C, H, W), which is 0 outside the crop."""
        return sample_image(self.maps, self.crop.from_image(pixels) * self.maps.shape[2], padding="zeros")


@dataclass(frozen=True)
class SegmentedImage:
    pixels: Tensor  # (1, 3, H, W) uint8 sRGB: the whole photo
    probabilities: CropMaps  # of the four classes; all 0 outside the photo, and OCCLUDER where the user's mask excludes
    facial_hair: CropMaps  # its fraction of the skin
    hair: CropMaps  # the hair segmenter's probability, in a wider crop
    user_mask: CropMaps  # 1 where the user's mask trusts the photo, -1 where it excludes it, and else 0


@torch.no_grad()
def segment_image(
    source: AnnotatedImage, image: Tensor, camera: Camera, networks: SegmentationNetworks
) -> SegmentedImage:
    """Segment the uploaded `image` of `source` around the head that `camera` shows."""
    crop, hair_crop = (
        make_head_crop(camera, networks.classes.span),
        OrientedCrop.from_point(camera, HAIR_CENTER, HAIR_SPAN, True),
    )
    color = crop_image(image, crop, SIZE)
    reduced = resize_image(color, networks.classes.size, networks.classes.size)
    with autocast(image.device):
        outputs = networks.classes.segment(torch.cat([reduced, reduced.flip(3)]))[2:]
    logits, facial_hair = ((maps[:1] + maps[1:].flip(3)) / 2 for maps in outputs)
    person = networks.person(resize_image(color, networks.person.size, networks.person.size))
    logits[:, :SKIN] -= PERSON_WEIGHT * resize_image(person, *logits.shape[2:])
    classes = resize_image(logits.contiguous(), SIZE, SIZE).softmax(1)[:, SKIN:]
    foreground = snap_to_edges(classes.sum(1, True), color, 3).clamp(0, 1)
    probabilities = torch.cat([1 - foreground, classes * (foreground / (classes.sum(1, True) + 1e-9))], 1)

    in_frame, user_mask = _sample_user_mask(source, image, crop, SIZE)
    probabilities = probabilities * (user_mask >= 0)
    probabilities[:, OCCLUDER:] += user_mask < 0
    hair = networks.hair(crop_image(image, hair_crop, networks.hair.size)).sigmoid()
    hair_in_frame, hair_mask = _sample_user_mask(source, image, hair_crop, networks.hair.size)
    return SegmentedImage(
        image,
        CropMaps(crop, probabilities * in_frame),
        CropMaps(crop, facial_hair.sigmoid()),
        CropMaps(hair_crop, hair * hair_in_frame * (hair_mask >= 0)),
        CropMaps(crop, user_mask * in_frame),
    )


def snap_to_edges(mask: Tensor, color: Tensor, radius: int) -> Tensor:
    """Move a soft `mask`'s edge by up to `radius` pixels onto the edge in `color`, where that has contrast."""
    inner, outer = (erode_image((side > 0.5).float(), radius) for side in (mask, 1 - mask))
    front, back = compute_local_mean(color, inner, radius), compute_local_mean(color, outer, radius)
    contrast = (front - back).square().sum(1, True)
    alpha = (((color - back) * (front - back)).sum(1, True) / (contrast + 1e-5)).clamp(0, 1)
    has_both = blur_image(inner, radius).minimum(blur_image(outer, radius)) > 0.01
    return mask.lerp(alpha, contrast / (contrast + 0.01) * (1 - inner - outer) * has_both)


def _sample_user_mask(source: AnnotatedImage, image: Tensor, crop: OrientedCrop, size: int) -> tuple[Tensor, Tensor]:
    """Return where `crop` lies inside the photo, and `SegmentedImage.user_mask` over it."""
    pixels = crop.make_grid(size, image.device)
    fractions = pixels / convert_like(get_image_size(image), pixels)
    in_frame = ((fractions - 0.5).abs().amax(2) <= 0.5)[None, None].float()
    if source.mask is None:
        return in_frame, torch.zeros_like(in_frame)
    mask = upload_image(source.mask, image.device)
    x, y = (
        (fractions[..., axis] * count).long().clamp(0, count - 1) for axis, count in enumerate(get_image_size(mask))
    )
    levels = mask[:, :, y, x]
    return in_frame, (levels > 192).float() - (levels < 64).float()
