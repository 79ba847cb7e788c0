"""The albedo network: from a photo unwrapped onto the face tile to a complete, de-lit, neutral albedo."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..assets import ASSETS
from ..ops.color import encode_log
from .weights import SkipInitialization

ALBEDO_FILE = ASSETS / "albedo" / "albedo.safetensors"
SIZE = 256
# Channels and residual blocks of each level down to 16 px, and attention layers. "small" starts at 128 px.
ARCHITECTURES = {"large": ((32, 64, 96, 160, 256), (1, 1, 2, 2, 1), 3), "small": ((32, 48, 96, 160), (1, 1, 1, 1), 2)}


@dataclass(frozen=True)
class AlbedoPrediction:
    """Logarithms of sRGB + BLACK_LEVEL. `log_albedo` is relative to the person's mean skin color."""

    log_albedo: Tensor  # (B, 3, S, S) `log_delit` where `confidence` is 1, `log_fill` where it is 0
    log_delit: Tensor  # (B, 3, S, S) the input times a predicted gain
    log_fill: Tensor  # (B, 3, S, S) predicted everywhere
    confidence: Tensor  # (B, 1, S, S) probability that the input texel shows usable skin or scalp hair
    confidence_logit: Tensor
    hair_logit: Tensor  # (B, 1, S, S) scalp hair, predicted everywhere


def make_convolution(input_width: int, output_width: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(input_width, output_width, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_width))


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(make_convolution(width, width), nn.SiLU(), make_convolution(width, width))
        nn.init.constant_(self.body.get_parameter("2.1.weight"), 0.2)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features)


def make_stage(first: nn.Module, width: int, depth: int) -> nn.Sequential:
    return nn.Sequential(first, *(ResidualBlock(width) for _ in range(depth)))


class AlbedoNetwork(nn.Module):
    """A U-Net with attention at 16 px. Each decoder level also reads the mirrored skip connection."""

    def __init__(self, architecture: str) -> None:
        super().__init__()
        widths, depths, attention_count = ARCHITECTURES[architecture]
        self.patch_size = 2 ** (5 - len(widths))
        self.template: Tensor
        self.register_buffer("template", torch.zeros(1, 4, SIZE, SIZE))  # mean log albedo and hair logit
        self.encoder = nn.ModuleList(
            make_stage(make_convolution(a, b, *((4, 2) if level else (3, 1))), b, depths[level])
            for level, (a, b) in enumerate(pairwise((8 * self.patch_size**2, *widths)))
        )
        self.conditioning = nn.ModuleList(nn.Linear(7, width) for width in widths)
        self.texel_embedding = nn.Parameter(0.2 * torch.randn(1, 16, 64, 64))
        self.embedding_projection = nn.Conv2d(16, widths[-3], 1)
        self.token_embedding = nn.Parameter(0.2 * torch.randn(1, 256, widths[-1]))
        self.attention = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    widths[-1], widths[-1] // 32, 3 * widths[-1], 0.0, "gelu", batch_first=True, norm_first=True
                )
                for _ in range(attention_count)
            )
        )
        self.upsample = nn.ModuleList(nn.Conv2d(a, b, 1) for b, a in pairwise(widths))
        self.decoder = nn.ModuleList(
            make_stage(make_convolution(3 * width, width, 1), width, depth)
            for width, depth in zip(widths[:-1], depths, strict=False)
        )
        self.head = nn.Conv2d(widths[0], 8 * self.patch_size**2, 3, padding=1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    @classmethod
    def load(cls, tensors: Mapping[str, Tensor], device: torch.device) -> "AlbedoNetwork":
        with SkipInitialization():
            network = cls("large" if "encoder.4.0.0.weight" in tensors else "small")
        network.load_state_dict(dict(tensors))
        return network.eval().requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(
        self, color: Tensor, mask: Tensor, cosine: Tensor, normals: Tensor, view_direction: Tensor, neutralize: Tensor
    ) -> AlbedoPrediction:
        """Maps are (B, C, SIZE, SIZE) on the face tile.

        `color` is the photo's sRGB, and `mask` is 1 where it may be used. `cosine` is the view cosine, 0 where hidden.
        `normals` and the (B, 3) unit `view_direction` to the camera are in head space. (B,) `neutralize` is 1 to
        remove the folds of a smile.
        """
        log_color = encode_log(color)
        weights = mask * cosine.square() + 1e-6
        log_mean = (log_color * weights).sum((2, 3), True) / weights.sum((2, 3), True)
        relative = (log_color - log_mean) * mask
        constants = torch.cat([log_mean.flatten(1) + 0.8, view_direction, neutralize[:, None]], 1)
        planes = torch.cat([2 * (relative - self.template[:, :3] * mask), mask, cosine, normals], 1)
        features, skips = (
            functional.pixel_unshuffle(planes, self.patch_size).contiguous(memory_format=torch.channels_last),
            [],
        )
        for stage, conditioning in zip(self.encoder, self.conditioning, strict=True):
            first, *blocks = stage.children()
            features = first(features) + conditioning(constants)[..., None, None]
            for block in blocks:
                features = block(features)
            if features.shape[-1] == 64:
                features = features + self.embedding_projection(self.texel_embedding)
            skips.append(features)
        features = self.attention(features.flatten(2).mT + self.token_embedding).mT.unflatten(2, (16, 16))
        for level in reversed(range(len(self.decoder))):
            coarse = self.upsample[level](features)
            with torch.autocast(color.device.type, enabled=False):
                coarse = functional.interpolate(coarse, scale_factor=2, mode="bilinear")
            features = self.decoder[level](torch.cat([coarse, skips[level], skips[level].flip(3)], 1))
        output = functional.pixel_shuffle(self.head(features), self.patch_size).contiguous()
        log_gain, log_fill, confidence_logit, hair_logit = output.float().split([3, 3, 1, 1], 1)
        log_fill, hair_logit = log_fill + self.template[:, :3], 4 * hair_logit + self.template[:, 3:]
        log_delit, confidence = relative + log_gain, (4 * confidence_logit).sigmoid() * mask
        log_albedo = log_fill.lerp(log_delit, confidence.detach())
        return AlbedoPrediction(log_albedo, log_delit, log_fill, confidence, 4 * confidence_logit, hair_logit)
