"""Which image formats are read, which are refused by name, and what their headers declare about the pixels."""

import re
import struct
from contextlib import suppress
from itertools import count
from pathlib import PurePath

import pillow_heif
from PIL import ExifTags, Image, TiffImagePlugin

from ..errors import OstecError
from .color import Cicp
from .float_tiff import FloatTiffFile

pillow_heif.register_heif_opener()
Image.init()

# EPS starts Ghostscript, IPTC can wrap any format, and Pillow only identifies the others.
EXCLUDED_FORMATS = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
# FLOAT_TIFF comes last, to get only what Pillow's TIFF plugin rejects.
FORMATS = (*(name for name in Image.ID if name not in {*EXCLUDED_FORMATS, FloatTiffFile.format}), FloatTiffFile.format)
SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in (*FORMATS, "MPO")}
RAW = "camera RAW"
UNSUPPORTED_FORMATS = {
    RAW: ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .raw .rw2 "
    ".rwl .sr2 .srf .srw .x3f",
    "JPEG XL": ".jxl",
    "JPEG XR": ".jxr .wdp .hdp",
    "Radiance HDR": ".hdr .rgbe .pic",
    "OpenEXR": ".exr",
    "DPX or Cineon": ".dpx .cin",
    "BPG": ".bpg",
    "GPU texture": ".ktx .ktx2 .tx",
    "image editor project": ".afphoto .kra .ora .pdn .psb .xcf",
    "vector graphics": ".ai .emf .eps .svg .svgz .wmf",
}
UNSUPPORTED_SUFFIXES = {suffix: name for name, suffixes in UNSUPPORTED_FORMATS.items() for suffix in suffixes.split()}
REDUCED_RESOLUTION = 1  # a bit of TIFF's NewSubfileType
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
MIN_PIXEL_ASPECT, MAX_PIXEL_ASPECT = 1.005, 2.05  # below is rounding; above is a placeholder, such as 1 x 72 dpi
CICP_HEADER_BYTES = 2**16


def make_unsupported_error(label: str, name: str, format_name: str | None = None) -> OstecError:
    """The error for a file that cannot be decoded. Its format is `format_name`, or the one that `name`'s suffix has."""
    if format_name := format_name or UNSUPPORTED_SUFFIXES.get(PurePath(name).suffix.lower()):
        cause = f"{label} is in a format that cannot be read: {format_name}."
    else:
        cause = f"{label} is not an image that can be read."
    return OstecError("not_a_photo", cause, "Export it as a JPEG, PNG or TIFF file.")


def seek_main_image(image: Image.Image, name: str) -> bool:
    """Move a TIFF past its leading thumbnails. False for camera RAW, of which Pillow reads only the previews."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return True
    if ExifTags.Base.DNGVersion in image.tag_v2 or UNSUPPORTED_SUFFIXES.get(PurePath(name).suffix.lower()) == RAW:
        return False
    with suppress(EOFError, SyntaxError):  # no further page, or one with sensor data
        for page in count():
            image.seek(page)
            if not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & REDUCED_RESOLUTION:
                return True
    return False


def get_pixel_aspect(image: Image.Image) -> float:
    """Return the declared width over height of a pixel of the upright image. `image` must not be loaded yet."""
    info, tag = image.info, ExifTags.Base
    densities = [info.get("pixel_aspect_ratio", ())[::-1], *map(info.get, ("jfif_density", "aspect", "resolution"))]
    if image.format in ("JPEG", "MPO"):
        densities.append((read_exif_tag(image, tag.XResolution), read_exif_tag(image, tag.YResolution)))
    elif image.format != "PCX":  # whose writers put the screen size there
        densities.append(info.get("dpi"))
    aspect = 1.0
    with suppress(ArithmeticError, TypeError, ValueError):  # no density, or a malformed one
        horizontal, vertical = map(float, next(filter(None, densities), ()))
        if MIN_PIXEL_ASPECT < max(vertical / horizontal, horizontal / vertical) < MAX_PIXEL_ASPECT:
            orientation = info.get("original_orientation") or read_exif_tag(image, tag.Orientation)
            aspect = horizontal / vertical if orientation in SIDEWAYS_ORIENTATIONS else vertical / horizontal
    return aspect


def read_exif_tag(image: Image.Image, tag: int, directory: int | None = None) -> object:
    """Return the value of `tag`, or None if it is absent or the EXIF block is broken, which spoils no pixels."""
    with suppress(SyntaxError, struct.error):
        exif = image.getexif()
        return (exif if directory is None else exif.get_ifd(directory)).get(tag)
    return None


def find_cicp(image: Image.Image, data: bytes) -> Cicp | None:
    """Return the color tags of the file whose bytes are `data`, if they decide its colors and differ from sRGB."""
    header = data[:CICP_HEADER_BYTES]
    if nclx := image.info.get("nclx_profile"):
        cicp = Cicp(nclx["color_primaries"], nclx["transfer_characteristics"])
    # Pillow exposes neither AVIF's colr box nor PNG's cICP chunk.
    elif (image.format == "AVIF" and (match := re.search(rb"(?s)colrnclx\0(.)\0(.)", header))) or (
        image.format == "PNG" and (match := re.search(rb"(?s)\0\0\0\x04cICP(.)(.)", header))
    ):
        cicp = Cicp(ord(match[1]), ord(match[2]))
    else:
        return None
    return cicp if cicp.has_non_srgb_transfer or (cicp.is_wide_gamut and not image.info.get("icc_profile")) else None
