"""A glTF 2.0 document with its binary chunk, and the GLB container."""

import json
import struct
from typing import Any

import numpy as np

Json = dict[str, Any]
ARRAY_BUFFER, ELEMENT_ARRAY_BUFFER = 34962, 34963
COMPONENT_TYPES = {"b": 5120, "B": 5121, "h": 5122, "H": 5123, "I": 5125, "f": 5126}  # by NumPy's type character
ACCESSOR_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
MATERIAL_KEYS = ("materials", "textures", "samplers", "extensionsUsed", "extensionsRequired")


class Document:
    """Methods that add an item return its index."""

    def __init__(self) -> None:
        self.json: Json = {"asset": {"version": "2.0", "generator": "OSTeC for Blender"}}
        self.chunks: list[bytes] = []
        self.byte_count = 0

    def copy(self) -> "Document":
        other = Document()
        other.json, other.chunks = json.loads(json.dumps(self.json)), list(self.chunks)
        other.byte_count = self.byte_count
        return other

    def add(self, kind: str, item: Any) -> int:
        self.json.setdefault(kind, []).append(item)
        return len(self.json[kind]) - 1

    def use_extension(self, name: str, is_required: bool = False) -> None:
        for kind in ("extensionsUsed", "extensionsRequired")[: 1 + is_required]:
            if name not in self.json.get(kind, ()):
                self.add(kind, name)

    def add_view(self, data: bytes, target: int | None = None) -> int:
        view = {"buffer": 0, "byteOffset": self.byte_count, "byteLength": len(data)}
        self.chunks += [data, padding := bytes(-len(data) % 4)]
        self.byte_count += len(data) + len(padding)
        return self.add("bufferViews", view | ({"target": target} if target else {}))

    def add_image(self, name: str, data: bytes, mime_type: str) -> int:
        return self.add("images", {"name": name, "mimeType": mime_type, "bufferView": self.add_view(data)})

    def add_accessor(
        self, values: np.ndarray, target: int | None = None, has_bounds: bool = False, is_normalized: bool = False
    ) -> int:
        """For (N,) or (N, C) `values`."""
        rows = values.reshape(len(values), -1)
        accessor = describe_rows(rows, len(rows), has_bounds, is_normalized)
        return self.add("accessors", accessor | {"bufferView": self.add_view(rows.tobytes(), target)})

    def add_sparse_accessor(self, indices: np.ndarray, values: np.ndarray, count: int, has_bounds: bool) -> int:
        """For `count` rows that are zero but for `values` at `indices`. Integer values are normalized."""
        indices = indices.astype(get_index_type(count))
        rows = values if len(values) == count else np.concatenate([values, np.zeros_like(values[:1])])
        sparse = {
            "count": len(indices),
            "indices": {
                "bufferView": self.add_view(indices.tobytes()),
                "componentType": COMPONENT_TYPES[indices.dtype.char],
            },
            "values": {"bufferView": self.add_view(values.tobytes())},
        }
        accessor = describe_rows(rows, count, has_bounds, values.dtype.kind == "i")
        return self.add("accessors", accessor | {"sparse": sparse})

    def encode(self) -> bytes:
        content = self.json | {"buffers": [{"byteLength": self.byte_count}]}
        text = json.dumps(content, separators=(",", ":"), allow_nan=False).encode()
        text += b" " * (-len(text) % 4)
        header = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + self.byte_count, len(text), b"JSON")
        return b"".join([header, text, struct.pack("<I4s", self.byte_count, b"BIN"), *self.chunks])


def get_index_type(count: int) -> type:
    return np.uint16 if count < 2**16 else np.uint32


def describe_rows(rows: np.ndarray, count: int, has_bounds: bool, is_normalized: bool) -> Json:
    accessor = {
        "componentType": COMPONENT_TYPES[rows.dtype.char],
        "count": count,
        "type": ACCESSOR_TYPES[rows.shape[1]],
    }
    if has_bounds:
        columns = np.ascontiguousarray(rows.T)
        accessor |= {"min": columns.min(1).tolist(), "max": columns.max(1).tolist()}
    return accessor | ({"normalized": True} if is_normalized else {})


def decode_glb(data: bytes) -> tuple[Json, bytes]:
    """Return the JSON and the binary chunk."""
    end = 20 + struct.unpack_from("<I", data, 12)[0]
    return json.loads(data[20:end]), data[end + 8 :]


def copy_materials(content: Json, blob: bytes) -> Document:
    """Return a document with only the materials, textures and images of a decoded GLB, at the same indices."""
    document = Document()
    document.json |= {key: content[key] for key in MATERIAL_KEYS if key in content}
    for image in content.get("images", ()):
        view = content["bufferViews"][image["bufferView"]]
        start = view.get("byteOffset", 0)
        document.add_image(image.get("name", ""), blob[start : start + view["byteLength"]], image["mimeType"])
    return document
