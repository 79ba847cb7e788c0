"""One portrait in, a rigged head with a complete texture out.

>>> import ostec
>>> ostec.complete("portrait.jpg", ostec.Settings(quality="draft")).save("heads")  # doctest: +SKIP

Importing this loads only the standard library; the engine follows on first use.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import Cancelled, OstecError
from .settings import Settings
from .version import VERSION

if TYPE_CHECKING:
    from .api import Result, Source, complete, fit, match, read_result, release, sample

__all__ = [
    "Cancelled",
    "OstecError",
    "Result",
    "Settings",
    "Source",
    "complete",
    "fit",
    "match",
    "read_result",
    "release",
    "sample",
]
__version__ = VERSION

# By default OpenMP's threads spin at each barrier, and beside a busy program they spend their time slices waiting for
# a thread that is not running. OpenMP reads this when PyTorch loads, and every interface imports this file first.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    # A short spin spans the gap between two operations, and saves waking the threads for each. Only libgomp reads it.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(".api", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
