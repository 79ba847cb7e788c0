"""preview.jpg: the photo, the fit over it and the textures, above the head from five sides."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..geometry.camera import Camera
from ..geometry.crop import OrientedCrop, crop_image, reduce_image
from ..geometry.mesh import TriangleMesh
from ..geometry.render import SUPERSAMPLING, rasterize_view, shade_view
from ..hair.render import CardSurface, reduce_card_texture
from ..head.layout import PARTS
from ..ops.color import download_image, upload_image
from ..ops.sampling import resize_image
from .encoding import PREVIEW_BACKGROUND, PREVIEW_TILE_SIZE, encode_jpeg
from .hair import Hair
from .records import Completion, Fit

CARD_GROUP_COUNT, CARD_REDUCTION = 4, 4
YAWS = (-90, -45, 0, 45, 90)
CLAY, LANDMARK_COLOR = (0.78, 0.82, 0.88), (0.16, 0.9, 0.35)
CENTER, SPAN = np.array([0.0, -0.01, 0.02]), 0.35  # meters: what the tiles show


def encode_preview(fit: Fit, completion: Completion | None) -> bytes:
    model, size, background = fit.rig.model, PREVIEW_TILE_SIZE, PREVIEW_BACKGROUND / 255

    def load_texture(pixels: np.ndarray) -> Tensor:
        return reduce_image(upload_image(pixels, model.device), size, size).contiguous().expand(1, 3, -1, -1) / 255

    textures = clay = [model.mean.new_tensor(CLAY).view(1, 3, 1, 1)] * len(PARTS)
    maps = [model.mean.new_full((1, 3, 1, 1), background)] * 3
    if completion:
        textures = [load_texture(completion.textures[f"{part}_color"]) for part in PARTS]
        maps = [*textures[:2], load_texture(completion.textures["face_seen"])]
    neutral, headlight = torch.from_numpy(fit.rig.neutral), 0.3 if completion else 0.8
    cameras = [Camera.from_orbit(yaw, 0, CENTER, SPAN, size) for yaw in YAWS]
    cards = load_cards(completion.hair if completion else None)
    sides = [render_head(model.mesh, neutral, camera, textures, cards, headlight, background) for camera in cameras]
    top = [*_render_overlay(fit, clay), *(resize_image(image, size, size) for image in maps)]
    return encode_jpeg(Image.fromarray(download_image(torch.cat([torch.cat(top, 3), torch.cat(sides, 3)], 2))))


def render_head(
    mesh: TriangleMesh,
    vertices: Tensor,
    camera: Camera,
    textures: Sequence[Tensor],
    cards: CardSurface | None,
    headlight: float,
    background: float,
) -> Tensor:
    """As `render_mesh` with the hair `cards`."""
    view = rasterize_view(mesh, vertices, camera)
    image, coverage = shade_view(mesh, view, textures, headlight)
    image = image + background * (1 - coverage)
    depth = view.fragments.depth[::SUPERSAMPLING, ::SUPERSAMPLING]
    return cards.draw_cards(image, depth, camera, CARD_GROUP_COUNT) if cards else image


def load_cards(hair: Hair | None) -> CardSurface | None:
    if hair is None:
        return None
    arrays = hair.card_vertices, hair.card_normals, hair.card_uvs, hair.card_quads, hair.card_guides
    vertices, normals, uvs, quads, guides = map(torch.from_numpy, arrays)
    texture = reduce_card_texture(upload_image(hair.color, vertices.device), CARD_REDUCTION)
    return CardSurface(vertices, normals, uvs, quads, guides, texture)


def _render_overlay(fit: Fit, clay: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the first photo around the head, and the same under the mesh and its landmarks."""
    model, shot, vertices = fit.rig.model, fit.shots[0], torch.from_numpy(fit.vertices())
    crop = OrientedCrop.from_point(shot.camera, CENTER, SPAN)
    camera = crop.crop_camera(shot.camera, PREVIEW_TILE_SIZE)
    photo = crop_image(upload_image(shot.source.photo.pixels, model.device), crop, PREVIEW_TILE_SIZE)
    render, coverage = shade_view(model.mesh, rasterize_view(model.mesh, vertices, camera), clay, 0.8)
    overlay = photo * (1 - coverage / 2) + render / 2
    x, y = (camera.project(vertices[model.landmarks_68])[0] - 0.5).clamp(0, PREVIEW_TILE_SIZE - 2).long().unbind(1)
    for right, down in np.ndindex(2, 2):
        overlay[0, :, y + down, x + right] = overlay.new_tensor(LANDMARK_COLOR)[:, None]
    return photo, overlay
