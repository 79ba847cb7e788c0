"""Where the networks run, and in what precision."""

import re
from functools import cache

import torch
from torch.nn import functional

from ..errors import OstecError

ROCM_BFLOAT16_ARCHITECTURES = ("gfx908", "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12")  # prefixes: CDNA, RDNA 3 and 4


def choose_device(setting: str) -> torch.device:
    """`setting` is "auto", "cpu", "cuda" or "mps". "auto" never gives MPS, on which the engine is untested."""
    if setting == "cpu":
        return torch.device("cpu")
    if setting == "auto":
        return torch.device("cpu" if find_device_problem("cuda") else "cuda")
    if problem := find_device_problem(setting):
        remedy = "Choose the device auto or cpu, or install a PyTorch build and a driver for your GPU."
        raise OstecError("no_device", problem, remedy)
    return torch.device(setting)


def find_device_problem(device_type: str) -> str | None:
    """Return why the engine cannot run on "cuda" or "mps", as a sentence, or None if it can."""
    if not (torch.cuda if device_type == "cuda" else torch.backends.mps).is_available():
        return f"PyTorch {torch.__version__} finds no {device_type} device on this computer."
    if device_type == "cuda" and not has_gpu_kernels():
        return f"PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name()}."
    if device_type == "mps" and not has_correct_gradients("mps"):
        return f"PyTorch {torch.__version__} computes wrong gradients on this computer's mps device."
    return None


def has_gpu_kernels() -> bool:
    """Whether this build has code that the GPU runs. `is_available` only counts devices."""
    architectures = torch.cuda.get_arch_list()
    if not architectures:
        return True
    if torch.version.hip:
        return any(name.partition(":")[0] == get_rocm_architecture() or "generic" in name for name in architectures)
    major, minor = torch.cuda.get_device_capability()
    # A binary (sm) runs on later GPUs of its major version, and PTX (compute) on all later GPUs.
    return any(
        int(version) <= 10 * major + minor and (kind == "compute" or int(version) // 10 == major)
        for kind, version in re.findall(r"(sm|compute)_(\d+)", " ".join(architectures))
    )


def get_rocm_architecture(device: torch.device | None = None) -> str:
    return torch.cuda.get_device_properties(device).gcnArchName.partition(":")[0]


@cache
def has_correct_gradients(device_type: str) -> bool:
    """Compare the backward pass of channels-last batch normalization with the CPU's. Some MPS builds corrupt it."""

    def compute_gradient(device: str) -> torch.Tensor:
        values = torch.linspace(-1, 1, 120, device=device).view(2, 3, 4, 5)
        images = values.contiguous(memory_format=torch.channels_last).requires_grad_()
        mean, variance = torch.tensor([[0.1, 0.2, 0.3], [0.5, 1.0, 2.0]], device=device)
        return torch.autograd.grad(functional.batch_norm(images, mean, variance).square().sum(), images)[0].cpu()

    try:
        with torch.inference_mode(False), torch.enable_grad():
            return torch.allclose(compute_gradient(device_type), compute_gradient("cpu"), atol=1e-3)
    except RuntimeError:  # on other versions of macOS the same defect raises
        return False


def autocast(device: torch.device, dtype: torch.dtype | None = None) -> torch.autocast:
    """A context in which float32 networks compute in `dtype`, which is by default the fast one."""
    dtype = dtype or fast_dtype(device)
    return torch.autocast(device.type, torch.bfloat16, dtype != torch.float32, cache_enabled=False)


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it. Emulated it is slower, and float16 loses small gradients."""
    if device.type == "cuda" and torch.version.hip:  # where is_bf16_supported is always true
        native = get_rocm_architecture(device).startswith(ROCM_BFLOAT16_ARCHITECTURES)
    elif device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
