"""Encoding of textures and previews. Neither kind carries metadata from the photo."""

import struct
from io import BytesIO

import numpy as np
from imagecodecs import deflate_crc32, deflate_encode
from PIL import Image

PREVIEW_TILE_SIZE, PREVIEW_BACKGROUND = 256, 48  # pixels, and the grey byte behind the heads
PNG_SIGNATURE, PNG_FILTER_UP = b"\x89PNG\r\n\x1a\n", 2
PNG_COLOR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels


def encode_png(image: np.ndarray) -> bytes:
    """From uint8 (H, W), RGB or RGBA. It frees the GIL.

    On skin, libdeflate takes 40% of the time of OpenCV's fastest setting, and the file is smaller.
    """
    height, width = image.shape[:2]
    pixels = image.reshape(height, -1)
    rows = np.empty((height, 1 + pixels.shape[1]), np.uint8)
    rows[:, 0], rows[0, 1:] = PNG_FILTER_UP, pixels[0]
    np.subtract(pixels[1:], pixels[:-1], out=rows[1:, 1:])
    header = struct.pack(">IIBB3x", width, height, 8, PNG_COLOR_TYPES[pixels.shape[1] // width])
    parts: list[bytes | bytearray] = [PNG_SIGNATURE]
    for kind, data in ((b"IHDR", header), (b"IDAT", deflate_encode(rows.tobytes(), level=1)), (b"IEND", b"")):
        parts += [struct.pack(">I", len(data)), kind, data, struct.pack(">I", deflate_crc32(data, deflate_crc32(kind)))]
    return b"".join(parts)


def encode_jpeg(image: Image.Image, comment: bytes = b"", quality: int = 88) -> bytes:
    file = BytesIO()
    image.save(file, "JPEG", quality=quality, comment=comment)
    return file.getvalue()
