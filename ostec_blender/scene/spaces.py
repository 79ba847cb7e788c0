"""Head space and Blender space (docs/conventions.md), and bulk access to Blender's arrays."""

import base64
import io

import bpy
import numpy as np

BLENDER_FROM_HEAD = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]], np.float32)
# An attribute's data type -> the property of its items, their width and their type.
ATTRIBUTE_LAYOUTS = {
    "INT": ("value", 1, np.int32),
    "FLOAT": ("value", 1, np.float32),
    "FLOAT2": ("vector", 2, np.float32),
    "FLOAT_VECTOR": ("vector", 3, np.float32),
    "FLOAT_COLOR": ("color", 4, np.float32),
}


def blender_from_head(points: np.ndarray) -> np.ndarray:
    return points[..., [0, 2, 1]] * np.array([1, -1, 1], np.float32)


def head_from_blender(points: np.ndarray) -> np.ndarray:
    return points[..., [0, 2, 1]] * np.array([1, 1, -1], np.float32)


def convert_matrix(matrix: np.ndarray, inverse: bool = False) -> np.ndarray:
    """From a 4 x 4 transform in the engine's axes to the same one in Blender's, or with `inverse` the other way."""
    axes = np.eye(4)
    axes[:3, :3] = BLENDER_FROM_HEAD.T if inverse else BLENDER_FROM_HEAD
    return axes @ matrix @ axes.T


def read(items: bpy.types.bpy_prop_collection, name: str, width: int = 1, dtype: type = np.float32) -> np.ndarray:
    """One property of every item, as (N,) or (N, width)."""
    values: np.ndarray = np.empty(len(items) * width, dtype)
    items.foreach_get(name, values)
    return values if width == 1 else values.reshape(-1, width)


def write(items: bpy.types.bpy_prop_collection, name: str, values: np.ndarray) -> None:
    # Blender copies a buffer at once only if it has the property's own type.
    items.foreach_set(name, np.ascontiguousarray(values, np.float32 if values.dtype.kind == "f" else np.int32).ravel())


def read_attribute(data: bpy.types.ID, name: str) -> np.ndarray:
    attribute = data.attributes[name]
    return read(attribute.data, *ATTRIBUTE_LAYOUTS[attribute.data_type])


def write_attribute(data: bpy.types.ID, name: str, data_type: str, domain: str, values: np.ndarray) -> None:
    attribute = data.attributes.get(name) or data.attributes.new(name, data_type, domain)
    write(attribute.data, ATTRIBUTE_LAYOUTS[data_type][0], values)


def encode_array(values: np.ndarray) -> str:
    """As text for a string property, which undo and duplication copy along with its object."""
    np.savez_compressed(file := io.BytesIO(), values=values)
    return base64.b64encode(file.getvalue()).decode()


def decode_array(text: str) -> np.ndarray:
    return np.load(io.BytesIO(base64.b64decode(text)))["values"]
