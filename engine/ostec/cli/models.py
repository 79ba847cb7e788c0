"""`ostec models list` and `ostec models fetch`."""

import argparse
import sys
from pathlib import Path

from tqdm import tqdm

from ..assets import ASSETS
from ..errors import OstecError
from ..networks.research import catalogue
from .display import say
from .flags import add_setting_flags


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("models", help="list the models, or fetch the research ones")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    listing = actions.add_parser("list", help="show which models are there")
    listing.set_defaults(run=list_models)
    fetching = actions.add_parser("fetch", help="download the research models from their makers")
    fetching.add_argument("--accept-licences", action="store_true", help="accept their licences without being asked")
    fetching.set_defaults(run=fetch_models)
    for action in (listing, fetching):
        add_setting_flags(action, only=("models_folder",))


def describe(path: Path, folder: Path) -> str:
    return f"{path.relative_to(folder).as_posix()} ({path.stat().st_size / 1e6:.1f} MB)"


def list_models(arguments: argparse.Namespace) -> int:
    say(f"open: embedded in {ASSETS}, each folder with its LICENSE")
    for path in sorted([*ASSETS.glob("*/*.safetensors"), *ASSETS.glob("*/*.npz")]):
        say(f"  {describe(path, ASSETS)}")
    folder = catalogue.models_folder(arguments.models_folder)
    files = catalogue.find_files(folder)
    say(f"research: not for commercial use, in {folder}")
    for role in catalogue.NAMES:
        absent = "none; optional, from `ostec train encoder`" if role == "encoder" else "missing"
        say(f"  {role:12}{describe(files[role], folder) if role in files else absent}")
    return 0


def accepted() -> bool:
    if not sys.stdin.isatty():
        remedy = "Run the command in a terminal, or read the licences and add --accept-licences."
        raise OstecError("licence_not_accepted", "Nobody is there to accept the licence.", remedy)
    print("  Accept this licence and download? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def download_one(download: catalogue.Download, folder: Path) -> None:
    from ..networks.research.fetch import fetch

    with tqdm(desc=download.name, unit="B", unit_scale=True, leave=False, disable=None) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        sha256 = fetch(download, folder, progress)
    verdict = "as expected" if download.sha256 else "NOT checked: no hash is known for this file"
    say(f"  SHA-256 {sha256}, {verdict}")


def fetch_models(arguments: argparse.Namespace) -> int:
    folder, status = catalogue.models_folder(arguments.models_folder), 0
    for download in catalogue.DOWNLOADS:
        roles = " and ".join(download.roles)
        if catalogue.find_files(folder).keys() >= set(download.roles):
            say(f"{roles}: already in {folder}")
            continue
        say(f"{roles}: {download.name} by {download.maker}, {download.megabytes} MB, from {download.url}")
        say(f"  Licence: {download.licence} ({download.licence_url})")
        try:
            if not (arguments.accept_licences or accepted()):
                raise OstecError("licence_not_accepted", f"{download.name} was declined.", "The open models need none.")
            download_one(download, folder)
        except OstecError as error:
            say(str(error), error=True)
            status = 1
    return status
