"""StyleGAN2's generator (Karras et al. 2020), for tensors named and shaped as in NVIDIA's PyTorch checkpoints.

Styles scale the activations, so the convolutions' weights are constant and a projection needs no gradient for them.
Features travel as (B, H, W, C) and without their demodulation: a leaky ReLU commutes with a positive factor, so that
factor is multiplied into the next layer's style, which saves a pass over the features.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import count, takewhile

import torch
import torch.nn.functional as F
from torch import Tensor

GAIN, SLOPE = math.sqrt(2), 0.2  # of the activation
MAPPING_RATE = 0.01
CLAMP = "conv_clamp"  # an optional scalar among the tensors: the limit on every layer's output


def dense(tensors: Mapping[str, Tensor], name: str, rate: float = 1.0) -> tuple[Tensor, Tensor]:
    """A layer's weight and bias as they act: they are stored scaled, for an equalised learning rate."""
    weight = tensors[f"{name}.weight"]
    return weight * (rate / math.sqrt(weight[0].numel())), tensors[f"{name}.bias"] * rate


def activate(x: Tensor) -> Tensor:
    return F.leaky_relu(x, SLOPE) * GAIN


def smoothing_filter(channels: int, like: Tensor) -> Tensor:
    """(channels, 1, 4, 4) outer product of (1, 3, 3, 1), summing to 4."""
    taps = 0.75 - 0.5 * (torch.arange(4, device=like.device) % 3 == 0)  # made on the device, so it can be captured
    return torch.outer(taps, taps).to(like.dtype).repeat(channels, 1, 1, 1)


def layout(widths: Sequence[int], mapping_layers: int, w_dim: int = 512) -> dict[str, tuple[int, ...]]:
    """The name and shape of every tensor of a generator whose blocks, from 4 px up, have these channels."""
    shapes: dict[str, tuple[int, ...]] = {"mapping.w_avg": (w_dim,), "synthesis.b4.const": (widths[0], 4, 4)}

    def add(name: str, *shape: int) -> None:
        shapes.update({f"{name}.weight": shape, f"{name}.bias": shape[:1]})

    for index in range(mapping_layers):
        add(f"mapping.fc{index}", w_dim, w_dim)
    for level, width in enumerate(widths):
        side = 4 << level
        for conv, inputs in [("conv0", widths[level - 1]), ("conv1", width)][level == 0 :]:
            name = f"synthesis.b{side}.{conv}"
            add(name, width, inputs, 3, 3)
            add(f"{name}.affine", inputs, w_dim)
            shapes.update({f"{name}.noise_const": (side, side), f"{name}.noise_strength": ()})
        add(f"synthesis.b{side}.torgb", 3, width, 1, 1)
        add(f"synthesis.b{side}.torgb.affine", width, w_dim)
    return shapes


def architecture(tensors: Mapping[str, Tensor]) -> tuple[list[int], int]:
    """The widths and the number of mapping layers, as `layout` takes them."""
    biases = takewhile(tensors.__contains__, (f"synthesis.b{4 << level}.conv1.bias" for level in count()))
    mapping_layers = next(index for index in count() if f"mapping.fc{index}.weight" not in tensors)
    return [tensors[name].numel() for name in biases], mapping_layers


class StyledConv:
    def __init__(self, tensors: Mapping[str, Tensor], name: str, dtype: torch.dtype) -> None:
        self.affine = dense(tensors, f"{name}.affine")
        weight, bias = dense(tensors, name)
        self.energy = weight.square().sum((2, 3))
        self.epsilon = 1e-8 / weight[0].numel()
        self.blur = smoothing_filter(len(weight), weight).to(dtype) if name.endswith("conv0") else None
        self.weight = (weight if self.blur is None else weight.transpose(0, 1)).to(
            dtype, memory_format=torch.channels_last
        )
        # Noise and bias are added as one product of rank 2: (noise, 1) for each pixel by (strength, bias).
        self.noise = F.pad(tensors[f"{name}.noise_const"][..., None], (0, 1), value=1.0).to(dtype)
        self.offsets = torch.stack([tensors[f"{name}.noise_strength"].expand_as(bias), bias])
        self.clamp = tensors.get(CLAMP)

    def __call__(self, x: Tensor, scale: Tensor, w: Tensor, fresh_noise: bool) -> tuple[Tensor, Tensor]:
        """Features and their pending (B, 1, 1, C) factor, in and out. `w` is (B, 1, 1, w_dim)."""
        style = F.linear(w, *self.affine)
        norm = (F.linear(style.square(), self.energy) + self.epsilon).sqrt()
        x = (x * (style * scale).to(x.dtype)).permute(0, 3, 1, 2)
        if self.blur is None:
            x = F.conv2d(x, self.weight, padding=1)
        else:
            x = F.conv2d(F.conv_transpose2d(x, self.weight, stride=2), self.blur, padding=1, groups=len(self.blur))
        noise = self.noise.repeat(len(x), 1, 1)
        if fresh_noise:
            noise = F.pad(torch.randn_like(noise[..., :1]), (0, 1), value=1.0)
        # One product for each row of pixels, so that the gradient's long sum is shared among the cores.
        offsets = (self.offsets * norm).to(x.dtype).expand(-1, len(self.noise), -1, -1).flatten(0, 1)
        rows = torch.baddbmm(x.permute(0, 2, 3, 1).flatten(0, 1), noise, offsets)
        x, scale = F.leaky_relu_(rows, SLOPE).unflatten(0, (len(x), -1)), GAIN / norm
        if self.clamp is not None:
            limit = (self.clamp / scale).to(x.dtype)
            x = x.clamp(-limit, limit)
        return x, scale


