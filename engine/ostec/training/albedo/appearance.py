"""What the network must keep: hair color, make-up, marks and beards."""

import torch
from torch import Tensor

from ...ops.arrays import smoothstep
from ...ops.statistics import compute_mean
from .augmentation import AugmentationSampler
from .geometry import FaceTile, blur
from .records import Records


def extract_beards(tile: FaceTile, targets: Tensor, beard_amounts: Tensor) -> Tensor:
    """Return the change of log albedo that the fullest fifth of the beards among the `targets` make."""
    bearded, shaven = (
        targets[beard_amounts.topk(len(targets) // 5 + 1, largest=flag).indices].float() for flag in (True, False)
    )
    zone = smoothstep(0, 0.5, tile.get_map("beard")) * (1 - tile.get_map("lips"))
    return (bearded - shaven.mean(0)).clamp(max=0.05) * blur(zone, 3)


def draw_appearance(
    random: AugmentationSampler, tile: FaceTile, sample: Records, real_beards: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return a change of log albedo that is the person's own, and the masks of its marks and of its beard.

    `real_beards` comes from `extract_beards`.
    """
    hair = sample["target_hair"]
    melanin, blood = random.get_vector(0.85, 1.05, 1.2), random.get_vector(0.1, -0.6, -0.45)
    hair_level = compute_mean(sample["target"], hair**4)
    grey = random.draw_uniform(-0.7, 0.2) + random.get_vector(-0.15, 0.02, 0.1) - hair_level
    dye = (
        random.draw_normal(0.2)
        + random.draw_normal(0.08) * random.get_vector(1.0, 0.0, -1.0)
        + random.draw_normal(0.015, 3)
    ).lerp(grey, random.draw_flags(0.12))
    change = hair * dye * (compute_mean(hair, torch.ones_like(hair)) > 0.02)
    x, y, z = tile.mean_positions.split(1, 1)
    lips = smoothstep(1.1, 0.9, torch.hypot(x / 0.026, (y + 0.0345) / 0.011)) * (z > 0.07)
    lids = smoothstep(1.3, 0.6, torch.hypot((x.abs() - 0.033) / 0.018, (y - 0.04) / 0.007)) * (z > 0.07)
    lipstick = (
        random.draw_uniform(0, 1.1) * blood
        + random.draw_normal(0.08, 3)
        + random.draw_flags(0.3) * random.draw_normal(0.6, 3)
        - random.draw_uniform(0, 0.5)
    )
    lips, lids = lips * random.draw_flags(0.15), lids * random.draw_flags(0.06)
    change = change + lips * lipstick.clamp(max=0.3) + lids * (random.draw_normal(0.5, 3) - 0.25).clamp(max=0.5)
    blush = random.draw_texel_noise(9)
    change = change + (1 - hair) * blood * random.draw_uniform(0, 0.05) * (blush + blush.flip(3))
    spots = (
        smoothstep(1.6, 2.4, random.draw_texel_noise(170))
        * smoothstep(-0.5, 1.5, random.draw_texel_noise(5))
        * random.draw_flags(0.2)
        * 0.25
    )
    spots = spots + smoothstep(3.0, 3.5, random.draw_texel_noise(90)) * random.draw_flags(0.5) * random.draw_uniform(
        0.3, 0.9
    )
    # Birthmarks and vitiligo have ragged edges, which shadows lack.
    ragged = random.draw_uniform(0.2, 1) * (0.3 * random.draw_texel_noise(30) + 0.15 * random.draw_texel_noise(90))
    center_x, center_y = random.draw_uniform(-0.07, 0.07), random.draw_uniform(-0.07, 0.08)
    spot = (1 - torch.hypot(x - center_x, y - center_y) / random.draw_uniform(0.005, 0.025)) * 3 - 9 * (z < 0.02)
    patch = smoothstep(
        0, 0.2, torch.maximum(spot, random.draw_texel_noise(8) - random.draw_uniform(1.3, 4)) + ragged
    ) * random.draw_flags(0.28)
    patch_color = (random.draw_uniform(0.25, 0.9) * blood - random.draw_uniform(0, 0.35)).lerp(
        random.draw_uniform(0.2, 1.0) * melanin, random.draw_flags(0.4)
    )
    patch_color = patch_color.lerp(random.draw_normal(0.9, 3).clamp(max=0.6) - 0.3, random.draw_flags(0.2))
    lines = (
        smoothstep(0.3, 0.15, random.draw_texel_noise(45).abs())
        * smoothstep(0, 0.2, spot.flip(3))
        * random.draw_flags(0.14)
    )
    ink = random.draw_uniform(0.6, 1.3) * random.get_vector(1.2, 0.95, 0.7)
    change = change + (1 - hair) * (patch * patch_color - spots * melanin - lines * ink)
    beard, beard_color = draw_beard(random, tile)
    change = change.lerp(beard_color - sample["target"], beard * (1 - hair))
    # A studio person's beard, stronger or weaker, whole or only along the jaw.
    along_jaw = smoothstep(0.008, -0.008, y + 0.42 * z + random.draw_uniform(0.012, 0.04))
    amount = (
        random.draw_flags(0.2) * random.draw_uniform(0.6, 2.2) * along_jaw.maximum(random.draw_flags(0.5)) * (1 - beard)
    )
    real_beard = amount * real_beards[torch.randint(len(real_beards), (random.batch_size,), device=random.device)]
    change, beard = change + real_beard, beard + (-2 * real_beard.mean(1, True)).clamp(0, 1)
    return change, (1 - hair) * torch.stack([patch, blur(lines, 1.5), lips, lids]).amax(0), beard


def draw_beard(random: AugmentationSampler, tile: FaceTile) -> tuple[Tensor, Tensor]:
    """Return the coverage and log albedo of a moustache, a goatee, a jaw-line beard or a full one."""
    x, y, z = tile.mean_positions.split(1, 1)
    strands = random.draw_plane_noise(
        random.identity_grid[:, None, ..., 0].expand(random.batch_size, -1, -1, -1) * 64,
        (y - z) * random.draw_uniform(150, 500),
    )
    # Signed distances, in metres, that are positive inside.
    mouth = 0.011 * (torch.hypot(x / 0.027, (y + 0.036) / 0.013) - 1)
    moustache = torch.minimum(
        -0.011 - 9 * x * x - y, torch.minimum(y + 0.036, random.draw_uniform(0.02, 0.032) - x.abs())
    )
    goatee = torch.minimum(random.draw_uniform(-0.062, -0.04) - y, random.draw_uniform(0.008, 0.032) - x.abs())
    cheek_line = random.draw_uniform(-0.065, -0.025) + 0.045 * smoothstep(0.09, 0.02, z)
    full = torch.minimum(cheek_line - y, z - 0.02)
    # A jaw-line beard shows in a frontal photo only at the silhouette, and lies mostly under the jaw.
    jaw_line = torch.minimum(-0.035 - 0.42 * z + random.draw_uniform(-0.005, 0.022) - y, z - 0.015)
    full = full.lerp(jaw_line, random.draw_flags(0.4))
    zones = [
        zone - (1 - random.draw_flags(probability))
        for zone, probability in ((moustache, 0.6), (goatee, 0.7), (full, 0.7))
    ]
    neck_line = y + random.draw_uniform(0.05, 0.07) + 0.6 * z
    distance = torch.minimum(torch.stack(zones).amax(0), torch.minimum(mouth, neck_line))
    density = (
        (distance / random.draw_uniform(0.003, 0.014)).clamp(max=1) * 2
        + 0.6 * strands
        + 0.3 * random.draw_texel_noise(14)
    )
    coverage = (
        smoothstep(-0.5, 2.5, density)
        * random.draw_uniform(0.4, 1.2).clamp(max=1)
        * random.draw_flags(0.15)
        * smoothstep(0, 1, tile.get_map("beard").maximum(tile.get_map("face")))
    )
    dark = random.draw_uniform(-1.5, -0.35) + random.draw_uniform(-0.2, 0.6) * random.get_vector(-0.2, 0.03, 0.15)
    grey = random.draw_uniform(-0.3, 0.25) + random.get_vector(-0.15, 0.04, 0.14)
    return coverage, dark.lerp(grey, random.draw_flags(0.25)) + random.draw_uniform(0.08, 0.25) * strands
