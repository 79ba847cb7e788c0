"""New mouths from labelled ones. The training photos only smile or rest, so lips are parted and the gap is painted."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from ...networks.lips import SIZE
from ...ops.arrays import smoothstep
from ..arrays import blend_arrays, sample_array
from .drawing import COLUMNS, ROWS, WARM, compute_edge_heights, compute_mouth_coordinate, draw_noise, make_band_mask
from .interior import paint_interior
from .labels import SIDE, Mouth


def augment_mouth(mouth: Mouth, smiles: Sequence[Mouth], random: Generator) -> Mouth:
    """At the network's size. Teeth are copied from `smiles`."""
    if random.random() < 0.75:
        painted = random.random() < (0.6 if mouth.gap < 1 else 0.5)
        mouth = _reshape_lips(mouth, painted, random)
        if painted:
            mouth = paint_interior(mouth, smiles[int(random.integers(len(smiles)))], random)
        mouth = _add_facial_hair(_recolor_lips(mouth, random), random)
    return _simulate_camera(mouth, random)


def _reshape_lips(mouth: Mouth, parted: bool, random: Generator) -> Mouth:
    """With lips of another thickness and curve, and another gap."""
    old, across = compute_edge_heights(mouth.edges), compute_mouth_coordinate(mouth.edges)
    arch = (1 - np.abs(across) ** random.uniform(1.7, 4)) ** random.uniform(0.6, 1.1) * (
        1 + random.normal(0, 0.12) * across
    )
    upper, gap, lower = np.diff(old, axis=0)
    gap = gap * random.uniform(0.3, 1.2)
    if parted:
        gap = gap * random.random() + arch * np.exp(random.uniform(np.log(2), np.log(30)))
    top = old[1:3].mean(0) - gap * random.uniform(0.15, 0.5) - arch * random.normal(0.7, 1.5)
    new = np.stack(
        [
            top - upper * random.uniform(0.4, 1.3 - 0.2 * parted),
            top,
            top + gap,
            top + gap + lower * random.uniform(0.6, 1.3),
        ]
    )
    # Lips that part leave the dark line of their meeting behind.
    source = old + parted * random.uniform(0, 0.15, 4)[:, None] * np.stack([0 * gap, -upper, lower, 0 * gap])
    shifts = (source - new).astype(np.float32)
    field = shifts[0] + sum(
        (shifts[k + 1] - shifts[k]) * ((ROWS - new[k]) / (new[k + 1] - new[k] + 1e-3)).clip(0, 1) for k in range(3)
    )
    away = smoothstep(0, 14, np.maximum(new[0] - ROWS, ROWS - new[3]))
    field += away * (cv2.blur(field, (41, 1)) - field)
    edges = mouth.edges.copy()
    for edge, move in zip(edges, new - old, strict=True):
        edge[:, 1] += np.interp(edge[:, 0], COLUMNS, move)
    edges[:, [0, -1]] = (edges + edges[::-1])[:, [0, -1]] / 2
    return Mouth(sample_array(mouth.image, np.dstack(np.broadcast_arrays(COLUMNS, ROWS + field))), edges)


def _recolor_lips(mouth: Mouth, random: Generator) -> Mouth:
    """With lipstick, or with the upper lip in a shade that is easily taken for a gap."""
    (top, upper, lower, bottom), image = compute_edge_heights(mouth.edges), mouth.image
    if random.random() < 0.25:
        tint = np.exp(random.normal(-0.05, 0.15) - random.uniform(0, 0.8) * np.array([0, 1, random.uniform(0.5, 1.1)]))
        image = blend_arrays(
            image, image * tint.astype(np.float32), make_band_mask(top, upper) + make_band_mask(lower, bottom)
        )
    if random.random() < 0.4:
        shade = ((ROWS - top) / (upper - top + 0.1)).clip(0, 1) ** random.uniform(0.2, 2) * make_band_mask(
            top, upper + 0.5, 1.5
        )
        image = image * (1 - random.uniform(0, 0.65) * shade)[..., None].astype(np.float32)
    if random.random() < 0.15:  # a lamp overhead, which lights what faces up and little else
        lit = (
            make_band_mask(lower, (lower + bottom) / 2 + 1, 3) + make_band_mask(top - 2, top + 1.5, 3) * random.random()
        )
        image = image * (1 - random.uniform(0.3, 0.7) * (1 - lit))[..., None].astype(np.float32)
    return Mouth(image, mouth.edges)


def _add_facial_hair(mouth: Mouth, random: Generator) -> Mouth:
    if random.random() > 0.2:
        return mouth
    (top, upper, _, bottom), strands = (
        compute_edge_heights(mouth.edges),
        draw_noise(random, int(random.integers(10, 60)), 110),
    )
    wide = smoothstep(
        8, -2, np.abs(COLUMNS - mouth.edges[0, 5, 0]) - np.ptp(mouth.edges[0, :, 0]) * random.uniform(0.5, 0.7)
    )
    fringe = top + (upper - top) * random.uniform(0, 0.8) + 0.7 * strands
    alpha = make_band_mask(top - random.uniform(6, 15), fringe, 2) * wide
    if random.random() < 0.7:
        alpha = np.maximum(alpha, smoothstep(0, 4, ROWS - bottom - random.uniform(0, 8) + strands))
    hair = random.choice([0.08, 0.2, 0.5, 0.85]) * (1 + random.uniform(0, 0.2) * WARM) * (1 + 0.15 * strands)[..., None]
    return Mouth(blend_arrays(mouth.image, hair.astype(np.float32), alpha * random.uniform(0.6, 1)), mouth.edges)


def _simulate_camera(mouth: Mouth, random: Generator) -> Mouth:
    """Framed as loosely as the face mesh frames it, with a light and camera artifacts."""
    linear = np.exp(random.normal(0, 0.08)) * (
        np.diag([random.uniform(0.8, 1.12), 1]) + random.normal(0, 0.06, (2, 2)) * [[0, 1], [1, 0]]
    )
    flip = random.choice([-1, 1])
    linear[0] *= flip
    shift = SIZE / 2 + random.normal(0, 3.5, 2) - linear @ mouth.edges.mean((0, 1))
    matrix = np.column_stack([linear, shift + (linear.sum(1) - 1) / 2])
    image = mouth.image * np.exp(random.uniform(0, 0.3) * draw_noise(random, 4, 4))[..., None]
    if random.random() < 0.08:  # a finger, a microphone
        start, end = random.integers(0, SIDE, (2, 2)).tolist()
        cv2.line(image, start, end, (image[20, 20] * random.uniform(0, 1.3)).tolist(), int(random.integers(3, 16)))
    image = cv2.warpAffine(image, matrix, (SIZE, SIZE), borderMode=cv2.BORDER_REPLICATE)
    image = (image * np.exp(random.normal(-0.1, 0.25) + random.normal(0, 0.07, 3)).astype(np.float32)).clip(0, 1)
    grey = image.mean(2, keepdims=True)
    image = (grey + (image - grey) * (random.random() > 0.15) * random.uniform(0.5, 1.4)).clip(0, 1)
    image = cv2.GaussianBlur(
        image ** np.float32(np.exp(random.normal(0.08, 0.3))), (0, 0), 0.1 + 2 * random.random() ** 4
    )
    image += random.standard_normal((SIZE, SIZE, 1), np.float32) * np.float32(0.03 * random.random() ** 2)
    return Mouth(image.clip(0, 1), (mouth.edges @ linear.T + shift)[:, ::flip])