class ToRgb:
    def __init__(self, tensors: Mapping[str, Tensor], name: str) -> None:
        self.affine = dense(tensors, f"{name}.affine")
        weight, self.bias = dense(tensors, name)
        self.weight = weight.flatten(1)
        self.clamp = tensors.get(CLAMP)

    def __call__(self, x: Tensor, scale: Tensor, w: Tensor) -> Tensor:
        mix = (self.weight * (F.linear(w, *self.affine) * scale)).to(x.dtype)
        rgb = (x @ mix.mT + self.bias).permute(0, 3, 1, 2)
        return rgb if self.clamp is None else rgb.clamp(-self.clamp, self.clamp)


class Generator:
    """Widths, depth and resolution are read from `tensors`. `dtype` is that of the convolutions.

    Gradients reach any of `tensors` that ask for them, so training builds one of these at each step.
    """

    def __init__(
        self, tensors: Mapping[str, Tensor], device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32
    ) -> None:
        tensors = {name: tensor.to(device, torch.float32) for name, tensor in tensors.items()}
        widths, mapping_layers = architecture(tensors)
        self.w_avg = tensors["mapping.w_avg"]
        self.mapping = [dense(tensors, f"mapping.fc{index}", MAPPING_RATE) for index in range(mapping_layers)]
        self.const = tensors["synthesis.b4.const"].permute(1, 2, 0)[None].to(dtype).contiguous()
        self.blocks = []
        for level in range(len(widths)):
            block, names = f"synthesis.b{4 << level}.", ("conv0", "conv1") if level else ("conv1",)
            convs = [StyledConv(tensors, block + name, dtype) for name in names]
            self.blocks.append((convs, ToRgb(tensors, block + "torgb")))
        self.upsampler = smoothing_filter(3, self.w_avg)
        self.num_ws = 2 * len(self.blocks)
        self.resolution = 2 << len(self.blocks)

    def map(self, z: Tensor) -> Tensor:
        """From (B, w_dim) normal draws to (B, w_dim) latents."""
        x = z * (z.square().mean(1, keepdim=True) + 1e-8).rsqrt()
        for layer in self.mapping:
            x = activate(F.linear(x, *layer))
        return x

    def sample(self, number: int, seed: int) -> Tensor:
        """(number, w_dim) latents, the same on every device."""
        z = torch.randn(number, len(self.w_avg), generator=torch.Generator().manual_seed(seed), device="cpu")
        return self.map(z.to(self.w_avg.device))

    def mean_latent(self) -> Tensor:
        """What `w_avg` should be."""
        return self.sample(10_000, seed=0).mean(0)

    def spread(self, w: Tensor) -> Tensor:
        """From (B, w_dim) to W+, with the same vector for every layer."""
        return w[:, None].expand(-1, self.num_ws, -1)

    def forward(self, ws: Tensor, resolution: int | None = None, fresh_noise: bool = False) -> Tensor:
        """From (B, num_ws, w_dim) to (B, 3, R, R) float32, roughly in -1..1.

        A lower `resolution` stops early, and lacks whatever the finer blocks add to the colour.
        """
        styles = list(ws[:, :, None, None].unbind(1))
        x, scale, image = self.const, torch.ones((), device=ws.device), None
        for convs, to_rgb in self.blocks[: (resolution or self.resolution).bit_length() - 2]:
            for conv in convs:
                x, scale = conv(x, scale, styles.pop(0), fresh_noise)
            rgb = to_rgb(x, scale, styles[0])  # shared with the next block's first layer
            image = rgb if image is None else rgb + F.conv_transpose2d(image, self.upsampler, None, 2, 1, groups=3)
        assert image is not None
        return image

    __call__ = forward
