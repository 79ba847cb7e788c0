"""A finished head in memory, and the files that it becomes."""

import hashlib
import json
import os
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..settings import Settings
from ..version import VERSION
from .attachments import ATTACHMENTS_FILE, encode_attachments, make_attachments
from .encoding import encode_png
from .glb import encode_glb
from .head import encode_head
from .naming import choose_folders, store_result
from .preview import encode_preview
from .records import Completion, Fit
from .scene import build_scene
from .summary import FORMAT, PROGRAM, SUMMARY, Summary, camera_to_json, guidance_to_json, settings_to_json


@dataclass(frozen=True)
class Result:
    fit: Fit
    completion: Completion | None  # None when only the fit was asked for
    settings: Settings
    models: Mapping[str, str]  # name -> SHA-256
    seconds: Mapping[str, float]  # of each stage, and "total"
    source: str | None = None  # a short digest of the first photo's path

    @property
    def textures(self) -> Mapping[str, np.ndarray]:
        return self.completion.textures if self.completion else {}

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.fit.warnings + (self.completion.warnings if self.completion else ())

    def save(self, out: str | os.PathLike[str], *, with_preview: bool = True) -> Path:
        """Write the result folder inside `out`, named after the photo as on the command line, and return it."""
        (folder,) = choose_folders(Path(out), [self.summary()])
        return store_result(self.files(with_preview=with_preview), folder)

    def summary(self) -> Summary:
        """The content of result.json, less the list of files and the time to encode them."""
        fit, completion, camera = self.fit, self.completion, self.fit.shots[0].camera
        photos = [
            {
                "name": shot.source.photo.name,
                "sha256": shot.source.photo.sha256,
                **guidance_to_json(shot.source.pins, shot.source.mask),
                "camera": camera_to_json(shot.camera),
                "expression": dict.fromkeys(fit.rig.key_names, 0.0)
                | dict(zip(fit.rig.model.blendshape_names, shot.expression.tolist(), strict=True)),
                "neck": shot.neck.tolist(),
                "landmarks_68": shot.camera.project(fit.vertices(index)[fit.rig.model.arrays.landmarks_68])[0].tolist(),
            }
            for index, shot in enumerate(fit.shots)
        ]
        return {
            "format": FORMAT,
            "program": PROGRAM,
            "version": VERSION,
            "textured": completion is not None,
            "settings": settings_to_json(self.settings),
            "models": dict(self.models),
            "source": self.source,
            "photos": photos,
            "identity": fit.identity.tolist(),
            **dict(zip(("yaw", "pitch", "roll"), camera.angles, strict=True)),
            "landmarks_68": photos[0]["landmarks_68"],
            "faces": fit.faces.tolist(),
            "doubt": float(fit.doubt),
            "views": [camera_to_json(view) for view in completion.views] if completion else [],
            "losses": list(completion.losses) if completion else [],
            "warnings": list(self.warnings),
            "seconds": dict(self.seconds),
        }

    def files(self, *, with_preview: bool = True) -> dict[str, bytes]:
        """The result folder's files by name. Rendering preview.jpg is most of the time for a fit without textures."""
        start = time.perf_counter()
        images = {**self.textures, **(self.completion.pictures if self.completion else {})}
        hair = self.completion.hair if self.completion else None
        images |= hair.textures if hair else {}
        masks = {f"mask_{index}": shot.source.mask for index, shot in enumerate(self.fit.shots)}
        images |= {name: mask for name, mask in masks.items() if mask is not None}
        with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:
            pngs = {name: pool.submit(encode_png, image) for name, image in images.items()}
            preview = {"preview.jpg": encode_preview(self.fit, self.completion)} if with_preview else {}
            summary, files = self.summary(), {"head.npz": encode_head(self.fit)}
            attachments = make_attachments(self.fit, self.completion)
            if self.completion:
                scene = build_scene(self.fit, hair, attachments, images)
                files["head.glb"] = encode_glb(scene, self.settings.preset, images, pngs)
            if attachments:
                files[ATTACHMENTS_FILE] = encode_attachments(attachments)
            if hair:
                files["hair.npz"] = hair.encode()
            files |= {f"{name}.png": png.result() for name, png in pngs.items()} | preview
            summary["files"] = dict(zip(files, pool.map(describe_file, files.values()), strict=True))
        encode = time.perf_counter() - start
        summary["seconds"] |= {"encode": encode, "total": summary["seconds"].pop("total") + encode}
        return files | {SUMMARY: json.dumps(summary, indent=1, allow_nan=False).encode()}


def describe_file(data: bytes) -> Summary:
    return {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
