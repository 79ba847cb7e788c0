"""Compute the embedded generator's mean latent for each yaw, from the photographs of its training set."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..completion.prior import load_embedded_prior
from ..io.photos import decode_photo
from ..networks.embedded import VIEW_LATENTS
from ..networks.weights import write_weights
from ..ops.color import upload_image
from .command_line import make_parser, parse_input_path, run_command

VIEW_YAWS = (0, -45, -90, 45, 90)  # degrees, in the order in which the training set repeats its views


@torch.no_grad()
def compute_view_latents(training_set: Path) -> dict[str, Tensor]:
    """Return each yaw's (num_ws, w_dim) mean of the encoder's latents, for the unmasked photographs."""
    device, faces = torch.device("cpu"), np.load(training_set)
    prior, jpegs = load_embedded_prior(device, torch.float32), np.split(faces["jpeg"].ravel(), faces["ends"][:-1])
    images = (upload_image(decode_photo(jpeg.tobytes()).pixels, device) / 127.5 - 1 for jpeg in jpegs[: faces["real"]])
    offsets = torch.cat([prior.encoder(image, torch.ones_like(image[:, :1])) for image in images])
    latents = prior.generator.w_avg + offsets.unflatten(0, (-1, len(VIEW_YAWS))).mean(0)
    return dict(zip(map(str, VIEW_YAWS), latents, strict=True))


def main() -> None:
    parser = make_parser(__doc__, VIEW_LATENTS)
    parser.add_argument("file", type=parse_input_path, help="the generator's training_set.npz")
    arguments = parser.parse_args()
    write_weights(arguments.out, compute_view_latents(arguments.file))


if __name__ == "__main__":
    run_command(main)
