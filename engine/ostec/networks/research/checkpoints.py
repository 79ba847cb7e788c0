"""Read a StyleGAN2 generator from NVIDIA's PyTorch or TensorFlow pickle, rosinality's file, or safetensors."""

import argparse
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..stylegan import CLAMP, MAPPING_RATE, Generator, architecture, layout
from ..weights import bad_model, read_weights
from . import pickles

MOST_BLOCKS, MOST_MAPPING_LAYERS = 10, 16  # 2048 px
TENSORFLOW_DEFAULTS = {
    "architecture": "skip",
    "nonlinearity": "lrelu",
    "mapping_nonlinearity": "lrelu",
    "resample_kernel": [1, 3, 3, 1],
}
Tensors = dict[str, Tensor]


class Layer(NamedTuple):
    """One synthesis layer, as each format names it."""

    name: str
    tensorflow: str
    rosinality: str
    side: int
    noise: int | None  # the number of its noise map; RGB layers have none


def layers() -> Iterator[Layer]:
    yield Layer("synthesis.b4.conv1", "4x4/Conv", "conv1", 4, 0)
    yield Layer("synthesis.b4.torgb", "4x4/ToRGB", "to_rgb1", 4, None)
    for i in range(MOST_BLOCKS - 1):
        side = 8 << i
        yield Layer(f"synthesis.b{side}.conv0", f"{side}x{side}/Conv0_up", f"convs.{2 * i}", side, 2 * i + 1)
        yield Layer(f"synthesis.b{side}.conv1", f"{side}x{side}/Conv1", f"convs.{2 * i + 1}", side, 2 * i + 2)
        yield Layer(f"synthesis.b{side}.torgb", f"{side}x{side}/ToRGB", f"to_rgbs.{i}", side, None)


def read_generator(path: Path) -> Tensors:
    """The tensors that `Generator` takes. The format is told by the extension."""
    try:
        if path.suffix == ".safetensors":
            tensors = read_weights(path)
        elif path.suffix == ".pkl":
            with path.open("rb") as file:
                content = pickles.load(file)
            tensors = from_tensorflow(content[2]) if isinstance(content, tuple) else from_nvidia(content["G_ema"])
        elif path.suffix == ".pt":
            with torch.serialization.safe_globals([argparse.Namespace]):
                tensors = from_rosinality(read_torch_file(path))
        else:
            raise ValueError("its name does not end in .pkl, .pt or .safetensors")
        return checked(tensors)
    except (KeyError, IndexError, AttributeError, TypeError) as error:
        raise bad_model(path, f"it is not a StyleGAN2 generator ({type(error).__name__}: {error})") from error
    except (OSError, EOFError, pickle.UnpicklingError, ValueError, RuntimeError, OverflowError) as error:
        raise bad_model(path, error) from error


def read_torch_file(path: Path) -> Any:
    try:
        return torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, ValueError) as error:
        # PyTorch's own message advises loading it without the restriction.
        raise bad_model(path, "it is damaged, or holds something other than tensors") from error


def checked(tensors: Tensors) -> Tensors:
    expected = layout(*architecture(tensors), w_dim=len(tensors["mapping.w_avg"]))
    if CLAMP in tensors:
        expected[CLAMP] = ()
    tensors = {name: tensor for name, tensor in tensors.items() if not name.endswith("resample_filter")}
    for name in sorted(expected.keys() | tensors.keys()):
        if name not in tensors or tensors[name].shape != expected.get(name):
            raise ValueError(f"its {name} does not fit an unconditional RGB StyleGAN2 with skip connections")
        if not tensors[name].isfinite().all():
            raise ValueError(f"its {name} is not finite")
    return tensors


def mapping_layer(index: int, weight: Tensor, bias: Tensor, rate: float = MAPPING_RATE) -> Tensors:
    gain = rate / MAPPING_RATE
    return {f"mapping.fc{index}.weight": weight * gain, f"mapping.fc{index}.bias": bias * gain}


