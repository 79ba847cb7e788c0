"""Polygon meshes with a UV at each corner, on the host."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Topology:
    """A polygon mesh without its vertex positions, as files store it."""

    polygon_sizes: np.ndarray  # (P,)
    polygon_parts: np.ndarray  # (P,) material indices
    corner_vertices: np.ndarray  # (C,) polygon after polygon, counter-clockwise from outside
    corner_uvs: np.ndarray  # (C, 2)

    @cached_property
    def triangle_polygons(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.polygon_sizes)), self.polygon_sizes - 2)

    @cached_property
    def triangle_corners(self) -> np.ndarray:
        """(T, 3) each polygon as a fan about its first corner."""
        polygons = self.triangle_polygons
        first = (np.cumsum(self.polygon_sizes) - self.polygon_sizes)[polygons]
        step = np.arange(len(polygons)) - np.searchsorted(polygons, polygons)
        return np.stack([first, first + step + 1, first + step + 2], 1)

    @cached_property
    def triangles(self) -> np.ndarray:
        return self.corner_vertices[self.triangle_corners]

    @cached_property
    def triangle_uvs(self) -> np.ndarray:
        return self.corner_uvs[self.triangle_corners]

    @cached_property
    def triangle_parts(self) -> np.ndarray:
        return self.polygon_parts[self.triangle_polygons]
