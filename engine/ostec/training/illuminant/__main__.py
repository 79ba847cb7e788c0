"""Train the illuminant network."""

from pathlib import Path

from ...networks.weights import write_weights
from ...settings import Settings
from ..command_line import make_parser, parse_input_path, parse_output_path, run_command
from .dataset import load_samples, read_training_photos
from .trainer import BATCH_COUNT, train_network


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("data", type=parse_input_path, help="the data directory of `ostec train landmarks`")
    parser.add_argument("work", type=Path, help="the directory that caches the photos' color samples")
    parser.add_argument("output", type=parse_output_path, help="a .safetensors file")
    parser.add_argument("--batches", type=int, default=BATCH_COUNT, help="to simulate (default %(default)s)")
    arguments = parser.parse_args()
    photos, cache_file = read_training_photos(arguments.data), arguments.work / "samples.safetensors"
    network = train_network(*load_samples(photos, cache_file, Settings(method="plain")), arguments.batches)
    write_weights(arguments.output, network.state_dict())


if __name__ == "__main__":
    run_command(main)
