"""The one place that decodes images: whatever people save becomes upright 8-bit sRGB."""

import hashlib
import math
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from ..errors import OstecError
from ..failures import is_out_of_memory
from ..perception.photo import Photo
from .color import convert_cicp_pixels, convert_float_pixels
from .float_tiff import FloatTiffFile
from .formats import (
    FORMATS,
    RAW,
    SIDEWAYS_ORIENTATIONS,
    SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    find_cicp,
    get_pixel_aspect,
    make_unsupported_error,
    read_exif_tag,
    seek_main_image,
)

MAX_MEGAPIXELS = 250
GREY = (128, 128, 128)  # in a mask, this leaves the choice to the engine
SENSOR_SHAPES = (4 / 3, 3 / 2, 16 / 9)
FILM_DIAGONAL = math.hypot(36, 24)
BAND_PIXELS = 2**21
JPEG_END_MARKER = b"\xff\xd9"
JPEG_PADDINGS = (b"", bytes(range(0x80, 0xC0)))  # the second has no 0xFF, so it holds no marker
# EXIF orientation -> what makes the image upright, and whether its first stored row then comes last.
TURNS: dict[object, tuple[Image.Transpose, bool]] = {
    2: (Image.Transpose.FLIP_LEFT_RIGHT, False),
    3: (Image.Transpose.ROTATE_180, True),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, True),
    5: (Image.Transpose.TRANSPOSE, False),
    6: (Image.Transpose.ROTATE_270, True),
    7: (Image.Transpose.TRANSVERSE, True),
    8: (Image.Transpose.ROTATE_90, False),
}

if Image.MAX_IMAGE_PIXELS:  # Pillow's default is below the 200 megapixels of phone cameras
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_MEGAPIXELS * 10**6)


def read_photo(path: str | os.PathLike[str]) -> Photo:
    path = Path(path)
    return decode_photo(read_file(path), path.name)


def decode_photo(data: bytes, name: str = "") -> Photo:
    """The photo in the bytes of an image file. `name` is what messages and results call it."""
    with opened(BytesIO(data), name) as image:
        pixel_aspect = get_pixel_aspect(image)
        if image.width * image.height * max(pixel_aspect, 1 / pixel_aspect) > MAX_MEGAPIXELS * 10**6:
            raise Image.DecompressionBombError
        decoded = load_pixels(image, data)  # before the orientation: some decoders apply it and then drop the tag
        orientation = read_exif_tag(image, ExifTags.Base.Orientation)
        millimetres = read_exif_tag(image, ExifTags.Base.FocalLengthIn35mmFilm, ExifTags.IFD.Exif)
        pixels = resample_to_square_pixels(upright_srgb(decoded, orientation), pixel_aspect)
    height, width = pixels.shape[:2]
    return Photo(pixels, name, hashlib.sha256(data).hexdigest(), focal_length(millimetres, (width, height)))


def load_pixels(image: Image.Image, data: bytes) -> Image.Image:
    """Decode `image`, opened from `data`, to pixels that are sRGB or that its `icc_profile` describes."""
    if isinstance(image, FloatTiffFile):
        return convert_float_pixels(image.decode_pixels(data), image.info["icc_profile"])
    if image.mode == "F":
        return convert_float_pixels(np.asarray(image), image.info.get("icc_profile"))
    if cicp := find_cicp(image, data):
        if image.format == "HEIF":  # Pillow would cut HDR's 10 bits to 8
            return convert_cicp_pixels(np.asarray(pillow_heif.open_heif(data, convert_hdr_to_8bit=False)), cicp)
        return convert_cicp_pixels(np.asarray(image.convert("RGBA") if image.mode in ("1", "P") else image), cicp)
    try:
        image.load()
    except OSError:
        if image.format in ("JPEG", "MPO") and (terminated := load_unterminated_jpeg(data)):
            return terminated
        raise
    return image


def load_unterminated_jpeg(data: bytes) -> Image.Image | None:
    """Decode a JPEG that lacks only its end marker. None if image data is missing too: padding then changes pixels."""
    first, second = (
        Image.open(BytesIO(data.removesuffix(b"\xff") + padding + JPEG_END_MARKER), formats=["JPEG"])
        for padding in JPEG_PADDINGS
    )
    return first if first.tobytes() == second.tobytes() else None


def resample_to_square_pixels(pixels: np.ndarray, pixel_aspect: float) -> np.ndarray:
    """Stretch the axis that is sampled more coarsely, so that no detail is lost."""
    if pixel_aspect == 1:
        return pixels
    height, width = pixels.shape[:2]
    size = round(width * max(pixel_aspect, 1)), round(height / min(pixel_aspect, 1))
    return cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)


def read_pixel_aspect(file: Path | BytesIO) -> float:
    with opened(file, "") as image:
        return get_pixel_aspect(image)


