"""Model files with random weights, in the structure of their makers' own."""

import argparse
import pickle
import sys
from types import ModuleType
from unittest.mock import patch

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from ostec.networks.research.catalogue import FAN_FILE
from ostec.networks.stylegan import Generator, layout

FFHQ_WIDTHS = [512, 512, 512, 512, 512, 256, 128, 64, 32]


@pytest.fixture(scope="session")
def random_generator():
    def make(widths=(24, 16, 12, 8), mapping_layers=2, w_dim=32, seed=0):
        random = torch.Generator().manual_seed(seed)
        shapes = layout(widths, mapping_layers, w_dim)
        tensors = {name: torch.randn(shape, generator=random) for name, shape in shapes.items()}
        for name, tensor in tensors.items():
            if name.startswith("mapping.fc"):
                tensor *= 100 if name.endswith("weight") else 1
            elif name.endswith(("bias", "noise_strength", "torgb.weight")):
                tensor.mul_(0.1).add_(name.endswith("affine.bias"))
        tensors["mapping.w_avg"] = Generator(tensors).sample(500, seed=1).mean(0)
        return tensors

    return make


def _reconstruct_persistent_obj(meta):
    raise AssertionError("the file's own loader ran")


class EasyDict(dict):
    pass


class Network:
    def __init__(self, variables, components=None, **static_kwargs):
        self.version, self.name, self.build_func_name, self.build_module_src = 4, "G", "G_main", "raise SystemExit"
        self.variables, self.components, self.static_kwargs = (
            variables,
            EasyDict(components or {}),
            EasyDict(static_kwargs),
        )


class Persistent(torch.nn.Module):
    def __reduce__(self):
        meta = {
            "type": "class",
            "version": 6,
            "module_src": "raise SystemExit",
            "class_name": "Layer",
            "state": vars(self),
        }
        return _reconstruct_persistent_obj, (meta,)


def dump_as_nvidia(content, path, protocol):
    homes = {
        "torch_utils.persistence": _reconstruct_persistent_obj,
        "dnnlib.util": EasyDict,
        "dnnlib.tflib.network": Network,
    }
    modules = {name: ModuleType(name) for name in (*homes, "torch_utils", "dnnlib", "dnnlib.tflib")}
    for name, thing in homes.items():
        thing.__module__ = name
        setattr(modules[name], thing.__name__, thing)
    with patch.dict(sys.modules, modules), path.open("wb") as file:
        pickle.dump(content, file, protocol)


def write_nvidia(path, tensors, clamp=None, rate=0.01):
    root = Persistent()
    for name, tensor in tensors.items():
        *parents, leaf = name.split(".")
        module = root
        for part in parents:
            if not hasattr(module, part):
                child = Persistent()
                child._init_kwargs, child.conv_clamp = EasyDict(channel_base=32768), clamp
                child.weight_gain, child.bias_gain = rate / np.sqrt(512), rate
                if part.startswith(("b", "conv")):
                    child.register_buffer("resample_filter", torch.ones(4, 4))
                module.add_module(part, child)
            module = getattr(module, part)
        if leaf in ("w_avg", "noise_const"):
            module.register_buffer(leaf, tensor)
        else:
            module.register_parameter(leaf, torch.nn.Parameter(tensor))
    dump_as_nvidia({"G": None, "D": None, "G_ema": root, "augment_pipe": None}, path, protocol=3)
    return root


def synthesis_layers(tensors):
    """NVIDIA's prefix, the side and the kind of each layer, in the order that they run."""
    sides = sorted({int(name.split(".")[1][1:]) for name in tensors if name.startswith("synthesis")})
    kinds = [(side, kind) for side in sides for kind in ("conv0", "conv1", "torgb")][1:]
    return [(f"synthesis.b{side}.{kind}", side, kind) for side, kind in kinds]


def write_tensorflow(path, tensors, **options):
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
    mapping = [(f"Dense{name[10:].replace('.', '/')}", array.T) for name, array in arrays.items() if ".fc" in name]
    synthesis, noises = [("4x4/Const/const", arrays["synthesis.b4.const"][None])], []
    for name, side, kind in synthesis_layers(tensors):
        scope = (
            f"{side}x{side}/" + {"conv0": "Conv0_up", "conv1": "Conv1" if side > 4 else "Conv", "torgb": "ToRGB"}[kind]
        )
        weight = arrays[f"{name}.weight"].transpose(2, 3, 1, 0)
        synthesis += [
            (f"{scope}/weight", weight[::-1, ::-1] if kind == "conv0" else weight),
            (f"{scope}/bias", arrays[f"{name}.bias"]),
            (f"{scope}/mod_weight", arrays[f"{name}.affine.weight"].T),
            (f"{scope}/mod_bias", arrays[f"{name}.affine.bias"] - 1),
        ]
        if kind != "torgb":
            synthesis.append((f"{scope}/noise_strength", np.float32(arrays[f"{name}.noise_strength"])))
            noises.append((f"noise{len(noises)}", arrays[f"{name}.noise_const"][None, None]))
    parts = {"mapping": Network(mapping), "synthesis": Network(noises + synthesis)}
    network = Network([("lod", np.float32(0)), ("dlatent_avg", arrays["mapping.w_avg"])], parts, **options)
    dump_as_nvidia((Network([]), Network([]), network), path, protocol=4)


