"""The engine's own environment in the user's folder: whether it is ready, and the jobs that make it so."""

import hashlib
import json
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any, Literal

from .job import Job
from .session import Session
from .shared import ADDON, ENGINE, PYPROJECT, VERSION, protocol

PATIENCE = 1200.0  # seconds; pip says nothing while it unpacks PyTorch
# The add-on's folder may have any name, and its parent must not be left where other imports would look.
LAUNCH = (
    "import importlib, sys; sys.path.append(sys.argv[1]); importlib.import_module(sys.argv[2]); sys.path.pop();"
    "importlib.import_module(sys.argv[2] + '.client.installing').main(sys.argv[3])"
)


@cache
def fingerprint() -> str:
    """Changes with the engine's files. Of a model it reads only the end, so that the panel never waits."""
    digest = hashlib.sha256(json.dumps(PYPROJECT).encode())
    for path in sorted(ENGINE.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            with path.open("rb") as file:
                start = file.seek(max(path.stat().st_size - 65536, 0))
                digest.update(f"{path.relative_to(ENGINE).as_posix()} {start}".encode() + file.read())
    return digest.hexdigest()


class Home:
    """The installer's files in the user's folder."""

    def __init__(self, folder: protocol.File) -> None:
        self.folder = Path(folder).absolute()
        self.environment = self.folder / "env"  # short, as PyTorch's paths come near Windows' limit
        self.python = self.environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
        self.downloads = self.folder / "env-downloads"
        self.record = self.folder / "env.json"

    def read(self) -> dict[str, Any]:
        try:
            return json.loads(self.record.read_bytes())
        except (OSError, ValueError):
            return {}

    def update(self, **changes: Any) -> None:
        draft = self.record.with_suffix(".new")
        draft.write_text(json.dumps({**self.read(), "format": 1, **changes}, indent=1))
        os.replace(draft, self.record)


class Installer(Session):
    def __init__(self, folder: protocol.File) -> None:
        super().__init__(sys.executable, ("-c", LAUNCH, str(ADDON.parent), ADDON.name), PATIENCE)
        self.home = Home(folder)

    @property
    def python(self) -> Path:
        return self.home.python

    def status(self, named: str = "") -> Literal["missing", "stale", "ready"]:
        """Of the installed engine, or of an interpreter that the user has named."""
        record = self.home.read()
        if named:
            checked, wanted, needs = record.get("checked", {}).get(named), VERSION, [named]
        else:
            # An environment is a link to the Python that made it, which an update of Blender may have removed.
            checked, wanted, needs = record.get("ready"), fingerprint(), [str(self.python), record.get("base", "")]
        if not checked or not all(map(os.path.isfile, needs)):
            return "missing"
        return "ready" if checked == wanted else "stale"

    def install(self, online: bool) -> Job:
        """Do the steps that are still to do, then the self-check. The result has a "summary"."""
        return self.submit("install", folder=self.home.folder, online=online)

    def check(self, named: str) -> Job:
        return self.submit("check", folder=self.home.folder, python=named)
