"""Convert dlib's face recognizer to the embedded safetensors file."""

import bz2
import math
import re
from collections.abc import Iterator
from io import BytesIO

import torch
from torch import Tensor, nn

from ..networks.recognizer import RECOGNIZER_FILE, Recognizer
from ..networks.weights import write_weights
from .command_line import make_parser, parse_input_path, run_command

# The length-prefixed version strings of the layers that have parameters. They are stored from input to output.
LAYER_TAG = re.compile(rb"\x01\x05con_4|\x01\x07affine_|\x01\x04fc_2")


def read_integer(stream: BytesIO) -> int:
    """Read a non-negative integer in dlib's encoding: a byte count, then that many bytes, little-endian."""
    return int.from_bytes(stream.read(stream.read(1)[0]), "little")


def read_layer_parameters(data: bytes) -> Iterator[Tensor]:
    """Yield the flat parameter tensor of each convolution, affine and fully connected layer."""
    stream = BytesIO(data)
    while tag := LAYER_TAG.search(data, stream.tell()):
        stream.seek(tag.end())
        if tag[0].endswith(b"fc_2"):
            _output_count, _input_count = read_integer(stream), read_integer(stream)
        _version, *shape = (read_integer(stream) for _ in range(5))
        yield torch.frombuffer(bytearray(stream.read(4 * math.prod(shape))), dtype=torch.float32)


def convert_recognizer(data: bytes) -> dict[str, Tensor]:
    """Return the state of a `Recognizer` from the bytes of dlib's uncompressed file."""
    network, parameters, state = Recognizer("meta"), read_layer_parameters(data), {}
    for name, module in network.named_modules():
        if isinstance(module, nn.Conv2d):
            weight, bias = next(parameters).split([module.weight.numel(), module.out_channels])
            scale, offset = next(parameters).view(2, module.out_channels)
            state[f"{name}.weight"] = weight.view(module.weight.shape) * scale[:, None, None, None]
            state[f"{name}.bias"] = bias * scale + offset
    (projection,) = parameters
    return state | {"projection.weight": projection.view(network.projection.weight.shape[::-1]).T}


def main() -> None:
    parser = make_parser(__doc__, RECOGNIZER_FILE)
    parser.add_argument("file", type=parse_input_path, help="dlib_face_recognition_resnet_model_v1.dat.bz2")
    arguments = parser.parse_args()
    write_weights(arguments.out, convert_recognizer(bz2.decompress(arguments.file.read_bytes())), eight_bit=True)


if __name__ == "__main__":
    run_command(main)
