"""The installer's own process, which runs on Blender's Python but outside Blender."""

import contextlib
import errno
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from . import torch_builds, windows
from .installer import Home, fingerprint
from .process import FLAGS, REINSTALL, cannot_start
from .shared import PROJECT, PYPROJECT, VERSION, errors, protocol, serving

PIP = "pip>=25.1"  # reports progress as plain lines, and picks up a download that broke off
NO_SPACE = errors.OstecError("disk_full", "The disk is full.", "Free some space; the engine takes up to 10 GB.")


class Step(NamedTuple):
    stage: str
    packages: list[str]  # pip's arguments
    online: bool
    source: str = ""  # what else must be unchanged for the step to count as done

    @property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self).encode()).hexdigest()  # an index's address may hold a password


def plan() -> list[Step]:
    """Each step can be repeated alone: nothing in a later one would bring another PyTorch."""
    needs = PYPROJECT["project"]["dependencies"]
    (torch,) = (need for need in needs if re.match(r"torch[<>=]", need))
    others = [need for need in needs if need != torch] + PYPROJECT["build-system"]["requires"]
    engine = ["--no-index", "--no-deps", "--no-build-isolation", "--force-reinstall", str(PROJECT)]
    return [
        Step("Preparing Python", [PIP], True, os.path.realpath(sys.executable)),
        Step("Installing PyTorch", torch_builds.make_pip_arguments(torch), True),
        Step("Installing libraries", others, True),
        Step("Installing the engine", engine, False, fingerprint()),
    ]


class Installation(serving.Server):
    def perform(self, kind: str, arguments: dict[str, Any], progress: serving.Progress) -> dict[str, Any]:
        home = Home(arguments["folder"])
        home.folder.mkdir(parents=True, exist_ok=True)
        with _alone_in(home.folder):
            if kind == "install":
                return {"summary": install(home, arguments["online"], progress)}
            python, checked = arguments["python"], home.read().get("checked", {})
            home.update(checked={**checked, python: None})
            summary = self_check(python, progress)
            home.update(checked={**checked, python: VERSION})
            return {"summary": summary}

    def explain(self, error: Exception) -> errors.OstecError:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            return NO_SPACE
        return errors.OstecError("install_failed", f"The installation failed: {error}.", REINSTALL)


def install(home: Home, online: bool, progress: serving.Progress) -> str:
    steps, record = plan(), home.read()
    if "done" not in record and (home.environment.exists() or home.downloads.exists()):
        cause = f"{home.folder} already holds an env folder that the installer did not make."
        raise errors.OstecError("foreign_folder", cause, "Move it away, and press Install again.")
    done = record.get("done", {})
    if done.get(steps[0].stage) != steps[0].key or not home.python.exists():
        done = {}
    to_do = [step for step in steps if done.get(step.stage) != step.key]
    if not online and any(step.online for step in to_do):
        cause = "The engine's packages must be downloaded, and online access is off."
        raise errors.OstecError("offline", cause, "Allow it under Preferences > System > Network.")
    if sys.platform == "win32":
        windows.check_path_lengths(home.environment)
    home.update(ready=None, done=done, base=os.path.realpath(sys.executable))
    for step in to_do:
        options = ["--only-binary", ":all:", "--no-input", "--disable-pip-version-check"]
        if step is steps[0]:
            _must([sys.executable, *FLAGS, "-m", "venv", "--clear", home.environment], step.stage, home, progress)
        elif step.stage in done and done[step.stage] is None:
            options += ["--progress-bar", "raw", "--ignore-installed"]  # what a killed pip left cannot be trusted
        else:
            options += ["--progress-bar", "raw", *(["--force-reinstall"] if step.stage in done else [])]
        home.update(done={**done, step.stage: None})
        _must([home.python, *FLAGS, "-m", "pip", "install", *options, *step.packages], step.stage, home, progress)
        done[step.stage] = step.key
        home.update(done=done)
    if sys.platform == "win32":
        windows.provide_cpp_runtime(home.environment)
    try:
        summary = self_check(home.python, progress)
    except errors.OstecError:
        home.update(done={})  # so that the next attempt repairs, and does not merely check again
        raise
    home.update(ready=fingerprint())
    shutil.rmtree(home.downloads, ignore_errors=True)
    return summary


def self_check(python: protocol.File, progress: serving.Progress) -> str:
    """`ostec doctor`, whose first line has the version and whose last has the verdict."""
    try:
        status, lines = _run([python, *FLAGS, "-m", "ostec", "doctor"], "Checking the engine", progress, {})
    except OSError as error:
        raise cannot_start(python, error) from error
    if status:
        raise errors.OstecError("self_check", f"The self-check failed: {lines[-1] if lines else status}", REINSTALL)
    if not any(line.split()[:2] == ["ostec", VERSION] for line in lines):
        raise errors.OstecError("stale_engine", f"That engine is not version {VERSION}, as the add-on is.", REINSTALL)
    return lines[-1]


def _must(command: Sequence[protocol.File], stage: str, home: Home, progress: serving.Progress) -> None:
    # Finished downloads wait here for the next attempt. The system's temporary folder is often too small for CUDA.
    home.downloads.mkdir(exist_ok=True)
    status, lines = _run(command, stage, progress, dict.fromkeys(("PIP_CACHE_DIR", "TMPDIR"), str(home.downloads)))
    if status and any(f"[Errno {errno.ENOSPC}]" in line for line in lines):
        raise NO_SPACE
    if status and any(sign in line for line in lines for sign in windows.LONG_PATH_SIGNS):
        raise windows.PATH_TOO_LONG
    if status:
        reason = next((line for line in lines if line.startswith("ERROR")), lines[-1] if lines else status)
        remedy = "Check the connection and press Install again: it goes on where it stopped."
        raise errors.OstecError("install_failed", f"{stage} failed. {reason}", remedy)


def _run(
    command: Sequence[protocol.File], stage: str, progress: serving.Progress, variables: dict[str, str]
) -> tuple[int, list[str]]:
    """The exit status and the lines printed."""
    lines, shown = [], stage
    progress(stage, 0, 1)
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, **variables},
        encoding="utf-8",
        errors="replace",
    ) as child:
        try:
            for line in filter(None, map(str.strip, child.stdout or ())):
                if counts := re.fullmatch(r"Progress (\d+) of (\d+)", line):
                    progress(shown, int(counts[1]), int(counts[2]))
                    continue
                print(line)
                lines.append(line)
                download = re.match(r"Downloading (?:\S*/)?(\w+)-", line)
                shown = f"Downloading {download[1]}" if download else stage
                progress(shown, 0, 1)
        except BaseException:
            child.kill()
            raise
    return child.returncode, lines


@contextlib.contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Keeps a second Blender out. The system drops the lock however this process ends."""
    with (folder / "env.lock").open("a") as file:
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError) as error:
            raise errors.OstecError("busy", "Another Blender is installing the engine.", "Wait for it.") from error
        yield


def main(events: str) -> None:
    with open(events, "ab") as file:
        Installation(file).serve(VERSION)
