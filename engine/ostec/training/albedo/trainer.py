"""The albedo network's training step."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from ...networks.albedo import AlbedoNetwork, AlbedoPrediction
from ...networks.device import autocast
from ...ops.statistics import compute_mean
from ..gan.session import COLUMNS, Adam, Tensors, joined
from .muon import Muon
from .pairs import PairSampler, mirror_batch
from .records import Records

INPUTS = ("color", "mask", "cosine", "normals", "view_direction", "neutralize")
WARM_UP_STEP_COUNT = 100
MIN_NORMALIZATION_BATCH = 16  # a smaller batch has unreliable statistics, so fine-tuning then keeps the stored ones


class AlbedoTrainer:
    """A `Trainer`. `start` holds weights to fine-tune, and then decides the architecture."""

    name = "albedo"

    def __init__(
        self, sampler: PairSampler, architecture: str, learning_rate: float, start: Mapping[str, Tensor] | None
    ) -> None:
        self.sampler, self.learning_rate, device = sampler, learning_rate, sampler.random.device
        if start:
            self.network = AlbedoNetwork.load(start, device).requires_grad_()
            self.network.train(sampler.random.batch_size >= MIN_NORMALIZATION_BATCH)
        else:
            self.network = AlbedoNetwork(architecture).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            albedo, hair = (
                sampler.records[name].mean(0, dtype=torch.float32) for name in ("neutral_target", "target_hair")
            )
            template = torch.cat([albedo, hair.logit(0.01)])
            self.network.template.copy_((template + template.flip(2)) / 2)
        self.recipe = f"an albedo network of {len(self.network.encoder)} levels"
        named = dict(self.network.named_parameters())
        hidden = {
            name: x
            for name, x in named.items()
            if x.ndim > 1 and name.startswith(("encoder", "decoder", "attention", "upsample"))
        }
        self.muon, self.adam = (
            Muon(hidden),
            Adam({name: x for name, x in named.items() if name not in hidden}, (0.9, 0.98)),
        )
        self.last_losses: Records = {}

    def state(self) -> Tensors:
        return joined(network=self.model(), muon=self.muon.momenta, adam=self.adam.state())

    def step(self, index: int, done: float) -> None:
        rate = self.learning_rate * min(1, (index + 1) / WARM_UP_STEP_COUNT, 1.6 * (1 - done))
        batch = {name: values.nan_to_num(0, 0, 0) for name, values in self.sampler.draw_batch().items()}
        batch = mirror_batch(batch) if index % 2 else batch
        losses = compute_losses(self._predict(batch), batch)
        self.network.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 0.5)
        self.adam.rate.fill_(rate)
        self.adam.adam.step()
        self.muon.step(rate)
        self.last_losses = {name: loss.detach() for name, loss in losses.items()}

    def losses(self) -> dict[str, float]:
        return {name: float(loss) for name, loss in self.last_losses.items()}

    def model(self) -> Tensors:
        return {name: tensor for name, tensor in self.network.state_dict().items() if tensor.is_floating_point()}

    def samples(self) -> Tensor:
        """Return rows of inputs, predictions and targets."""
        batch = self.sampler.draw_batch()
        tone = compute_mean(batch["color"], batch["valid"])
        rows = (
            batch["color"] * batch["mask"],
            self._predict(batch).log_albedo.exp() * tone,
            batch["target"].exp() * tone,
        )
        return 2 * torch.cat([row[torch.arange(COLUMNS, device=row.device) % len(row)] for row in rows]) - 1

    def _predict(self, batch: Records) -> AlbedoPrediction:
        with autocast(self.sampler.random.device):
            return self.network(*(batch[name] for name in INPUTS))


def compute_error(log_prediction: Tensor, log_target: Tensor, weights: Tensor) -> Tensor:
    """Return the Charbonnier error of values and gradients, in units of the skin tone, with chroma counted again."""
    difference = log_prediction.clamp(max=2).exp() - log_target.clamp(max=2).exp()
    chroma = (log_prediction - log_target).diff(dim=1).abs().mean(1, True)
    error = (difference.square() + 1e-4).sqrt().mean(1, True) + 0.7 * chroma * log_target.mean(1, True).clamp(
        max=0
    ).exp()
    across, down = difference.diff(dim=3).abs().mean(1, True), difference.diff(dim=2).abs().mean(1, True)
    gradients = (across * weights[..., 1:]).sum() + (down * weights[..., 1:, :]).sum()
    return ((error * weights).sum() + gradients) / (weights.sum() + 1)


def compute_losses(prediction: AlbedoPrediction, sample: Records) -> Records:
    target, weights, valid = sample["target"], sample["target_weight"], sample["valid"]
    confidence = functional.binary_cross_entropy_with_logits(prediction.confidence_logit, valid, reduction="none")
    hair = functional.binary_cross_entropy_with_logits(prediction.hair_logit, sample["target_hair"], reduction="none")
    return {
        "delit": compute_error(prediction.log_delit, target, weights * (valid + 0.05 * sample["mask"])),
        "fill": 0.6 * compute_error(prediction.log_fill, target, weights * (1 - 0.8 * valid)),
        "albedo": 0.5 * compute_error(prediction.log_albedo, target, weights),
        "confidence": 0.06 * compute_mean(confidence, sample["mask"] * sample["emphasis"]).mean(),
        "hair": 0.05 * compute_mean(hair, weights).mean(),
    }
