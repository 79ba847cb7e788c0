"""Cut the embedded layers of VGG-16 from timm's weights."""

from ..networks.vgg import FILE, LAYERS
from ..networks.weights import read_weights, write_weights
from .command_line import make_parser, parse_input_path, run_command


def main() -> None:
    parser = make_parser(__doc__, FILE)
    parser.add_argument("file", type=parse_input_path, help="model.safetensors of timm/vgg16.tv_in1k")
    arguments = parser.parse_args()
    tensors = read_weights(arguments.file)
    names = [f"features.{index}.{kind}" for index in LAYERS for kind in ("weight", "bias")]
    write_weights(arguments.out, {name: tensors[name] for name in names})


if __name__ == "__main__":
    run_command(main)
