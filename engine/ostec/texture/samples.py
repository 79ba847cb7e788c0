"""Color samples of a photo's regions, from which its illuminant, eyes and teeth are estimated."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..geometry.crop import ImageRegion
from ..geometry.raster import interpolate_face_attributes
from ..head.face_parts import IRIS_RADIUS
from ..head.layout import PARTS
from ..head.model import HeadModel
from ..networks.illuminant import REGIONS, IlluminantNetwork, describe_regions
from ..ops.arrays import convert_like
from ..ops.color import decode_srgb, encode_srgb
from ..ops.filters import erode_image
from ..ops.sampling import make_pixel_grid, sample_image
from ..perception.landmarks import get_image_size
from ..perception.segmentation import BACKGROUND, HAIR, OCCLUDER, SKIN
from .unwrap import PosedView

GRID_SIZE = 24  # a region has the square of this number of samples
IRIS_RING = 0.45, 0.9  # in units of the iris's radius: clear of the pupil and the limbus


@dataclass(frozen=True)
class InteriorSamples:
    """Rows are the left eyeball, the right one and the teeth."""

    colors: Tensor  # (3, 3, N)
    weights: Tensor  # (3, N)
    offsets: Tensor  # (2, N, 2) in UV from the middle of each eyeball, in units of IRIS_RADIUS


@dataclass(frozen=True)
class RegionSamples:
    """Rows are the illuminant network's REGIONS."""

    colors: Tensor  # (1, 3, regions, N)
    weights: Tensor  # (1, regions, N)
    interior: InteriorSamples


def sample_regions(model: HeadModel, view: PosedView) -> RegionSamples:
    buffer, image, device = view.buffer, view.image, model.device
    uv = interpolate_face_attributes(buffer.fragments, model.mesh.uvs)[None, None]
    part, radius = uv[..., 0].floor(), (uv % 1 - 0.5).norm(dim=-1) / IRIS_RADIUS
    on_eye = erode_image((part >= PARTS.index("eye_left")).float(), 1)
    masks = {
        "skin": model.mesh.interpolate(buffer.fragments, model.masks["tone"][:, None]) > 0.5,
        "sclera": on_eye * (radius > 1),
        "teeth": erode_image((part == PARTS.index("teeth")).float(), 1),
        "iris": on_eye * (radius > IRIS_RING[0]) * (radius < IRIS_RING[1]),
        **{name: on_eye * (part == PARTS.index(name)) for name in ("eye_left", "eye_right")},
    }
    # Each region's samples are evenly spaced among its pixels.
    count, totals = GRID_SIZE**2, torch.cat([mask.float() for mask in masks.values()]).flatten(1).cumsum(1)
    ranks = (torch.arange(count, device=device) + 0.5) / count * totals[:, -1:]
    index = torch.searchsorted(totals, ranks).clamp(max=totals.shape[1] - 1)
    crop_pixels = make_pixel_grid(part.shape[2], part.shape[3], device).flatten(0, 1)[index] - convert_like(
        buffer.crop_camera.centre, uv
    )
    pixels = crop_pixels * (buffer.camera.focal / buffer.crop_camera.focal) + convert_like(buffer.camera.centre, uv)
    classes = image.probabilities.sample(pixels)[0]
    weights = (
        (totals[:, -1:] / count).clamp(max=1) * (image.user_mask.sample(pixels)[0, 0] >= 0) * classes[SKIN:].sum(0)
    )
    weights[0] *= classes[SKIN, 0]
    colors = view.extract_region(max(part.shape)).sample(pixels)

    size, grid = get_image_size(image.pixels), make_pixel_grid(GRID_SIZE, GRID_SIZE, device).view(1, -1, 2) / GRID_SIZE
    coarse_pixels = torch.cat([image.probabilities.crop.to_image(grid), grid * convert_like(size, grid)])
    overview = ImageRegion.from_bounds(
        image.pixels,
        convert_like([0, 0], buffer.camera.translation),
        convert_like(size, buffer.camera.translation),
        256 / max(size),
    )
    around, frame = sample_image(overview.color, overview.from_image(coarse_pixels)).split(1, 2)
    classes = image.probabilities.sample(coarse_pixels[:1])[0, :, 0]
    surroundings = torch.stack(
        [classes[HAIR], classes[OCCLUDER], classes[BACKGROUND], torch.ones_like(classes[0])]
    ).square()
    rows, offsets = [-2, -1, REGIONS.index("teeth")], (uv.flatten(0, 3)[index[-2:]] % 1 - 0.5) / IRIS_RADIUS
    return RegionSamples(
        torch.cat([colors[:, :, :-2], around, around, around, frame], 2),
        torch.cat([weights[:-2], surroundings])[None],
        InteriorSamples(
            torch.stack([colors[0, :, row] for row in rows]), torch.stack([weights[row] for row in rows]), offsets
        ),
    )


def estimate_illuminant_gain(samples: RegionSamples, network: IlluminantNetwork) -> Tensor:
    """Return the (1, 3, 1, 1) logarithm of the factor on linear light that corrects exposure and white balance."""
    return network(describe_regions(samples.colors, samples.weights)).compute_log_gain()[..., None, None]


def apply_gain(color: Tensor, log_gain: Tensor) -> Tensor:
    return encode_srgb(decode_srgb(color) * log_gain.exp())
