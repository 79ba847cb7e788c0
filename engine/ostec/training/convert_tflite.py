"""Convert MediaPipe's networks to operator lists."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from scipy.sparse import csr_array

from ..networks import detector, face_mesh, masks
from ..networks.graph import Graph, Node
from .command_line import make_parser, parse_input_path, run_command

EMBEDDED = {
    "face_detection_full_range_sparse.tflite": detector.FILES["full"],
    "face_detection_short_range.tflite": detector.FILES["short"],
    "selfie_segmentation.tflite": masks.PERSON_FILE,
    "hair_segmentation.tflite": masks.HAIR_FILE,
    "face_landmark.tflite": face_mesh.MESH_FILE,
    "iris_landmark.tflite": face_mesh.IRIS_FILE,
}
KINDS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
TYPES = {schema.TensorType.FLOAT32: "<f4", schema.TensorType.FLOAT16: "<f2", schema.TensorType.INT32: "<i4"}
PLAIN = {"ADD": "add", "MUL": "multiply", "RELU": "relu", "HARD_SWISH": "hard_swish", "LOGISTIC": "sigmoid"}


def stored_array(tensor: Any, data: np.ndarray) -> np.ndarray:
    values = np.frombuffer(data, TYPES[tensor.type])
    if tensor.sparsity:  # compressed along the last axis only
        rows = tensor.sparsity.dimMetadata[-1]
        parts = values.astype(np.float32), rows.arrayIndices.values, rows.arraySegments.values
        values = csr_array(parts, shape=(np.prod(tensor.shape[:-1]), tensor.shape[-1])).toarray()
    return values.reshape(tensor.shape)


class Converter:
    """Covers the operators and options that MediaPipe's face, person and hair networks use."""

    def __init__(self, path: Path) -> None:
        model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
        source = model.subgraphs[0]
        self.shapes = [tensor.shape for tensor in source.tensors]
        self.arrays = {
            index: stored_array(tensor, data)
            for index, tensor in enumerate(source.tensors)
            if (data := model.buffers[tensor.buffer].data) is not None and len(data)
        }
        self.graph = Graph(str(source.inputs[0]), [str(index) for index in source.outputs], [], {})
        for operator in source.operators:
            code = model.operatorCodes[operator.opcodeIndex]
            kind = KINDS[max(code.builtinCode, code.deprecatedBuiltinCode)]
            kind = code.customCode.decode() if kind == "CUSTOM" else kind
            if kind == "MaxPoolingWithArgmax2D":
                self.emit("max_pool_indices", [operator.inputs[0]], operator.outputs[1])
            self.translate(kind, list(operator.inputs), operator.outputs[0], operator.builtinOptions)

    def constant(self, index: int, axes: tuple[int, ...] | None = None) -> str:
        array = self.arrays[index].transpose(axes) if axes else self.arrays[index].ravel()
        self.graph.constants[str(index)] = torch.from_numpy(array.astype(np.float32))
        return str(index)

    def emit(self, operator: str, inputs: list, output: object, **options: Any) -> None:
        self.graph.nodes.append(Node(operator, [str(name) for name in inputs], str(output), options))

    def translate(self, kind: str, inputs: list[int], output: int, options: Any) -> None:
        x, shape = inputs[0], self.shapes[output].tolist()
        match kind:
            case "DEQUANTIZE" | "DENSIFY":
                self.arrays[output] = self.arrays[x]
            case "CONV_2D" | "DEPTHWISE_CONV_2D":
                self.convolution(kind == "DEPTHWISE_CONV_2D", inputs, output, options)
            case "Convolution2DTransposeBias":
                weight, bias = self.constant(inputs[1], (3, 0, 1, 2)), self.constant(inputs[2])
                self.emit("conv_transpose", [x, weight, bias], output, stride=2)
                if excess := int(self.shapes[inputs[1]][1]) - 2:  # TensorFlow drops the last row and column
                    self.emit("pad", [output], output, pad=[0, -excess, 0, -excess])
            case "PRELU":
                self.emit("prelu", [x, self.constant(inputs[1])], output)
            case "MAX_POOL_2D":
                self.emit("max_pool", [x], output, kernel_size=options.filterWidth, stride=options.strideW)
            case "MaxPoolingWithArgmax2D":
                self.emit("max_pool", [x], output, kernel_size=2)
            case "MaxUnpooling2D":
                self.emit("max_unpool", inputs, output)
            case "CONCATENATION" if len(shape) == 4:
                self.emit("concatenate", inputs, output, dim=(0, 2, 3, 1)[options.axis])
            case "AVERAGE_POOL_2D" if shape[1:3] == [1, 1]:
                self.emit("global_average", [x], output)
            case "PAD":
                self.emit("pad", [x], output, pad=self.arrays[inputs[1]][[2, 1, 3]].ravel().tolist())
            case "RESIZE_BILINEAR" if options.halfPixelCenters:
                self.emit("resize", [x], output, size=shape[1:3])
            case "DEPTH_TO_SPACE":
                self.emit("depth_to_space", [x], output, block=options.blockSize)
            case "RESHAPE":
                self.emit("reshape_pixels", [x], output, shape=shape[1:])
            case "CONCATENATION" if len(shape) == 3:
                self.emit("concatenate", inputs, output, dim=options.axis)
            case _:
                self.emit(PLAIN[kind], inputs, output)
        if getattr(options, "fusedActivationFunction", None) == schema.ActivationFunctionType.RELU:
            self.emit("relu", [output], output)

    def convolution(self, depthwise: bool, inputs: list[int], output: int, options: Any) -> None:
        x, stride, dilation = str(inputs[0]), options.strideW, options.dilationWFactor
        _, side, _, channels = self.shapes[inputs[0]].tolist()
        missing = max(
            0, int((self.shapes[output][1] - 1) * stride + (self.shapes[inputs[1]][1] - 1) * dilation + 1 - side)
        )
        padding = missing // 2
        last = self.graph.nodes[-1] if self.graph.nodes else None
        if last and last.output == x and last.options.get("pad") == [1, 1, 1, 1, 0, 0]:
            x, padding = self.graph.nodes.pop().inputs[0], padding + 1  # the convolution pads without a copy
        if missing % 2:  # TensorFlow puts the odd pixel at the end
            self.emit("pad", [x], output, pad=[0, 1, 0, 1])
            x = str(output)
        weight = self.constant(inputs[1], (3, 0, 1, 2) if depthwise else (0, 3, 1, 2))
        groups = channels if depthwise else 1
        layout = {"stride": stride, "padding": padding, "groups": groups} | (
            {"dilation": dilation} if dilation > 1 else {}
        )
        self.emit("conv", [x, weight, self.constant(inputs[2])], output, **layout)


def convert(path: Path) -> Graph:
    return Converter(path).graph


def main() -> None:
    parser = make_parser(__doc__, masks.PERSON_FILE.parent)
    parser.add_argument("directory", type=parse_input_path, help=f"holds LICENSE, {', '.join(EMBEDDED)}")
    arguments = parser.parse_args()
    graphs = {target.name: convert(arguments.directory / name) for name, target in EMBEDDED.items()}
    arguments.out.mkdir(exist_ok=True)
    shutil.copyfile(arguments.directory / "LICENSE", arguments.out / "LICENSE")
    for name, graph in graphs.items():
        graph.write(arguments.out / name)


if __name__ == "__main__":
    run_command(main)
