"""The rasterizer's CPU back end, several times faster there than the tensor one."""

import numpy as np

from ..ops.jit import compile_kernel


@compile_kernel()
def draw_triangles(
    corners: np.ndarray, depths: np.ndarray, width: int, height: int, tolerance: float
) -> tuple[np.ndarray, ...]:
    face_index = np.full((height, width), -1, np.int32)
    barycentrics = np.zeros((height, width, 3), np.float32)
    depth_buffer = np.full((height, width), np.inf, np.float32)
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
                if a < tolerance or b < tolerance or c < tolerance:
                    continue
                a, b, c = a / z0, b / z1, c / z2
                depth = 1 / (a + b + c)
                if depth < depth_buffer[y, x]:
                    depth_buffer[y, x], face_index[y, x] = depth, index
                    barycentrics[y, x, 0], barycentrics[y, x, 1] = a * depth, b * depth
                    barycentrics[y, x, 2] = c * depth
    return face_index, barycentrics, depth_buffer
