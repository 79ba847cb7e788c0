"""What the add-on and the worker say to each other. docs/development.md has the sequence.

Standard library only: the add-on imports this file too.
"""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

VERSION = 1

File = str | os.PathLike[str]


class Portrait(TypedDict):
    photo: File
    name: NotRequired[str]  # what to call a photo that was written to a temporary file
    pins: NotRequired[Mapping[int, Sequence[float]]]  # index into the 68 landmarks -> its pixel
    mask: NotRequired[File]  # grey: 0 excludes, 255 trusts the photo, 128 does neither


class Camera(TypedDict):
    rotation: Sequence[Sequence[float]]
    translation: Sequence[float]
    focal: float
    centre: Sequence[float]
    size: Sequence[int]


class Tile(TypedDict):
    """The images that one material wears on one UDIM tile."""

    material: int
    tile: int  # 1001 + u + 10 v
    maps: Mapping[str, File]  # "color", "normal", "roughness" or "seen"; in a reply also "wrinkles"


class TexturedMesh(TypedDict):
    mesh: File  # .npz, as in `Scene`
    textures: Sequence[Tile]
    fields: NotRequired[File]  # .npy, (V,) or (V, C): values of the vertices


class Hair(TypedDict):
    """The hair on a scene's mesh as it stands in the first photo, in the scene's space."""

    arrays: File  # as hair.npz of a result directory
    maps: Mapping[str, File]  # "color" and "normal", of the cards


class Sighting(TypedDict):
    portrait: Portrait
    camera: Camera
    vertices: NotRequired[File]  # .npy, (V, 3): the mesh as it stands in this photo


class Redo(TypedDict):
    """Keep `textures`, except where one view rules or where `weights` are above zero."""

    textures: Sequence[Tile]
    view: NotRequired[int]
    weights: NotRequired[File]  # .npy, (V,) in 0..1


class Scene(TypedDict):
    # .npz: vertices, polygon_sizes, polygon_parts, corner_vertices, corner_uvs and, optionally, triangle_corners
    mesh: File
    sightings: Sequence[Sighting]
    views: NotRequired[Sequence[Camera] | None]
    redo: NotRequired[Redo]


def encode(**message: Any) -> bytes:
    """One line of ASCII, whatever the paths in it hold."""
    return json.dumps({"protocol": VERSION, **message}, default=os.fspath).encode("ascii") + b"\n"
