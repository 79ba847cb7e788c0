"""A StyleGAN2 of face textures as a texture model. Its head tile is extrapolated from the face tile."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...head.model import HeadModel
from ...networks.stylegan import Generator
from ...networks.weights import bad_model, read_metadata, read_weights
from ...ops.arrays import smoothstep
from ...ops.color import decode_log, encode_log
from ...ops.sampling import make_pixel_grid, resize_image
from ..interior import DEFAULT_IRIS, make_color
from ..layers import continue_over_head
from .channels import join_halves, make_region_channel
from .interface import Person

NAME = "generator.safetensors"
RANK = 128  # of W's principal axes, along which a latent is measured
TRUNCATION = 0.8
CANDIDATE_COUNT = 8  # sampled for each person, of which the one nearest to the target tone is kept
SEAM_WIDTH = 0.06  # tile sides over which the face tile fades into the extrapolation


class GanModel:
    def __init__(self, file: Path, head: HeadModel) -> None:
        tensors, device = read_weights(file), head.device
        if "texture model" not in read_metadata(file).get("recipe", ""):
            raise bad_model(file, "it was not made by `ostec train texture-model`")
        self.file, self.rank, self.head, self.generator = file, RANK, head, Generator(tensors, device)
        offsets = (self.generator.sample(4096, seed=0) - self.generator.w_avg).cpu()
        variances, axes = torch.linalg.eigh(offsets.T @ offsets / len(offsets))
        self.axes, self.deviations = axes.T[-RANK:].to(device), variances[-RANK:].clamp(min=1e-12).sqrt().to(device)

    def decode_face(self, latent: Tensor) -> Tensor:
        w = self.generator.w_avg + (latent * self.deviations) @ self.axes
        return self.generator(self.generator.spread(w[None])) / 2 + 0.5

    @torch.no_grad()
    def decode_skin(self, latent: Tensor, size: int) -> tuple[Tensor, Tensor]:
        color = resize_image(self.decode_face(latent).clamp(0, 1), size, size).repeat(1, 1, 1, 2)
        grid = make_pixel_grid(size, size, self.head.device) / size
        edge_distance = functional.pad(grid.minimum(1 - grid).amin(2), (0, size))
        # The generator does not label hair, so the typical scalp is taken for it, and the hairline is not used.
        scalp, zone = (self.head.get_map(name, size) for name in ("scalp", "hair_zone"))
        known = (edge_distance > 0) & ((scalp > 0.95) | (zone < 0.05))
        _, log_base, hair = continue_over_head(self.head, encode_log(color), scalp, known.float())
        return decode_log(log_base).lerp(color, smoothstep(0, SEAM_WIDTH, edge_distance)).clamp(0, 1), hair

    @torch.no_grad()
    def sample_person(self, tone: float, random: np.random.Generator) -> Person:
        offsets = self.generator.sample(CANDIDATE_COUNT, int(random.integers(2**62))) - self.generator.w_avg
        latents = TRUNCATION * offsets @ self.axes.T / self.deviations
        cheeks = join_halves(make_region_channel(self.head, "cheeks", self.generator.resolution)[None]).chunk(2, 3)[0]
        lightness = torch.stack([(self.decode_face(latent) * cheeks).sum() for latent in latents])
        index = (lightness - lightness.amin().lerp(lightness.amax(), tone)).abs().argmin()
        identity = latents.new_zeros(len(self.head.identity))
        return Person(latents[index], identity, make_color(DEFAULT_IRIS, self.head.device))
