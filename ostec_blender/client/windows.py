"""What the engine's environment needs on Windows: paths within MAX_PATH, and the C++ runtime."""

import os
import shutil
import sys
from pathlib import Path, PurePath

from .shared import errors

MAX_PATH_LENGTH = 259  # MAX_PATH less the terminator
# The longest path in the Windows wheels that Install takes. tests/client/record_wheel_paths.py lists them.
MAX_WHEEL_PATH_LENGTH = 119
LONG_PATH_SIGNS = ("[WinError 206]", "Windows Long Path support")  # in pip's output
PATH_TOO_LONG = errors.OstecError(
    "path_too_long",
    "The engine's files would have paths longer than the 260 characters that Windows allows.",
    "Enable long paths in Windows, or set BLENDER_USER_EXTENSIONS to a short path and install the add-on again.",
)


def check_path_lengths(environment: PurePath) -> None:
    """Refuse before any download if the wheels cannot be unpacked into `environment`."""
    length = len(str(environment / "Lib" / "site-packages")) + 1 + MAX_WHEEL_PATH_LENGTH
    if length > MAX_PATH_LENGTH and not has_long_paths():
        raise PATH_TOO_LONG


def has_long_paths() -> bool:
    if sys.platform == "win32":
        import winreg

        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"SYSTEM\CurrentControlSet\Control\FileSystem") as key:
                return bool(winreg.QueryValueEx(key, "LongPathsEnabled")[0])
        except OSError:
            pass
    return False


def provide_cpp_runtime(environment: Path) -> None:
    """Copy Blender's C++ runtime to where PyTorch looks for DLLs, unless Windows has one, which it would shadow."""
    target = environment / "Library" / "bin"
    has_system_runtime = Path(os.environ["SYSTEMROOT"], "System32", "msvcp140.dll").exists()
    for library in Path(sys.base_prefix).parent.parent.glob("blender.crt/*140*.dll"):
        if has_system_runtime:
            (target / library.name).unlink(missing_ok=True)
        else:
            target.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(library, target / library.name)
