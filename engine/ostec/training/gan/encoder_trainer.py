"""Train an encoder for any generator (OSTeC 3.3.4).

The paper regresses the latents of generated images. Here those images are also masked like rendered views, and the
generator must redraw them whole from the encoder's answer.
"""

import hashlib
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...networks.capture import Captured
from ...networks.device import fast_dtype
from ...networks.encoder import GROUPS, LAST_SIDE, MADE_FOR, Encoder
from ...networks.stylegan import Generator
from ...networks.vgg import Vgg
from .augmentation import draw_examples, draw_view_masks
from .generator_trainer import draw_mixed_latents
from .pictures import Pictures
from .session import COLUMNS, Adam, Tensors, joined

WIDTHS, HIDDEN = (32, 64, 128, 160, 192), 384
SIZE = LAST_SIDE << len(WIDTHS)
RATE, BETAS = 1e-3, (0.9, 0.99)
WEIGHTS = {"pixel": 2.0, "feature": 1.0, "latent": 0.15, "spread": 0.03}
HIDDEN_WEIGHT = 0.4  # of a masked pixel, a known one being 1


def initial_encoder(generator: Generator) -> Tensors:
    widths, layers = (4, *WIDTHS[: generator.resolution.bit_length() - 3]), dict[str, nn.Module]()
    for level, width in enumerate(widths[1:]):
        layers[f"down.{level}"] = nn.Conv2d(widths[level], width, 3)
        layers[f"norm.{level}"] = nn.GroupNorm(GROUPS, width)
        layers[f"refine.{level}"] = nn.Conv2d(width, width, 3)
    layers["fc"] = nn.Linear(widths[-1] * LAST_SIDE**2, HIDDEN)
    layers["out"] = nn.Linear(HIDDEN, generator.num_ws * len(generator.w_avg))
    tensors = {  # the last layer starts at zero, which is the average face
        f"{name}.{key}": (tensor * (name != "out")).to(generator.w_avg.device).requires_grad_()
        for name, layer in layers.items()
        for key, tensor in layer.state_dict().items()
    }
    return tensors | {MADE_FOR: generator.w_avg}


class EncoderTrainer:
    """With `photos`, which must have the generator's framing, half of each batch is drawn from them."""

    name = "encoder"

    def __init__(
        self, generator: Mapping[str, Tensor], device: torch.device, batch: int, photos: Pictures | None = None
    ) -> None:
        self.batch, self.photos, self.dtype = batch, photos, fast_dtype(device)
        self.generator, self.vgg = Generator(generator, device, self.dtype), Vgg(device, self.dtype)
        digest = hashlib.sha256(generator["synthesis.b4.const"].numpy().tobytes()).hexdigest()
        self.recipe = f"an encoder for the generator {digest[:12]}"
        self.tensors = initial_encoder(self.generator)
        self.encoder, self.adam = Encoder(self.tensors, device), Adam(self.tensors, BETAS)
        self.variance = self.generator.sample(4096, seed=0).var(0).mean()
        self.log = torch.zeros(len(WEIGHTS), device=device)
        self.improve = Captured(self.descend, device)

    def picture(self, ws: Tensor, fresh_noise: bool = False) -> Tensor:
        return F.avg_pool2d(self.generator(ws, fresh_noise=fresh_noise), self.generator.resolution // self.encoder.size)

    @torch.no_grad()
    def draw(self) -> tuple[Tensor, Tensor, Tensor]:
        """Images, their masks, and the latents of those that are generated, which come first."""
        known = draw_mixed_latents(self.generator, self.batch // 2 if self.photos else self.batch, 0.5)
        images = self.picture(known, fresh_noise=True).clamp(-1, 1)
        if self.photos:
            real = draw_examples(self.photos, self.batch - len(known))[0]
            images = torch.cat([images, F.adaptive_avg_pool2d(real, self.encoder.size)])
        return images, draw_view_masks(images), known

    def features(self, images: Tensor) -> Tensor:
        x = self.vgg(images).float()
        return x * (x.square().sum(1, keepdim=True) + 1e-3).rsqrt()

    def descend(self) -> None:
        images, masks, known = self.draw()
        ws = self.generator.w_avg + self.encoder(images, masks)
        redrawn, weight = self.picture(ws), HIDDEN_WEIGHT + (1 - HIDDEN_WEIGHT) * masks
        unlike = (self.features(redrawn) - self.features(images)).square().sum(1, keepdim=True)
        losses = {
            "pixel": ((redrawn - images).abs() * weight).mean(),
            "feature": (unlike * F.avg_pool2d(weight, 4)).mean(),
            "latent": F.mse_loss(ws[: len(known)], known) / self.variance,
            "spread": ws.var(1, correction=0).mean() / self.variance,
        }
        self.adam.descend(torch.stack([WEIGHTS[name] * loss for name, loss in losses.items()]).sum(), longest=1.0)
        self.log.lerp_(torch.stack(list(losses.values())).detach(), 0.05)

    def step(self, index: int, done: float) -> None:
        self.adam.rate.fill_(RATE * min(1, (index + 1) / 100, 2 * (1 - done) + 0.02))
        self.improve()

    def state(self) -> Tensors:
        return joined(encoder=self.adam.parameters, adam=self.adam.state())

    def losses(self) -> dict[str, float]:
        return dict(zip(WEIGHTS, self.log.tolist(), strict=True))

    def model(self) -> Tensors:
        return self.tensors

    def samples(self) -> Tensor:
        """Rows of images, of their masked views, and of what the encoder makes of those."""
        columns: list[Tensor] = []
        while len(columns) < COLUMNS:
            images, masks, _ = self.draw()
            redrawn = self.picture(self.generator.w_avg + self.encoder(images, masks))
            columns += torch.stack([images, images * masks, redrawn], 1)
        return torch.stack(columns[:COLUMNS], 1).flatten(0, 1)
