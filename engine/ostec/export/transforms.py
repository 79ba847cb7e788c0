"""Between (..., 4, 4) matrices and translations, (x, y, z, w) quaternions and scales."""

import numpy as np


def decompose_matrices(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shear is dropped, and a reflection becomes three negative scales."""
    axes = matrices[..., :3, :3]
    scales = np.linalg.norm(axes, axis=-2) * np.where(np.linalg.det(axes) < 0, -1, 1)[..., None]
    (a, b, c), (d, e, f), (g, h, i) = np.moveaxis(axes / np.where(scales, scales, 1)[..., None, :], (-2, -1), (0, 1))
    # Each row is a multiple of the quaternion, and that with the largest diagonal entry is the most precise.
    rows = np.array(
        [
            [1 + a - e - i, b + d, c + g, h - f],
            [b + d, 1 - a + e - i, f + h, c - g],
            [c + g, f + h, 1 - a - e + i, d - b],
            [h - f, c - g, d - b, 1 + a + e + i],
        ]
    )
    rows = np.moveaxis(rows, (0, 1), (-2, -1))
    largest = np.diagonal(rows, 0, -2, -1).argmax(-1)
    rotations = np.take_along_axis(rows, largest[..., None, None], -2)[..., 0, :]
    return matrices[..., :3, 3], rotations / np.linalg.norm(rotations, axis=-1, keepdims=True), scales


def compose_matrix(translation: np.ndarray, rotation: np.ndarray, scale: np.ndarray) -> np.ndarray:
    cross, matrix = np.cross(np.eye(3), rotation[:3]), np.eye(4)
    matrix[:3] = np.column_stack([(np.eye(3) + 2 * rotation[3] * cross + 2 * cross @ cross) * scale, translation])
    return matrix


def decompose_motion(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `decompose_matrices` for (F, 4, 4) frames, with each quaternion on the side of the one before it."""
    translations, rotations, scales = decompose_matrices(matrices)
    signs = np.where((rotations[1:] * rotations[:-1]).sum(1) < 0, -1, 1).cumprod()
    return translations, rotations * np.append(1, signs)[:, None], scales
