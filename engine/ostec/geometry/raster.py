"""The z-buffer: R in OSTeC's Eq. 1 and 3. It finds triangles and barycentrics, and attributes are read from those."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..ops.jit import compile_kernel


@dataclass(frozen=True)
class Raster:
    triangle: np.ndarray  # (H, W) int32, -1 where nothing was drawn
    weights: np.ndarray  # (H, W, 3) float32 barycentrics, corrected for perspective
    depth: np.ndarray  # (H, W) float32, infinite where nothing was drawn

    @property
    def covered(self) -> np.ndarray:
        return self.triangle >= 0

    def interpolate(self, corners: np.ndarray) -> np.ndarray:
        """Spread (T, 3, C) values at the triangles' corners to (H, W, C), with zero where nothing was drawn."""
        return _interpolate(self.triangle, self.weights, np.ascontiguousarray(corners, np.float32))


def rasterise(corners: np.ndarray, depths: np.ndarray | None, size: tuple[int, int]) -> Raster:
    """Draw triangles of either winding, given as (T, 3, 2) pixels and (T, 3) depths, into (width, height).

    Without depths the drawing is flat, as in UV space. Triangles that reach behind the camera are left out.
    """
    depths = np.ones(corners.shape[:2]) if depths is None else depths
    return Raster(*_draw(np.ascontiguousarray(corners, np.float32), np.ascontiguousarray(depths, np.float32), *size))


def nearest_covered(covered: np.ndarray) -> np.ndarray:
    """For each texel, the flat index of the nearest one on an island. Taking these pads an image."""
    gaps = (~covered).view(np.uint8)
    labels = cv2.distanceTransformWithLabels(gaps, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    return np.flatnonzero(covered)[labels.astype(np.int32) - 1]


@compile_kernel()
def _draw(corners: np.ndarray, depths: np.ndarray, width: int, height: int) -> tuple[np.ndarray, ...]:
    triangle = np.full((height, width), -1, np.int32)
    weights = np.zeros((height, width, 3), np.float32)
    nearest = np.full((height, width), np.inf, np.float32)
    slack = -1e-6  # so that rounding opens no crack along a shared edge
    for index in range(len(corners)):
        x0, x1, x2 = corners[index, 0, 0] - 0.5, corners[index, 1, 0] - 0.5, corners[index, 2, 0] - 0.5
        y0, y1, y2 = corners[index, 0, 1] - 0.5, corners[index, 1, 1] - 0.5, corners[index, 2, 1] - 0.5
        z0, z1, z2 = depths[index, 0], depths[index, 1], depths[index, 2]
        area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        if not (1e-12 < abs(area) < 1e18 and min(z0, z1, z2) > 0):
            continue
        left, right = int(np.ceil(max(min(x0, x1, x2), 0.0))), int(np.floor(min(max(x0, x1, x2), width - 1.0)))
        top, bottom = int(np.ceil(max(min(y0, y1, y2), 0.0))), int(np.floor(min(max(y0, y1, y2), height - 1.0)))
        scale = 1 / area
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                a = ((x1 - x) * (y2 - y) - (x2 - x) * (y1 - y)) * scale
                b = ((x2 - x) * (y0 - y) - (x0 - x) * (y2 - y)) * scale
                c = 1 - a - b
                if a < slack or b < slack or c < slack:
                    continue
                a, b, c = a / z0, b / z1, c / z2
                depth = 1 / (a + b + c)
                if depth < nearest[y, x]:
                    nearest[y, x], triangle[y, x] = depth, index
                    weights[y, x, 0], weights[y, x, 1], weights[y, x, 2] = a * depth, b * depth, c * depth
    return triangle, weights, nearest


@compile_kernel(fastmath=True)
def _interpolate(triangle: np.ndarray, weights: np.ndarray, corners: np.ndarray) -> np.ndarray:
    height, width = triangle.shape
    values = np.zeros((height, width, corners.shape[2]), np.float32)
    for y in range(height):
        for x in range(width):
            index = triangle[y, x]
            if index >= 0:
                a, b, c = weights[y, x, 0], weights[y, x, 1], weights[y, x, 2]
                for k in range(corners.shape[2]):
                    values[y, x, k] = a * corners[index, 0, k] + b * corners[index, 1, k] + c * corners[index, 2, k]
    return values
