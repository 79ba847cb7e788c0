"""Triangle meshes on a device."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from ..ops.linear import SparseMatrix, gather_rows
from .camera import Camera
from .raster import Fragments, interpolate_face_attributes, rasterize_triangles
from .topology import Topology


@dataclass(frozen=True, eq=False)
class TriangleMesh:
    """Connectivity and UVs. Vertex positions are an argument."""

    triangles: Tensor  # (T, 3) vertex indices
    uvs: Tensor  # (T, 3, 2)
    parts: Tensor  # (T,) material indices
    vertex_count: int

    @classmethod
    def from_topology(cls, topology: Topology, vertex_count: int, device: torch.device) -> "TriangleMesh":
        triangles, parts = (
            torch.from_numpy(x).long().to(device) for x in (topology.triangles, topology.triangle_parts)
        )
        return cls(triangles, torch.from_numpy(topology.triangle_uvs).float().to(device), parts, vertex_count)

    @cached_property
    def incidence(self) -> SparseMatrix:
        """(V, T) 1 where a triangle touches a vertex."""
        faces = torch.arange(len(self.triangles), device=self.triangles.device)[:, None].expand(-1, 3)
        return SparseMatrix.from_entries(self.triangles, faces, torch.ones_like(faces).float(), self.vertex_count)

    @cached_property
    def tile_uvs(self) -> Tensor:
        """(T, 3, 2) `uvs` within each triangle's own tile."""
        return self.uvs - self.uvs.mean(1, keepdim=True).floor()

    def gather_corners(self, attributes: Tensor) -> Tensor:
        """From (V, ...) vertex `attributes` to (T, 3, ...)."""
        return gather_rows(attributes, self.triangles)

    def compute_normals(self, vertices: Tensor) -> Tensor:
        """Return the area-weighted unit normals of (V, ..., 3) `vertices`."""
        a, b, c = self.gather_corners(vertices).unbind(1)
        sums = self.incidence @ torch.linalg.cross(b - a, c - a).flatten(1)
        return functional.normalize(sums.view_as(vertices), dim=-1, eps=1e-20)

    def rasterize(self, vertices: Tensor, camera: Camera) -> Fragments:
        pixels, depths = camera.project(vertices)
        return rasterize_triangles(self.gather_corners(pixels), self.gather_corners(depths), camera.size)

    def interpolate(self, fragments: Fragments, attributes: Tensor) -> Tensor:
        """From (V, C) vertex `attributes` to a (1, C, H, W) image, with 0 on the background."""
        image = interpolate_face_attributes(fragments, self.gather_corners(attributes))
        return image.permute(2, 0, 1)[None].contiguous()


def convert_uv_to_pixels(uv: Tensor, size: int) -> Tensor:
    """Map (..., 2) UVs, with v up, to pixels of `size` px tiles that lie side by side and whose top row is v = 1."""
    return torch.stack([uv[..., 0], 1 - uv[..., 1]], -1) * size
