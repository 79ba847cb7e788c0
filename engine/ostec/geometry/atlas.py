"""UV tiles side by side, as a grid of points on a mesh. Maps over it are (1, C, size, tile_count * size)."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..ops.linear import SparseMatrix, combine_rows
from ..ops.sampling import find_nearest_valid, sample_image
from .mesh import TriangleMesh, convert_uv_to_pixels
from .raster import Fragments, interpolate_face_attributes, rasterize_triangles


@dataclass(frozen=True, eq=False)
class UvAtlas:
    """Texels between the islands repeat a nearby texel of an island, so interpolated maps are already padded."""

    mesh: TriangleMesh
    fragments: Fragments
    texel_vertices: Tensor  # (H, W, 3) int32
    on_island: Tensor  # (1, 1, H, W) 0 or 1
    padding_index: Tensor  # (H, W) flat index of the texel that each repeats

    @classmethod
    def from_mesh(cls, mesh: TriangleMesh, size: int, tile_count: int) -> "UvAtlas":
        drawn = rasterize_triangles(convert_uv_to_pixels(mesh.uvs, size), None, (tile_count * size, size))
        tiles = [find_nearest_valid(tile) for tile in drawn.covered.split(size, 1)]
        index = torch.cat([(x // size * tile_count + tile) * size + x % size for tile, x in enumerate(tiles)], 1)
        barycentrics = drawn.barycentrics.flatten(0, 1)[index].clamp(min=0)
        fragments = Fragments(drawn.face_index.flatten()[index], barycentrics, drawn.depth)
        return cls(
            mesh, fragments, mesh.triangles.int()[fragments.face_index], drawn.covered[None, None].float(), index
        )

    @property
    def size(self) -> int:
        return self.on_island.shape[2]

    def interpolate_points(self, attributes: Tensor) -> Tensor:
        """From (V, C) vertex `attributes` to (H, W, C)."""
        return combine_rows(attributes, self.texel_vertices, self.fragments.barycentrics)

    def interpolate_vertex_attributes(self, attributes: Tensor) -> Tensor:
        """From (V,) or (V, C) vertex `attributes` to a (1, C, H, W) map."""
        return self.interpolate_points(attributes.float().view(len(attributes), -1)).permute(2, 0, 1)[None].contiguous()

    def average_texels_per_vertex(self, values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (V, C) weighted mean of a map around each vertex, and the (V, 1) mean of `weights` there."""
        sums = self._coverage @ torch.stack([*(values * weights)[0], weights[0, 0]], -1).flatten(0, 1)
        return sums[:, :-1] / (sums[:, -1:] + 1e-9), sums[:, -1:] / (self.vertex_texel_counts + 1e-6)

    def pad_islands(self, values: Tensor) -> Tensor:
        return values.flatten(2).index_select(2, self.padding_index.flatten()).view_as(values)

    def mirror(self, values: Tensor) -> Tensor:
        """Flip each tile about its middle column."""
        return values.unflatten(3, (-1, self.size)).flip(4).flatten(3)

    def blend_uv_seams(self, values: Tensor) -> Tensor:
        """Move both sides of each UV seam to their mean, with a correction that fades out over one triangle."""
        mesh, count = self.mesh, self.on_island.shape[3] // self.size
        in_atlas = (mesh.uvs[..., :1].mean(1, True) < count).expand(-1, 3, 1).flatten(0, 1)
        # Each corner is read slightly inside its triangle, where the texel is not padding.
        pixels = convert_uv_to_pixels(mesh.uvs.lerp(mesh.uvs.mean(1, True), 0.02), self.size)
        own = sample_image(values, pixels)[0].flatten(1).T
        sums = self._corner_incidence @ (torch.cat([own, torch.ones_like(own[:, :1])], 1) * in_atlas)
        corrections = mesh.gather_corners(sums[:, :-1] / sums[:, -1:].clamp(min=1)) - own.unflatten(0, (-1, 3))
        return values + interpolate_face_attributes(self.fragments, corrections).permute(2, 0, 1)

    @cached_property
    def vertex_texel_counts(self) -> Tensor:
        """(V, 1) the area around each vertex, in texels."""
        return self._coverage @ torch.ones_like(self.on_island).view(-1, 1)

    @cached_property
    def _coverage(self) -> SparseMatrix:
        texels = torch.arange(self.on_island.numel(), device=self.on_island.device)[:, None].expand(-1, 3)
        weights = self.fragments.barycentrics * self.on_island[0, 0, ..., None]
        return SparseMatrix.from_entries(self.texel_vertices, texels, weights, self.mesh.vertex_count)

    @cached_property
    def _corner_incidence(self) -> SparseMatrix:
        corners = torch.arange(self.mesh.triangles.numel(), device=self.on_island.device)
        return SparseMatrix.from_entries(
            self.mesh.triangles, corners, torch.ones_like(corners).float(), self.mesh.vertex_count
        )
