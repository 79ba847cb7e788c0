"""The network that starts a projection (OSTeC section 3.3.4): a masked view in, a W+ latent out."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

GROUPS = 8
LAST_SIDE = 4
MADE_FOR = "w_avg"  # names, among an encoder's tensors, its generator's mean latent, which tells generators apart


class Encoder:
    """Depth and widths are read from `tensors`, and gradients reach those that ask for them."""

    def __init__(self, tensors: Mapping[str, Tensor], device: torch.device | str = "cpu") -> None:
        self.tensors = {name: tensor.to(device, torch.float32) for name, tensor in tensors.items()}
        self.depth = sum(name.startswith("down.") for name in tensors) // 2
        self.size, self.w_dim = LAST_SIDE << self.depth, len(tensors[MADE_FOR])

    def __call__(self, image: Tensor, mask: Tensor) -> Tensor:
        """From (B, 3, H, W) in -1..1 and its (B, 1, H, W) known part to (B, num_ws, w_dim) offsets from w_avg."""

        def layer(name: str) -> tuple[Tensor, Tensor]:
            return self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]

        mask = mask.float()
        x = F.adaptive_avg_pool2d(torch.cat([image * mask, mask], 1), self.size)
        for level in range(self.depth):
            x = F.conv2d(x, *layer(f"down.{level}"), stride=2, padding=1)
            normal = F.group_norm(x, GROUPS, *layer(f"norm.{level}"))
            x = x + F.conv2d(F.silu(normal), *layer(f"refine.{level}"), padding=1)
        x = F.silu(F.linear(x.flatten(1), *layer("fc")))
        return F.linear(x, *layer("out")).unflatten(1, (-1, self.w_dim))
