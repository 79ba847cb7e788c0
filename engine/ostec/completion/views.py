"""One new view of the head: rendered with its mask, inverted, and analyzed (OSTeC sections 3.2 and 3.3)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from ..geometry.camera import Camera
from ..geometry.crop import OrientedCrop
from ..geometry.render import rasterize_view, shade_view
from ..geometry.visibility import VisibilityBuffer
from ..head.layout import HEAD_CENTER, SKIN_VERTEX_COUNT
from ..head.model import HeadModel
from ..networks.chips import make_chip_crop
from ..networks.device import autocast
from ..networks.landmarks import LandmarkNetwork
from ..ops.arrays import smoothstep
from ..ops.sampling import make_pixel_grid
from ..perception.segmentation import CropMaps
from .inversion import InversionTarget, LatentOptimizer, resample_image

HEADLIGHT = 0.25  # the fraction of a render's light that comes from the camera, as in a studio portrait
LANDMARK_VISIBILITY = 0.3  # from which a landmark has its full weight
WARP_SIGMA = 0.014  # meters over which a landmark's offset moves the mesh
LANDMARK_SIGMA = 0.02  # in crop sides: the deviation at which a landmark's weight in the warp has halved


@dataclass(frozen=True)
class GeneratorView:
    buffer: VisibilityBuffer  # through the generator's framing
    yaw: float
    visibility: Tensor  # (V,) Eq. 4
    pixels: Tensor  # (V, 2) Eq. 2

    @classmethod
    def from_camera(cls, model: HeadModel, vertices: Tensor, camera: Camera, yaw: float) -> "GeneratorView":
        buffer = rasterize_view(model.mesh, vertices, camera)
        return cls(buffer, yaw, buffer.compute_vertex_visibility(), camera.project(vertices)[0])

    def make_crop(self, span: float) -> OrientedCrop:
        return OrientedCrop.from_point(self.buffer.camera, HEAD_CENTER, span)

    def make_resampling_matrices(self, crop: OrientedCrop, size: int) -> Tensor:
        """Return (2, size, R) weights that resample x and y into an upright `crop`, repeating the edge."""
        resolution = self.buffer.camera.size[0]
        positions = replace(crop, roll=0).make_grid(size, self.pixels.device).diagonal().clamp(0.5, resolution - 0.5)
        distances = (positions[..., None] - torch.arange(resolution, device=positions.device) - 0.5).abs()
        return functional.normalize((1 - distances / max(1, crop.side / size)).clamp(min=0), 1, 2)


@dataclass(frozen=True)
class GeneratedImage:
    color: Tensor  # (1, 3, R, R) sRGB
    pixels: Tensor  # (V, 2) where the head's vertices lie in it
    probabilities: CropMaps  # of the segmentation's classes


@dataclass(frozen=True)
class InversionContext:
    """What all inversions of one head share."""

    model: HeadModel
    optimizer: LatentOptimizer
    segmenter: LandmarkNetwork
    interior: Sequence[Tensor]  # the textures of mouth, teeth and eyes
    embedding: Tensor  # of the photo's identity
    seed: int
    short_hair: Tensor | bool = False  # if so, the background shows beside the neck


def invert_view(
    context: InversionContext,
    view: GeneratorView,
    color: Tensor,
    known: Tensor,
    step_count: int,
    report: Callable[[int], None],
) -> Tensor:
    """Return the generator's (1, 3, R, R) image in -1..1 that matches the `known` part of the atlas's `color`."""
    optimizer, target = context.optimizer, make_target(context, view, color, known)
    start = optimizer.prior.initialize_latent(
        target.image, target.mask, view.yaw, context.seed, optimizer.config.encoder
    )
    return optimizer.optimize_latent(target, start, step_count, report)


def make_target(context: InversionContext, view: GeneratorView, color: Tensor, known: Tensor) -> InversionTarget:
    model, landmarker, background = context.model, context.optimizer.landmarker, context.optimizer.prior.background
    interior = [functional.pad(texture, (0, 0, 0, 0, 0, 1), value=1) for texture in context.interior]
    render, coverage = shade_view(
        model.mesh, view.buffer, [*torch.cat([color, known], 1).chunk(2, 3), *interior], HEADLIGHT
    )
    image = render[:, :3] + (background or 128) / 255 * (1 - coverage)
    mask, landmarks = smoothstep(0, 0.5, render[:, 3:]) * (coverage == 1), view.pixels[model.landmarks_68]
    if background:  # in front of a turned face, it constrains the outline
        x, y = make_pixel_grid(mask.shape[2], mask.shape[3], model.device).unbind(2)
        bridge, nose, chin = landmarks[27], landmarks[33], landmarks[8]
        in_front = (y > bridge[1]) & (view.yaw * (x - bridge[0]) > 0) & (abs(view.yaw) > 20)
        mask = mask + ((coverage == 0) & (y < chin[1]) & (in_front | ((y > nose[1]) & context.short_hair)))
    vertices = torch.from_numpy(landmarker.vertices).to(model.device)
    weights = smoothstep(0, LANDMARK_VISIBILITY, view.visibility) * (
        1 - 0.9 * model.unite_regions("scalp", "shoulders")
    )
    identity = context.optimizer.identity
    return InversionTarget(
        2 * image - 1,
        mask,
        view.make_resampling_matrices(view.make_crop(landmarker.span), landmarker.size),
        view.make_crop(landmarker.span).from_image(view.pixels[vertices]),
        functional.normalize(weights[vertices], 1, 0),
        view.make_resampling_matrices(make_chip_crop(identity, landmarks.cpu().numpy()), identity.size),
        context.embedding,
    )


def analyze_generated_image(
    context: InversionContext, image: Tensor, view: GeneratorView, align: bool
) -> GeneratedImage:
    """Segment the generator's `image`. With `align`, warp the mesh onto its landmarks, ear onto ear."""
    model, network, pixels = context.model, context.segmenter, view.pixels
    crop = view.make_crop(network.span)
    with autocast(model.device):
        points, sigmas, logits, _ = network.segment(
            resample_image(image, view.make_resampling_matrices(crop, network.size))
        )
    if align:
        vertices = torch.from_numpy(network.vertices).to(model.device)
        weights = smoothstep(0, LANDMARK_VISIBILITY, view.visibility[vertices]) / (
            1 + (sigmas[0] / LANDMARK_SIGMA).square()
        )
        offsets = functional.pad(crop.to_image(points[0]) - pixels[vertices], (0, 1), value=1) * weights[:, None]
        distances = torch.cdist(model.mean[:SKIN_VERTEX_COUNT], model.mean[vertices])
        sums = distances.div_(WARP_SIGMA).square_().mul_(-0.5).clamp_(min=-20).exp_() @ offsets
        pixels = pixels + functional.pad(sums[:, :2] / (sums[:, 2:] + 0.02), (0, 0, 0, len(pixels) - SKIN_VERTEX_COUNT))
    return GeneratedImage(image / 2 + 0.5, pixels, CropMaps(crop, logits.softmax(1)))
