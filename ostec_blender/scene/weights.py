"""Vertex groups as arrays, without the rounding of `mesh.add_vertex_groups`."""

from collections.abc import Iterable

import numpy as np
from bpy.types import Mesh, Object


def read_weights(obj: Object, mesh: Mesh | None = None) -> dict[str, np.ndarray]:
    """The (V,) weights of each of the object's groups, on its own mesh or on an evaluated `mesh`."""
    vertices = (mesh or obj.data).vertices
    entries = [(member.group, vertex.index, member.weight) for vertex in vertices for member in vertex.groups]
    groups, indices, values = np.array(entries).reshape(-1, 3).T
    weights = np.zeros((max(len(obj.vertex_groups), int(groups.max(initial=0)) + 1), len(vertices)), np.float32)
    weights[groups.astype(int), indices.astype(int)] = values
    return dict(zip(obj.vertex_groups.keys(), weights, strict=False))


def write_weights(obj: Object, name: str, weights: np.ndarray) -> None:
    """Create or replace the vertex group `name`."""
    remove_groups(obj, [name])
    group, order = obj.vertex_groups.new(name=name), np.argsort(weights, kind="stable")
    values, starts = np.unique(weights[order], return_index=True)
    for value, vertices in zip(values.tolist(), np.split(order, starts[1:]), strict=True):
        if value > 0:  # the API takes one weight a call
            group.add(vertices.tolist(), value, "REPLACE")


def remove_groups(obj: Object, names: Iterable[str]) -> None:
    for name in names:
        if name in obj.vertex_groups:
            obj.vertex_groups.remove(obj.vertex_groups[name])
