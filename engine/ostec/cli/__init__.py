"""The `ostec` command. Its modules import the engine only when they run, so help and usage errors come at once."""

import argparse
from collections.abc import Sequence

from .. import __version__
from ..failures import explain
from . import doctor, heads, models, sample, train
from .display import say

WRONG_USAGE = ("bad_setting", "photo_count")


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 when all went well, 1 when something failed, 2 for wrong usage and 130 after Ctrl+C."""
    parser = argparse.ArgumentParser("ostec", description="One portrait in, a rigged head with a complete texture out.")
    parser.add_argument("--version", action="version", version=f"ostec {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (heads, sample, models, train, doctor):
        module.register(subparsers)
    arguments = parser.parse_args(argv)
    try:
        return arguments.run(arguments)
    except KeyboardInterrupt:
        say("Stopped. What was finished is kept; run the same command to go on.", error=True)
        return 130
    except Exception as error:
        failure = explain(error)
        say(str(failure), error=True)
        return 2 if failure.code in WRONG_USAGE else 1
