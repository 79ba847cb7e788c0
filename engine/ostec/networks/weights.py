"""Weight files: safetensors, which cannot run code, in 16 or 8 bits."""

import hashlib
import os
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..errors import OstecError

SCALE = ":scale"  # ends the name of an 8-bit tensor's step sizes, one for each output row
SMALLEST_EIGHT_BIT = 16384  # smaller tensors weigh little, and first layers suffer most from rounding


class SkipInitialization(TorchFunctionMode):
    """A context in which layers draw no random weights, for a network whose weights are about to be loaded."""

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        return None if function is torch.nn.init.kaiming_uniform_ else function(*args, **kwargs or {})


def bad_model(path: Path, why: object) -> OstecError:
    reason = " ".join(str(why).split())[:200].rstrip(".")
    return OstecError("bad_model", f"The model {path} cannot be used: {reason}.", "Name another file, or get it again.")


def read_weights(path: Path) -> dict[str, Tensor]:
    """Every tensor of a file from `write_weights`, or of any safetensors file, as float32 on the CPU."""
    try:
        stored = load_file(path)
    except (OSError, SafetensorError) as error:
        raise bad_model(path, error) from error
    return {
        name: tensor.float() * stored[name + SCALE] if name + SCALE in stored else tensor.float()
        for name, tensor in stored.items()
        if not name.endswith(SCALE)
    }


def read_metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "pt") as file:
        return file.metadata() or {}


def write_weights(
    path: Path, tensors: Mapping[str, Tensor], eight_bit: bool = False, metadata: dict[str, str] | None = None
) -> None:
    """Store as float16, or with `eight_bit` the large tensors as int8."""
    stored = {}
    for name, tensor in tensors.items():
        tensor = tensor.detach().float().cpu().contiguous()
        if eight_bit and tensor.ndim > 1 and tensor.numel() >= SMALLEST_EIGHT_BIT:
            step = tensor.abs().amax(tuple(range(1, tensor.ndim)), keepdim=True).clamp(min=1e-12) / 127
            stored[name], stored[name + SCALE] = (tensor / step).round().to(torch.int8), step
        else:
            stored[name] = tensor.half()
    replace_file(path, save(stored, metadata))


def replace_file(path: Path, data: bytes) -> None:
    """Leave either the old content or the new, however the program ends."""
    partial = Path(f"{path}.part")
    with partial.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def file_sha256(path: Path) -> str:
    try:
        return _sha256(path, path.stat().st_mtime_ns)
    except OSError as error:
        raise bad_model(path, error.strerror) from error


@cache
def _sha256(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
