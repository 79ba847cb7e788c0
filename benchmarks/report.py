"""A benchmark's output: Markdown tables on stdout, and the same figures with the pictures in a folder."""

import json
import os
import platform
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps
from tqdm import tqdm

from ostec.networks.device import choose_device

Row = Mapping[str, Any]  # column -> value
Tile = tuple[str, np.ndarray | None]  # a caption and its picture
Item = TypeVar("Item")
CAPTION = 18  # pixels


class Report:
    """Each table is saved as soon as it is made, under its own name, so a part can be run again alone."""

    def __init__(self, folder: Path, device: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.machine = folder, describe_machine(choose_device(device))
        print(f"{self.machine}. Saving to {folder}", flush=True)

    def table(self, name: str, title: str, rows: Sequence[Row], details: Any = None, digits: int = 2) -> None:
        """`details` go into the JSON file only."""
        text = f"### {title}\n\n{markdown(rows, digits)}\n"
        print(f"\n{text}", flush=True)
        record = {"title": title, "command": sys.argv, "machine": self.machine, "rows": rows, "details": details}
        (self.folder / f"{name}.json").write_text(json.dumps(record, indent=1, default=lambda x: x.tolist()), "utf-8")
        (self.folder / f"{name}.md").write_text(text, "utf-8")

    def sheet(self, name: str, rows: Sequence[Sequence[Tile]], side: int = 256) -> None:
        sheet = Image.new("RGB", (side * max([1, *map(len, rows)]), (side + CAPTION) * max(1, len(rows))), "white")
        for y, row in enumerate(rows):
            for x, (caption, picture) in enumerate(row):
                tile = Image.new("RGB", (side, side + CAPTION), "white")
                ImageDraw.Draw(tile).text((3, 1), caption, "black", font_size=13)
                if picture is not None:
                    tile.paste(ImageOps.pad(Image.fromarray(picture), (side, side)), (0, CAPTION))
                sheet.paste(tile, (x * side, y * tile.height))
        sheet.save(self.folder / f"{name}.png")
        print(f"Picture: {self.folder / name}.png", flush=True)


def markdown(rows: Sequence[Row], digits: int = 2) -> str:
    def line(values: Iterable[Any]) -> str:
        cells = ("" if v is None else f"{v:.{digits}f}" if isinstance(v, float | np.floating) else v for v in values)
        return "| " + " | ".join(" ".join(str(cell).split()).replace("|", r"\|") for cell in cells) + " |"

    columns = list(dict.fromkeys(column for row in rows for column in row))
    if not columns:
        return "Nothing was measured."
    return "\n".join([line(columns), "|---" * len(columns) + "|", *(line(map(row.get, columns)) for row in rows)])


def describe_machine(device: torch.device) -> str:
    networks = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    cpu = f"{platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"
    threads = f"{torch.get_num_threads()} threads on {os.cpu_count()} cores"
    return f"{cpu}, {threads}, PyTorch {torch.__version__} on {networks}"


def counted(items: Iterable[Item], label: str) -> Iterable[Item]:
    """With a progress bar where there is a terminal."""
    return tqdm(items, label, leave=False, disable=None)


def in_rows(tiles: Sequence[Item], across: int) -> list[Sequence[Item]]:
    return [tiles[start : start + across] for start in range(0, len(tiles), across)]
