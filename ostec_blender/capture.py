"""Reads the CSV files of Live Link Face. It does not import bpy."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .client import OstecError

MAX_BYTES = 256 * 2**20
MAX_SECONDS = 3600
SECONDS_PER_DAY = 86400
TIMECODE_RATES = (24, 25, 30, 48, 50, 60, 100, 120, 240)
DEFAULT_RATE = 60
# HH:MM:SS:FF with an optional fraction of a frame, or HH:MM:SS with an optional fraction of a second.
TIMECODE = re.compile(r"(\d+):(\d\d?):(?:(\d\d?)[:;](\d+(?:[.,]\d+)?)|(\d\d?(?:[.,]\d+)?))")
EXPORT_REMEDY = "Use the CSV file of a take that Live Link Face recorded in ARKit mode."
TEXT_REMEDY = "Use the original file, or open it in the spreadsheet with every column as text."


@dataclass(frozen=True)
class Capture:
    seconds: np.ndarray  # (N,) increasing from 0
    channels: dict[str, np.ndarray]  # (N,) values by column name in lower case; angles are in radians

    def resample(self, frame_rate: float) -> "Capture":
        """One linearly interpolated sample for each frame."""
        seconds = np.arange(round(self.seconds[-1] * frame_rate) + 1) / frame_rate
        return Capture(seconds, {name: np.interp(seconds, self.seconds, row) for name, row in self.channels.items()})

    def get_angles(self, prefix: str) -> np.ndarray | None:
        """The (N, 3) yaw, pitch and roll of "head", "lefteye" or "righteye", or None without such columns."""
        rows = [self.channels.get(prefix + axis) for axis in ("yaw", "pitch", "roll")]
        if all(row is None for row in rows):
            return None
        return np.column_stack([np.zeros_like(self.seconds) if row is None else row for row in rows])


def read_capture(path: Path) -> Capture:
    """Rows in which the face was not tracked are skipped, so resampling bridges them."""
    (_, header), *rows = read_rows(path)
    names = [name.strip().lower() for name in header]
    if names[0] != "timecode":
        raise make_error(path, f"its first column is {header[0][:40]!r}, not 'Timecode'", EXPORT_REMEDY)
    if "blendshapecount" in names:
        column = names.index("blendshapecount")
        rows = [(line, row) for line, row in rows if "".join(row[column : column + 1]).strip() != "0"]
    if not rows:
        raise make_error(path, "it has no tracked frames", EXPORT_REMEDY)
    values = np.array([parse_values(path, line, row, header) for line, row in rows])
    seconds = parse_timecodes(path, rows)
    is_new = np.diff(seconds, prepend=-1) > 0
    return Capture(seconds[is_new], dict(zip(names[1:], values[is_new].T, strict=True)))


def make_error(path: Path, cause: str, remedy: str) -> OstecError:
    return OstecError("bad_capture", f"The capture {path.name!r} cannot be used: {cause}.", remedy)


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """The line number and the cells of each row that is not empty, without empty cells at its end."""
    if not path.is_file():
        raise make_error(path, "there is no such file", "Check its path.")
    if path.stat().st_size > MAX_BYTES:
        raise make_error(path, f"it is larger than {MAX_BYTES >> 20} MiB", "Split the take.")
    data = path.read_bytes()
    text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")
    text = re.sub(r"\Asep=.", "", text)  # Excel's hint; the header tells the same
    if not re.search(r"\w", text):
        raise make_error(path, "it is empty", EXPORT_REMEDY)
    delimiter = re.search(r"[,;\t]", text.lstrip(",;\t\r\n "))
    reader = csv.reader(text.splitlines(), delimiter=delimiter[0] if delimiter else ",")
    rows = []
    try:
        for row in reader:
            while row and not row[-1].strip():
                row.pop()
            if row:
                rows.append((reader.line_num, row))
    except csv.Error as error:
        raise make_error(path, f"line {reader.line_num} is not CSV", EXPORT_REMEDY) from error
    return rows


def parse_values(path: Path, line: int, row: Sequence[str], header: Sequence[str]) -> list[float]:
    """The cells after the timecode, with a decimal point or a decimal comma."""
    if len(row) != len(header):
        cause = f"line {line} has {len(row)} cells, and the header has {len(header)}"
        raise make_error(path, cause, "Delete that line if it is cut short. Decimal commas need semicolons or quotes.")
    values = []
    for name, cell in zip(header[1:], row[1:], strict=True):
        try:
            values.append(float(cell.replace(",", ".")))
        except ValueError:
            raise make_error(path, f"{name} is {cell[:40]!r} in line {line}, not a number", TEXT_REMEDY) from None
        # A spreadsheet that takes the decimal point for a thousands separator makes huge numbers.
        if not abs(values[-1]) <= 2 * np.pi and name.strip().lower() != "blendshapecount":
            cause = f"{name} is {cell[:40]} in line {line}, which is neither a weight from 0 to 1 nor radians"
            raise make_error(path, cause, TEXT_REMEDY)
    return values


def parse_timecodes(path: Path, rows: Sequence[tuple[int, list[str]]]) -> np.ndarray:
    """Seconds since the first row."""
    fields = []
    for line, (cell, *_) in rows:
        if not (match := TIMECODE.fullmatch(cell.strip())):
            raise make_error(path, f"the timecode in line {line} is {cell[:40]!r}, not HH:MM:SS:FF", TEXT_REMEDY)
        fields.append([float(group.replace(",", ".")) for group in match.groups("0")])
    hours, minutes, whole_seconds, frames, fractional_seconds = np.array(fields).T
    clock = 3600 * hours + 60 * minutes + whole_seconds + fractional_seconds
    clock = np.unwrap(clock, period=SECONDS_PER_DAY)  # a take may cross midnight
    seconds = clock + frames / estimate_timecode_rate(frames, clock[-1] > clock[0])
    if len(backwards := np.flatnonzero(np.diff(seconds) < 0)):
        cause = f"the timecode goes backwards in line {rows[backwards[0] + 1][0]}"
        raise make_error(path, cause, "Use one take, with its rows in their original order.")
    if seconds[-1] - seconds[0] > MAX_SECONDS:
        raise make_error(path, f"it lasts more than {MAX_SECONDS // 60} minutes", "Split the take.")
    return seconds - seconds[0]


def estimate_timecode_rate(frames: np.ndarray, has_rollover: bool) -> int:
    """The file does not state it. A take of 30 frames a second may count them in steps of 2 up to 60."""
    lowest = frames.max() if has_rollover else max(frames.max(), DEFAULT_RATE - 1)
    return next((rate for rate in TIMECODE_RATES if rate > lowest), 1000)
