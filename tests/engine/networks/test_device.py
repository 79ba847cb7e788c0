"""GPUs are mocked: these tests cover the choice, and not the kernels."""

from types import SimpleNamespace

import pytest
import torch

from ostec import OstecError
from ostec.networks import device
from ostec.networks.device import choose_device, fast_dtype

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


def mock_gpu(monkeypatch, architectures, capability=(0, 0), rocm_architecture=None):
    answers = {
        "is_available": True,
        "get_arch_list": architectures,
        "get_device_capability": capability,
        "get_device_name": "Mock GPU",
        "get_device_properties": SimpleNamespace(gcnArchName=rocm_architecture),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch.version, "hip", rocm_architecture and "7.0")


@pytest.mark.parametrize(
    ("architectures", "capability", "expected"),
    [
        (CUDA_13, (6, 1), "cpu"),
        (CUDA_13, (7, 0), "cpu"),
        (CUDA_13, (8, 9), "cuda"),
        (["sm_50", "sm_90"], (12, 0), "cpu"),
        (["sm_90", "compute_90"], (12, 0), "cuda"),
    ],
)
def test_auto_takes_a_gpu_only_if_the_build_has_kernels_for_it(monkeypatch, architectures, capability, expected):
    mock_gpu(monkeypatch, architectures, capability)
    assert choose_device("auto").type == expected


def test_a_requested_gpu_without_kernels_is_refused_by_name(monkeypatch):
    mock_gpu(monkeypatch, ["gfx1100"], rocm_architecture="gfx803")
    with pytest.raises(OstecError, match="no kernels for the Mock GPU"):
        choose_device("cuda")


@pytest.mark.parametrize(("name", "expected"), [("gfx1030", torch.float32), ("gfx90a:xnack-", torch.bfloat16)])
def test_rocm_gets_bfloat16_only_where_it_is_native(monkeypatch, name, expected):
    mock_gpu(monkeypatch, ["gfx1030", "gfx90a"], rocm_architecture=name)
    assert fast_dtype(choose_device("auto")) == expected


def test_mps_is_refused_if_its_gradients_are_wrong(monkeypatch):
    assert device.has_correct_gradients("cpu")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(device, "has_correct_gradients", lambda device_type: False)
    with pytest.raises(OstecError, match="wrong gradients"):
        choose_device("mps")
