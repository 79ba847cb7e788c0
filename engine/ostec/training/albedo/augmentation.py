"""Random draws for a batch, shaped (B, C, 1, 1) or as maps, and vector operations on such maps."""

import torch
from torch import Tensor
from torch.nn import functional

from ...networks.albedo import SIZE


class AugmentationSampler:
    def __init__(self, batch_size: int, device: torch.device) -> None:
        self.batch_size, self.device = batch_size, device
        self.identity_grid = functional.affine_grid(torch.eye(3, device=device)[None, :2], [1, 1, SIZE, SIZE], False)
        self._constants: dict[tuple[float, ...], Tensor] = {}

    def get_vector(self, *values: float) -> Tensor:
        """Return a (1, C, 1, 1) constant, which is uploaded once."""
        if values not in self._constants:
            self._constants[values] = torch.tensor(values, device=self.device).view(1, -1, 1, 1)
        return self._constants[values]

    def draw_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(self.batch_size, channels, 1, 1, device=self.device).uniform_(low, high)

    def draw_normal(self, sigma: float, channels: int = 1) -> Tensor:
        return torch.empty(self.batch_size, channels, 1, 1, device=self.device).normal_(0, sigma)

    def draw_flags(self, probability: float) -> Tensor:
        return (self.draw_uniform(0, 1) < probability).float()

    def draw_texel_noise(self, cell_count: int, channels: int = 1) -> Tensor:
        noise = torch.randn(self.batch_size, channels, cell_count, cell_count, device=self.device)
        return 1.3 * functional.interpolate(noise, SIZE, mode="bilinear")

    def draw_plane_noise(self, u: Tensor, v: Tensor, channels: int = 1) -> Tensor:
        """Return noise with one cell per unit of `u` and `v`."""
        noise = torch.randn(self.batch_size, channels, 128, 128, device=self.device)
        return functional.grid_sample(noise, torch.stack([u[:, 0], v[:, 0]], 3) / 64, "bicubic", "reflection", False)


def compute_dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(1, True)


def project_orthographic(random: AugmentationSampler, positions: Tensor, direction: Tensor) -> tuple[Tensor, Tensor]:
    """Return the meters right and up of `positions` as seen from `direction`."""
    right = functional.normalize(
        torch.linalg.cross(random.get_vector(0, 1, 0.001).expand_as(direction), direction, dim=1)
    )
    return compute_dot(positions, right), compute_dot(positions, torch.linalg.cross(direction, right, dim=1))
