"""What the network must remove: light, shadows and highlights."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from ...ops.arrays import smoothstep
from .augmentation import AugmentationSampler, compute_dot, project_orthographic
from .geometry import blur
from .occluders import trace_eyewear
from .records import Records

SHADOW_MAP_SIZE, SHADOW_MAP_SPAN = 112, 0.4  # cells and meters


def draw_light(
    random: AugmentationSampler,
    positions: Tensor,
    normals: Tensor,
    view: Tensor,
    eyewear: Records,
    hat_height: Tensor,
    has_hat: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return the diffuse and specular radiance, in linear light."""

    def draw_tint() -> Tensor:
        return (
            random.draw_normal(0.13) * random.get_vector(1.0, 0.0, -1.3)
            + random.draw_normal(0.4, 3) * random.draw_flags(0.2)
        ).exp()

    sky = functional.normalize(random.draw_normal(0.7, 3) + random.get_vector(0.0, 0.7, 0.0) + 0.5 * view)
    diffuse = (
        random.draw_uniform(math.log(0.04), math.log(0.9)).exp()
        * draw_tint()
        * (1 + random.draw_uniform(0, 0.9) * compute_dot(normals, sky))
    )
    bounce = functional.normalize(random.draw_normal(0.6, 3) - random.get_vector(0.0, 1.0, 0.0))
    diffuse = diffuse + random.draw_flags(0.25) * random.draw_uniform(0, 0.3, 3) * compute_dot(normals, bounce).clamp(0)
    bumped = functional.normalize(normals + random.draw_uniform(0.01, 0.07) * random.draw_texel_noise(200, 3))
    roughness, gloss = (
        random.draw_uniform(0.12, 0.4),
        random.draw_uniform(0, 1.6) * (1 + 0.3 * random.draw_texel_noise(10)).clamp(0),
    )
    specular = random.draw_uniform(0, 0.25) * (1 - compute_dot(normals, view).clamp(0, 1)) ** 4 * diffuse
    # A shirt or the sky is mirrored at grazing angles, which in a shadow is all that dark skin shows.
    sheen = random.draw_flags(0.25) * random.draw_uniform(0, 0.05) * random.draw_uniform(0, 1, 3) ** 3
    specular = specular + sheen * smoothstep(0.1, 0.7, compute_dot(normals, bounce)) * smoothstep(
        1, 0.5, compute_dot(normals, view)
    )
    for light in range(2):
        spread, forward = ((0.7, 0.8), (1.0, -0.1))[light]
        direction = functional.normalize(
            random.draw_normal(spread, 3) * random.get_vector(1.0, 0.6, 0.7)
            + random.get_vector(0.0, 0.4, 0.0)
            + forward * view
        )
        softness = random.draw_uniform(0, 1) ** 1.5
        shadow = compute_shadow(random, positions, normals, direction)
        if light == 0:
            u, v = project_orthographic(random, positions, direction)
            frame, lens = trace_eyewear(eyewear, positions, direction)
            frequency = random.draw_uniform(math.log(3), math.log(50)).exp()
            pattern = random.draw_plane_noise(u * frequency * random.draw_uniform(0.2, 1), v * frequency)
            shadow = shadow * (1 - frame) * (1 - 0.15 * lens) * (1 - random.draw_flags(0.2) * (pattern > 0.2))
            brim = positions[:, 1:2] + 3 * positions[:, :1] ** 2 > hat_height - random.draw_uniform(0, 0.06) + 0.3 * (
                positions[:, 2:] - 0.1
            )
            shadow = shadow * (1 - has_hat * brim)
        shadow = soften_shadow(shadow, softness)
        wrap, cosine = 0.5 * softness, compute_dot(normals, direction)
        color = draw_tint() * (1.0 if light == 0 else random.draw_flags(0.55) * random.draw_uniform(0.1, 1.0))
        diffuse = diffuse + color * ((cosine + wrap) / (1 + wrap)).clamp(0) * shadow.lerp(
            torch.ones_like(shadow), 0.25 * softness
        )
        half = functional.normalize(direction + view)
        alpha2 = (roughness + 0.2 * softness) ** 2
        distribution = alpha2 / (compute_dot(bumped, half).clamp(0) ** 2 * (alpha2 - 1) + 1) ** 2
        fresnel = 0.028 + 0.972 * (1 - compute_dot(half, view)).clamp(0) ** 5
        specular = specular + color * shadow * gloss * distribution * fresnel * smoothstep(0, 0.3, cosine) / (
            4 * compute_dot(normals, view).clamp(min=0.4)
        )
    # The straight edge of a wall's or a window frame's shadow.
    u, v = project_orthographic(random, positions, view)
    angle, penumbra = random.draw_uniform(0, 2 * math.pi), random.draw_uniform(0.0002, 0.003)
    in_shadow = smoothstep(-1, 1, (u * angle.cos() + v * angle.sin() + random.draw_normal(0.025)) / penumbra)
    cast = 1 - random.draw_flags(0.12) * random.draw_uniform(0.4, 0.92) * in_shadow
    scattered = blur(diffuse, 2.2)
    return cast * diffuse.lerp(
        scattered, random.get_vector(0.6, 0.25, 0.1) * random.draw_uniform(0, 1.3)
    ), cast * specular


def compute_shadow(random: AugmentationSampler, positions: Tensor, normals: Tensor, direction: Tensor) -> Tensor:
    u, v = project_orthographic(random, positions, direction)
    column, row = (((t / SHADOW_MAP_SPAN + 0.5) * SHADOW_MAP_SIZE).long().clamp(0, SHADOW_MAP_SIZE - 1) for t in (u, v))
    cell, height = (row * SHADOW_MAP_SIZE + column).flatten(1), compute_dot(positions, direction)
    nearest = height.new_full((random.batch_size, SHADOW_MAP_SIZE**2), -1).scatter_reduce_(
        1, cell, height.flatten(1), "amax"
    )
    bias = 0.001 + 0.004 / compute_dot(normals, direction).clamp(min=0.25)
    return smoothstep(0.003, 0.0, nearest.gather(1, cell).view_as(height) - height - bias)


def soften_shadow(shadow: Tensor, softness: Tensor) -> Tensor:
    return (
        blur(shadow, 0.9)
        .lerp(blur(shadow, 3), smoothstep(0, 0.4, softness))
        .lerp(blur(shadow, 9), smoothstep(0.4, 1, softness))
    )
