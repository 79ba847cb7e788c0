"""The hairstyle as host arrays, and hair.npz. docs/results.md defines them."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np
from torch import Tensor

from ..hair.reconstruct import Hairstyle
from ..ops.color import decode_log, download_image, quantize_image


@dataclass(frozen=True)
class Hair:
    """N guide strands of K points, and M vertices of cards, on the neutral head."""

    points: np.ndarray  # (N, K, 3) meters, from root to tip
    lifts: np.ndarray  # (N, K, 3) to each point from the surface on which the hair lies
    colors: np.ndarray  # (N, K, 3) uint8 sRGB
    widths: np.ndarray  # (N,) meters across the lock that each stands for
    root_vertices: np.ndarray  # (N,) the head's vertex nearest to each root
    card_vertices: np.ndarray  # (M, 3)
    card_normals: np.ndarray  # (M, 3)
    card_uvs: np.ndarray  # (M, 2)
    card_quads: np.ndarray  # (Q, 4)
    card_guides: np.ndarray  # (M,) the strand that each vertex follows,
    card_fractions: np.ndarray  # (M,) and how far along it
    color: np.ndarray  # (H, W, 4) uint8: the cards' sRGB and alpha
    normal: np.ndarray  # (H, W, 3) uint8

    @property
    def textures(self) -> dict[str, np.ndarray]:
        return {"hair_color": self.color, "hair_normal": self.normal}

    def encode(self) -> bytes:
        file = BytesIO()
        np.savez(
            file, allow_pickle=False, **{name: x for name, x in vars(self).items() if name not in ("color", "normal")}
        )
        return file.getvalue()


def download_hair(hairstyle: Hairstyle, to_neutral: Tensor) -> Hair:
    """`to_neutral` holds the (V, 3) offsets from the head that `hairstyle` grew on to the neutral one."""
    strands, cards = hairstyle.strands, hairstyle.cards
    points, card_vertices = hairstyle.follow_head(to_neutral)

    tensors = (
        points,
        strands.lifts.half(),
        quantize_image(decode_log(strands.colors)),
        strands.widths,
        hairstyle.root_vertices.int(),
        card_vertices,
        cards.normals,
        cards.uvs,
        cards.quads.int(),
        cards.guide_index.int(),
        cards.guide_fraction,
    )
    return Hair(*(x.cpu().numpy() for x in tensors), download_image(cards.color), download_image(cards.normal_map))  # type: ignore[call-arg]
