"""Points on a mesh as NumPy arrays, which share their memory with the tensors of `geometry`."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from ..geometry.raster import Fragments, interpolate_face_attributes, rasterize_triangles


@dataclass(frozen=True)
class SurfacePoints:
    """The fields of `Fragments`."""

    face_index: np.ndarray  # (H, W) int32, -1 where there is no point
    barycentrics: np.ndarray  # (H, W, 3) float32
    depth: np.ndarray  # (H, W) float32; in a closest-point query, the distance

    @classmethod
    def from_fragments(cls, fragments: Fragments) -> "SurfacePoints":
        return cls(*(tensor.numpy() for tensor in vars(fragments).values()))

    @property
    def covered(self) -> np.ndarray:
        return self.face_index >= 0

    def select_points(self, indices: np.ndarray) -> "SurfacePoints":
        """Return the (1, N) points at (N,) flat `indices`."""
        arrays = vars(self).values()
        return SurfacePoints(*(array.reshape(-1, *array.shape[2:]).take(indices, 0)[None] for array in arrays))

    def interpolate(self, attributes: np.ndarray) -> np.ndarray:
        """From (T, 3, C) `attributes` of the triangles' corners to (H, W, C), with 0 where there is no point."""
        fragments = Fragments(*map(torch.from_numpy, vars(self).values()))
        return interpolate_face_attributes(fragments, convert_to_tensor(attributes)).numpy()


def convert_to_tensor(values: np.ndarray) -> torch.Tensor:
    """Return a float32 CPU tensor, without a copy where `values` allow it."""
    return torch.from_numpy(np.require(values, np.float32, ("C", "W")))


def rasterize_uvs(pixels: np.ndarray, size: tuple[int, int], depths: np.ndarray | None = None) -> SurfacePoints:
    """Draw triangles with (T, 3, 2) corner `pixels`. Their (T, 3) `depths` decide between those that overlap."""
    order = None if depths is None else convert_to_tensor(depths)
    return SurfacePoints.from_fragments(rasterize_triangles(convert_to_tensor(pixels), order, size))


def find_nearest_covered(covered: np.ndarray) -> np.ndarray:
    """Return the flat index of the nearest `covered` texel for each texel. Gathering by it pads the UV islands."""
    gaps = (~covered).view(np.uint8)
    labels = cv2.distanceTransformWithLabels(gaps, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    return np.flatnonzero(covered)[labels.astype(np.int32) - 1]


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + 1e-30)[..., None]
