"""Muon (Jordan et al. 2024): orthogonalized momentum. PyTorch's own takes matrices only, not convolution weights."""

from collections.abc import Mapping

import torch
from torch import Tensor

MOMENTUM, WEIGHT_DECAY = 0.93, 0.05


class Muon:
    """Its updates are scaled to share Adam's learning rate."""

    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        self.parameters = parameters
        self.momenta = {name: parameter.new_zeros(parameter.flatten(1).shape) for name, parameter in parameters.items()}

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for name, parameter in self.parameters.items():
            assert parameter.grad is not None
            gradient = parameter.grad.flatten(1)
            update = orthogonalize_matrix(gradient.lerp(self.momenta[name].lerp_(gradient, 1 - MOMENTUM), MOMENTUM))
            parameter.mul_(1 - WEIGHT_DECAY * learning_rate)
            parameter.sub_(update.reshape(parameter.shape), alpha=0.2 * max(gradient.shape) ** 0.5 * learning_rate)


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Move all singular values near 1 by five Newton-Schulz iterations."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