def from_nvidia(root: pickles.Record) -> Tensors:
    def state(name: str) -> dict[str, Any]:
        """The attributes of the module with this dotted name, or none."""
        module = root
        for part in name.split("."):
            if (child := module.arguments[0]["state"]["_modules"].get(part)) is None:
                return {}
            module = child
        return module.arguments[0]["state"]

    def own(name: str) -> Tensors:
        stored = {**state(name).get("_parameters", {}), **state(name).get("_buffers", {})}
        return {f"{name}.{key}": pickles.tensor(value) for key, value in stored.items() if value is not None}

    tensors = own("mapping") | own("synthesis.b4")
    for index in range(MOST_MAPPING_LAYERS):
        if layer := own(name := f"mapping.fc{index}"):
            tensors |= mapping_layer(index, layer[f"{name}.weight"], layer[f"{name}.bias"], state(name)["bias_gain"])
    for name, *_ in layers():
        tensors |= own(name) | own(f"{name}.affine")
    if clamp := state("synthesis.b4.conv1")["conv_clamp"]:
        tensors[CLAMP] = torch.tensor(float(clamp))
    return tensors


def from_tensorflow(root: pickles.Record) -> Tensors:
    networks = [root, root.state["components"]["mapping"], root.state["components"]["synthesis"]]
    stored = {name: value for network in networks for name, value in network.state["variables"]}
    options = root.state["static_kwargs"]
    for name, default in TENSORFLOW_DEFAULTS.items():
        if options.get(name, default) not in (default, tuple(default)):
            raise ValueError(f"its {name} is not {default}")

    def get(name: str) -> Tensor:
        return pickles.tensor(stored[name])

    tensors = {"mapping.w_avg": get("dlatent_avg"), "synthesis.b4.const": get("4x4/Const/const")[0]}
    for index in range(MOST_MAPPING_LAYERS):
        if f"Dense{index}/weight" in stored:
            rate = options.get("mapping_lrmul", MAPPING_RATE)
            tensors |= mapping_layer(index, get(f"Dense{index}/weight").T, get(f"Dense{index}/bias"), rate)
    for name, source, _, _, noise in layers():
        if f"{source}/weight" in stored:
            weight = get(f"{source}/weight").permute(3, 2, 0, 1)
            tensors[f"{name}.weight"] = weight.flip(2, 3) if source.endswith("_up") else weight
            tensors[f"{name}.bias"] = get(f"{source}/bias")
            tensors[f"{name}.affine.weight"] = get(f"{source}/mod_weight").T
            tensors[f"{name}.affine.bias"] = get(f"{source}/mod_bias") + 1
            if noise is not None:
                tensors[f"{name}.noise_const"] = get(f"noise{noise}")[0, 0]
                tensors[f"{name}.noise_strength"] = get(f"{source}/noise_strength")
    if clamp := options.get("conv_clamp"):
        tensors[CLAMP] = torch.tensor(float(clamp))
    return tensors


def from_rosinality(content: Mapping[str, Any]) -> Tensors:
    stored, random = content["g_ema"], torch.Generator().manual_seed(0)
    const = stored["input.input"][0]
    tensors = {"mapping.w_avg": torch.zeros_like(stored["style.1.bias"]), "synthesis.b4.const": const}
    for index in range(MOST_MAPPING_LAYERS):
        if f"style.{index + 1}.weight" in stored:
            tensors |= mapping_layer(index, stored[f"style.{index + 1}.weight"], stored[f"style.{index + 1}.bias"])
    for name, _, source, side, noise in layers():
        if f"{source}.conv.weight" in stored:
            tensors[f"{name}.weight"] = stored[f"{source}.conv.weight"][0]
            tensors[f"{name}.bias"] = stored[f"{source}.bias" if noise is None else f"{source}.activate.bias"].flatten()
            tensors[f"{name}.affine.weight"] = stored[f"{source}.conv.modulation.weight"]
            tensors[f"{name}.affine.bias"] = stored[f"{source}.conv.modulation.bias"]
            if noise is not None:  # early conversions hold no noise maps
                drawn = torch.randn(1, 1, side, side, generator=random)
                tensors[f"{name}.noise_const"] = stored.get(f"noises.noise_{noise}", drawn)[0, 0]
                tensors[f"{name}.noise_strength"] = stored[f"{source}.noise.weight"][0]
    mean = content.get("latent_avg")  # training checkpoints have none
    tensors["mapping.w_avg"] = Generator(checked(tensors)).mean_latent() if mean is None else mean
    return {name: tensor.detach().float() for name, tensor in tensors.items()}
