"""A long-lived child process that is given one job at a time, and is started again when it has gone."""

import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .job import Job
from .process import Process
from .shared import errors, protocol


class Session:
    def __init__(self, python: protocol.File, arguments: Sequence[str], patience: float) -> None:
        self.interpreter, self.patience = python, patience
        self._arguments = arguments
        self._numbers = itertools.count(1)
        self._job: Job | None = None
        self._processes: list[Process] = []  # the last one serves; any before it are dying
        self._folders: list[Path] = []
        weakref.finalize(self, _clear, self._processes, self._folders)

    @property
    def pid(self) -> int | None:
        return self._processes[-1].pid if self._processes and self._processes[-1].alive else None

    def scratch(self) -> Path:
        """A new private folder, which lasts until `close` unless the caller removes it sooner."""
        self._folders.append(Path(tempfile.mkdtemp(prefix="ostec-")))
        return self._folders[-1]

    def submit(self, kind: str, **arguments: Any) -> Job:
        if self._job and self._job.running:
            raise errors.OstecError("busy", "The engine is busy with another job.", "Wait for it, or cancel it.")
        number = next(self._numbers)
        request = protocol.encode(kind=kind, directory=os.getcwd(), arguments=arguments)
        self._job = Job(number, lambda: self._hand_over(number, request), self.patience)
        return self._job

    def close(self) -> None:
        """Cancel the job, stop the process and remove the folders. A later job starts afresh."""
        if self._job and self._job.running:
            self._job.cancel()
            self._processes[-1].kill()
            while self._job.running:
                self._job.poll()
        _clear(self._processes, self._folders)

    def _hand_over(self, number: int, request: bytes) -> Process:
        try:
            # Systems clear old temporary folders, also from under a Blender that has been open for days.
            if self.pid is None or not self._processes[-1].log.exists():
                for process in self._processes:
                    process.kill()
                self._processes[:] = [process for process in self._processes if not process.reap()]
                self._processes.append(Process(self.interpreter, self._arguments, self.scratch()))
            process = self._processes[-1]
            file = process.folder / "request.json"
            file.write_bytes(request)
        except OSError as error:
            cause = f"The temporary folder cannot be written: {error.strerror}."
            raise errors.OstecError("cannot_write", cause, "Free some space on its disk.") from error
        process.send(command="run", job=number, file=file)
        return process


def _clear(processes: list[Process], folders: list[Path]) -> None:
    while processes:
        process = processes.pop()
        process.kill()
        process.reap(1.0)
    while folders:
        shutil.rmtree(folders.pop(), ignore_errors=True)