def photo_from_array(pixels: np.ndarray, name: str = "") -> Photo:
    """From upright uint8 sRGB pixels: (H, W), (H, W, 3) or, with alpha, (H, W, 4)."""
    usable = isinstance(pixels, np.ndarray) and pixels.dtype == np.uint8 and pixels.size > 0
    if not (usable and pixels.ndim > 1 and pixels.shape[2:] in ((), (3,), (4,))):
        remedy = "Give a path, the bytes of an image file, or a uint8 array of shape (height, width, 3)."
        raise OstecError("not_a_photo", f"This {type(pixels).__name__} is not an image.", remedy)
    if pixels.shape[0] * pixels.shape[1] > MAX_MEGAPIXELS * 10**6:
        raise too_large("The photo")
    pixels = upright_srgb(Image.fromarray(pixels), 1)
    return Photo(pixels, name, hashlib.sha256(pixels.data).hexdigest())


def read_file(path: Path) -> bytes:
    """The bytes of an image file, read only once its header has passed."""
    if not path.is_file():
        raise OstecError("missing_photo", f"There is no file {path.name!r}.", "Check the path.")
    with opened(path, path.name):
        return path.read_bytes()


def is_photo(path: Path) -> bool:
    """Whether a file in a folder is meant as a photo, by its extension or else by its first bytes."""
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
        with opened(path, path.name):
            return True
    except OstecError as error:
        return error.code == "photo_too_large"


def is_image_file(path: Path) -> bool:
    """Whether a file is a photo, or an image in a format that `read_photo` refuses by name."""
    return path.suffix.lower() in UNSUPPORTED_SUFFIXES or is_photo(path)


@contextmanager
def opened(file: Path | BytesIO, name: str) -> Iterator[Image.Image]:
    """An image of which only the header is read. Faults inside the block are reported as the file's."""
    label = repr(name) if name else "The photo"
    try:
        # Pillow warns of odd metadata, and of sizes that are within our limit.
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=FORMATS) as image:
            if not seek_main_image(image, name):
                raise make_unsupported_error(label, name, RAW)
            if image.width * image.height > MAX_MEGAPIXELS * 10**6:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise too_large(label) from None
    except UnidentifiedImageError:
        raise make_unsupported_error(label, name) from None
    except PermissionError:
        raise OstecError("unreadable_photo", f"{label} may not be read.", "Check its permissions.") from None
    except Exception as error:  # each decoder has its own kinds of exception
        if isinstance(error, OstecError) or is_out_of_memory(error):
            raise
        cause = f"{label} is damaged or cut short."
        raise OstecError("damaged_photo", cause, "Copy or export it again from the original.") from error


def too_large(label: str) -> OstecError:
    return OstecError("photo_too_large", f"{label} has more than {MAX_MEGAPIXELS} megapixels.", "Crop or reduce it.")


def focal_length(millimetres: object, size: tuple[int, int]) -> float | None:
    """In pixels, from the 35 mm equivalent. A crop keeps that tag but voids it, and seldom keeps the sensor's shape."""
    uncropped = any(math.isclose(max(size) / min(size), shape, rel_tol=0.01) for shape in SENSOR_SHAPES)
    if uncropped and isinstance(millimetres, int) and 10 <= millimetres <= 1200:
        return millimetres * math.hypot(*size) / FILM_DIAGONAL
    return None


def upright_srgb(image: Image.Image, orientation: object) -> np.ndarray:
    """Band by band and in threads: each step on a whole large photo would cost another copy of it."""
    (width, height), sideways = image.size, orientation in SIDEWAYS_ORIENTATIONS
    turn, backwards = TURNS.get(orientation, (None, False))
    pixels, rows = np.empty((width, height, 3) if sideways else (height, width, 3), np.uint8), BAND_PIXELS // width + 1

    def convert(top: int) -> None:
        bottom = min(top + rows, height)
        band = srgb(image.crop((0, top, width, bottom)))
        band = band if turn is None else band.transpose(turn)
        place = slice(height - bottom, height - top) if backwards else slice(top, bottom)
        pixels[(slice(None), place) if sideways else place] = np.asarray(band)

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        list(pool.map(convert, range(0, height, rows)))
    return pixels


@lru_cache(maxsize=4)
def build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None if the ICC `profile` is sRGB to within one level, or does not apply to images of `mode`."""
    try:  # without the cache of the last pixel, threads can share the transform
        transform = ImageCms.buildTransform(
            BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except ImageCms.PyCMSError:  # as in viewers, a broken profile or one for other channels counts as none
        return None
    if mode != "RGB":
        return transform
    lattice = np.mgrid[0:256:5, 0:256:5, 0:256:5].T.reshape(1, -1, 3)
    converted = np.asarray(transform.apply(Image.fromarray(lattice.astype(np.uint8, order="C"))))
    return None if np.abs(converted - lattice).max() <= 1 else transform


def srgb(image: Image.Image) -> Image.Image:
    """In mode RGB, by the embedded colour profile, with transparent pixels over grey."""
    profile, alpha = image.info.get("icc_profile"), None
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips deep greys and does not scale them
        levels = np.asarray(image, np.float32) * (255 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA") else "RGBA")
        alpha, image = image.getchannel("A"), image.convert(image.mode[:-1])
    if image.mode not in ("RGB", "L", "CMYK", "LAB"):
        image = image.convert("RGB")
    if profile and (transform := build_srgb_transform(profile, image.mode)):
        image = transform.apply(image)

    if image.mode != "RGB":
        image = image.convert("RGB")
    return Image.composite(image, Image.new("RGB", image.size, GREY), alpha) if alpha else image
