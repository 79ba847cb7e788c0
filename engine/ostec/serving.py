"""The worker's side of the protocol, for the engine and the installer alike.

Standard library only: the installer runs on Blender's own Python.
"""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from .errors import Cancelled, OstecError
from .protocol import encode

Progress = Callable[[str, int, int], None]

IDLE_SECONDS = 2.0  # a script's next job comes sooner, and finds the models where they were
REPORT_SECONDS = 0.05
UNWIND_SECONDS = 1.0  # for a job to remove its unfinished files once the client has gone


def kill_tree(pid: int) -> None:
    """Stop a process that leads its own session, and all that it started, without waiting."""
    if sys.platform == "win32":
        subprocess.Popen(["taskkill", "/T", "/F", "/PID", str(pid)], creationflags=subprocess.CREATE_NO_WINDOW)
    else:
        os.killpg(pid, signal.SIGKILL)


class Server:
    """Runs one job at a time on the main thread, while another thread listens to the client."""

    def __init__(self, events: BinaryIO) -> None:
        self._events = events
        self._requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._cancelled: set[int] = set()
        self._abandoned = False
        self._working = threading.Lock()

    def perform(self, kind: str, arguments: dict[str, Any], progress: Progress) -> dict[str, Any]:
        raise NotImplementedError

    def explain(self, error: Exception) -> OstecError:
        raise NotImplementedError

    def rest(self) -> None:
        """Called once when no job has followed the last."""

    def serve(self, version: str) -> None:
        # Children must not eat commands, and on Windows a pending read of stdin itself stalls the loading of DLLs.
        commands = os.fdopen(os.dup(0), "rb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        threading.Thread(target=self._listen, args=(commands,), daemon=True).start()
        self._emit(event="hello", version=version)
        while True:
            try:
                request = self._requests.get(timeout=IDLE_SECONDS)
            except queue.Empty:
                self.rest()
                request = self._requests.get()
            with self._working:
                self._emit(job=request["job"], **self._outcome(request["job"], Path(request["file"])))

    def _listen(self, commands: BinaryIO) -> None:
        try:
            for line in commands:
                command = json.loads(line)
                if command["command"] == "cancel":
                    self._cancelled.add(command["job"])
                else:
                    self._requests.put(command)
        finally:
            self._abandoned = True
            self._working.acquire(timeout=UNWIND_SECONDS)
            if sys.platform == "win32" or os.getpgrp() == os.getpid():
                kill_tree(os.getpid())
                time.sleep(UNWIND_SECONDS)
            os._exit(0)

    def _outcome(self, job: int, file: Path) -> dict[str, Any]:
        last_stage, last_time = "", 0.0

        def progress(stage: str, done: int, total: int) -> None:
            nonlocal last_stage, last_time
            if self._abandoned or job in self._cancelled:
                raise Cancelled
            if stage != last_stage or time.monotonic() - last_time > REPORT_SECONDS:
                last_stage, last_time = stage, time.monotonic()
                self._emit(event="progress", job=job, stage=stage, done=int(done), total=int(total))

        try:
            request = json.loads(file.read_bytes())
            os.chdir(request["directory"])
            return {"event": "done", "result": self.perform(request["kind"], request["arguments"], progress)}
        except Cancelled:
            return {"event": "cancelled"}
        except Exception as error:
            traceback.print_exc()
            known = error if isinstance(error, OstecError) else self.explain(error)
            return {"event": "failed", "code": known.code, "cause": known.cause, "remedy": known.remedy}

    def _emit(self, **event: Any) -> None:
        self._events.write(encode(**event))
        self._events.flush()
