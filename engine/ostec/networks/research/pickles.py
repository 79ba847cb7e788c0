"""Read NVIDIA's pickles without running anything that they name.

Their own loaders execute source text stored in the file. Here each global that such a file may name, NumPy's and
PyTorch's included, becomes a `Record` that only keeps its arguments, and any other global is refused.
"""

import io
import math
import pickle
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

ALLOWED = {
    "builtins.set",
    "collections.OrderedDict",
    "dnnlib.tflib.network.Network",
    "dnnlib.util.EasyDict",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    "torch.FloatStorage",
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_tensor_v2",
    "torch.storage._load_from_bytes",
    "torch_utils.persistence._reconstruct_persistent_obj",
}


class Record(dict):
    """What a pickle passed to a global. It is a dict because some of them are filled like one."""

    kind = ""  # the global's own name
    arguments: tuple = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if f"{module}.{name}" not in ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which no StyleGAN2 file needs")
        return type(name, (Record,), {"kind": name})

    def persistent_load(self, identifier: Any) -> Any:
        return identifier


def load(file: BinaryIO) -> Any:
    return Reader(file).load()


def tensor(record: Record) -> Tensor:
    """The float32 values of a pickled tensor, parameter, NumPy array or NumPy scalar."""
    match record.kind:
        case "_rebuild_parameter":
            return tensor(record.arguments[0])
        case "_rebuild_tensor_v2":
            storage, offset, shape, strides = record.arguments[:4]
            values = storage_values(storage.arguments[0])
            if math.prod(shape) > len(values):
                raise ValueError("a tensor is larger than its data")
            return values.as_strided(shape, strides, offset).contiguous()
        case "_reconstruct":
            _, shape, dtype, fortran, data = record.state
            return torch.tensor(numpy_values(dtype, data).reshape(shape, order="F" if fortran else "C")).float()
        case "scalar":
            return torch.tensor(numpy_values(*record.arguments).item(), dtype=torch.float32)
    raise ValueError("a weight is not an array")


def numpy_values(dtype: Record, data: bytes) -> np.ndarray:
    if dtype.arguments[0] not in ("f2", "f4", "f8") or dtype.state[1] != "<":
        raise ValueError("an array does not hold little-endian floats")
    return np.frombuffer(data, "<" + dtype.arguments[0])


def storage_values(blob: bytes) -> Tensor:
    """A storage is five pickles, of which the fourth names its type, then an 8-byte count, then the values."""
    stream = io.BytesIO(blob)
    for _ in range(5):
        load(stream)  # refuses every type but FloatStorage
    return torch.tensor(np.frombuffer(blob, "<f4", offset=stream.tell() + 8))
