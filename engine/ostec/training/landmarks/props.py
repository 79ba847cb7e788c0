"""Things drawn over a training sample: glasses, hats, hands, hair and clutter. Also the backgrounds."""

from collections.abc import Sequence

import cv2
import numpy as np

from .photos import TrainingPhoto
from .renders import SIZE, SPAN, TrainingImage

HAIR, OCCLUDER = np.array([0, 255, 0]), np.array([0, 0, 255])
PIXELS_PER_METER = SIZE / SPAN


def make_backgrounds(photos: Sequence[TrainingPhoto], count: int, random: np.random.Generator) -> np.ndarray:
    """(count, SIZE, SIZE, 3) uint8: patches of the portraits' surroundings, layered as in the dead leaves model."""
    scenes = [photo.pixels for photo in photos if photo.person.startswith(("male", "female"))]

    def draw_patch() -> np.ndarray:
        scene, side = np.rot90(scenes[random.integers(len(scenes))], int(random.integers(4))), random.integers(8, 110)
        top = random.integers(len(scene) - side)
        strip = np.tile(np.hstack([scene[top : top + side, :side], scene[top : top + side, :side][:, ::-1]]), (2, 1, 1))
        return cv2.resize(strip if random.random() < 0.5 else strip[:side, :side], (SIZE, SIZE))

    backgrounds = np.empty((count, SIZE, SIZE, 3), np.uint8)
    for background in backgrounds:
        background[:] = draw_patch()
        for _ in range(random.choice([0, 0, 3, 12, 40])):
            np.copyto(
                background,
                draw_patch(),
                where=_draw_blob(random.uniform(0, SIZE, 2), 20 + 90 * random.random() ** 2, random)[..., None] > 127,
            )
    return backgrounds


def add_props(sample: TrainingImage, backgrounds: np.ndarray, random: np.random.Generator) -> None:
    def draw_cloth() -> np.ndarray:
        pattern = backgrounds[random.integers(len(backgrounds))] * np.float32(random.uniform(0.15, 1.1))
        plain = (255 * random.random() ** 2 * (1 - random.random() * random.random(3))).astype(np.float32)
        return pattern if random.random() < 0.5 else plain + random.uniform(0, 0.3) * (pattern - plain)

    def composite_mask(mask: np.ndarray, color: np.ndarray, probabilities: np.ndarray) -> None:
        rows, columns = np.nonzero(mask)
        alpha = mask[rows, columns, None] / np.float32(255)
        for image, paint in ((sample.color, color), (sample.probabilities, probabilities)):
            under = image[rows, columns].astype(np.float32)
            paint = paint[rows, columns] if paint.ndim == 3 else paint
            image[rows, columns] = np.clip(under + alpha * (paint - under), 0, 255)

    def cast_shadow(mask: np.ndarray, drop: float, blur: float, depth: float) -> None:
        shadow = cv2.GaussianBlur(np.roll(mask, round(drop), 0), (0, 0), blur) * np.float32(depth / 255)
        sample.color[:] = sample.color * (1 - shadow[..., None])

    def find_median_color(index: int) -> np.ndarray:
        found = sample.color[::4, ::4][sample.probabilities[::4, ::4, index] > 200]
        return np.median(found, 0) if len(found) else np.full(3, 50.0)

    landmarks = sample.landmark_pixels
    if random.random() < 0.6:
        composite_mask(sample.probabilities[..., 2].copy(), draw_cloth(), OCCLUDER)
    if random.random() < 0.2:
        composite_mask(_draw_collar(sample, random), draw_cloth(), OCCLUDER)
    if random.random() < 0.25:
        for _ in range(3):
            composite_mask(_draw_strands(sample, random), find_median_color(1) * random.uniform(0.5, 1.5), HAIR)
    if random.random() < 0.2:
        frame, lenses = _draw_glasses(sample, random)
        if random.random() < 0.3:
            composite_mask((lenses * random.uniform(0.7, 1)).astype(np.uint8), 0.3 * draw_cloth(), OCCLUDER)
        cast_shadow(frame, random.uniform(1, 4), 1, random.uniform(0, 0.3))
        glint = cv2.resize(random.lognormal(0, 0.4, (30, 30)), (SIZE, SIZE))[..., None]
        metal = (random.uniform(0, 30, 3) + random.choice([0, 0, 50, 120]) * np.array([1, 0.85, 0.7])) * glint
        composite_mask((frame * random.uniform(0.6, 1)).astype(np.uint8), metal, OCCLUDER)
        # A wire is finer than the network's segmentation, so the skin beside it is given up too.
        composite_mask(cv2.dilate(frame, np.ones((4, 4))), sample.color, OCCLUDER)
    if random.random() < 0.15:
        logo = _draw_blob(_project_points(sample, np.array([0, 0.12, 0.1])), 12, random)
        for part in _draw_hat(sample, random):
            cast_shadow(part, random.uniform(0, 14), 3, random.uniform(0, 0.6))
            rounded = np.minimum(cv2.distanceTransform(part, cv2.DIST_L2, 3) / 25, 1) ** 0.5
            composite_mask(part, (1.1 - random.uniform(0, 0.6) * (1 - rounded))[..., None] * draw_cloth(), OCCLUDER)
            composite_mask(np.minimum(part, logo) * np.uint8(random.random() < 0.4), draw_cloth(), OCCLUDER)
    if random.random() < 0.15:
        skin = find_median_color(0) * random.uniform(0.85, 1.15)
        for part in _draw_hand(landmarks[random.integers(2, 15)] + random.normal([0, 25], 18), random):
            inside = np.minimum(cv2.distanceTransform(part, cv2.DIST_L2, 3) / 6, 1)
            composite_mask(part, (0.55 + 0.45 * np.sqrt(inside))[..., None] * skin, OCCLUDER)
    if random.random() < 0.2:
        composite_mask(
            _draw_blob(landmarks[random.integers(68)] + random.normal(0, 30, 2), random.uniform(8, 45), random),
            draw_cloth(),
            OCCLUDER,
        )


