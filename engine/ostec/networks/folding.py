"""Makes a trained network faster for inference."""

from itertools import pairwise
from typing import TypeVar

from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

Network = TypeVar("Network", bound=nn.Module)


def fold_batch_norms(network: Network) -> Network:
    """Fold, in place, each batch normalization into the convolution that was declared before it."""
    for module in list(network.modules()):
        for (_, first), (name, norm) in pairwise(list(module.named_children())):
            if isinstance(first, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                statistics = norm.get_buffer("running_mean"), norm.get_buffer("running_var"), norm.eps
                first.weight, first.bias = fuse_conv_bn_weights(
                    first.weight, first.bias, *statistics, norm.weight, norm.bias
                )
                setattr(module, name, nn.Identity())
    return network.requires_grad_(False)
