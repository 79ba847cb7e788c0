"""Images of the head with gradients: the rasterizer selects triangles, and autograd covers the rest."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..geometry.mesh import TriangleMesh, convert_uv_to_pixels
from ..geometry.raster import interpolate_face_attributes, rasterize_triangles
from ..ops.filters import compute_gradients
from ..ops.linear import gather_rows, normalize_channels
from ..ops.sampling import sample_image


@dataclass(frozen=True)
class PosedSurface:
    mesh: TriangleMesh
    vertices: Tensor  # (V, 3)
    normals: Tensor  # (V, 3)
    texture: Tensor  # (1, 3, S, 6S) the sRGB tiles of all parts, side by side


@dataclass(frozen=True)
class SurfaceImage:
    """Maps are (1, C, size, size)."""

    albedo: Tensor
    normals: Tensor  # in head space
    motion: Tensor  # of the surface in pixels: 0, with the gradient of its position
    weights: Tensor  # the interpolated vertex weights
    covered: Tensor

    def attach_motion(self, image: Tensor) -> Tensor:
        """Return `image` with its gradient by the surface's position, which includes the silhouette's."""
        across, down = compute_gradients(image.detach())
        return image - across * self.motion[:, :1] - down * self.motion[:, 1:]


def render_surface(surface: PosedSurface, pixels: Tensor, depths: Tensor, weights: Tensor, size: int) -> SurfaceImage:
    """Draw the vertices at (V, 2) `pixels` and (V,) `depths`, with (V, C) `weights`."""
    mesh = surface.mesh
    with torch.no_grad():
        fragments = rasterize_triangles(mesh.gather_corners(pixels), mesh.gather_corners(depths), (size, size))
        texels = convert_uv_to_pixels(interpolate_face_attributes(fragments, mesh.uvs), surface.texture.shape[2])
        corners = gather_rows(mesh.triangles, fragments.face_index.clamp(min=0))
    attributes = gather_rows(torch.cat([surface.normals, pixels - pixels.detach(), weights], 1), corners)
    maps = (attributes * fragments.barycentrics[..., None]).sum(2).permute(2, 0, 1)[None].contiguous()
    normals, motion, weights = maps.split([3, 2, weights.shape[1]], 1)
    normals = normalize_channels(normals, 1e-8)
    albedo = sample_image(surface.texture, texels)
    return SurfaceImage(albedo, normals, motion, weights.detach(), fragments.covered[None, None].float())