def _make_mask() -> np.ndarray:
    return np.zeros((SIZE, SIZE), np.uint8)


def _fill_polygon(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.fillPoly(mask, [np.round(points * 8).astype(np.int32)], 255, cv2.LINE_AA, 3)


def _draw_polyline(mask: np.ndarray, points: np.ndarray, width: float) -> np.ndarray:
    return cv2.polylines(
        mask, [np.round(points * 8).astype(np.int32)], False, 255, max(1, round(width)), cv2.LINE_AA, 3
    )


def _make_circle(power: float = 1.0) -> np.ndarray:
    """A closed unit circle, squarer for a power below 1."""
    angles = np.linspace(0, 2 * np.pi, 25)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.sign(circle) * np.abs(circle) ** power


def _project_points(sample: TrainingImage, points: np.ndarray) -> np.ndarray:
    return points @ sample.to_pixels[:, :3].T + sample.to_pixels[:, 3]


def _draw_blob(centre: np.ndarray, radius: float, random: np.random.Generator) -> np.ndarray:
    return _fill_polygon(
        _make_mask(), centre + _make_circle(random.uniform(0.1, 1.5)) @ random.normal(0, 0.7 * radius, (2, 2))
    )


def _draw_collar(sample: TrainingImage, random: np.random.Generator) -> np.ndarray:
    level = sample.landmark_pixels[:17, 1].max() + random.uniform(2, 30)
    heights = level + np.abs(random.normal(0, 10, 7))
    return _fill_polygon(
        _make_mask(), np.array([*zip(np.linspace(0.2, 0.8, 7) * SIZE, heights, strict=True), (SIZE, SIZE), (0, SIZE)])
    )


def _draw_strands(sample: TrainingImage, random: np.random.Generator) -> np.ndarray:
    side = (
        random.choice([-1, 1]) * np.sign(sample.to_pixels[0, 2] + 1e-6)
        if random.random() < 0.3
        else -np.sign(sample.to_pixels[0, 2])
    )
    fringe = random.random() < 0.4
    across, length = (random.uniform(-0.04, 0.04), 0.07) if fringe else (side * random.uniform(0.055, 0.08), 0.2)
    mask, along = _make_mask(), np.linspace(0, 1, 8)[:, None]
    root, sweep = np.array([across, 0.115, 0.09 if fringe else random.uniform(0, 0.07)]), random.normal(0, 0.015, 3)
    for _ in range(random.integers(3, 60)):
        fall = np.array([0, -length * random.uniform(0.6, 1), 0]) + random.normal(0, 0.004, 3)
        _draw_polyline(
            mask,
            _project_points(
                sample,
                root + random.normal(0, [0.012 if fringe else 0.004, 0.003, 0.012]) + along * fall + along**2 * sweep,
            ),
            1,
        )
    return mask


def _draw_glasses(sample: TrainingImage, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    frame, lenses, width = _make_mask(), _make_mask(), 0.6 + 3 * random.random() ** 2
    bridge = sample.landmarks[27] + [
        0,
        random.normal(-0.005, 0.003),
        random.uniform(0.006, 0.014),
    ]
    half_rim = random.random() < 0.2
    ring = _make_circle(random.uniform(0.4, 1)) * [random.uniform(0.024, 0.029), random.uniform(0.014, 0.025)]
    for side in (-1, 1):
        x = side * (0.035 + ring[:, 0])
        rim = bridge + np.column_stack([x, ring[:, 1], -3 * x**2])
        _fill_polygon(lenses, _project_points(sample, rim))
        wire = rim[10::-1] if half_rim else np.vstack([rim[10:], rim[:11]])
        _draw_polyline(frame, _project_points(sample, np.vstack([bridge + np.array([0, 0.005, 0]), wire])), width)
        if side * sample.to_pixels[0, 2] < 0.15 * PIXELS_PER_METER:  # the arm on the near side
            _draw_polyline(
                frame,
                _project_points(sample, np.array([rim[1], [side * 0.078, bridge[1] + 0.006, 0.012]])),
                1.3 * width,
            )
    return frame, lenses


def _draw_hat(sample: TrainingImage, random: np.random.Generator) -> list[np.ndarray]:
    """The crown, which takes in the hair above it, and any brim or peak."""
    height, tilt = random.uniform(0.068, 0.1), random.uniform(0.1, 0.35)

    def project_band(radius: float, rise: float, forward: float = 0.0) -> np.ndarray:
        x, z = (radius * _make_circle() * [0.85, 1]).T
        return _project_points(sample, np.column_stack([x, height + rise + tilt * (z - 0.1), z + 0.012 + forward]))

    rim = project_band(0.104, 0.012)
    hair = np.argwhere(sample.probabilities[: max(0, int(rim[:, 1].min())), :, 1] > 128)[:, ::-1]
    dome = np.vstack([rim, project_band(0.098, 0.055), project_band(random.uniform(0.04, 0.08), 0.09), hair])
    crown = _fill_polygon(_make_mask(), cv2.convexHull(dome.astype(np.float32))[:, 0])
    brims = [[], [project_band(0.16, 0.01)], [project_band(0.085, 0.012, 0.08)], [project_band(0.085, 0.012, 0.08)]]
    return [crown, *(_fill_polygon(_make_mask(), brim) for brim in brims[random.integers(len(brims))])]


def _draw_hand(centre: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    angle = random.normal(0, 0.7)
    axes = PIXELS_PER_METER * np.array([[np.cos(angle), np.sin(angle)], [np.sin(angle), -np.cos(angle)]])
    parts = [_draw_polyline(_make_mask(), centre + np.array([[0, -0.04], [0, -0.2]]) @ axes, 0.068 * PIXELS_PER_METER)]
    for across in (-0.027, -0.009, 0.009, 0.027):
        length, bend = random.uniform(0.02, 0.075), random.normal(0.3 * across, 0.006)
        joints = np.array([[across, -0.02], [across + 0.4 * bend, 0.5 * length], [across + 1.5 * bend, length]])
        parts.append(_draw_polyline(_make_mask(), centre + joints @ axes, 0.017 * PIXELS_PER_METER))
    return parts
