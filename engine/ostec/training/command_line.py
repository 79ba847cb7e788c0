"""Argument parsing and error reporting for the `python -m ostec.training.*` commands."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from ..failures import explain


def make_parser(description: str | None, embedded_path: Path | None = None) -> argparse.ArgumentParser:
    """Return a parser. With `embedded_path`, a file or directory, it has the option `--out` with that default."""
    parser = argparse.ArgumentParser(description=description)
    if embedded_path:
        metavar = "FILE" if embedded_path.suffix else "DIRECTORY"
        text = "default: %(default)s, which is overwritten"
        parser.add_argument("-o", "--out", type=parse_output_path, default=embedded_path, metavar=metavar, help=text)
    return parser


def parse_input_path(text: str) -> Path:
    if not (path := Path(text)).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return path


def parse_output_path(text: str) -> Path:
    """Reject a path without a parent directory now, so that no training run fails at its final write."""
    if not (path := Path(text)).parent.is_dir():
        raise argparse.ArgumentTypeError(f"the directory {path.parent} does not exist")
    return path


def run_command(main: Callable[[], None]) -> None:
    """Call `main`. On an exception, print its cause and remedy in one line and exit with status 1."""
    try:
        main()
    except Exception as error:
        sys.exit(str(explain(error)))
