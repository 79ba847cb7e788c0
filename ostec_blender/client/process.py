"""One child process that speaks the protocol: commands on its stdin, events in a file, all else in a log."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .shared import VERSION, errors, protocol, serving

# -E: Blender's PYTHONHOME and PYTHONPATH are not the child's. -P: nothing is imported from the current folder.
FLAGS = ("-E", "-P", "-u", "-X", "utf8", "-X", "faulthandler")
READ_BYTES = 1 << 16  # bounds the work of one poll
LINE_BYTES = 1 << 24
REINSTALL = "Press Install, or name a Python 3.11 or later that has this version of ostec."


def child_environment() -> dict[str, str]:
    """Ours, less the folder of Blender's own libraries, which its Linux launcher puts ahead of PyTorch's."""
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONHOME", "PYTHONPATH")}
    blender = os.path.realpath(Path(sys.prefix, "..", "..", "lib"))
    folders = environment.pop("LD_LIBRARY_PATH", "").split(os.pathsep)
    if kept := [folder for folder in folders if folder and os.path.realpath(folder) != blender]:
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(kept)
    return environment


def cannot_start(python: protocol.File, error: OSError) -> errors.OstecError:
    cause = f"The engine's Python, {python}, cannot be started: {error.strerror}."
    return errors.OstecError("no_engine", cause, REINSTALL)


class Process:
    def __init__(self, python: protocol.File, arguments: Sequence[str], folder: Path) -> None:
        self.folder, self.log = folder, folder / "log.txt"
        self._events = folder / "events.jsonl"
        self._events.touch()
        self._offset, self._unfinished = 0, b""
        self._killed = self._greeted = False
        with self.log.open("wb") as log:
            try:
                self._child = subprocess.Popen(
                    [python, *FLAGS, *arguments, self._events],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=child_environment(),
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
            except OSError as error:
                raise cannot_start(python, error) from error

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def alive(self) -> bool:
        return self._child.poll() is None and not self._killed

    def send(self, **command: Any) -> None:
        """Commands are a few hundred bytes, two to a job at most, so the pipe never fills."""
        assert self._child.stdin
        with contextlib.suppress(OSError):  # the next read reports a child that has died
            self._child.stdin.write(protocol.encode(**command))

    def read(self) -> list[dict[str, Any]]:
        """The events since the last call. Raises OstecError once the child has died or spoken nonsense."""
        died = not self.alive  # asked first, so that its last words are not missed
        with self._events.open("rb") as file:
            file.seek(self._offset)
            fresh = file.read(READ_BYTES)
        if died and not fresh:
            raise self._cause_of_death()
        self._offset += len(fresh)
        *lines, self._unfinished = (self._unfinished + fresh).split(b"\n")
        if len(self._unfinished) > LINE_BYTES:
            raise ValueError("an endless line")
        events = [json.loads(line) for line in lines]
        if events and not self._greeted:
            hello, self._greeted = events.pop(0), True
            if (hello["protocol"], hello["version"]) != (protocol.VERSION, VERSION):
                cause = f"The engine is version {hello['version']}, and the add-on is {VERSION}."
                raise errors.OstecError("stale_engine", cause, REINSTALL)
        return events

    def kill(self) -> None:
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                serving.kill_tree(self.pid)
        self._killed = True
        assert self._child.stdin
        self._child.stdin.close()

    def reap(self, seconds: float = 0.0) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(seconds)
        return self._child.returncode is not None

    def _cause_of_death(self) -> errors.OstecError:
        status = self._child.returncode
        if shutil.disk_usage(self.folder).free < READ_BYTES:
            return errors.OstecError("disk_full", f"The disk that holds {self.folder} is full.", "Free some space.")
        if sys.platform != "win32" and status == -signal.SIGKILL:
            cause = "The engine was killed, which usually means that memory ran out."
            return errors.OstecError("engine_died", cause, "Close other programs, or choose a smaller texture size.")
        if self._greeted:
            cause = f"The engine stopped with status {status}."
            return errors.OstecError("engine_died", cause, f"Try again. If it happens again, see {self.log}.")
        with self.log.open("rb") as log:
            log.seek(max(self.log.stat().st_size - 300, 0))
            last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return errors.OstecError("no_engine", f"The engine did not start: {last_words or status}.", REINSTALL)
