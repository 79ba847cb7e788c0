"""Shapes on a mouth's image, column by column."""

import cv2
import numpy as np
from numpy.random import Generator

from .labels import SIDE

COLUMNS = np.arange(SIDE, dtype=np.float32) + 0.5
ROWS = COLUMNS[:, None]
WARM = np.array([1, 0, -1], np.float32)


def compute_edge_heights(edges: np.ndarray) -> np.ndarray:
    """(4, SIDE) each edge's height in each column, never above the one before."""
    corners = edges[1, [0, -1], 1]
    curves = [np.interp(COLUMNS, np.maximum.accumulate(x), y, *corners) for x, y in edges.transpose(0, 2, 1)]
    return np.maximum.accumulate(np.array(curves, np.float32))


def compute_mouth_coordinate(edges: np.ndarray) -> np.ndarray:
    """(SIDE,) from -1 at one corner of the mouth to 1 at the other."""
    return np.interp(COLUMNS, edges[1, ::5, 0], [-1, 0, 1]).astype(np.float32)


def make_band_mask(top: np.ndarray, bottom: np.ndarray, soft: float = 1.0) -> np.ndarray:
    """(SIDE, SIDE) 1 between two heights."""
    return (((ROWS - top) / soft + 0.5).clip(0, 1) - ((ROWS - bottom) / soft + 0.5).clip(0, 1)).clip(0)


def draw_noise(random: Generator, rows: int, columns: int) -> np.ndarray:
    return cv2.resize(random.standard_normal((rows, columns), np.float32), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
