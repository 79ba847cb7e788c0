"""report.json and the contact sheet."""

import json
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Literal

from PIL import Image, ImageDraw

from ..errors import OstecError
from ..io.encoding import PREVIEW_BACKGROUND, PREVIEW_TILE_SIZE, encode_jpeg
from ..io.naming import CONTACT_SHEET, REPORT
from ..io.summary import PROGRAM, Summary

Status = Literal["done", "skipped", "failed"]
MAX_CELLS, COLUMNS = 240, 8
SIDE, CAPTION = PREVIEW_TILE_SIZE // 2, 22  # pixels of a picture in a cell, and of the text below it
SHOWN = ((0, 0), (1, 0), (1, 1))  # column and row in the preview: the photo, the fit and a three-quarter view
MARK = b"ostec contact sheet"


@dataclass(frozen=True)
class Outcome:
    photo: str
    status: Status
    folder: Path | None = None
    error: OstecError | None = None
    doubt: float | None = None
    warnings: tuple[str, ...] = ()
    seconds: float | None = None

    @classmethod
    def from_summary(cls, photo: str, status: Status, directory: Path, summary: Summary) -> "Outcome":
        warnings = tuple(summary["warnings"])
        return cls(photo, status, directory, None, summary["doubt"], warnings, summary["seconds"]["total"])

    def to_json(self) -> dict[str, Any]:
        error = self.error and {"code": self.error.code, "cause": self.error.cause, "remedy": self.error.remedy}
        return vars(self) | {"folder": self.folder and self.folder.name, "error": error}


@dataclass(frozen=True)
class Report:
    outcomes: tuple[Outcome, ...]  # in the order of the jobs
    path: Path | None

    @property
    def counts(self) -> dict[str, int]:
        return tally(self.outcomes)


def tally(outcomes: Sequence[Outcome]) -> dict[str, int]:
    counts = Counter(outcome.status for outcome in outcomes)
    return {"done": counts["done"], "skipped": counts["skipped"], "failed": counts["failed"]}


def write_report(out: Path, outcomes: Sequence[Outcome], seconds: float, warnings: Sequence[str] = ()) -> Path:
    heads = [(number, outcome) for number, outcome in enumerate(outcomes, 1) if outcome.folder]
    heads.sort(key=lambda head: (bool(head[1].warnings), head[1].doubt), reverse=True)
    sheet = write_ours(out / CONTACT_SHEET, contact_sheet(heads, len(outcomes)), is_contact_sheet)
    report = {
        "format": 1,
        "program": PROGRAM,
        **tally(outcomes),
        "seconds": seconds,
        "warnings": list(warnings),
        "contact_sheet": sheet.name,
        "by_doubt": [number for number, _ in heads],
        "photos": [{"number": number, **outcome.to_json()} for number, outcome in enumerate(outcomes, 1)],
    }
    return write_ours(out / REPORT, json.dumps(report, indent=1).encode(), is_report)


def contact_sheet(heads: Sequence[tuple[int, Outcome]], photos: int) -> bytes:
    shown, width, height = heads[:MAX_CELLS], len(SHOWN) * SIDE + 8, SIDE + CAPTION
    columns, rows = max(2, min(COLUMNS, len(shown))), -(-len(shown) // COLUMNS)
    sheet = Image.new("RGB", (columns * width, CAPTION + rows * height), (PREVIEW_BACKGROUND // 2,) * 3)
    title = f"{len(shown)} of {len(heads)} heads, the most doubtful first. Photos that failed: {photos - len(heads)}."
    ImageDraw.Draw(sheet).text((4, 3), title, "white", font_size=13)
    for place, (number, outcome) in enumerate(shown):
        assert outcome.folder
        cell = Image.new("RGB", (width - 8, height), (PREVIEW_BACKGROUND // 2,) * 3)
        with suppress(OSError), Image.open(outcome.folder / "preview.jpg", formats=["JPEG"]) as preview:
            preview.draft("RGB", (preview.width // 2, preview.height // 2))
            for slot, (x, y) in enumerate(SHOWN):
                cell.paste(preview.crop((x * SIDE, y * SIDE, (x + 1) * SIDE, (y + 1) * SIDE)), (slot * SIDE, 0))
        # The number identifies a head whose name the font cannot show.
        caption = f"{number}   doubt {outcome.doubt:.2f}   {outcome.folder.name}"
        ImageDraw.Draw(cell).text((2, SIDE + 2), caption, "orange" if outcome.warnings else "white", font_size=13)
        sheet.paste(cell, (place % COLUMNS * width + 4, CAPTION + place // COLUMNS * height))
    return encode_jpeg(sheet, MARK)


def write_ours(path: Path, data: bytes, is_ours: Callable[[Path], bool]) -> Path:
    """Replace the last run's file in one step, or take a numbered name if the user has a file there."""
    names = (path if number == 1 else path.with_stem(f"{path.stem}-{number}") for number in count(1))
    path = next(name for name in names if not name.exists() or is_ours(name))
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        return partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_report(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes())["program"] == PROGRAM)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def is_contact_sheet(path: Path) -> bool:
    if not (path.name.startswith(Path(CONTACT_SHEET).stem) and path.is_file()):
        return False
    with path.open("rb") as file:
        return MARK in file.read(256)
