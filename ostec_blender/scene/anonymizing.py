"""Removing the paths that Blender's FBX, OBJ and Alembic exporters write. None has an option to leave them out."""

import os
from pathlib import Path, PureWindowsPath
from typing import Any

PATH_ELEMENTS = (b"FileName", b"Filename", b"RelativeFilename")
# The type code of an FBX property -> the method of `encode_bin.FBXElem` that adds one.
ADD_METHODS = {
    "B": "add_bool",
    "C": "add_char",
    "Z": "add_int8",
    "Y": "add_int16",
    "I": "add_int32",
    "L": "add_int64",
    "F": "add_float32",
    "D": "add_float64",
    "R": "add_bytes",
    "S": "add_string",
    "b": "add_bool_array",
    "c": "add_byte_array",
    "i": "add_int32_array",
    "l": "add_int64_array",
    "f": "add_float32_array",
    "d": "add_float64_array",
}


def anonymize_fbx(path: Path) -> None:
    """Drop the .blend file's path, and cut the path of each embedded texture to its file name."""
    from io_scene_fbx import encode_bin, parse_fbx  # an add-on of Blender's, which only an FBX export needs

    def copy_element(element: Any) -> Any:
        copy, values = encode_bin.FBXElem(element.id), list(element.props)
        property_name = values[0] if element.id == b"P" else b""
        if property_name == b"Original|ApplicationNativeFile":
            values[-1] = b""
        elif element.id in PATH_ELEMENTS or property_name == b"Path":
            values[-1] = PureWindowsPath(values[-1].decode()).name.encode()  # which splits at both separators
        for type_code, value in zip(element.props_type, values, strict=True):
            getattr(copy, ADD_METHODS[chr(type_code)])(value)
        copy.elems.extend(map(copy_element, element.elems))
        return copy

    root, version = parse_fbx.parse(path)
    encode_bin.write(path, copy_element(root), version)


def anonymize_alembic(path: Path, blend_path: str) -> None:
    """Blank the .blend file's path in the archive's metadata. The length is kept, as the format stores offsets."""
    if blend_path:
        encoded = os.fsencode(blend_path)
        path.write_bytes(path.read_bytes().replace(encoded, b" " * len(encoded)))


def anonymize_mtl(path: Path) -> None:
    """Drop the comments, the first of which names the .blend file."""
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(line for line in lines if not line.startswith(b"#")))
