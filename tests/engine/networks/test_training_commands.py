"""The command lines of the `python -m ostec.training.*` modules."""

import runpy
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from ostec.head.face_parts import FACE_PARTS_DIRECTORY, INDEX_FILE
from ostec.networks import vgg
from ostec.networks.embedded import view_latents
from ostec.networks.weights import read_weights, write_weights

pytestmark = pytest.mark.filterwarnings("ignore:.*found in sys.modules:RuntimeWarning")

# Each module's arguments. "absent" is an input that does not exist.
ARGUMENTS = {
    "albedo.pack": ["records.npz", "absent"],
    "convert_dlib": ["absent"],
    "convert_tflite": ["absent"],
    "convert_vgg": ["absent"],
    "illuminant": ["absent", "work", "illuminant.safetensors"],
    "landmarks.mesh_map": ["absent"],
    "lips": ["absent", "lips.safetensors"],
    "pack_face_parts": ["absent", "absent"],
    "pack_head_model": ["absent"],
    "shape_prior": ["absent", "."],
    "texture_set": ["absent", ".", "work"],
    "view_latents": ["absent"],
}


@pytest.fixture
def run_module(monkeypatch, tmp_path):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_module(f"ostec.training.{name}", run_name="__main__")

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize("name", ARGUMENTS)
def test_missing_input_is_a_usage_error(run_module, name, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_module(name, *ARGUMENTS[name])
    assert "absent does not exist" in capsys.readouterr().err


def test_missing_output_directory_is_refused_before_training(run_module, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_module("lips", ".", "absent/lips.safetensors")
    assert "the directory absent does not exist" in capsys.readouterr().err


def test_failure_exits_with_its_cause(run_module):
    with pytest.raises(SystemExit, match="holds no London photos"):
        run_module("texture_set", ".", ".", "work")


def test_pack_face_parts_reproduces_the_embedded_files(run_module, shared, tmp_path):
    run_module("pack_face_parts", shared / "face_parts/iris.webp", shared / "face_parts/sclera.webp", "-o", "parts")
    np.testing.assert_equal(dict(np.load(tmp_path / "parts" / INDEX_FILE.name)), dict(np.load(INDEX_FILE)))
    for name in ("eyelashes.png", "iris.png", "sclera.png"):
        np.testing.assert_array_equal(Image.open(tmp_path / "parts" / name), Image.open(FACE_PARTS_DIRECTORY / name))


def test_convert_vgg_keeps_only_the_embedded_layers(run_module, tmp_path):
    embedded = read_weights(vgg.FILE)
    write_weights(tmp_path / "model.safetensors", embedded | {"features.17.bias": torch.ones(512)})
    run_module("convert_vgg", "model.safetensors", "-o", "cut.safetensors")
    assert_close(read_weights(tmp_path / "cut.safetensors"), embedded, atol=0, rtol=0)


def test_view_latents_are_nearest_to_the_embedded_ones_of_their_yaws(run_module, shared, tmp_path):
    np.savez(tmp_path / "set.npz", **dict(np.load(shared / "generator/training_set.npz")) | {"real": 30})
    run_module("view_latents", "set.npz", "-o", "latents.safetensors")
    latents, embedded = read_weights(tmp_path / "latents.safetensors"), view_latents()
    for yaw, expected in embedded.items():
        assert min(latents, key=lambda name: (latents[name] - expected).norm()) == str(yaw)
