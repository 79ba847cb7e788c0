"""The face tile at the albedo network's resolution, and the filters that the training data use on it."""

from functools import cache

import torch
from torch import Tensor

from ...head.model import HeadModel
from ...head.rig import Rig
from ...networks.albedo import SIZE
from ...ops.linear import combine_rows
from ...ops.statistics import compute_mean


class FaceTile:
    """Maps are (B, C, SIZE, SIZE)."""

    def __init__(self, model: HeadModel) -> None:
        atlas = model.get_atlas(SIZE)
        self.model, self.on_island = model, atlas.on_island[..., :SIZE]
        self._vertices, self._weights = (
            x[:, :SIZE].contiguous() for x in (atlas.texel_vertices, atlas.fragments.barycentrics)
        )
        self.mean_positions = self.interpolate(model.mean[None])
        _, y, z = self.mean_positions[0]
        self.smile_zone = blur(self.get_map("face") * (y < 0.045) * (z > 0.045), 3) * (1 - self.get_map("eyelids"))

    def get_map(self, name: str) -> Tensor:
        return self.model.get_map(name, SIZE)[..., :SIZE]

    def interpolate(self, values: Tensor) -> Tensor:
        """From (B, V, C) vertex `values` to maps."""
        texels = combine_rows(values.transpose(0, 1).flatten(1), self._vertices, self._weights)
        return texels.unflatten(2, (len(values), -1)).permute(2, 3, 0, 1).contiguous()

    def pose(self, identity: Tensor, expression: Tensor, neck: Tensor) -> tuple[Tensor, Tensor]:
        """Return (B, V, 3) vertices and unit normals."""
        model = self.model
        vertices = Rig(model, model.compute_neutral(identity), model.blendshapes).pose(expression, neck)
        return vertices, model.mesh.compute_normals(vertices.transpose(0, 1)).transpose(0, 1)


def blur(images: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur in two matrix products, which on a GPU is faster than `blur_image`'s many kernels."""
    kernel = _make_blur_matrix(sigma, images.device)
    return kernel @ images @ kernel.T


def extrapolate(values: Tensor, weights: Tensor, sigma: float) -> Tensor:
    """Return a weighted blur that widens where there is no weight."""
    result = compute_mean(values, weights)
    for scale in (8, 3, 1):
        result = (blur(values * weights, sigma * scale) + 0.03 * result) / (blur(weights, sigma * scale) + 0.03)
    return result


@cache
def _make_blur_matrix(sigma: float, device: torch.device) -> Tensor:
    index = torch.arange(SIZE, device=device)
    kernel = (-0.5 * ((index[:, None] - index) / sigma) ** 2).exp()
    return kernel * (kernel > 1e-6) / kernel.sum(1, True)
