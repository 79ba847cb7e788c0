"""Fits the illuminant network to simulated faults."""

import torch
from torch import Tensor
from torch.nn import functional

from ...networks.illuminant import IlluminantNetwork, describe_regions
from .simulation import FaultSimulator

BATCH_SIZE, BATCH_COUNT = 256, 600
FALSE_ALARM_COST = 2.0  # of correcting a photo that was right, relative to leaving a fault


def train_network(
    colors: Tensor, weights: Tensor, batch_count: int = BATCH_COUNT, epoch_count: int = 12
) -> IlluminantNetwork:
    """Simulate `batch_count` batches from the photos' region samples, and train on them."""
    torch.manual_seed(0)
    simulator, rows = FaultSimulator(colors, weights, BATCH_SIZE), []
    for _ in range(batch_count):
        batch = simulator.draw_batch()
        rows.append((describe_regions(batch.colors, batch.weights), batch.log_gain, batch.faults))
    features, log_gains, faults = map(torch.cat, zip(*rows, strict=True))
    network = IlluminantNetwork().to(colors.device)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, batch_count * epoch_count)
    for _ in range(epoch_count):
        for index in torch.randperm(len(features), device=colors.device).split(BATCH_SIZE):
            prediction, is_faulty = network(features[index]), faults[index]
            exposure = log_gains[index].mean(1, True)
            # Clipping changes the skin's hue, so a wrong exposure has a color gain too.
            color_error = (prediction.color_gain + exposure - log_gains[index]).abs().sum(2) * is_faulty.amax(1)
            exposure_error = (prediction.exposure_gain - exposure).abs()[..., 0] * is_faulty.amax(1)
            cost = 1 + (FALSE_ALARM_COST - 1) * (1 - is_faulty)
            detection = functional.binary_cross_entropy_with_logits(
                prediction.logits, is_faulty.expand_as(prediction.logits), cost
            )
            optimizer.zero_grad()
            (2 * color_error.mean() + exposure_error.mean() + detection).backward()
            optimizer.step()
            schedule.step()
    return network.eval()
