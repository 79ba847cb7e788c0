"""What an export holds. Positions are meters with +Y up, and UVs have v up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

MIN_CARD_OFFSET = 3e-4  # meters; a hair card whose root moves less stays where it is
MAX_JOINT_COUNT = 4  # for each vertex


@dataclass(frozen=True, eq=False)
class MorphTarget:
    name: str
    indices: np.ndarray  # (N,) the vertices that move, in ascending order
    offsets: np.ndarray  # (N, 3)
    weight: float = 0.0

    @classmethod
    def from_dense(cls, name: str, offsets: np.ndarray, weight: float = 0.0, min_offset: float = 0.0) -> "MorphTarget":
        indices = find_moved_rows(offsets, min_offset)
        return cls(name, indices, offsets.take(indices, 0).astype(np.float32, copy=False), weight)

    def to_dense(self, vertex_count: int) -> np.ndarray:
        offsets = np.zeros((vertex_count, 3), np.float32)
        offsets[self.indices] = self.offsets
        return offsets


@dataclass(frozen=True, eq=False)
class Material:
    name: str
    part: str = ""  # one of the head's parts, "skin" or "hair"; presets leave any other material as it is
    # "color", "normal" or "roughness" -> the caller's handle of a texture, or the uint8 pixels that a preset made
    maps: Mapping[str, Any] = field(default_factory=dict)
    size: int = 0  # the side of the normal map in pixels
    color: Sequence[float] = (1.0, 1.0, 1.0)  # sRGB, where there is no map
    roughness: float = 1.0  # where there is no map
    source: Any = None  # the caller's own material


@dataclass(frozen=True, eq=False)
class Mesh:
    """V vertices and T triangles. A skinned mesh is in world space, and any other in the space of its node."""

    name: str
    positions: np.ndarray  # (V, 3)
    triangles: np.ndarray  # (T, 3)
    normals: np.ndarray  # (T, 3, 3) at each corner
    uv_maps: Mapping[str, np.ndarray]  # name -> (T, 3, 2); the first is the textured one
    material_indices: np.ndarray  # (T,)
    materials: Sequence[Material]
    targets: Sequence[MorphTarget] = ()
    joints: np.ndarray | None = None  # (V, 4) indices into the scene's nodes
    weights: np.ndarray | None = None  # (V, 4), with a sum of 1
    colors: np.ndarray | None = None  # (T, 3, 4) linear
    role: str = ""  # "head", "hair" or an attachment's name; presets leave any other mesh as it is
    node: int | None = None  # the scene's node that carries a mesh without skin
    levels: Sequence["Mesh"] = ()  # the lower levels of detail
    source: Any = None  # the caller's own object, which is the key of `Animation.weights`


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    parent: int | None  # the index of an earlier node
    matrix: np.ndarray  # (4, 4) at rest, relative to the parent
    is_joint: bool = False


@dataclass(frozen=True, eq=False)
class Animation:
    name: str
    times: np.ndarray  # (F,) seconds
    matrices: np.ndarray  # (F, nodes, 4, 4), as `Node.matrix`
    weights: Mapping[Any, Mapping[str, np.ndarray]]  # a mesh's source -> target name -> (F,)


@dataclass(frozen=True, eq=False)
class Scene:
    nodes: Sequence[Node]
    meshes: Sequence[Mesh]
    animation: Animation | None = None


def select_strongest_joints(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (V, nodes) `weights`, of which each row has one above 0, to `Mesh.joints` and `Mesh.weights`."""
    used = np.flatnonzero(weights.any(0))
    columns = np.pad(weights[:, used], ((0, 0), (0, max(MAX_JOINT_COUNT - len(used), 0))))
    order = np.argsort(-columns, 1)[:, :MAX_JOINT_COUNT]
    strongest = np.take_along_axis(columns, order, 1)
    return used.take(order, mode="clip"), (strongest / strongest.sum(1, keepdims=True)).astype(np.float32)


def gather_targets(
    targets: Sequence[MorphTarget], vertex_count: int, indices: np.ndarray, min_offset: float = 0.0
) -> list[MorphTarget]:
    """Return the targets of a mesh whose vertex i moves as vertex `indices[i]` of `vertex_count` does."""
    gathered = []
    for target in targets:
        rows, kept = np.full(vertex_count, -1), np.arange(len(target.indices))
        kept = find_moved_rows(target.offsets, min_offset) if min_offset else kept
        rows[target.indices.take(kept)] = kept
        rows = rows.take(indices)
        (moved,) = (rows >= 0).nonzero()
        gathered.append(MorphTarget(target.name, moved, target.offsets.take(rows.take(moved), 0), target.weight))
    return gathered


def find_moved_rows(offsets: np.ndarray, min_offset: float) -> np.ndarray:
    """Return the indices of the (N, 3) `offsets` that exceed `min_offset` along some axis."""
    x, y, z = (np.abs(offsets) > min_offset).T
    return np.flatnonzero(x | y | z)
