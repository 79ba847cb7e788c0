"""What covers the skin: spectacles, loose hair, hats, collars, masks and hands."""

import math

import torch
from torch import Tensor

from ...ops.arrays import smoothstep
from .augmentation import AugmentationSampler, project_orthographic
from .records import Records


def draw_eyewear(random: AugmentationSampler, landmarks: Tensor) -> Records:
    eye = landmarks[:, 42:48].mean(1)[..., None, None]
    return {
        "present": random.draw_flags(0.3),
        "x": eye[:, :1] + random.draw_uniform(0.0, 0.005),
        "y": eye[:, 1:2] + random.draw_uniform(-0.009, 0.002),
        "z": landmarks[:, 27, 2].view(-1, 1, 1, 1) + random.draw_uniform(0.002, 0.012),
        "half_width": random.draw_uniform(0.022, 0.029),
        "half_height": random.draw_uniform(0.012, 0.024),
        "exponent": random.draw_uniform(2, 5),
        "skew": random.draw_uniform(-0.05, 0.2),
        "thickness": random.draw_uniform(math.log(0.0003), math.log(0.003)).exp(),
        "lower_rim": random.draw_uniform(0.3, 2).clamp(max=1),
    }


def trace_eyewear(eyewear: Records, positions: Tensor, direction: Tensor) -> tuple[Tensor, Tensor]:
    """Return the coverage by the frame and by the lenses along rays from the texels."""
    distance = (eyewear["z"] - positions[:, 2:]) / direction[:, 2:].clamp(min=0.05)
    hit = positions + distance * direction
    u = hit[:, :1].abs() - eyewear["x"]
    v = hit[:, 1:2] - eyewear["y"] - eyewear["skew"] * u
    power = eyewear["exponent"]
    radius = ((u / eyewear["half_width"]).abs() ** power + (v / eyewear["half_height"]).abs() ** power) ** (1 / power)
    signed = (radius - 1) * (eyewear["half_width"] + eyewear["half_height"]) / 2
    thickness = eyewear["thickness"] * torch.where(v < 0, eyewear["lower_rim"], 1.0)
    rim = smoothstep(0.0006, -0.0006, signed.abs() - thickness)
    bar = smoothstep(0.0006, -0.0006, (v - 0.4 * eyewear["half_height"]).abs() - eyewear["thickness"])
    front = (distance > -0.002) * (direction[:, 2:] > 0.05) * eyewear["present"]
    frame = torch.maximum(rim, bar * (signed > 0) * (hit[:, :1].abs() < 0.072)) * front
    arm_height = (
        eyewear["y"] + 0.4 * eyewear["half_height"] - 0.1 * (0.08 - positions[:, 2:]) - 0.01 * direction[:, 1:2]
    )
    arm = smoothstep(0.0006, -0.0006, (positions[:, 1:2] - arm_height).abs() - 1.3 * eyewear["thickness"])
    arm = arm * (positions[:, :1].abs() > 0.06) * (positions[:, 2:] > 0.0) * eyewear["present"]
    return torch.maximum(frame, arm), smoothstep(0.001, -0.001, signed) * front


