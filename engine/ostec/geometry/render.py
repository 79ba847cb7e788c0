"""Images of a textured mesh."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..ops.sampling import resize_image, sample_image
from .camera import Camera
from .mesh import TriangleMesh, convert_uv_to_pixels
from .raster import interpolate_face_attributes
from .visibility import VisibilityBuffer, compute_visibility

SUPERSAMPLING = 2


def rasterize_view(mesh: TriangleMesh, vertices: Tensor, camera: Camera) -> VisibilityBuffer:
    """Return the visibility buffer that `shade_view` takes."""
    return compute_visibility(mesh, vertices, camera, camera.resize(SUPERSAMPLING))


def shade_view(
    mesh: TriangleMesh, view: VisibilityBuffer, textures: Sequence[Tensor], headlight: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Return the (1, C, H, W) image, premultiplied by its (1, 1, H, W) coverage, from a square texture for each part.

    `headlight` is the fraction of the light that comes from the camera; the rest is ambient. Only RGB is shaded.
    """
    side = min(max(texture.shape[2] for texture in textures), max(view.crop_camera.size))
    strip = torch.cat([resize_image(texture, side, side) for texture in textures], 3)
    x, y = convert_uv_to_pixels(mesh.tile_uvs, side).clamp(0.5, side - 0.5).unbind(2)
    light = mesh.gather_corners(1 - headlight + headlight * view.view_cosine.abs())
    fields = interpolate_face_attributes(view.fragments, torch.stack([x + side * mesh.parts[:, None], y, light], 2))
    image, covered = sample_image(strip, fields[..., :2]), view.fragments.covered[None, None].float()
    image = torch.cat([image[:, :3] * fields[..., 2], image[:, 3:] * covered, covered], 1)
    image = resize_image(image, image.shape[2] // SUPERSAMPLING, image.shape[3] // SUPERSAMPLING)
    return image[:, :-1], image[:, -1:]


def render_mesh(
    mesh: TriangleMesh,
    vertices: Tensor,
    camera: Camera,
    textures: Sequence[Tensor],
    headlight: float,
    background: float,
) -> Tensor:
    """Return the (1, 3, H, W) image over a grey `background`."""
    image, coverage = shade_view(mesh, rasterize_view(mesh, vertices, camera), textures, headlight)
    return image + background * (1 - coverage)
