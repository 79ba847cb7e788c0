"""Train a StyleGAN2 with the non-saturating loss and a lazy R1 penalty, on photos or on textures (OSTeC 4.1)."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from ...networks.capture import Captured
from ...networks.device import fast_dtype
from ...networks.stylegan import MAPPING_RATE, Generator, layout
from .augmentation import AugmentationSampler, augment_images, draw_examples
from .discriminator import make_discriminator_layout, run_discriminator
from .pictures import Pictures
from .session import Adam, Tensors, joined

RATE, BETAS = 0.0025, (0.0, 0.99)
R1_EVERY = 16
MIXING = 0.7  # the fraction of latents that change to another at a random layer
HALF_LIFE = 15_000  # images, of the running average that becomes the model
FINEST_WIDTH = 32
MAPPING_LAYERS = 2
TRUNCATION = 0.8  # of the sample sheet


def initialize_tensors(shapes: Mapping[str, tuple[int, ...]], device: torch.device) -> Tensors:
    tensors = {}
    for name, shape in shapes.items():
        if name.endswith(("weight", "const")):
            tensor = torch.randn(shape, device="cpu") / (MAPPING_RATE if name.startswith("mapping") else 1)
        else:
            tensor = torch.full(shape, float(name.endswith("affine.bias")), device="cpu")
        tensors[name] = tensor.to(device).requires_grad_(not name.endswith(("w_avg", "noise_const")))
    return tensors


def draw_mixed_latents(generator: Generator, count: int, mixing: float) -> Tensor:
    device = generator.w_avg.device
    first, second = generator.map(torch.randn(2 * count, len(generator.w_avg), device=device))[:, None].chunk(2)
    mixed, cut = torch.rand(2, count, 1, 1, device=device)
    late = torch.arange(generator.num_ws, device=device)[:, None] > cut * (generator.num_ws - 1)
    return torch.where(late & (mixed < mixing), second, first)


class GeneratorTrainer:
    """`width` is that of the coarsest blocks. An inpainted texel counts `inpainted_weight`, and an observed one 1."""

    name = "generator"

    def __init__(self, pictures: Pictures, width: int, batch: int, inpainted_weight: float = 1.0) -> None:
        self.pictures, self.batch, self.inpainted_weight = pictures, batch, inpainted_weight
        size, self.device = pictures.pixels.shape[-1], pictures.pixels.device
        self.dtype = fast_dtype(self.device)
        self.recipe = f"a {size} px {'texture model' if pictures.are_textures else 'generator'} of width {width}"
        self.gamma = (size / 256) ** 2  # R1 sums over the pixels
        widths = [min(width, FINEST_WIDTH * size // (4 << level)) for level in range(size.bit_length() - 2)]
        self.generator = initialize_tensors(layout(widths, MAPPING_LAYERS), self.device)
        self.discriminator = initialize_tensors(make_discriminator_layout(widths), self.device)
        self.average = {name: tensor.detach().clone() for name, tensor in self.generator.items()}
        self.generator_adam, self.discriminator_adam = Adam(self.generator, BETAS), Adam(self.discriminator, BETAS)
        self.average_weight, self.log = torch.zeros((), device=self.device), torch.zeros(3, device=self.device)
        self.adversarial_step, self.regularization_step = (
            Captured(self.run_adversarial_step, self.device),
            Captured(self.run_regularization_step, self.device),
        )

    def draw_batch(self) -> tuple[Tensor, Tensor | float]:
        """Real images, and which of their texels the discriminator may look at.

        It scores whole images, so a texel's weight is how often it is shown: inpainted ones are blanked in all but
        `inpainted_weight` of the batch. Generated images get the same blanks, so the blanks tell it nothing.
        """
        images, observed_mask = draw_examples(self.pictures, self.batch)
        if not self.pictures.are_textures:
            return images, 1.0
        return images, torch.maximum(
            observed_mask, AugmentationSampler(observed_mask).draw_bernoulli(self.inpainted_weight)
        )

    def run_adversarial_step(self) -> None:
        real, shown = self.draw_batch()
        generator = Generator(self.generator, self.device, self.dtype)
        fake = augment_images(generator(draw_mixed_latents(generator, self.batch, MIXING), fresh_noise=True) * shown)
        self.generator_adam.descend(F.softplus(-run_discriminator(self.discriminator, fake, self.dtype)).mean())
        on_fake, on_real = run_discriminator(
            self.discriminator, torch.cat([fake.detach(), augment_images(real * shown)]), self.dtype
        ).chunk(2)
        self.discriminator_adam.descend((F.softplus(on_fake) + F.softplus(-on_real)).mean())
        with torch.no_grad():
            for name, parameter in self.generator_adam.parameters.items():
                self.average[name].lerp_(parameter, self.average_weight)
            self.log[:2].lerp_(torch.stack([on_real.mean(), on_fake.mean()]), 0.05)

    def run_regularization_step(self) -> None:
        real, shown = self.draw_batch()
        images = augment_images(real * shown).requires_grad_()
        scores = run_discriminator(self.discriminator, images, self.dtype).sum()
        penalty = torch.autograd.grad(scores, images, create_graph=True)[0].square().sum() / self.batch
        self.discriminator_adam.descend(
            penalty * (self.gamma / 2 * R1_EVERY) + 0 * scores
        )  # so every bias has a gradient
        self.log[2].lerp_(penalty.detach(), 0.2)

    def step(self, index: int, done: float) -> None:
        for adam in (self.generator_adam, self.discriminator_adam):
            adam.rate.fill_(RATE * min(1, (index + 16) / 200, max(0.25, 4 * (1 - done))))
        self.average_weight.fill_(1 - 0.5 ** (1 / min(HALF_LIFE / self.batch, 0.05 * (index + 1))))
        self.adversarial_step()
        if index % R1_EVERY == 0:
            self.regularization_step()

    def state(self) -> Tensors:
        # Checkpoints of format 1 store the discriminator under the name "critic".
        moments = {"generator_adam": self.generator_adam.state(), "critic_adam": self.discriminator_adam.state()}
        return joined(generator=self.generator, critic=self.discriminator, average=self.average, **moments)

    def losses(self) -> dict[str, float]:
        return dict(zip(("real", "fake", "r1"), self.log.tolist(), strict=True))

    def model(self) -> Tensors:
        return self.average | {"mapping.w_avg": Generator(self.average, self.device).mean_latent()}

    def samples(self) -> Tensor:
        generator = Generator(self.model(), self.device, self.dtype)
        ws = generator.spread(generator.w_avg.lerp(generator.sample(32, seed=1), TRUNCATION))
        return torch.cat([generator(part) for part in ws.split(self.batch)])
