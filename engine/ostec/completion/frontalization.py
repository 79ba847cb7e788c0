"""Images of the person from other directions: frontalization (OSTeC section 3.4) and the set of section 4.3."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..geometry.camera import Camera
from ..geometry.render import SUPERSAMPLING, rasterize_view, shade_view
from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from ..ops.color import compute_luma, decode_log, encode_log, quantize_image
from ..ops.filters import blur_image, compute_local_mean
from ..ops.sampling import make_pixel_grid, resize_image, sample_image
from ..ops.statistics import compute_mean
from ..perception.segmentation import SKIN
from .views import HEADLIGHT, GeneratedImage, GeneratorView

HairRenderer = Callable[[Tensor, Tensor, Camera], Tensor]  # an image, its depth and its camera -> with the hair

USUAL_SIZE = 768  # pixels, unless the textures have fewer or the generator more
BACKGROUND, OCCLUSION_WEIGHT = 208 / 255, 0.25
MAX_SHADING = 0.2  # in log color; a larger difference is a brow or a beard that the generator lacks


def compose_portrait(
    model: HeadModel,
    image: GeneratedImage,
    view: GeneratorView,
    textures: Sequence[Tensor],
    draw_hair: HairRenderer | None,
) -> Tensor:
    """Return the textured head with its own hair, under the light of the generator's `image`."""
    resolution, buffer = image.color.shape[2], view.buffer
    size = max(min(USUAL_SIZE, textures[0].shape[2]), resolution)
    camera = buffer.camera.resize(size / resolution)
    full = rasterize_view(model.mesh, buffer.vertices, camera)
    face, coverage = shade_view(model.mesh, full, textures, HEADLIGHT)
    occlusion = resize_image(model.mesh.interpolate(full.fragments, 1 - model.occlusion[:, None]), size, size)
    log_color = encode_log(face / coverage.clamp(min=1e-3) * (1 - OCCLUSION_WEIGHT * occlusion))
    shading = _extract_shading(model, image, view, resize_image(log_color, resolution, resolution))
    portrait = decode_log(log_color + resize_image(shading, size, size)) * coverage + BACKGROUND * (1 - coverage)
    if draw_hair:
        portrait = draw_hair(portrait, full.fragments.depth[::SUPERSAMPLING, ::SUPERSAMPLING], camera)
    return quantize_image(portrait)


def _extract_shading(model: HeadModel, image: GeneratedImage, view: GeneratorView, log_color: Tensor) -> Tensor:
    """Return the smooth log brightness that the generator's face has over `log_color`, a render of its size."""
    size, fragments = image.color.shape[2], view.buffer.fragments
    is_face = model.regions["face"].maximum(1 - model.masks["skin"])
    fields = model.mesh.interpolate(fragments, torch.cat([image.pixels - view.pixels, is_face[:, None]], 1))
    offsets, on_face = resize_image(fields, size, size).split(2, 1)
    # The generator's features lie slightly off the mesh's, so its image is warped onto the mesh.
    pixels = make_pixel_grid(size, size, model.device) + offsets[0].permute(1, 2, 0)
    skin = image.probabilities.sample(pixels)[:, SKIN, None]
    alpha = smoothstep(0.5, 1, blur_image(on_face * smoothstep(0, 0.5, skin), size / 90))
    difference = compute_luma(log_color - encode_log(sample_image(image.color, pixels)))
    tone = compute_mean(difference, alpha)
    similar = smoothstep(2 * MAX_SHADING, MAX_SHADING / 2, (difference - tone).abs())
    return compute_local_mean(tone - difference, alpha * similar, size / 30, 0.05).clamp(-MAX_SHADING, MAX_SHADING)
