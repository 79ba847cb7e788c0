"""A generator with its framing, its range of poses, and its initial latents."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..geometry.camera import Camera, make_rotation
from ..networks import embedded
from ..networks.encoder import Encoder
from ..networks.latent_bank import LatentBank
from ..networks.stylegan import Generator
from ..networks.weights import read_weights
from ..ops.arrays import convert_like

Angles = tuple[float, float]  # yaw and pitch
PAPER_VIEWS: tuple[Angles, ...] = ((0, 0), (0, 30), (-30, 15), (30, 15), (-40, -5), (40, -5))
LEVEL_VIEWS: tuple[Angles, ...] = ((0, 0), (-45, 0), (45, 0), (-90, 0), (90, 0))
POSE_LAYERS = 4  # the vectors of W+ that hold the pose, which the encoder misjudges on renders
SEED_SIGMA = 0.3


@dataclass(frozen=True)
class GanPrior:
    generator: Generator
    encoder: Callable[[Tensor, Tensor], Tensor]
    view_latents: Mapping[int, Tensor]  # by yaw; may be empty
    views: tuple[Angles, ...]
    pose_limits: Angles
    # From the 68 landmarks as the camera is turned, in metres, and the yaw, to the image's center and side.
    framing: Callable[[np.ndarray, float], tuple[np.ndarray, float]]
    background: int | None  # the grey byte behind all its heads, if there is one

    def make_camera(self, landmarks: np.ndarray, yaw: float, pitch: float) -> Camera:
        """Frame the head with the (68, 3) `landmarks` as the generator does."""
        rotation = make_rotation(yaw, pitch, 0)
        centre, side = self.framing(landmarks @ rotation.T, yaw)
        return Camera.from_orbit(yaw, pitch, centre @ rotation, side, self.generator.resolution)

    def initialize_latent(self, image: Tensor, mask: Tensor, yaw: float, seed: int, encoded: bool) -> Tensor:
        """Return the (1, num_ws, w_dim) latent of a masked view (section 3.3.4). A `seed` other than 0 perturbs it."""
        mean = self.generator.spread(self.generator.w_avg[None])
        typical = mean
        if self.view_latents:
            yaws = sorted(self.view_latents)
            weights = convert_like([np.interp(yaw, yaws, one) for one in np.eye(len(yaws))], mean)
            typical = torch.tensordot(weights, torch.stack([self.view_latents[y] for y in yaws]), 1)[None]
        ws = mean + self.encoder(image, mask) if encoded else typical.clone()
        if self.view_latents:
            ws[:, :POSE_LAYERS] = typical[:, :POSE_LAYERS]
        if seed:
            ws[:, POSE_LAYERS:] += SEED_SIGMA * (self.generator.sample(1, seed) - self.generator.w_avg)
        return ws


def load_embedded_prior(device: torch.device, dtype: torch.dtype) -> GanPrior:
    generator = Generator(read_weights(embedded.GENERATOR), device, dtype)
    latents = {yaw: latent.to(device) for yaw, latent in embedded.view_latents().items()}
    encoder = Encoder(read_weights(embedded.ENCODER), device)
    return GanPrior(generator, encoder, latents, LEVEL_VIEWS, (115, 40), compute_level_framing, 208)


def make_ffhq_prior(generator: Generator, encoder: Encoder | None) -> GanPrior:
    return GanPrior(generator, encoder or LatentBank(generator), {}, PAPER_VIEWS, (70, 40), compute_ffhq_framing, None)


def compute_level_framing(landmarks: np.ndarray, yaw: float) -> tuple[np.ndarray, float]:
    eyes = landmarks[[36, 39, 42, 45]].mean(0)
    drop = float(landmarks[[48, 54], 1].mean() - eyes[1])
    return eyes + drop * np.array([-0.75 * np.sin(np.radians(yaw)), 0.25, 0]), 4 * drop


def compute_ffhq_framing(landmarks: np.ndarray, yaw: float) -> tuple[np.ndarray, float]:
    """FFHQ's alignment, less its small roll."""
    first, second = landmarks[36:42].mean(0), landmarks[42:48].mean(0)
    eyes = (first + second) / 2
    to_mouth = landmarks[[48, 54]].mean(0) - eyes
    return eyes + 0.1 * to_mouth, 2 * max(2 * np.hypot(*(second - first)[:2]), 1.8 * np.hypot(*to_mouth[:2]))
