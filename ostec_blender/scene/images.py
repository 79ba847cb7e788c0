"""Blender's images as files for the engine, and the engine's files as packed images."""

import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Image

from ..client import OstecError
from .blocks import temporary
from .result import FIRST_TILE

MARK = "ostec"  # on the images that we made: the checksum of what was packed
BLENDER_ONLY = (".exr", ".hdr", ".dpx", ".cin", ".tga", ".jp2", ".rgb")


def is_portrait(image: Image | None) -> bool:
    return image is not None and image.type in ("IMAGE", "UV_TEST") and MARK not in image


def path_of(image: Image) -> Path:
    return Path(bpy.path.abspath(image.filepath_raw, library=image.library)).resolve()


def set_filepath(struct: bpy.types.bpy_struct, property_name: str, filepath: str) -> None:
    """Blender saves the whole of a path's buffer, so the tail of a longer, earlier path is overwritten first."""
    setattr(struct, property_name, " " * struct.bl_rna.properties[property_name].length_max)
    setattr(struct, property_name, filepath)


def load_photo(path: Path) -> Image:
    try:
        return bpy.data.images.load(str(path), check_existing=True)
    except RuntimeError as error:
        raise OstecError("missing_photo", f"{path.name!r} cannot be opened.", "Check the photo's path.") from error


def pixels_of(image: Image) -> np.ndarray:
    """(H, W, channels), bottom row first."""
    values = np.empty(len(image.pixels), np.float32)
    image.pixels.foreach_get(values)
    return values.reshape(image.size[1], image.size[0], image.channels)


def encode_srgb(linear: np.ndarray) -> np.ndarray:
    linear = linear.clip(0, 1)
    return np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)


def decode_srgb(encoded: np.ndarray) -> np.ndarray:
    return np.where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)


def save_png(pixels: np.ndarray, path: Path) -> Path:
    """Save (H, W, 4) values in 0..1, bottom row first, with no change of colour."""
    with temporary() as blocks:
        image = bpy.data.images.new(path.name, pixels.shape[1], pixels.shape[0], alpha=True)
        blocks.append(image)
        image.pixels.foreach_set(np.ascontiguousarray(pixels, np.float32).ravel())
        image.filepath_raw, image.file_format = str(path), "PNG"
        image.save()
    return path


def photo_file(image: Image, folder: Path) -> Path:
    """A file that holds the image as it is now. Untouched bytes are best: they keep the lens and colour profile."""
    path, copy = path_of(image), folder / (Path(image.name.replace("\\", "/")).name or "photo")
    if image.source == "FILE" and not image.is_dirty and path.suffix.lower() not in BLENDER_ONLY:
        if image.packed_file is None and (path.exists() or not image.has_data):
            return path
        if image.packed_file and not (image.has_data and image.file_format.startswith("OPEN_EXR")):
            copy.write_bytes(image.packed_file.data)
            return copy
    if min(image.size) == 0:
        raise OstecError("bad_photo", f"The image {image.name!r} has no pixels.", "Reload it, or choose another.")
    pixels = pixels_of(image)
    colour = pixels[..., :3] if image.channels >= 3 else pixels[..., [0, 0, 0]]
    alpha = pixels[..., 3:] if image.channels == 4 else np.ones_like(pixels[..., :1])
    if image.is_float and not image.colorspace_settings.is_data:  # linear light, multiplied by alpha
        colour = encode_srgb(np.nan_to_num(colour / np.maximum(alpha, 1e-6)))
    return save_png(np.concatenate([colour, alpha], -1), copy.with_name(f"{copy.name}.png"))


def load_tiles(files: Mapping[int, Path]) -> Image:
    """One image from a file for each UV tile. A single tile repeats, so it serves wherever that tile lies."""
    first, *others = files.values()
    image = bpy.data.images.load(str(first))
    if others:
        for tile, path in files.items():
            shutil.copyfile(path, first.with_name(f"{first.stem}.{tile}.png"))
        image.source, image.filepath_raw = "TILED", str(first.with_name(f"{first.stem}.<UDIM>.png"))
        for tile in files.keys() - {tile.number for tile in image.tiles}:
            image.tiles.new(tile)
        for tile in [tile for tile in image.tiles if tile.number not in files]:
            image.tiles.remove(tile)
    return image


def pack_texture(name: str, files: Mapping[int, Path], colour: bool) -> Image:
    image, is_tiled = load_tiles(files), len(files) > 1
    image.name = name
    image.colorspace_settings.is_data = not colour
    image.pack()
    stem = f"//textures/{bpy.path.clean_name(image.name)}"  # where Unpack will put it
    set_filepath(image, "filepath_raw", f"{stem}.<UDIM>.png" if is_tiled else f"{stem}.png")
    for packed in image.packed_files:
        set_filepath(packed, "filepath", f"{stem}.{packed.tile_number}.png" if is_tiled else f"{stem}.png")
    image[MARK] = checksum(image)
    return image


def checksum(image: Image) -> str:
    return " ".join(f"{zlib.crc32(packed.packed_file.data):x}" for packed in image.packed_files)


def texture_files(image: Image, folder: Path, stem: str) -> dict[int, Path]:
    """Write each tile as it is now, unsaved paint included."""
    if image.is_dirty or image.source == "GENERATED":
        image.pack()
    source, tiled = path_of(image), image.source == "TILED"
    packed = {file.tile_number: file.packed_file for file in image.packed_files}
    files = {}
    for tile in [tile.number for tile in image.tiles] if tiled else [FIRST_TILE]:
        files[tile] = folder / f"{stem}{f'_{tile}' * tiled}{source.suffix or '.png'}"
        on_disk = Path(str(source).replace("<UDIM>", str(tile)))
        if tile not in packed and not on_disk.is_file():
            cause = f"The texture {image.name!r} has lost its file."
            raise OstecError("missing_texture", cause, "Use File > External Data > Find Missing Files.")
        files[tile].write_bytes(packed[tile].data if tile in packed else on_disk.read_bytes())
    return files


def retire(image: Image) -> None:
    """Let go of a texture that has been replaced. One that the artist has painted on stays in the file."""
    if image.is_dirty:
        image.pack()
    if image.get(MARK) != checksum(image):
        image.use_fake_user = True
    elif image.users == 0:
        bpy.data.images.remove(image)
