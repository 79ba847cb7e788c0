"""The stages' results as host arrays, under the names that the Python API and the stored files make public."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..completion.complete import CompletionResult
from ..fitting.fit import FitResult
from ..geometry.camera import Camera
from ..head import rig as rigging
from ..head.eye_meshes import TEXTURE_NAME
from ..head.model import IDENTITY_COUNT, HeadModel
from ..head.speech import SPEECH_KEY_NAMES, derive_speech_keys
from ..ops.color import download_image
from ..perception.photo import AnnotatedImage
from ..settings import Settings
from .hair import Hair


@dataclass(frozen=True, eq=False)
class Rig:
    model: HeadModel  # on the CPU
    neutral: np.ndarray  # (V, 3)
    keys: np.ndarray  # (51, V, 3) offsets of the fitted shape keys, which a shot's `expression` weights

    @property
    def key_names(self) -> tuple[str, ...]:
        """Of `all_keys`."""
        return self.model.blendshape_names + SPEECH_KEY_NAMES

    @cached_property
    def all_keys(self) -> np.ndarray:
        """(67, V, 3) `keys`, followed by `tongueOut` and the visemes."""
        keys = dict(zip(self.model.blendshape_names, self.keys, strict=True))
        return np.concatenate([self.keys, derive_speech_keys(self.neutral, keys)])

    @property
    def eye_centres(self) -> np.ndarray:
        """(2, 3) the pivots of the left and the right eyeball."""
        return self.as_tensors().find_eye_centers().numpy()

    def as_tensors(self) -> rigging.Rig:
        return rigging.Rig(self.model, torch.from_numpy(self.neutral), torch.from_numpy(self.keys))


@dataclass(frozen=True)
class Shot:
    """How the head stands in one photo."""

    source: AnnotatedImage
    camera: Camera
    expression: np.ndarray  # (51,) blendshape weights in 0..1
    neck: np.ndarray  # (3,) rotation vector


@dataclass(frozen=True)
class Fit:
    identity: np.ndarray  # (100,) in standard deviations
    rig: Rig
    shots: tuple[Shot, ...]
    faces: np.ndarray  # (F, 4) left, top, right and bottom of each face in the first photo, largest first
    doubt: float  # the fit's uncertainty: 1 at the point of refusal
    warnings: tuple[str, ...] = ()

    def vertices(self, shot: int = 0) -> np.ndarray:
        """Return the (V, 3) head as it stands in photo number `shot`."""
        expression, neck = (torch.from_numpy(x).float() for x in (self.shots[shot].expression, self.shots[shot].neck))
        return self.rig.as_tensors().pose(expression, neck).numpy()


@dataclass(frozen=True)
class Completion:
    # "<part>_<map>" -> uint8 image, top row v = 1. Every part has "color" (H, W, 3); "face" and "head" also have
    # "seen" (H, W), "normal" (H, W, 3) and "roughness" (H, W).
    textures: Mapping[str, np.ndarray]
    views: tuple[Camera, ...] = ()
    losses: tuple[str, ...] = ()  # the terms of OSTeC's Eq. 12 that ran
    frontal: np.ndarray | None = None  # (H, W, 3) uint8
    warnings: tuple[str, ...] = ()
    turned: Mapping[int, np.ndarray] = field(default_factory=dict)  # yaw -> an image like `frontal`
    hair: Hair | None = None
    eyelashes: np.ndarray | None = None  # (H, W, 4) uint8: the sRGB and alpha of the attachments

    @property
    def pictures(self) -> dict[str, np.ndarray]:
        """The images that belong to no part of the head's mesh, by file stem."""
        turned = {f"turned_{yaw}": image for yaw, image in self.turned.items()}
        images = {"frontal": self.frontal, **turned, TEXTURE_NAME: self.eyelashes}
        return {name: image for name, image in images.items() if image is not None}


def download_fit(fit: FitResult, sources: Sequence[AnnotatedImage], host_model: HeadModel) -> Fit:
    shots = (
        Shot(source, view.camera, view.expression.cpu().numpy(), view.neck.cpu().numpy())
        for source, view in zip(sources, fit.views, strict=True)
    )
    return Fit(
        fit.identity[:IDENTITY_COUNT].cpu().numpy(),
        Rig(host_model, fit.rig.neutral.cpu().numpy(), fit.rig.blendshapes.cpu().numpy()),
        tuple(shots),
        np.reshape(fit.observations[0].face_boxes, (-1, 4)),
        max(one.fit_uncertainty for one in fit.observations),
        tuple(warning for one in fit.observations for warning in one.warnings),
    )


def download_maps(maps: Mapping[str, Tensor], losses: Sequence[str] = ()) -> Completion:
    textures = {name: download_image(image) for name, image in maps.items()}
    eyelashes = textures.pop(TEXTURE_NAME, None)
    return Completion(textures, losses=tuple(losses), eyelashes=eyelashes)


def download_completion(result: CompletionResult, settings: Settings, hair: Hair | None = None) -> Completion:
    portraits = {yaw: download_image(image) for yaw, image in result.portraits.items()}
    frontal, turned = portraits[0] if settings.frontalize else None, portraits if settings.turn else {}
    completion = download_maps(result.maps, result.losses)
    return replace(
        completion, views=result.cameras, frontal=frontal, warnings=result.warnings, turned=turned, hair=hair
    )
