"""A result folder (docs/results.md), read whole before the scene is touched."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..client import OstecError, protocol
from .model_shape import speech
from .spaces import blender_from_head

FORMAT = 1
MAPS = ("color", "normal", "roughness", "seen")
FIRST_TILE = 1001
PNG_END = b"IEND"
CARD_ARRAYS = ("card_vertices", "card_normals", "card_uvs", "card_quads", "card_guides", "card_fractions")
HAIR_ARRAYS = ("points", "lifts", "colors", "widths", *CARD_ARRAYS)


@dataclass(frozen=True)
class Hairstyle:
    arrays: dict[str, np.ndarray]  # of hair.npz
    maps: dict[str, Path]  # "color" and "normal", of the cards


@dataclass(frozen=True)
class Result:
    summary: dict[str, Any]
    head: dict[str, np.ndarray]
    pictures: dict[str, Path]
    hairstyle: Hairstyle | None

    @property
    def neutral(self) -> np.ndarray:
        return blender_from_head(self.head["neutral"])

    @property
    def neck_pivot(self) -> list[float]:
        return blender_from_head(self.head["neck_pivot"]).tolist()

    def shape_keys(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each shape key's name and (V, 3) offsets, in Blender space. Earlier releases stored no speech keys."""
        starts, vertices, keys = self.head["key_starts"], self.head["key_vertices"], {}
        moves = self.head["key_offsets"] * np.float32(self.head["key_step"])
        for name, start, end in zip(self.head["key_names"].tolist(), starts[:-1], starts[1:], strict=True):
            keys[name] = np.zeros_like(self.head["neutral"])
            keys[name][vertices[start:end]] = moves[start:end]
        keys |= speech.derive_missing_keys(self.head["neutral"], keys)
        return zip(keys, map(blender_from_head, keys.values()), strict=True)

    def regions(self) -> dict[str, np.ndarray]:
        return dict(zip(self.head["region_names"].tolist(), self.head["regions"] / 255, strict=True))

    def tiles(self) -> list[protocol.Tile]:
        return [
            {
                "material": slot,
                "tile": FIRST_TILE + slot,
                "maps": {
                    kind: self.pictures[name]
                    for kind in (*MAPS, "wrinkles")
                    if (name := f"{part}_{kind}") in self.pictures
                },
            }
            for slot, part in enumerate(self.head["part_names"].tolist())
            if f"{part}_color" in self.pictures
        ]


def read_hairstyle(files: protocol.Hair) -> Hairstyle:
    maps = {kind: Path(path) for kind, path in files["maps"].items()}
    with np.load(files["arrays"]) as arrays:
        return Hairstyle({name: arrays[name] for name in HAIR_ARRAYS}, maps)


def read_result(folder: Path) -> Result:
    try:
        summary = json.loads((folder / "result.json").read_bytes())
        if summary["format"] > FORMAT:
            raise OstecError("newer_format", "A later release of OSTeC made this result.", "Update the add-on.")
        with np.load(folder / "head.npz") as head:
            listed = [folder / Path(name).name for name in summary["files"]]
            pictures = {path.stem: path for path in listed if path.suffix == ".png"}
            if not all(PNG_END in path.read_bytes()[-64:] for path in pictures.values()):
                raise EOFError("a texture is cut short")
            hairstyle = None
            if "hair.npz" in summary["files"]:
                maps = {kind: pictures[f"hair_{kind}"] for kind in ("color", "normal")}
                hairstyle = read_hairstyle({"arrays": folder / "hair.npz", "maps": maps})
            return Result(summary, dict(head), pictures, hairstyle)
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        cause = f"{folder.name!r} is not a whole result folder."
        raise OstecError("bad_result", cause, "Choose a folder that holds result.json, or make it again.") from error
