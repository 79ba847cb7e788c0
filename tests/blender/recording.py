"""An in-process engine that returns stored fits and records the scenes that it is sent."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import bpy
import numpy as np
from bpy.types import Object

from tests.blender import helpers as h


@dataclass
class RecordingEngine:
    fit_directory: Path  # the result that the next fit returns
    hair_directory: Path | None = None  # the result whose hair a scene gets, unless the setting is "none"
    projections: np.ndarray | None = None
    mask: np.ndarray | None = None
    kinds: list[str] = field(default_factory=list)  # of the jobs so far

    def submit(self, kind: str, **arguments: Any) -> Mock:
        self.kinds.append(kind)
        reply = {"folder": self.fit_directory, "size": [1024, 1024], "copy": None}
        if kind == "complete_scene":
            self.record_scene(arguments["scene"])
            reply = {"textures": [], "views": [], "warnings": [], "pictures": {}}
            if self.hair_directory and arguments["settings"]["hair"] != "none":
                maps = {name: self.hair_directory / f"hair_{name}.png" for name in ("color", "normal")}
                reply["hair"] = {"arrays": self.hair_directory / "hair.npz", "maps": maps}
        return Mock(running=False, error=None, result=reply)

    def record_scene(self, scene: dict[str, Any]) -> None:
        (sighting,) = scene["sightings"]
        vertices, mask = np.load(sighting["vertices"]), sighting["portrait"].get("mask")
        self.projections = np.stack([project(vertices, camera) for camera in (sighting["camera"], *scene["views"])])
        self.mask = mask and np.rint(255 * h.read_picture(mask)[..., 1])

    def read_projections(self, head: Object) -> np.ndarray:
        """The (cameras, V, 2) pixels at which Generate Texture has the photo and each view see the vertices."""
        h.activate(head)
        bpy.ops.ostec.complete_texture()
        return self.projections


def project(vertices: np.ndarray, camera: dict[str, Any]) -> np.ndarray:
    points = vertices @ np.array(camera["rotation"]).T + camera["translation"]
    return camera["focal"] * points[:, :2] / points[:, 2:] + camera["centre"]


def write_other_fit(result: Path, directory: Path) -> Path:
    """An untextured copy of the result with another shape, blink, expression, neck rotation and camera."""
    summary, arrays = h.summary_of(result), dict(np.load(result / "head.npz"))
    for name in ("neutral", "eye_centres"):
        arrays[name] = arrays[name] + 0.006 * np.sin(12 * arrays[name][:, [1, 0, 0]] + 0.5)
    arrays["key_offsets"] = arrays["key_offsets"] // 2
    (photo,) = summary["photos"]
    photo["expression"] |= {"jawOpen": 0.4, "mouthSmileLeft": 0.7}
    photo["neck"] = [0.1, 0.3, -0.05]
    photo["camera"]["translation"][0] += 0.01
    photo["landmarks_68"] = np.add(photo["landmarks_68"], (40, 0)).tolist()
    np.savez(directory / "head.npz", **arrays)
    (directory / "result.json").write_text(json.dumps(summary | {"files": {}, "textured": False}))
    return directory