def write_rosinality(path, tensors, early_checkpoint=False):
    stored = {f"style.{int(name[10]) + 1}{name[11:]}": tensor for name, tensor in tensors.items() if ".fc" in name}
    stored["input.input"] = tensors["synthesis.b4.const"][None]
    convs = rgbs = 0
    for name, _, kind in synthesis_layers(tensors):
        if kind == "torgb":
            prefix, rgbs = f"to_rgbs.{rgbs - 1}" if rgbs else "to_rgb1", rgbs + 1
            stored[f"{prefix}.bias"] = tensors[f"{name}.bias"].view(1, 3, 1, 1)
        else:
            if not early_checkpoint:
                stored[f"noises.noise_{convs}"] = tensors[f"{name}.noise_const"][None, None]
            prefix, convs = f"convs.{convs - 1}" if convs else "conv1", convs + 1
            stored[f"{prefix}.activate.bias"] = tensors[f"{name}.bias"]
            stored[f"{prefix}.noise.weight"] = tensors[f"{name}.noise_strength"][None]
        stored[f"{prefix}.conv.weight"] = tensors[f"{name}.weight"][None]
        stored |= {f"{prefix}.conv.modulation.{key}": tensors[f"{name}.affine.{key}"] for key in ("weight", "bias")}
    rest = {"args": argparse.Namespace(size=32)} if early_checkpoint else {"latent_avg": tensors["mapping.w_avg"]}
    torch.save({"g_ema": stored, **rest}, path, _use_new_zipfile_serialization=not early_checkpoint)


@pytest.fixture(scope="session")
def writers():
    return {"nvidia": write_nvidia, "tensorflow": write_tensorflow, "rosinality": write_rosinality}


class OnnxBuilder:
    def __init__(self):
        self.nodes, self.weights, self.random = [], [], np.random.default_rng(0)

    def __call__(self, operator, *inputs, **attributes):
        """Inputs are names, or arrays to store."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = value.astype(np.float32) if value.dtype.kind == "f" else value
                self.weights.append(numpy_helper.from_array(array, value := f"weight{len(self.weights)}"))
            names.append(value)
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def normal(self, *shape):
        return self.random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def conv(self, x, inputs, outputs, size=3, stride=1, group=1):
        weight, bias = self.normal(outputs, inputs // group, size, size), 0.1 * self.normal(outputs)
        return self("Conv", x, weight, bias, pads=[size // 2] * 4, strides=[stride] * 2, group=group)

    def norm(self, x, width):
        return self("BatchNormalization", x, *self.random.uniform(0.5, 1, (4, width)), epsilon=1e-3)

    def prelu(self, x, width):
        return self("PRelu", x, self.random.uniform(0, 0.5, (width, 1, 1)))

    def save(self, path, shape, outputs):
        given = helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, size) for name, size in outputs.items()]
        graph = helper.make_graph(self.nodes, "test", [given], results, self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6), path)
        return path


@pytest.fixture
def builder():
    return OnnxBuilder()


@pytest.fixture(scope="session")
def write_arcface():
    def write(path, takes_bytes=False):
        """An IResNet as insightface exports it, but narrow, and with one block in each stage."""
        add = OnnxBuilder()
        x = add("Mul", add("Sub", "image", np.array([127.5])), np.array([1 / 128])) if takes_bytes else "image"
        x = add.prelu(add.conv(x, 3, 8), 8)
        for before, width in ((8, 8), (8, 12), (12, 16), (16, 24)):
            inner = add.prelu(add.conv(add.norm(x, before), before, width), width)
            x = add("Add", add.conv(inner, width, width, stride=2), add.conv(x, before, width, size=1, stride=2))
        x = add("Gemm", add("Flatten", add.norm(x, 24)), add.normal(512, 24 * 49), add.normal(512), transB=1)
        return add.save(path, ["batch", 3, 112, 112], {add.norm(x, 512): [1, 512]})

    return write


@pytest.fixture(scope="session")
def write_scrfd():
    def write(path):
        """SCRFD's input and nine outputs. It sees a face in each red cell of the finest grid."""
        add, outputs = OnnxBuilder(), {}
        redness = np.zeros((2, 3, 1, 1))
        redness[0, :, 0, 0] = 10, 0, -10
        eyes_nose_mouth = [-2, -1, 2, -1, 0, 0, -1, 2, 1, 2]
        for width, constant in ((1, [-15]), (4, [4, 5, 4, 5]), (10, eyes_nose_mouth)):
            for stride in (8, 16, 32):
                cells = add("AveragePool", "image", kernel_shape=[stride] * 2, strides=[stride] * 2)
                weight = redness if (width, stride) == (1, 8) else np.zeros((2 * width, 3, 1, 1))
                x = add("Transpose", add("Conv", cells, weight, np.array(constant * 2, float)), perm=[2, 3, 0, 1])
                x = add("Reshape", x, np.array([-1, width]))
                outputs[add("Sigmoid", x) if width == 1 else x] = [2 * (640 // stride) ** 2, width]
        return add.save(path, [1, 3, "?", "?"], outputs)

    return write


@pytest.fixture(scope="session")
def ffhq_tensors(random_generator):
    return random_generator(FFHQ_WIDTHS, mapping_layers=8, w_dim=512)


@pytest.fixture(scope="session")
def research_folder(tmp_path_factory, random_generator, write_arcface, write_scrfd):
    """What `ostec models fetch` leaves, with fewer channels in the generator."""
    from face_alignment.models import FAN

    folder = tmp_path_factory.mktemp("research")
    write_nvidia(folder / "ffhq.pkl", random_generator([64, 64, 32, 32, 16, 8, 8, 4, 4], mapping_layers=8, w_dim=512))
    write_arcface(folder / "w600k_r50.onnx")
    write_scrfd(folder / "det_10g.onnx")
    torch.manual_seed(0)
    torch.save(FAN(4).state_dict(), folder / FAN_FILE)
    return folder
