"""Writing a result directory and reading it back, so that neither a kill nor a second process loses anything.

A directory NAME is written in the hidden directory .NAME.ostec and renamed into place, under the lock .NAME.ostec.lock.
An earlier result stays in there as "old" until what the user added to it or changed has moved across; `recover`
finishes that after a kill.
"""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from ..errors import OstecError
from .summary import FORMAT, SUMMARY, Summary, find_summary, supersedes

WORK = ".ostec"
RENAME_TIMEOUT_SECONDS = 10.0
RENAME_RETRY_SECONDS = 0.05


@dataclass(frozen=True)
class StoredResult:
    summary: Summary
    head: Mapping[str, np.ndarray]
    pictures: Mapping[str, Path]  # "face_color" and so on


def read_result(folder: str | os.PathLike[str]) -> StoredResult:
    folder = Path(folder)
    summary = find_summary(folder.resolve())
    if summary is None or not is_whole(folder, summary):
        cause = f"{folder.name!r} is not a whole result folder of format {FORMAT}."
        raise OstecError("bad_result", cause, "Make it again, or update OSTeC if a later release made it.")
    with np.load(folder / "head.npz") as head:
        pictures = {name.removesuffix(".png"): folder / name for name in summary["files"] if name.endswith(".png")}
        return StoredResult(summary, dict(head), pictures)


def is_whole(directory: Path, summary: Summary) -> bool:
    """Whether every file has its recorded SHA-256. A texture that the user has painted on only has to be valid."""
    try:
        for name in summary["files"]:
            if not is_unchanged(directory / name, summary["files"]):
                with Image.open(directory / name, formats=["PNG"]) as image:
                    image.verify()
    except (OSError, SyntaxError):  # Pillow reports a broken chunk as a SyntaxError
        return False
    return True


def publish(files: Mapping[str, bytes], directory: Path) -> None:
    """Make `directory` hold `files` atomically. Raises `folder_taken` if what it holds must not or cannot be moved."""
    work = work_folder(directory)
    staging = work / uuid.uuid4().hex[:8]
    with lock_directory(directory):
        resolve_old_result(directory)
        is_replacing = os.path.lexists(directory)
        try:
            if is_replacing:
                check_replaceable(directory, json.loads(files[SUMMARY]))
            write_files(files, staging, is_replacing)  # a power cut must not take both the old result and the new
            if is_replacing:
                move_aside(directory, work / "old")
            try:
                rename_with_retry(staging, directory)
            except PermissionError:
                write_in_place(files, directory)
        finally:
            resolve_old_result(directory)
            shutil.rmtree(work, ignore_errors=True)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Exclude other processes and threads from one result. The system drops the lock when its holder dies."""
    path = directory.with_name(f".{directory.name}{WORK}.lock")
    with FileLock(path):
        try:
            yield
        finally:
            # Safe while the lock is held: a waiter retries if its file has no links. On Windows filelock unlinks it.
            with suppress(OSError):
                path.unlink()


def check_replaceable(directory: Path, new: Summary) -> None:
    old = find_summary(directory)
    if old is None or not supersedes(new, old):
        cause = f"{directory.name!r} already holds something else."
        raise OstecError("folder_taken", cause, "Run again, and the result will get another name.")


def move_aside(directory: Path, target: Path) -> None:
    try:
        rename_with_retry(directory, target)
    except PermissionError as error:
        cause = f"{directory.name!r} cannot be replaced while another program has one of its files open."
        raise OstecError("folder_taken", cause, "Close that program and run again.") from error


def write_files(files: Mapping[str, bytes], directory: Path, sync: bool) -> None:
    """Create `directory` with `files`. The summary comes last, so that an incomplete directory is never a result."""
    directory.mkdir(parents=True)
    for name in sorted(files, key=lambda name: name == SUMMARY):
        with open(directory / name, "wb") as file:
            file.write(files[name])
            if sync:
                file.flush()
                os.fsync(file.fileno())


def write_in_place(files: Mapping[str, bytes], directory: Path) -> None:
    """Deliver a result whose staging directory cannot be renamed."""
    try:
        write_files(files, directory, sync=True)
    except FileExistsError:
        raise
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise


def rename_with_retry(source: Path, target: Path) -> None:
    """Windows refuses a rename while another program, such as a virus scanner, has a file under `source` open."""
    deadline = time.monotonic() + RENAME_TIMEOUT_SECONDS
    while True:
        try:
            source.rename(target)
            return
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(RENAME_RETRY_SECONDS)


def unfinished(out: Path) -> list[Path]:
    """The folders in `out` that are being written, or were when a run was killed."""
    return [out / work.name[1:].removesuffix(WORK) for work in out.glob(f".?*{WORK}")]


def work_folder(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}{WORK}")


def recover(directory: Path) -> None:
    """Wait for a process that is publishing `directory`, or repair what a killed one left."""
    with lock_directory(directory):
        resolve_old_result(directory)


def resolve_old_result(directory: Path) -> None:
    """Undo a replacement that stopped before the new result was in place, or else finish it. Needs the lock."""
    old = work_folder(directory) / "old"
    if not old.is_dir():
        return
    if not directory.exists():
        rename_with_retry(old, directory)
        return
    written = (find_summary(old) or {}).get("files", {})
    for path in list(old.iterdir()):
        if path.name != SUMMARY and not is_unchanged(path, written):
            rename_with_retry(path, unused_name(directory / path.name))
    shutil.rmtree(old)


def is_unchanged(path: Path, written: Summary) -> bool:
    if not (path.name in written and path.is_file()):
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == written[path.name]["sha256"]


def unused_name(path: Path) -> Path:
    if not os.path.lexists(path):
        return path
    names = (path.with_name(f"{path.stem}.kept-{number}{path.suffix}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))
