"""Translate an ONNX recognition network into an operator list, because ONNX Runtime gives no gradients."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from onnx.external_data_helper import uses_external_data
from torch import Tensor

from .graph import Graph, Node
from .weights import bad_model

PLAIN = {
    "Add": "add",
    "Div": "divide",
    "GlobalAveragePool": "global_average",
    "MatMul": "matmul",
    "Mul": "multiply",
    "Relu": "relu",
    "Sigmoid": "sigmoid",
    "Sub": "subtract",
}


def read_onnx(path: Path) -> Graph:
    try:
        source = onnx.load_model_from_string(path.read_bytes()).graph
        constants = {tensor.name: stored_tensor(tensor) for tensor in source.initializer}
        inputs = [value.name for value in source.input if value.name not in constants]
        if len(inputs) != 1 or not source.output:
            raise ValueError("it is not a network with one input")
        nodes = [node for step in source.node if (node := translate(step, constants))]
    except DecodeError:
        raise bad_model(path, "it is not an ONNX file") from None
    except KeyError as error:
        raise bad_model(path, f"the weight {error} is not stored in it") from None
    except (OSError, ValueError, TypeError, IndexError) as error:
        raise bad_model(path, error) from error
    used = {name: constants[name] for node in nodes for name in node.inputs if name in constants}
    return Graph(inputs[0], [source.output[0].name], nodes, used)


def stored_tensor(tensor: onnx.TensorProto) -> Tensor:
    if uses_external_data(tensor):  # it could name any file of the user's
        raise ValueError("it keeps its weights in other files, so save it as a single file")
    return torch.from_numpy(onnx.numpy_helper.to_array(tensor).astype(np.float32))


def window(given: dict[str, Any]) -> dict[str, Any]:
    """The options that convolution and pooling share."""
    pads = given.get("pads", [0] * 4)
    if pads[:2] != pads[2:] or given.get("auto_pad", b"NOTSET") not in (b"NOTSET", b"VALID"):
        raise ValueError("it pads unevenly or automatically, which is not supported")
    return {"stride": given.get("strides", 1), "padding": pads[:2], "dilation": given.get("dilations", 1)}


def translate(step: onnx.NodeProto, constants: dict[str, Tensor]) -> Node | None:
    """The node that does this step, if any is needed. Constants that it derives are added to `constants`."""
    given = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in step.attribute}
    inputs, output = [name for name in step.input if name], step.output[0]

    def node(operator: str, *derived: Tensor, **options: Any) -> Node:
        named = {f"{output}:{index}": tensor for index, tensor in enumerate(derived)}
        constants.update(named)
        return Node(operator, [inputs[0], *named] if named else inputs, output, options)

    match step.op_type:
        case "Constant":
            constants[output] = stored_tensor(given["value"])
        case "Identity" if inputs[0] in constants:
            constants[output] = constants[inputs[0]]
        case "Identity" | "Dropout":
            return Node("identity", inputs[:1], output, {})
        case "Conv":
            return node("conv", groups=given.get("group", 1), **window(given))
        case "MaxPool":
            rounding = bool(given.get("ceil_mode"))
            return node("max_pool", kernel_size=given["kernel_shape"], ceil_mode=rounding, **window(given))
        case "BatchNormalization":
            gain, bias, mean, variance = (constants[name] for name in inputs[1:])
            gain = gain * (variance + given.get("epsilon", 1e-5)).rsqrt()
            return node("scale_channels", gain, bias - mean * gain)
        case "PRelu":
            return node("prelu", constants[inputs[1]].flatten())
        case "Gemm" if not given.get("transA"):
            weight = constants[inputs[1]] * given.get("alpha", 1.0)
            biases = [constants[name].flatten() * given.get("beta", 1.0) for name in inputs[2:]]
            return node("linear", weight if given.get("transB") else weight.T, *biases)
        case "Flatten" if given.get("axis", 1) == 1:
            return node("flatten")
        case "Reshape" if inputs[1] in constants and len(constants[inputs[1]]) == 2:
            return Node("flatten", inputs[:1], output, {})
        case kind if kind in PLAIN:
            return node(PLAIN[kind])
        case kind:
            raise ValueError(f"its operator {kind} is not supported")
    return None
