"""Inpainting by projection: the latent whose image matches the known part of a view (OSTeC Eq. 8 to 12)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields

import torch
from torch import Tensor
from torch.nn import functional

from ..networks.capture import Captured
from ..networks.device import autocast
from ..networks.interfaces import FaceEmbedder, Landmarker
from ..networks.vgg import Vgg
from .config import CompletionConfig
from .prior import GanPrior

BETAS = 0.7, 0.99


@dataclass(frozen=True)
class InversionTarget:
    """A rendered view. R is the generator's resolution, and S and N are the landmarker's size and points."""

    image: Tensor  # (1, 3, R, R) in -1..1: Eq. 3
    mask: Tensor  # (1, 1, R, R): Eq. 7
    resampling_matrices: Tensor  # (2, S, R) matrices that resample x and y into the landmarker's crop
    points: Tensor  # (N, 2) where the mesh's landmarks lie in that crop
    point_weights: Tensor  # (N,) summing to 1
    chip_matrices: Tensor  # the same as `resampling_matrices`, for the recognizer's crop
    embedding: Tensor  # (D,) of the photo's identity


def compute_log_cosh(x: Tensor) -> Tensor:
    return x.abs() + functional.softplus(-2 * x.abs()) - math.log(2)


def resample_image(image: Tensor, resampling_matrices: Tensor) -> Tensor:
    """From the generator's -1..1 to a network's crop in 0..1. Unlike a resize, its gradient is repeatable."""
    return resampling_matrices[1] @ (image / 2 + 0.5) @ resampling_matrices[0].T


class LatentOptimizer:
    """Its tensors keep their addresses from view to view, so that a GPU can replay the step as one graph."""

    def __init__(
        self,
        config: CompletionConfig,
        prior: GanPrior,
        vgg: Vgg,
        landmarker: Landmarker,
        identity: FaceEmbedder,
        dtype: torch.dtype,
    ) -> None:
        self.config, self.prior, self.dtype = config, prior, dtype
        self.vgg, self.landmarker, self.identity = vgg, landmarker, identity
        generator = prior.generator
        self.device = generator.w_avg.device
        weights = {name: getattr(config, name) for name in ("photometric", "perceptual", "landmark", "identity")}
        self.weights = {name: w for name, w in weights.items() if w}
        self.ws = generator.spread(generator.w_avg[None]).clone().requires_grad_()
        self.start, self.first_moment, self.second_moment = torch.zeros(3, *self.ws.shape, device=self.device)
        self.count, self.rate = torch.zeros(2, device=self.device)
        self.step = Captured(self._run_step, self.device)

    def optimize_latent(
        self, target: InversionTarget, start: Tensor, step_count: int, report: Callable[[int], None]
    ) -> Tensor:
        """Return the (1, 3, R, R) image after `step_count` steps from the latent `start`."""
        with torch.no_grad():
            self.ws.copy_(start)
            if step_count:
                self.set_target(target, start)
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=self.config.half_precision):
            for done in range(step_count):
                report(done)
                self.rate.fill_(
                    self.config.learning_rate * min(1, 4 * (done + 1) / (step_count + 4), 1.5 * (1 - done / step_count))
                )
                self.step()
            with torch.no_grad():
                return self.prior.generator(self.ws).clamp(-1, 1)

    def compute_losses(self, image: Tensor) -> dict[str, Tensor]:
        """Return the terms of Eq. 12 for the last target, before their weights."""
        target, terms = self.target, {}
        if "photometric" in self.weights:
            terms["photometric"] = compute_log_cosh(target.mask * (target.image - image)).mean() / self.known_fraction
        if "perceptual" in self.weights:
            difference = self.feature_mask * (self.features - self._extract_features(image))
            terms["perceptual"] = compute_log_cosh(difference.float()).mean() / self.known_fraction
        if "landmark" in self.weights:
            crop = resample_image(image, target.resampling_matrices)
            with autocast(self.device, self.dtype):
                points = self.landmarker(crop)[0][0]
            terms["landmark"] = target.point_weights @ ((points - target.points).square().sum(1) + 1e-6).sqrt()
        if "identity" in self.weights:
            embedding = self.identity.embed_chips(resample_image(image, target.chip_matrices))
            terms["identity"] = (embedding - target.embedding).square().sum() / 2
        return terms

    def _extract_features(self, image: Tensor) -> Tensor:
        return self.vgg(functional.avg_pool2d(image, max(1, image.shape[-1] // self.config.vgg_size)))

    def set_target(self, target: InversionTarget, start: Tensor) -> None:
        features = self._extract_features(target.image)
        feature_mask = functional.adaptive_avg_pool2d(target.mask, features.shape[-1]).to(features.dtype)
        known = target.mask.mean() + 0.01
        if not hasattr(self, "target"):
            self.target = InversionTarget(*(getattr(target, field.name).clone() for field in fields(InversionTarget)))
            self.features, self.feature_mask, self.known_fraction = features, feature_mask, known
        buffers = [*vars(self.target).values(), self.features, self.feature_mask, self.known_fraction, self.start]
        for buffer, value in zip(buffers, [*vars(target).values(), features, feature_mask, known, start], strict=True):
            buffer.copy_(value)
        for state in (self.first_moment, self.second_moment, self.count):
            state.zero_()

    @torch.enable_grad()
    def _run_step(self) -> None:
        """Adam, written out: importing `torch.optim`'s would add seconds to a cold start."""
        terms = self.compute_losses(self.prior.generator(self.ws))
        total = torch.stack([self.weights[name] * term for name, term in terms.items()]).sum()
        (gradient,) = torch.autograd.grad(total, self.ws)
        with torch.no_grad():
            self.count += 1
            first = self.first_moment.lerp_(gradient, 1 - BETAS[0]) / (1 - BETAS[0] ** self.count)
            second = self.second_moment.lerp_(gradient.square(), 1 - BETAS[1]) / (1 - BETAS[1] ** self.count)
            self.ws -= self.rate * (
                first / (second.sqrt() + 1e-12) + self.config.latent_regularization * (self.ws - self.start)
            )
