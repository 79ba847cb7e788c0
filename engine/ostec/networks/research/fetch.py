"""Download a research model. A file gets its final name only when it is whole and checked."""

import hashlib
import http.client
import shutil
import urllib.error
import urllib.request
import zipfile
from collections.abc import Callable
from pathlib import Path

from ...errors import OstecError
from .catalogue import NAMES, Download, find_files

TIMEOUT = 30  # seconds of silence
CHUNK = 1 << 16


def fetch(download: Download, folder: Path, progress: Callable[[int, int], None]) -> str:
    """Returns the SHA-256 of what came. `progress` gets the bytes so far and in all."""
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{download.name}.part"
    try:
        receive(download.url, partial, progress)
    except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
        remedy = f"Run the command again to resume, or get {download.url} yourself and unpack or put it in {folder}."
        raise OstecError("download_failed", f"The download of {download.name} stopped: {error}.", remedy) from error
    with partial.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if download.sha256 and sha256 != download.sha256:
        partial.unlink()
        cause = f"{download.name} came with the SHA-256 {sha256}, not {download.sha256}, and was deleted."
        raise OstecError("wrong_hash", cause, "Run the command again. If this recurs, its maker has changed the file.")
    if download.name.endswith(".zip"):
        present = find_files(folder)
        unpack(partial, [folder / NAMES[role][0] for role in download.roles if role not in present])
        partial.unlink()
    else:
        partial.replace(folder / download.name)
    return sha256


def receive(url: str, partial: Path, progress: Callable[[int, int], None]) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    request = urllib.request.Request(url, headers={"User-Agent": "ostec", "Range": f"bytes={have}-"})
    try:
        response = urllib.request.urlopen(request, timeout=TIMEOUT)
    except urllib.error.HTTPError as error:
        if not have or error.code != http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise
        partial.unlink()  # nothing is left to send, but what is here may not be that file
        return receive(url, partial, progress)
    with response:
        if response.headers.get_content_type() == "text/html":
            raise ConnectionError("the address gave a web page")
        resumed = response.status == http.HTTPStatus.PARTIAL_CONTENT
        with partial.open("ab" if resumed else "wb") as file:
            total = file.tell() + (response.length or 0)
            while chunk := response.read(CHUNK):
                file.write(chunk)
                progress(file.tell(), total)
            if file.tell() < total:
                raise ConnectionError("the server closed the connection early")


def unpack(archive: Path, targets: list[Path]) -> None:
    """Take only these files, wherever the archive keeps them: it never chooses a path."""
    with zipfile.ZipFile(archive) as source:
        members = {name.rpartition("/")[2]: name for name in source.namelist()}
        for target in targets:
            partial = Path(f"{target}.part")
            with source.open(members[target.name]) as member, partial.open("wb") as file:
                shutil.copyfileobj(member, file)
            partial.replace(target)
