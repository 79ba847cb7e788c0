import os
import pickle
import pickletools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from ostec.errors import OstecError
from ostec.networks.research.checkpoints import read_generator
from ostec.networks.stylegan import CLAMP
from ostec.networks.weights import write_weights

NAMES = {"nvidia": "g.pkl", "tensorflow": "g.pkl", "rosinality": "g.pt"}


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("kind", NAMES)
def test_each_format_gives_back_the_1024_px_generator(writers, ffhq_tensors, tmp_path, kind):
    module = writers[kind](tmp_path / NAMES[kind], ffhq_tensors)
    assert_close(read_generator(tmp_path / NAMES[kind]), ffhq_tensors)
    if kind == "nvidia":  # the counts of NVIDIA's own
        assert (len(module.state_dict()), sum(p.numel() for p in module.parameters())) == (182, 30_370_060)
    (tmp_path / NAMES[kind]).unlink()


def test_the_fixture_names_the_globals_of_the_real_file_in_either_numpy(writers, random_generator, tmp_path):
    path, tensors = tmp_path / "g.pkl", random_generator()
    writers["nvidia"](path, tensors)
    path.write_bytes(path.read_bytes().replace(b"numpy._core.", b"numpy.core."))
    assert {name for code, name, _ in pickletools.genops(path.read_bytes()) if code.name == "GLOBAL"} == {
        "torch_utils.persistence _reconstruct_persistent_obj",
        "torch.storage _load_from_bytes",
        "torch._utils _rebuild_tensor_v2",
        "torch._utils _rebuild_parameter",
        "dnnlib.util EasyDict",
        "collections OrderedDict",
        "builtins set",
        "numpy.core.multiarray scalar",
        "numpy dtype",
    }
    assert_close(read_generator(path), tensors)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("nvidia", {"clamp": 256, "rate": 0.1}), ("tensorflow", {"conv_clamp": 256, "mapping_lrmul": 0.1})],
)
def test_clamp_and_mapping_rate_are_read(writers, random_generator, tmp_path, kind, options):
    tensors = random_generator()
    writers[kind](tmp_path / "g.pkl", tensors, **options)
    read = read_generator(tmp_path / "g.pkl")
    assert read[CLAMP] == 256
    assert_close(read["mapping.fc1.weight"], 10 * tensors["mapping.fc1.weight"])


def test_a_view_into_a_larger_storage_is_read_by_its_strides(writers, random_generator, tmp_path):
    tensors = random_generator()
    tensors["mapping.fc0.weight"] = torch.randn(40, 50)[3:35, 10:42].T
    writers["nvidia"](tmp_path / "g.pkl", tensors)
    assert_close(read_generator(tmp_path / "g.pkl"), tensors)


def test_an_early_rosinality_checkpoint_gets_a_mean_and_fixed_noise(writers, random_generator, tmp_path):
    tensors = random_generator()
    writers["rosinality"](tmp_path / "g.pt", tensors, early_checkpoint=True)
    read = read_generator(tmp_path / "g.pt")
    assert_close(read["mapping.w_avg"], tensors["mapping.w_avg"], atol=0.15, rtol=0)
    assert_close(read, read_generator(tmp_path / "g.pt"))
    assert 0.9 < read["synthesis.b32.conv1.noise_const"].std() < 1.1


@pytest.mark.parametrize("where", ["pickle", "storage", "archive"])
def test_any_other_global_is_refused_and_never_called(writers, random_generator, tmp_path, monkeypatch, where):
    path, stranger = tmp_path / ("g.pt" if where == "archive" else "g.pkl"), MakesFolder(tmp_path / "ran")
    if where == "pickle":
        path.write_bytes(pickle.dumps({"G_ema": stranger}))
    elif where == "archive":
        torch.save({"g_ema": stranger}, path)
    else:  # NVIDIA's loader hands each storage's bytes to an unrestricted torch.load
        reduced = torch.storage._load_from_bytes, (pickle.dumps(stranger),)
        monkeypatch.setattr(torch.storage.TypedStorage, "__reduce__", lambda self: reduced)
        writers["nvidia"](path, random_generator())
    with pytest.raises(OstecError, match=r"names \w+\.mkdir|other than tensors"):
        read_generator(path)
    assert not stranger.path.exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.update({"mapping.fc0.weight": torch.zeros(32, 64)}), "mapping.fc0.weight does not fit"),
        (lambda t: t.pop("synthesis.b8.torgb.weight"), "b8.torgb.weight does not fit"),
        (lambda t: t["synthesis.b8.conv1.bias"].fill_(np.nan), "not finite"),
        (lambda t: t.update({"mapping.fc0.weight": torch.zeros(1).expand(10**5, 10**5)}), "larger than its data"),
        (lambda t: [t.pop(name) for name in list(t) if ".b4." in name], "not a StyleGAN2 generator"),
    ],
)
def test_other_architectures_are_refused(writers, random_generator, tmp_path, change, cause):
    change(tensors := random_generator())
    writers["nvidia"](tmp_path / "g.pkl", tensors)
    with pytest.raises(OstecError, match=cause):
        read_generator(tmp_path / "g.pkl")


def test_a_tensorflow_network_with_other_maths_is_refused(writers, random_generator, tmp_path):
    writers["tensorflow"](tmp_path / "g.pkl", random_generator(), architecture="resnet")
    with pytest.raises(OstecError, match="architecture is not skip"):
        read_generator(tmp_path / "g.pkl")


def test_safetensors_of_something_else_are_refused(tmp_path):
    write_weights(tmp_path / "g.safetensors", {"fc.weight": torch.zeros(2, 2)})
    with pytest.raises(OstecError, match="not a StyleGAN2 generator"):
        read_generator(tmp_path / "g.safetensors")


@pytest.mark.parametrize("kind", NAMES)
def test_a_file_cut_anywhere_gives_a_clear_error(writers, random_generator, tmp_path, kind):
    writers[kind](path := tmp_path / NAMES[kind], random_generator(widths=(8, 8)))
    whole = path.read_bytes()

    @settings(max_examples=30, derandomize=True, deadline=None)
    @given(st.integers(0, len(whole) - 30))
    def check(length):
        path.write_bytes(whole[:length])
        with pytest.raises(OstecError, match="cannot be used"):
            read_generator(path)

    check()
