"""How directly a camera sees each point of a mesh: OSTeC's Eq. 4, with a depth test."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..ops.arrays import convert_like
from ..ops.filters import erode_image
from .camera import Camera
from .mesh import TriangleMesh
from .raster import Fragments

BUFFER_SIZE = 512  # pixels across the mesh
DEPTH_BIAS = 0.0015  # meters


@dataclass(frozen=True, eq=False)
class VisibilityBuffer:
    """One camera's view of one posed mesh."""

    vertices: Tensor  # (V, 3)
    camera: Camera
    normals: Tensor  # (V, 3)
    view_cosine: Tensor  # (V,) between the normal and the ray to the camera, which is what Eq. 4 means
    crop_camera: Camera  # of `fragments`
    fragments: Fragments

    def test_depth(self, points: Tensor, view_cosine: Tensor, margin: float = 0.0) -> Tensor:
        """Return whether (..., 3) surface `points` are in the frame, with no occluder within `margin` meters."""
        crop, (width, height) = self.crop_camera, self.crop_camera.size
        pixels, depths = crop.project(points)
        scale = crop.focal / float(np.linalg.norm(crop.translation))
        radius = min(round(margin * scale), BUFFER_SIZE)
        nearest = erode_image(self.fragments.depth[None, None], radius).flatten()
        u, v = pixels.unbind(-1)
        index = v.clamp(0, height - 1).long() * width + u.clamp(0, width - 1).long()
        slope_bias = (1 + 1.4 * radius) / scale / view_cosine.clamp(min=0.15)
        zoom = crop.focal / self.camera.focal
        left, top = np.subtract(crop.centre, np.multiply(self.camera.centre, zoom)).tolist()
        in_frame = (
            (u >= left)
            & (v >= top)
            & (u <= left + zoom * self.camera.size[0])
            & (v <= top + zoom * self.camera.size[1])
        )
        return in_frame & (depths > 0) & (depths < nearest[index] + DEPTH_BIAS + slope_bias)

    def compute_vertex_visibility(self) -> Tensor:
        """Return the (V,) view cosine, with 0 where the vertex is hidden."""
        return self.view_cosine.clamp(min=0) * self.test_depth(self.vertices, self.view_cosine)


def compute_view_cosine(vertices: Tensor, normals: Tensor, camera: Camera) -> Tensor:
    return (normals * functional.normalize(convert_like(camera.position, vertices) - vertices, dim=-1)).sum(-1)


def find_pixel_bounds(vertices: Tensor, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners of the projected vertices' bounding box, within the frame."""
    low, high = np.array(torch.stack(camera.project(vertices)[0].aminmax(dim=0)).tolist())
    return np.maximum(low, 0), np.minimum(high, camera.size)


def compute_visibility(
    mesh: TriangleMesh, vertices: Tensor, camera: Camera, crop_camera: Camera | None = None
) -> VisibilityBuffer:
    """Rasterize through `crop_camera`, which by default frames the mesh."""
    if crop_camera is None:
        low, high = find_pixel_bounds(vertices, camera)
        crop_camera = camera.crop(low[0], low[1], BUFFER_SIZE / max(*(high - low), 1), (BUFFER_SIZE, BUFFER_SIZE))
    normals = mesh.compute_normals(vertices)
    view_cosine = compute_view_cosine(vertices, normals, camera)
    return VisibilityBuffer(vertices, camera, normals, view_cosine, crop_camera, mesh.rasterize(vertices, crop_camera))