def apply_eyewear(
    random: AugmentationSampler, eyewear: Records, linear: Tensor, positions: Tensor, view: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the `linear` color through the spectacles, the frame's coverage, and what the lenses hide."""
    frame, lens = trace_eyewear(eyewear, positions, view)
    u, v = project_orthographic(random, positions, view)
    is_dark = random.draw_flags(0.15)
    transmission = (random.draw_uniform(0.7, 1) * random.draw_normal(0.04, 3).exp()).lerp(
        random.draw_uniform(0.01, 0.25) * random.draw_normal(0.3, 3).exp(), is_dark
    )
    glare = smoothstep(
        0.9, 1.5, random.draw_plane_noise(u.abs() * random.draw_uniform(30, 120), v * random.draw_uniform(30, 120))
    ) * random.draw_flags(0.4)
    glare = (
        lens
        * (glare * random.draw_uniform(0.03, 0.6) + random.draw_uniform(0, 0.02))
        * random.draw_normal(0.35, 3).exp()
    )
    linear = linear * (1 + lens * (transmission - 1)) + glare
    # A strong lens shows the backdrop or the temple at its outer edge.
    outward = positions[:, :1] * torch.where(random.draw_flags(0.5) > 0, 1, -1)
    refracted = (
        lens
        * smoothstep(0, 0.002, outward - random.draw_uniform(0.05, 0.062) + 0.003 * random.draw_texel_noise(12))
        * random.draw_flags(0.25)
    )
    linear = linear.lerp((random.draw_uniform(-3.5, -0.3) + random.draw_normal(0.4, 3)).exp(), refracted)
    frame_color = (
        random.draw_uniform(-5, -0.7)
        + random.draw_normal(0.25, 3)
        + random.draw_uniform(0, 0.5) * random.get_vector(1.0, 0.0, -1.0)
    )
    frame_color = (
        (frame_color + random.draw_uniform(0, 1.2) * random.draw_plane_noise(u * 150, v * 300)).clamp(max=0).exp()
    )
    linear = linear.lerp(frame_color, frame * random.draw_uniform(0.5, 2).clamp(max=1))
    return (
        linear,
        frame,
        torch.maximum(refracted, torch.maximum(lens * is_dark, smoothstep(0.04, 0.12, glare.mean(1, True)))),
    )


def draw_occluders(
    random: AugmentationSampler,
    positions: Tensor,
    view: Tensor,
    hat_height: Tensor,
    has_hat: Tensor,
    skin_color: Tensor,
    hair_color: Tensor,
) -> list[tuple[Tensor, Tensor]]:
    """Return the coverage and linear color of loose hair and of solid objects."""
    (u, v), (x, y, z) = project_orthographic(random, positions, view), positions.split(1, 1)
    angle = random.draw_normal(0.45) + random.draw_uniform(0, 7) * u + 0.06 * random.draw_plane_noise(u * 25, v * 25)
    across, along = u * angle.cos() + (v - 0.08) * angle.sin(), (v - 0.08) * angle.cos() - u * angle.sin()
    strands = 0.7 * random.draw_plane_noise(
        across * random.draw_uniform(350, 800), along * 20
    ) + 0.7 * random.draw_plane_noise(across * 110, along * 12)
    fringe = (y - random.draw_uniform(0.045, 0.1) + random.draw_normal(0.3) * x) / random.draw_uniform(
        0.005, 0.02
    ) - 9 * (1 - random.draw_flags(0.2))
    sides = ((x + random.draw_normal(0.008)).abs() - random.draw_uniform(0.05, 0.075)) / random.draw_uniform(
        0.002, 0.008
    ) - 99 * (1 - random.draw_flags(0.2))
    density = torch.maximum(fringe.clamp(max=4), sides.clamp(max=4)).clamp(min=-9)
    hair = (
        smoothstep(0.0, 1.0, strands + density),
        hair_color * (0.5 * random.draw_plane_noise(across * 300, along * 25)).exp(),
    )

    edge = 0.002 * random.draw_plane_noise(u * 40, v * 40)
    hat = has_hat * smoothstep(-0.001, 0.001, y + edge + 0.3 * (0.1 - z) + random.draw_normal(0.1) * x - hat_height)
    collar = (
        random.draw_flags(0.3)
        * smoothstep(0.001, -0.001, y + edge + 0.4 * z - random.draw_uniform(-0.1, -0.05))
        * (z < 0.08)
    )
    face_mask = (
        random.draw_flags(0.05)
        * smoothstep(0.001, -0.001, y + edge + 3 * x * x - random.draw_uniform(-0.01, 0.022))
        * (z > 0.03)
        * (y > -0.1)
    )
    scarf = random.draw_flags(0.03) * smoothstep(0.001, -0.001, z + edge - random.draw_uniform(0.03, 0.06))
    turn, is_hand = random.draw_normal(0.9), random.draw_flags(0.5)
    du, dv = u - random.draw_normal(0.05), v - random.draw_uniform(-0.1, 0.06)
    side, length = du * turn.cos() + dv * turn.sin(), dv * turn.cos() - du * turn.sin()
    finger = (side / 0.018 + 0.5).remainder(1) - 0.5
    half_width = random.draw_uniform(0.004, 0.04)
    item = random.draw_flags(0.15) * smoothstep(
        0.001, -0.001, torch.maximum(side.abs() + edge - half_width, length + is_hand * 0.04 * finger**2)
    )
    frequency = random.draw_uniform(math.log(15), math.log(400)).exp()
    cloth = (
        random.draw_uniform(-4.5, 0)
        + random.draw_normal(0.6, 3)
        + random.draw_uniform(0, 0.5)
        * random.draw_plane_noise(u * frequency, v * frequency * random.draw_uniform(0.2, 1))
    )
    hand = (
        skin_color
        * (random.draw_normal(0.2) + 0.15 * random.draw_plane_noise(side * 90, length * 60)).exp()
        * (1.1 - 2.8 * finger**2)
    )
    solid = torch.stack([hat, collar, face_mask, scarf, item]).amax(0)
    return [hair, (solid, cloth.clamp(max=-0.1).exp().lerp(hand, item * is_hand))]
