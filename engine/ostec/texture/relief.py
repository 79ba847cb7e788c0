"""Shape from shading for what is finer than the mesh: wrinkles for the normal map, and the folds of a smile."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..head.model import SMILE_BLENDSHAPES, HeadModel, cache_per_model
from ..ops.arrays import smoothstep
from ..ops.color import encode_log
from ..ops.filters import blur_image, compute_gradients, compute_local_mean, erode_image
from ..ops.linear import normalize_channels, solve_conjugate_gradients, solve_positive_definite
from ..ops.sampling import resize_image
from .fields import convert_to_texels
from .layers import TextureLayers
from .shading import compute_shading_basis, solve_light
from .unwrap import PartialTexture

SIZE = 256  # at which the light and the mesh's shading are evaluated
MESH_SIGMA, FOLD_SIGMA = 0.004, 0.006  # meters; a coarser change of shading is the mesh's, or is light
DARKENING = 170.0  # of log color for each meter of depth, by occlusion within a crease
MAX_DEPTH = 0.0012  # meters
ALBEDO_WEIGHT = 0.6  # of the de-lit photo's detail, in which the albedo network leaves fine wrinkles
DAMPING, ITERATION_COUNT = 0.3, 6
MIRROR_WEIGHT = 0.8
COSINE_RANGE = 0.35, 0.7  # at a grazing angle, skin reflects the surroundings
FOLD_MOTION_RANGE = 0.0005, 0.004  # meters by which a smile moves the skin, over which its folds become the smile's
FOLD_WEIGHT, FOLD_LIMITS = 0.5, (-0.25, 0.05)  # of the folds' log shading; the mesh and the bump show the rest
MIN_SMILE, MIN_NORMALIZING_SMILE = 0.2, 0.5
VERTEX_STRIDE = 7
SMILE_SIGMA, SURFACE_SIGMA = 0.4, 0.003  # the prior of a blendshape's weight, and meters
STEPS_PER_DOUBLING, GAMMA = 64, 2.2  # of the wrinkle map, which scales linear light


@dataclass(frozen=True)
class Relief:
    """Maps are (1, 1, S, S) over the face tile."""

    height: Tensor  # meters, of the face at rest
    wrinkles: Tensor | None  # uint8: 128 + 64 log2 of the factor on the albedo in a full smile; None without a smile


def estimate_relief(model: HeadModel, photo: PartialTexture, layers: TextureLayers) -> Relief:
    """From the shading of the first `photo`, whose expression is the head's."""
    size, buffer, atlas = photo.color.shape[2], photo.view.buffer, model.get_atlas(SIZE)

    def crop(maps: Tensor) -> Tensor:
        return maps[..., : maps.shape[2]]

    def resize(maps: Tensor, side: int) -> Tensor:
        return resize_image(maps, side, side)

    attributes = torch.cat([buffer.normals, buffer.vertices, model.occlusion[:, None]], 1)
    normals, points, occlusion = crop(atlas.interpolate_vertex_attributes(attributes)).split(3, 1)
    is_bare = crop(model.get_map("face", size) * (1 - model.get_map("facial_features", size)))
    is_bare = is_bare * (1 - crop(layers.hair).maximum(crop(layers.beard))) * crop(model.get_atlas(size).on_island)
    is_bare = is_bare * smoothstep(*COSINE_RANGE, crop(photo.view_cosine))
    weights = erode_image(is_bare * crop(layers.observed_weight) * crop(layers.photo_weights[0]), 1)
    log_albedo = crop(layers.log_observed).mean(1, True)
    log_shading = encode_log(crop(photo.color)).mean(1, True) - log_albedo
    light = solve_light(resize(log_shading, SIZE), compute_shading_basis(normals, occlusion), resize(weights, SIZE))

    def shade(normals: Tensor) -> Tensor:
        return torch.tensordot(light, compute_shading_basis(normalize_channels(normals), occlusion)[0], 1)[None]

    # The change of shading for each unit of slope along the tile's axes, since a slope tilts the normal against it.
    expected, tilt = shade(normals), 0.1
    slopes = [(shade(normals - tilt * normalize_channels(x)) - expected) / tilt for x in compute_gradients(points)]
    expected, across, down = resize(torch.cat([expected, *slopes], 1), size).split(1, 1)
    residual = log_shading - expected

    def filter_high(values: Tensor, sigma: float) -> Tensor:
        return weights * (values - compute_local_mean(values, weights, convert_to_texels(sigma, values)))

    scale = convert_to_texels(1 / DARKENING, weights)
    darkening = filter_high(residual + ALBEDO_WEIGHT * log_albedo, MESH_SIGMA)
    height = MAX_DEPTH * (_solve_height(darkening, scale * across, scale * down) / (DARKENING * MAX_DEPTH)).tanh()
    unseen = MIRROR_WEIGHT * (1 - crop(layers.observed_weight))
    smile, wrinkles = (
        float(_make_smile_estimator(model) @ (buffer.vertices - model.mean)[::VERTEX_STRIDE].flatten()),
        None,
    )
    if smile > MIN_SMILE:
        motion = torch.tensordot(smile * model.select_blendshapes(*SMILE_BLENDSHAPES), model.blendshapes, 1).norm(dim=1)
        is_fold = resize(crop(atlas.interpolate_vertex_attributes(smoothstep(*FOLD_MOTION_RANGE, motion))), size)
        folds = is_fold * blur_image(filter_high(residual, FOLD_SIGMA), 1).clamp(*FOLD_LIMITS)
        doublings = (folds + unseen * folds.flip(3)) * (
            FOLD_WEIGHT * GAMMA / math.log(2) / max(smile, MIN_NORMALIZING_SMILE)
        )
        wrinkles, height = (128.5 + STEPS_PER_DOUBLING * doublings).clamp(0, 255).byte(), height * (1 - is_fold / 2)
    return Relief(height + unseen * height.flip(3), wrinkles)


def _solve_height(shading: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """Return the least-squares h of `shading` = h + `across` dh/dx + `down` dh/dy."""

    def apply_transpose(values: Tensor) -> Tensor:
        return values - compute_gradients(across * values)[0] - compute_gradients(down * values)[1]

    def multiply(column: Tensor) -> Tensor:
        height = column.view_as(shading)
        x, y = compute_gradients(height)
        return (apply_transpose(height + across * x + down * y) + DAMPING * height).view(-1, 1)

    diagonal = (1 + DAMPING + (across.square() + down.square()) / 2).view(-1, 1)
    return solve_conjugate_gradients(multiply, apply_transpose(shading).view(-1, 1), diagonal, ITERATION_COUNT).view_as(
        shading
    )


@cache_per_model
def _make_smile_estimator(model: HeadModel) -> Tensor:
    """Return the linear function from the offsets of every VERTEX_STRIDE-th vertex to its most probable smile weight.

    A scene's mesh comes without its expression, so the weight is read from the vertices.
    """
    weights = (model.regions["face"] / SURFACE_SIGMA)[::VERTEX_STRIDE, None]
    basis = (torch.cat([x[:, ::VERTEX_STRIDE] for x in (model.shape_modes, model.blendshapes)]) * weights).flatten(1)
    expression_precision = torch.eye(len(model.blendshapes), device=model.device) / SMILE_SIGMA**2
    precision = basis @ basis.T + torch.block_diag(model.shape_precision, expression_precision)
    selector = functional.pad(model.select_blendshapes(*SMILE_BLENDSHAPES) / 2, (len(model.shape_modes), 0))
    return ((solve_positive_definite(precision, selector[:, None]).T @ basis).view(-1, 3) * weights).flatten()
