"""What lasts for as long as Blender runs: the engine, the one task in progress, and what it last had to say."""

import os
from collections.abc import Generator
from functools import cache
from pathlib import Path
from typing import Any, Literal

import bpy

from .client import Installer, Job, OstecError, Worker

Steps = Generator[Job, dict[str, Any], list[str]]
"""A task yields each engine job, is sent its result, and returns its warnings."""


class Task:
    """Runs the steps of a task. It touches the scene only inside `poll`, on Blender's own thread."""

    def __init__(self, steps: Steps) -> None:
        self.job: Job | None = None
        self.error: OstecError | None = None
        self.warnings: list[str] = []
        self.running = True
        self._steps = steps

    def poll(self) -> bool:
        """Whether it is still running. This never waits for the engine."""
        if self.running and self.job is not None:
            self.job.poll()
        if not self.running or (self.job is not None and self.job.running):
            return self.running
        self.running = False
        try:
            if self.job is not None and self.job.error is not None:
                raise self.job.error
            self.job = next(self._steps) if self.job is None else self._steps.send(self.job.result)
            self.running = True
        except StopIteration as end:
            self.warnings = end.value
        except OstecError as error:
            self.error = error
        except OSError as error:
            self.error = file_error(error)
        finally:
            if not self.running:
                self._steps.close()
        return self.running

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()

    def wait(self) -> None:
        """Block until the end. No panel is drawn meanwhile, so each stage is printed."""
        printed = ""

        def tell(job: Job) -> None:
            nonlocal printed
            if job.stage not in (printed, "Starting"):
                printed = job.stage
                print(f"OSTeC: {printed}", flush=True)

        while self.poll():
            assert self.job is not None
            try:
                self.job.wait(tell)
            except OstecError:
                continue  # the next poll records it
            except BaseException:
                self.poll()
                raise


def file_error(error: OSError) -> OstecError:
    cause = f"A file cannot be read or written: {error}."
    return OstecError("file_error", cause, "Check the folder's permissions and the free space on its disk.")


task: Task | None = None
tool = ""  # "PINS" or "MASK" while the artist marks a photo
_worker: Worker | None = None


def busy() -> bool:
    return task is not None and task.running


def start(steps: Steps) -> Task:
    global task
    if busy():
        raise OstecError("busy", "The engine is busy with another job.", "Wait for it, or cancel it.")
    task = Task(steps)
    task.poll()
    return task


def abandon() -> None:
    """End the task now and keep nothing of it, as when another file is opened."""
    global task, tool
    if task is not None:
        task.cancel()
        task.wait()
    task, tool = None, ""


def user_folder() -> Path:
    return Path(bpy.utils.extension_path_user(__package__))


@cache
def installer() -> Installer:
    return Installer(user_folder())


def preferences() -> bpy.types.AddonPreferences:
    return bpy.context.preferences.addons[__package__].preferences


def named_python() -> str:
    # Not resolved: an environment's interpreter is a link to one that lacks its packages.
    return preferences().python and os.path.abspath(bpy.path.abspath(preferences().python))


def engine_status() -> Literal["missing", "stale", "ready"]:
    if not named_python() and os.environ.get("OSTEC_PYTHON"):
        return "ready"
    return installer().status(named_python())


def worker() -> Worker:
    """The engine in the interpreter that the preferences name, or else OSTEC_PYTHON's, or else the installed one."""
    global _worker
    python = named_python() or os.environ.get("OSTEC_PYTHON")
    if not python and engine_status() != "ready":
        cause = "The engine is not installed, or is from another release."
        raise OstecError("no_engine", cause, "Press Install Engine in the OSTeC panel, or set OSTEC_PYTHON.")
    python = python or str(installer().python)
    if _worker is None or _worker.interpreter != python:
        stop_worker()
        _worker = Worker(python)
    return _worker


def stop_worker() -> None:
    global _worker
    if _worker is not None:
        _worker.close()
    _worker = None


def close() -> None:
    abandon()
    stop_worker()
    if installer.cache_info().currsize:
        installer().close()
    installer.cache_clear()
