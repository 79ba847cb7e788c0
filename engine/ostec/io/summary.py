"""result.json: what a result was made from and what was found."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry.camera import Camera
from ..settings import Settings

FORMAT = 1
PROGRAM = "ostec"
SUMMARY = "result.json"
MATCHED_MODEL = "matched_texture_model"  # the key under "models" that only the results of `ostec match` have
Summary = dict[str, Any]


def camera_to_json(camera: Camera) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in asdict(camera).items()}


def camera_from_json(values: Mapping[str, Any]) -> Camera:
    (x, y), (width, height) = values["centre"], values["size"]
    rotation, translation = np.array(values["rotation"], float), np.array(values["translation"], float)
    return Camera(rotation, translation, float(values["focal"]), (float(x), float(y)), (int(width), int(height)))


def settings_to_json(settings: Settings) -> dict[str, Any]:
    """Paths are cut to their last name, as results get passed on and folder names can be private."""
    paths = [setting.name for setting in fields(settings) if "path" in setting.metadata]
    return asdict(settings) | {name: Path(getattr(settings, name)).name for name in paths}


def guidance_to_json(pins: Mapping[int, tuple[float, float]], mask: np.ndarray | None) -> dict[str, Any]:
    """What the user said about a photo."""
    return {
        "pins": {str(index): [float(x), float(y)] for index, (x, y) in pins.items()},
        "mask_sha256": None if mask is None else hashlib.sha256(mask.tobytes()).hexdigest(),
    }


def find_summary(folder: Path) -> Summary | None:
    """The summary of a folder that this program made in this format, and None for anything else."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        ours = (summary["program"], summary["format"]) == (PROGRAM, FORMAT) and not folder.is_symlink()
        return summary if ours and {"files", "photos", "settings", "source", "textured"} <= summary.keys() else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def supersedes(new: Summary, old: Summary) -> bool:
    """Whether `new` may replace `old`: it is of the same face in the same photos, and it drops no textures.

    A match replaces only a match of the same texture model, and no other kind of result replaces a match.

    Photos are compared by content. An equal path proves nothing, because cameras reuse file names.
    """
    new_photos, old_photos = ([photo["sha256"] for photo in summary["photos"]] for summary in (new, old))
    same_photos = new_photos[:1] == old_photos[:1] and set(new_photos) == set(old_photos)
    same_face = new["settings"]["face"] == old["settings"]["face"]
    new_model, old_model = (summary.get("models", {}).get(MATCHED_MODEL) for summary in (new, old))
    return same_photos and same_face and new_model == old_model and new["textured"] >= old["textured"]
