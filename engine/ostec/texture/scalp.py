"""The scalp under the hair: skin, with a tint where hair is rooted."""

from dataclasses import dataclass, replace

from torch import Tensor

from ..ops.arrays import smoothstep
from ..ops.filters import blur_image, dilate_image
from .fields import convert_to_texels
from .layers import TextureLayers

PAINTED_RANGE, PAINTED_MARGIN = (
    (0.05, 0.4),
    0.0015,
)  # of the hair fraction whose color is replaced, and meters around it
TINT_WEIGHT = 0.88  # of the hair's log color in the scalp's, where the roots are dense


@dataclass(frozen=True)
class ScalpTint:
    density: Tensor  # (1, 1, S, 2S) of the roots
    log_color: Tensor  # (1, 3, 1, 1)


def replace_painted_hair(layers: TextureLayers, tint: ScalpTint | None) -> TextureLayers:
    """Return `layers` with skin in place of the scalp's hair, which is bare without a `tint`."""
    margin = convert_to_texels(PAINTED_MARGIN, layers.hair)
    painted = smoothstep(*PAINTED_RANGE, layers.hair if tint is None else layers.hair.maximum(tint.density))
    kept = 1 - blur_image(dilate_image(painted, round(margin)), margin)
    density = 0 * kept if tint is None else tint.density
    log_fill = layers.log_skin.lerp(layers.log_fill, kept)
    return replace(
        layers,
        observed_weight=layers.observed_weight * kept,
        log_fill=log_fill if tint is None else log_fill.lerp(tint.log_color, TINT_WEIGHT * density),
        hair=density,
        mirrored_weight=layers.mirrored_weight * kept,
    )
