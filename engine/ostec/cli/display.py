"""What the terminal shows: a line for each photo, and progress bars that stay out of logs."""

import re
import sys
from typing import TYPE_CHECKING

from tqdm import tqdm

if TYPE_CHECKING:
    from ..batch import Outcome


def say(text: str, error: bool = False) -> None:
    """Print exactly one line, whatever characters a file's name brought into it."""
    stream = sys.stderr if error else sys.stdout
    encoding = stream.encoding or "utf-8"
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: ascii(control[0])[1:-1], text)
    tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding), stream)
    stream.flush()


class Display:
    def __init__(self, heads: int) -> None:
        self.heads = tqdm(total=heads, unit="head", leave=False, disable=None if heads > 1 else True)
        self.stage = tqdm(desc="starting", total=1, bar_format="{desc:12}{bar}| {n}/{total}", leave=False, disable=None)

    def progress(self, stage: str, done: int, total: int) -> None:
        if not self.stage.disable:
            self.stage.total, self.stage.n = total, done
            self.stage.set_description_str(stage)

    def outcome(self, outcome: "Outcome") -> None:
        self.heads.update()
        if outcome.error:
            named = repr(outcome.photo) in outcome.error.cause
            say(str(outcome.error) if named else f"{outcome.photo}: {outcome.error}", error=True)
            return
        note = "already complete" if outcome.status == "skipped" else f"{outcome.seconds:.1f} s"
        say(f"{outcome.photo} -> {outcome.folder} ({note})")
        for warning in outcome.warnings:
            say(f"{outcome.photo}: warning: {warning}", error=True)

    def close(self) -> None:
        self.stage.close()
        self.heads.close()
