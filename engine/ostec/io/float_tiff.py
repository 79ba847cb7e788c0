"""A Pillow plugin for the header of the floating-point TIFFs that Pillow's own rejects: color, half and double."""

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

Tag = ExifTags.Base
IEEE_FLOAT = 3  # SampleFormat
SEPARATE_PLANES = 2  # PlanarConfiguration
BIG_TIFF_VERSION = 43


class FloatTiffFile(ImageFile.ImageFile):
    """Pillow has no mode for these pixels, so they come from `decode_pixels` and not from `load`."""

    format = "FLOAT_TIFF"

    def _open(self) -> None:
        assert self.fp
        header = self.fp.read(8)
        self.tags = TiffImagePlugin.ImageFileDirectory_v2(
            header + self.fp.read(8) if BIG_TIFF_VERSION in header[2:4] else header
        )
        self.fp.seek(self.tags.next)
        self.tags.load(self.fp)
        if IEEE_FLOAT not in self.tags.get(Tag.SampleFormat, ()) or self.tags.get(Tag.SamplesPerPixel, 1) > 4:
            raise SyntaxError("not a floating-point TIFF with 1 to 4 channels")
        self._mode, self._size = "RGB", (self.tags[Tag.ImageWidth], self.tags[Tag.ImageLength])
        exif = Image.Exif()
        exif[Tag.Orientation] = self.tags.get(Tag.Orientation, 1)
        self.info |= {
            "exif": exif.tobytes(),
            "icc_profile": self.tags.get(Tag.InterColorProfile),
            "resolution": (self.tags.get(Tag.XResolution, 1), self.tags.get(Tag.YResolution, 1)),
        }

    def decode_pixels(self, data: bytes) -> np.ndarray:
        """Return the (H, W) or (H, W, C) stored values of the file whose bytes are `data`."""
        pixels = imagecodecs.tiff_decode(data, index=0)
        has_planes = pixels.ndim == 3 and self.tags.get(Tag.PlanarConfiguration) == SEPARATE_PLANES
        return np.moveaxis(pixels, 0, 2) if has_planes else pixels


Image.register_open(FloatTiffFile.format, FloatTiffFile, lambda prefix: prefix[:4] in TiffImagePlugin.PREFIXES)
