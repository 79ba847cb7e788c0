"""Moving finished files into place without losing one that the user has edited. Standard library only."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staging_directory(parent: Path) -> Iterator[Path]:
    """A hidden directory in `parent`, removed afterwards.

    Not from `tempfile`, whose mode 0o700 becomes an owner-only ACL on Windows that files keep when they are moved out.
    """
    directory = parent / f".ostec-{uuid.uuid4().hex[:8]}"
    directory.mkdir(parents=True)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_digests(directory: Path) -> dict[str, str]:
    """The SHA-256 of each file under `directory`, by relative path."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): compute_digest(path) for path in files}


def vacate_path(path: Path, disposable_digests: Container[str | None]) -> Path | None:
    """Delete the file at `path` if its digest is disposable. Otherwise rename it, and return its new path."""
    if not path.is_file():
        return None
    if (digest := compute_digest(path)) in disposable_digests:
        path.unlink()
        return None
    return path.replace(path.with_stem(f"{path.stem}.kept-{digest[:8]}"))


def move_files(names: Iterable[str], source_directory: Path, target_directory: Path) -> None:
    for name in names:
        (target_directory / name).parent.mkdir(exist_ok=True)
        os.replace(source_directory / name, target_directory / name)
