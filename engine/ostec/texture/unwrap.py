"""From a photo to the atlas: OSTeC's Eq. 1, with the visibility of Eq. 4."""

from dataclasses import dataclass

from torch import Tensor

from ..geometry.crop import ImageRegion
from ..geometry.visibility import VisibilityBuffer, find_pixel_bounds
from ..head.layout import TILE_METERS
from ..head.model import HeadModel
from ..networks.chips import embed_face
from ..networks.interfaces import FaceEmbedder
from ..ops.arrays import smoothstep
from ..ops.statistics import compute_mean
from ..perception.segmentation import HAIR, SKIN, SegmentedImage

OCCLUSION_MARGIN = 0.003  # meters beside an occluding edge, where an error of the fit would sample the occluder


@dataclass(frozen=True)
class PosedView:
    """A photo, with the head as it stands there."""

    image: SegmentedImage
    buffer: VisibilityBuffer

    def embed_identity(self, model: HeadModel, embedder: FaceEmbedder) -> Tensor:
        """Return the (D,) F(I0) of OSTeC's Eq. 9."""
        landmarks = self.buffer.camera.project(self.buffer.vertices[model.landmarks_68].cpu().numpy())[0]
        return embed_face(embedder, self.image.pixels, landmarks)

    def extract_region(self, size: int) -> ImageRegion:
        """Return the part of the photo that holds the head, no finer than `size` px tiles can take without aliasing."""
        scale = size / TILE_METERS / self.buffer.camera.pixels_per_meter
        return ImageRegion.from_bounds(
            self.image.pixels, *find_pixel_bounds(self.buffer.vertices, self.buffer.camera), scale
        )


@dataclass(frozen=True)
class PartialTexture:
    """One photo over an atlas. Maps are (1, C, S, 2S)."""

    view: PosedView
    pixels: Tensor  # (S, 2S, 2) each texel's position in the photo
    color: Tensor
    view_cosine: Tensor  # 0 where the texel is hidden
    is_clear: Tensor  # 1 where no occluding edge of the mesh is near
    probabilities: Tensor  # of the segmentation's classes
    user_mask: Tensor  # 1 where the user trusts the photo, -1 where they exclude it, and else 0


def unwrap_view(model: HeadModel, view: PosedView, size: int) -> PartialTexture:
    atlas, buffer = model.get_atlas(size), view.buffer
    points = atlas.interpolate_points(buffer.vertices)
    cosine = atlas.interpolate_points((buffer.view_cosine * model.masks["skin"])[:, None])[..., 0].clamp(min=0)
    pixels = buffer.camera.project(points)[0]
    is_visible, is_clear = (buffer.test_depth(points, cosine, margin)[None, None] for margin in (0, OCCLUSION_MARGIN))
    maps = view.image.probabilities.sample(pixels), view.image.user_mask.sample(pixels)
    return PartialTexture(
        view, pixels, view.extract_region(size).sample(pixels), cosine * is_visible, is_clear.float(), *maps
    )


def compute_segmentation_validity(model: HeadModel, texture: PartialTexture) -> Tensor:
    """Return 1 where the segmentation finds skin, or hair where it can grow, and no occluding edge is near."""
    zone = model.get_map("hair_zone", texture.color.shape[2])
    return (
        smoothstep(0.7, 0.95, texture.probabilities[:, SKIN, None] + texture.probabilities[:, HAIR, None] * zone)
        * texture.is_clear
    )


def detect_greyscale(texture: PartialTexture) -> bool:
    """Return whether the photo has no color. The eyes, the gums and the generator would otherwise add some."""
    return bool(compute_mean(texture.color.diff(dim=1).abs(), texture.view_cosine).amax() < 1 / 255)
