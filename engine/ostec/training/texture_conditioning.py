"""Infers the unobserved part of a training texture. The channels are a Gaussian process: the mean, the principal
components, and a smooth field for their residual. All tensors are on the CPU."""

import torch
from torch import Tensor

from ..head.model import HeadModel
from ..ops.arrays import convert_like, smoothstep
from ..ops.filters import compute_local_mean
from ..texture.model.channels import (
    BLACK_LEVEL,
    CHANNELS_FROM_LOGS,
    GROUPS,
    HAIR_FRACTION,
    MAP_SIZE,
    convert_map_to_channel,
    make_region_channel,
    pack_channels,
    resize_channels,
    split_halves,
    unpack_channels,
)
from ..texture.model.linear import PcaBasis

GRID_SIDE = 64  # of the cells in which observations are pooled: about 4 mm each
KNOT_COUNT = 160  # of the smooth field, over half of the head
CORRELATION_LENGTH = 0.05  # meters, of that field
OFFSET_SIGMA = 3.0  # of its constant part, relative to the rest
FIELD_SIGMAS = (0.06, 0.02, 0.02, 0.15, 0.04, 0.04, 0.25)  # in each channel
NOISE_SIGMAS = (3.0, 3.0, 1.5)  # of a cell in each group of channels, relative to the field's
HAIRLINE_SIGMA = 1 / 32  # tile sides: the blur of the hair fraction


def make_skin_channel(head: HeadModel, side: int) -> Tensor:
    """Return 0 inside the mouth and behind the lids, and else 1."""
    return (make_region_channel(head, "skin", side) > 0.99).float()


def make_island_channel(head: HeadModel, side: int) -> Tensor:
    return convert_map_to_channel(head.get_atlas(MAP_SIZE).on_island, side)


def encode_channels(head: HeadModel, color: Tensor, hair: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (7, 2, S, S / 2) channels of (1, C, S, 2S) maps, and their weights, from both sides of the head."""
    side = color.shape[2]
    logs = torch.tensordot(convert_like(CHANNELS_FROM_LOGS, color), (color[0].clamp(min=0) + BLACK_LEVEL).log(), 1)
    purity = torch.cat([smoothstep(0.3, 0.05, hair), smoothstep(0.7, 0.95, hair), torch.ones_like(hair)], 1)
    weights = split_halves(known * purity) * make_skin_channel(head, side)
    weights[:, 2] *= make_region_channel(head, "hair_zone", side)
    weights = weights[:, [0, 0, 0, 1, 1, 1, 2]]
    totals = weights.sum(0)
    channels = (split_halves(torch.cat([logs, logs, hair[0]])[None]) * weights).sum(0) / (totals + 1e-9)
    channels[HAIR_FRACTION] = compute_local_mean(
        channels[HAIR_FRACTION], totals[HAIR_FRACTION], HAIRLINE_SIGMA * side, 1e-9
    )
    return channels, weights.amax(0)


def compute_field_modes(head: HeadModel) -> Tensor:
    """Return (cells, KNOT_COUNT) Nystrom features of a Matern kernel. Distances are in space, so no UV seam shows."""
    positions = split_halves(head.get_atlas(MAP_SIZE).interpolate_vertex_attributes(head.mean))[0]
    step = MAP_SIZE // GRID_SIDE  # a mean over the cell would blend distant islands
    points = positions[..., step // 2 :: step, step // 2 :: step].flatten(1).T.double()
    candidates = points[make_skin_channel(head, GRID_SIDE).flatten() > 0]
    knots, distances = [], torch.full_like(candidates[:, 0], torch.inf)
    for _ in range(KNOT_COUNT):
        knots.append(candidates[distances.argmax()])
        distances = distances.minimum((candidates - knots[-1]).norm(dim=1))

    def evaluate_kernel(others: Tensor) -> Tensor:
        distance = torch.cdist(others, torch.stack(knots)) * 3**0.5 / CORRELATION_LENGTH
        return OFFSET_SIGMA**2 + (1 + distance) * (-distance).exp()

    root = torch.linalg.cholesky(evaluate_kernel(torch.stack(knots)))
    return torch.linalg.solve_triangular(root, evaluate_kernel(points).T, upper=False).T.float().contiguous()


class TextureProcess:
    def __init__(self, head: HeadModel, basis: PcaBasis) -> None:
        self.basis, self.modes = basis, compute_field_modes(head)
        self.on_island, self.sigmas = make_island_channel(head, GRID_SIDE), head.mean.new_tensor(FIELD_SIGMAS)
        coarse = unpack_channels(torch.cat([basis.mean[None], basis.components]), basis.resolution, GRID_SIDE).flatten(
            2
        )
        scaled = (coarse[1:] / self.sigmas[:, None]).permute(2, 1, 0)
        # The (7, cells) mean, and for each group the (cells, channels, K) components in units of the field.
        self.mean, self.components = coarse[0], [scaled[:, group].contiguous() for group in GROUPS]

    def compute_posterior_mean(self, values: Tensor, weights: Tensor) -> Tensor:
        """Return the most probable packed channels, given (D,) packed `values` and their `weights`."""
        resolution, rank = self.basis.resolution, len(self.basis.components)
        sums, totals = (unpack_channels(vector, resolution, GRID_SIDE) for vector in (values * weights, weights))
        residuals = ((sums / (totals + 1e-9)).flatten(1) - self.mean).T / self.sigmas
        totals = (totals * self.on_island).flatten(1)
        # The field of each channel is eliminated, which leaves the normal equations of the latent alone.
        system, eliminated = torch.eye(rank + 1, device=values.device), []
        for group, noise, components in zip(GROUPS, NOISE_SIGMAS, self.components, strict=True):
            (cells,) = (totals[group.start] > 0.01).nonzero(as_tuple=True)
            root = totals[group.start, cells, None].sqrt() / noise
            modes = self.modes[cells] * root
            columns = torch.cat([components[cells], residuals[cells, group, None]], 2) * root[..., None]
            precision = modes.T @ modes + torch.eye(KNOT_COUNT, device=values.device)
            solved = torch.linalg.solve(precision, modes.T @ columns.flatten(1))
            remainder = (columns - (modes @ solved).view_as(columns)).flatten(0, 1)
            field = solved.view(KNOT_COUNT, -1, rank + 1)
            system += remainder.T @ remainder + field.flatten(0, 1).T @ field.flatten(0, 1)
            eliminated.append(field)
        latent, fields = torch.linalg.solve(system[:rank, :rank], system[:rank, rank]), torch.cat(eliminated, 1)
        knots = (fields[..., rank] - fields[..., :rank] @ latent) * self.sigmas
        field = (self.modes @ knots).T.reshape(-1, 2, GRID_SIDE, GRID_SIDE // 2)
        return self.basis.expand_latent(latent) + pack_channels(resize_channels(field, resolution))
