"""Remake the lip network: `python -m ostec.training.lips DATA OUTPUT`."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...head.model import load_head_model
from ...networks.device import autocast
from ...networks.lips import SIZE, LipNetwork
from ...networks.weights import write_weights
from ..command_line import make_parser, parse_input_path, parse_output_path, run_command
from ..landmarks.photos import collect_photos
from .augmentation import augment_mouth
from .labels import Mouth, label_mouths

BATCH_SIZE, LEARNING_RATE = 32, 4e-3
SMILE_GAP = 7  # millimetres between lips that show a whole row of teeth


def compute_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """In pixels. A point may slide along its edge more than across it, and the gap between the lips counts most."""
    errors = predicted - target
    return (errors.abs().mean((0, 1, 2)) @ errors.new_tensor([0.3, 1])) + 0.7 * (
        errors[:, 2] - errors[:, 1]
    ).abs().mean()


def train_network(mouths: Sequence[Mouth], step_count: int, batch_size: int = BATCH_SIZE) -> LipNetwork:
    """On the CPU."""
    network, random = LipNetwork(), np.random.default_rng(0)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    smiles = [mouth for mouth in mouths if mouth.gap > SMILE_GAP]
    weights = np.array([1 + (mouth.gap > 1) for mouth in mouths])  # few are open
    for step in range(step_count):
        drawn = random.choice(len(mouths), batch_size, p=weights / weights.sum())
        batch = [augment_mouth(mouths[index], smiles, random) for index in drawn]
        images = torch.from_numpy(np.stack([one.image for one in batch])).float().permute(0, 3, 1, 2)
        with autocast(images.device):
            predicted = network(images)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, (step + 1) / 100, 1.3 * (1 - step / step_count))
        optimizer.zero_grad()
        compute_loss(SIZE * predicted, torch.from_numpy(np.stack([one.edges for one in batch])).float()).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimizer.step()
    return network.eval()


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("data", type=parse_input_path, help="the data directory of `ostec train landmarks`")
    parser.add_argument("output", type=parse_output_path, help="a .safetensors file")
    parser.add_argument("--steps", type=int, default=16000, help="default %(default)s")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    mouths = list(label_mouths(load_head_model(), collect_photos(arguments.data)))
    write_weights(arguments.output, train_network(mouths, arguments.steps).state_dict(), eight_bit=True)


if __name__ == "__main__":
    run_command(main)
