"""A head's mesh in the head model's vertex order and space, and the engine's NumPy modules that work on that."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from bpy.types import Mesh, Object
from mathutils.kdtree import KDTree

from .fit_space import read_basis, read_fitted
from .spaces import BLENDER_FROM_HEAD, decode_array, read, read_attribute
from .transforms import invert, transform_points

if TYPE_CHECKING:
    from ostec.head import eye_meshes, face_parts, speech
    from ostec.ops.arrays import smoothstep
else:
    from ..client.shared.head import eye_meshes, face_parts, speech
    from ..client.shared.ops.arrays import smoothstep

__all__ = ["eye_meshes", "face_parts", "smoothstep", "speech"]

VERTEX_COUNT = 22991
UNADJUSTED = ".ostec_unadjusted"  # the attribute FITTED as it is without the proportion sliders, while any is set


def read_unadjusted(mesh: Mesh) -> np.ndarray:
    return read_attribute(mesh, UNADJUSTED) if UNADJUSTED in mesh.attributes else read_fitted(mesh)


@lru_cache(maxsize=1)  # a slider reads the same fit several times for each change
def decode_fit(text: str) -> np.ndarray:
    fit = decode_array(text)
    fit.flags.writeable = False
    return fit


def read_fit(head: Object) -> np.ndarray | None:
    """The (V, 3) vertices of the last fit in fit space. A head of release 0.4.0 has them only in an unedited mesh."""
    if head.ostec.neutral:
        return decode_fit(head.ostec.neutral)
    fitted = read_unadjusted(head.data)
    return fitted if len(fitted) == VERTEX_COUNT and fitted.any(1).all() else None


def find_nearest_indices(points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    if np.array_equal(points, queries):
        return np.arange(len(points))
    tree = KDTree(len(points))
    for index, point in enumerate(points.tolist()):
        tree.insert(point, index)
    tree.balance()
    return np.array([tree.find(query)[1] for query in queries.tolist()])


def read_shape(
    head: Object, mesh_matrix: np.ndarray, indices: np.ndarray | slice
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The basis and each shape key's offsets at the vertices `indices`, in head space."""
    matrix = invert(mesh_matrix).astype(np.float32)
    matrix[:3] = BLENDER_FROM_HEAD.T @ matrix[:3]
    basis, keys = read_basis(head.data)[indices], head.data.shape_keys.key_blocks[1:] if head.data.shape_keys else ()
    offsets = {key.name: (read(key.points, "co", 3)[indices] - basis) @ matrix[:3, :3].T for key in keys}
    return transform_points(matrix, basis), offsets
