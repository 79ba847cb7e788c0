"""Which folder each photo's result goes to."""

import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from ..errors import OstecError
from .directory import publish, recover, unfinished
from .summary import SUMMARY, Summary, find_summary, supersedes

REPORT, CONTACT_SHEET = "report.json", "contact_sheet.jpg"
FORBIDDEN = r'[\x00-\x1f/\\<>:"|?*]' if os.name == "nt" else r"[\x00-\x1f/\\]"
MAX_STEM_BYTES = 200  # leaves room for a suffix in the 255 that disks allow


def store_result(files: Mapping[str, bytes], directory: Path) -> Path:
    """Publish `files` at `directory`, or beside it if that has been taken since it was chosen. Returns the path."""
    rejected: set[Path] = set()
    while True:
        try:
            publish(files, directory)
            return directory
        except OstecError as error:
            if error.code != "folder_taken":
                raise
        rejected.add(directory)
        (directory,) = choose_folders(directory.parent, [json.loads(files[SUMMARY])], rejected)


def choose_folders(out: Path, wanted: Sequence[Summary], excluded: Collection[Path] = ()) -> list[Path]:
    """A folder in `out` for each result: the one that an earlier run gave its photo, or else an unused one."""
    stems = [safe_stem(summary["photos"][0]["name"]) for summary in wanted]
    families = set(map(folded, stems))
    for folder in unfinished(out):
        if possible_stems(folder) & families:  # the others may belong to another run that is writing now
            recover(folder)
    existing = sorted(out.iterdir()) if out.is_dir() else []
    earlier: dict[str, dict[Path, Summary]] = defaultdict(dict)
    for folder in existing:
        for family in possible_stems(folder) & families:
            if summary := find_summary(folder):
                earlier[family][folder] = summary

    chosen: dict[int, Path] = {}
    claimed = set(excluded)
    # First by path, so that copies of one photo keep their own folders; then by content, for photos that have moved.
    for by_path in (True, False):
        for index, new in enumerate(wanted):
            for folder, old in earlier[folded(stems[index])].items():
                free = index not in chosen and folder not in claimed
                if free and (new["source"] == old["source"] or not by_path) and supersedes(new, old):
                    chosen[index] = folder
                    claimed.add(folder)

    taken = {folded(path.name) for path in existing} | {REPORT, CONTACT_SHEET}
    names = {stem: numbered(stem) for stem in stems}
    for index, stem in enumerate(stems):
        if index not in chosen:
            # A photo that is really called "a-2" has the first right to that name.
            name = next(n for n in names[stem] if folded(n) not in taken and (n == stem or folded(n) not in families))
            chosen[index] = out / name
            taken.add(folded(name))
    return [chosen[index] for index in range(len(wanted))]


def possible_stems(folder: Path) -> set[str]:
    return {folded(folder.name), folded(re.sub(r"-\d+$", "", folder.name))}


def numbered(stem: str) -> Iterator[str]:
    yield stem
    yield from (f"{stem}-{number}" for number in count(2))


def safe_stem(name: str) -> str:
    """The file's stem, as a folder name that is not hidden and that this system accepts."""
    stem = re.sub(FORBIDDEN, "_", name.rpartition(".")[0] or name)
    return stem.encode(errors="replace")[:MAX_STEM_BYTES].decode(errors="ignore").strip(". ") or "head"


def folded(name: str) -> str:
    """Equal for names that a Windows or macOS disk takes for the same."""
    return unicodedata.normalize("NFC", name).casefold()
