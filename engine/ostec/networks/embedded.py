"""The files of the embedded generator."""

from torch import Tensor

from ..assets import ASSETS
from .weights import read_weights

GENERATOR = ASSETS / "generator" / "generator.safetensors"
ENCODER = ASSETS / "generator" / "encoder.safetensors"
VIEW_LATENTS = ASSETS / "generator" / "view_latents.safetensors"


def view_latents() -> dict[int, Tensor]:
    """For the yaws -90, -45, 0, 45 and 90, the (14, 512) mean W+ of the training photographs."""
    return {int(yaw): latent for yaw, latent in read_weights(VIEW_LATENTS).items()}
