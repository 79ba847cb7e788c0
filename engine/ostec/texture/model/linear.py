"""The linear texture model, which is the kind that is embedded."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...assets import ASSETS
from ...head.model import HeadModel
from ...networks.weights import bad_model, read_metadata, read_weights, write_weights
from ...ops.sampling import resize_image
from .channels import decode_channels, make_region_channel, measure_tone, unpack_channels
from .interface import Person
from .population import STORED_NAMES, Population

NAME, FORMAT = "linear.safetensors", "1"
MODEL_FILE = ASSETS / "texture_model" / NAME
BOUNDS = ("low", "high", "slope")  # packed channels: the limits at the mean tone, and their change with the tone


@dataclass(frozen=True, eq=False)
class PcaBasis:
    mean: Tensor  # (D,) packed channels
    components: Tensor  # (K, D) of one standard deviation each
    resolution: int

    def expand_latent(self, latent: Tensor) -> Tensor:
        """From (..., K) to (..., D) packed channels."""
        return self.mean + latent @ self.components


class LinearModel:
    def __init__(self, file: Path, head: HeadModel) -> None:
        tensors, metadata = read_weights(file), read_metadata(file)
        if metadata.get("linear_format") != FORMAT:
            raise bad_model(file, f"it is not a linear texture model of format {FORMAT}")
        mean, components, *self.bounds = (tensors[name].to(head.device) for name in ("mean", "components", *BOUNDS))
        self.file, self.rank, self.head = file, len(components), head
        self.basis = PcaBasis(mean, components, int(metadata["resolution"]))
        self.population = Population(*(tensors[name].numpy() for name in STORED_NAMES))
        self.hair_zone = make_region_channel(head, "hair_zone", self.basis.resolution)

    def decode_face(self, latent: Tensor) -> Tensor:
        return self._decode_maps(latent)[:, :3, :, : self.basis.resolution]

    @torch.no_grad()
    def decode_skin(self, latent: Tensor, size: int) -> tuple[Tensor, Tensor]:
        maps = resize_image(self._decode_maps(latent).clamp(0, 1), size, 2 * size)
        return maps[:, :3], maps[:, 3:]

    def sample_person(self, tone: float, random: np.random.Generator) -> Person:
        return self.population.sample_person(tone, random, self.head.device)

    def _decode_maps(self, latent: Tensor) -> Tensor:
        """Each texel is clamped to the training set's range. Otherwise the opposite of lipstick would be green lips."""
        vector, side = self.basis.expand_latent(latent), self.basis.resolution
        low, high, slope = self.bounds
        shift = slope * measure_tone(self.head, vector - self.basis.mean, side)
        return decode_channels(unpack_channels((vector - shift).clamp(low, high) + shift, side, side), self.hair_zone)


def write_linear_model(file: Path, basis: PcaBasis, bounds: Tensor, population: Population) -> None:
    tensors = {
        "mean": basis.mean,
        "components": basis.components,
        **dict(zip(BOUNDS, bounds, strict=True)),
        **dict(zip(STORED_NAMES, map(torch.from_numpy, vars(population).values()), strict=True)),
    }
    write_weights(file, tensors, True, {"linear_format": FORMAT, "resolution": str(basis.resolution)})
