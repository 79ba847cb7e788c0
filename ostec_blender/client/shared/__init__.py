"""The engine's standard-library modules, loaded from the engine's own files so that there is one copy of each."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING

ADDON = Path(__file__).absolute().parents[2]
# The zip has the engine inside the add-on; the checkout has it alongside.
PROJECT = ADDON if (ADDON / "engine").is_dir() else ADDON.resolve().parent
ENGINE = PROJECT / "engine" / "ostec"
PYPROJECT = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))
VERSION = PYPROJECT["project"]["version"]

if TYPE_CHECKING:
    from ostec import errors, protocol, serving, settings
else:
    __path__ = [str(ENGINE)]  # Blender frowns on changes to sys.path
    from . import errors, protocol, serving, settings

__all__ = ["ADDON", "ENGINE", "PROJECT", "PYPROJECT", "VERSION", "errors", "protocol", "serving", "settings"]
