"""Images of the hair cards."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..geometry.camera import Camera
from ..geometry.mesh import TriangleMesh
from ..geometry.raster import interpolate_face_attributes
from ..ops.sampling import resize_image, sample_normalized
from .reconstruct import Hairstyle

PORTRAIT_GROUP_COUNT, PORTRAIT_REDUCTION = 8, 2
HEADLIGHT = 0.35


@dataclass(frozen=True)
class CardSurface:
    """The fields of `HairCards`, with the vertices on one head."""

    vertices: Tensor
    normals: Tensor
    uvs: Tensor
    quads: Tensor
    guide_index: Tensor
    texture: Tensor  # (1, 4, h, w) from `reduce_card_texture`

    def draw_cards(self, image: Tensor, depth: Tensor, camera: Camera, group_count: int) -> Tensor:
        """Return the (1, 3, H, W) `image` under the cards, where those are nearer than its (H, W) `depth`.

        The z-buffer keeps one surface, so the cards are drawn in `group_count` groups, and that many layers blend.
        """
        direction = torch.from_numpy(camera.rotation[2]).float().to(image.device)
        light = 1 - HEADLIGHT + HEADLIGHT * (self.normals @ direction).abs()
        attributes = torch.stack([2 * self.uvs[:, 0] - 1, 1 - 2 * self.uvs[:, 1], light], 1)
        groups, layers, depths = self.guide_index[self.quads[:, 0]] % group_count, [], []
        for group in range(group_count):
            triangles = self.quads[groups == group][:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
            if not len(triangles):
                continue
            mesh = TriangleMesh(triangles, self.uvs[triangles], triangles[:, 0], len(self.vertices))
            fragments = mesh.rasterize(self.vertices, camera)
            fields = interpolate_face_attributes(fragments, mesh.gather_corners(attributes))
            color, alpha = sample_normalized(self.texture, fields[..., :2]).split(3, 1)
            layers.append(torch.cat([color * fields[..., 2], alpha * (fragments.depth < depth)], 1))
            depths.append(fragments.depth)
        order = torch.stack(depths).argsort(0, descending=True)[:, None].expand(-1, 4, -1, -1)
        for layer in torch.cat(layers).gather(0, order).split(1):
            image = image.lerp(layer[:, :3], layer[:, 3:])
        return image


def reduce_card_texture(color: Tensor, factor: int) -> Tensor:
    """From the cards' uint8 atlas to floats that can be sampled at 1 / `factor` of its density."""
    return resize_image(color / 255, color.shape[2] // factor, color.shape[3] // factor)


def draw_hairstyle(hairstyle: Hairstyle, offsets: Tensor, image: Tensor, depth: Tensor, camera: Camera) -> Tensor:
    """`offsets` are the (V, 3) ones of the head's vertices from those on which the hair grew."""
    cards, (_, vertices) = hairstyle.cards, hairstyle.follow_head(offsets)
    texture = reduce_card_texture(cards.color, PORTRAIT_REDUCTION)
    surface = CardSurface(vertices, cards.normals, cards.uvs, cards.quads, cards.guide_index, texture)
    return surface.draw_cards(image, depth, camera, PORTRAIT_GROUP_COUNT)
