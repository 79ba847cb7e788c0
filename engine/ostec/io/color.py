"""Conversion to 8-bit sRGB of the pixels that an ICC transform cannot take: CICP-tagged and floating-point ones."""

from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageCms

# Code points of ITU-T H.273. Primaries are the xy chromaticities of red, green and blue.
BT709, BT2020 = 1, 9
PRIMARIES = {
    BT709: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    11: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # DCI-P3
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}
LINEAR, PQ, HLG = 8, 16, 18
D65 = (0.3127, 0.3290)
REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408: the luminance of HDR that SDR white corresponds to
HLG_PEAK_NITS, HLG_SYSTEM_GAMMA = 1000, 1.2  # the reference display of ITU-R BT.2100
KNEE = 0.75  # linear values below this pass the tone curve unchanged
PEAK_PERCENTILE = 99.9
SAMPLE_SIDE = 256  # of the pixel grid from which whole-image statistics are taken
BAND_PIXELS = 2**18
SCENE_MEDIAN_LIMIT = 2  # float pixels with a higher median are on an integer scale, and not relative to white


class Cicp(NamedTuple):
    """The color tags of HEIF and AVIF (`nclx`) and of PNG (`cICP`)."""

    primaries: int
    transfer: int

    @property
    def has_non_srgb_transfer(self) -> bool:
        """As in image viewers, the SDR video curves count as sRGB's."""
        return self.transfer in (LINEAR, PQ, HLG)

    @property
    def is_wide_gamut(self) -> bool:
        return self.primaries in PRIMARIES and self.primaries != BT709


def compute_rgb_to_xyz(primaries: int) -> np.ndarray:
    """Return the (3, 3) matrix from linear RGB to XYZ, with RGB (1, 1, 1) at D65."""
    *columns, white = ((x / y, 1, (1 - x - y) / y) for x, y in (*PRIMARIES[primaries], D65))
    matrix = np.transpose(columns)
    return (matrix * np.linalg.solve(matrix, white)).astype(np.float32)


def decode_transfer(signal: np.ndarray, transfer: int) -> np.ndarray:
    """Map (..., 3) `signal` in [0, 1] to linear light in which reference white is 1."""
    if transfer == PQ:
        root = signal ** (32 / 2523)
        ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
        return ratio ** (8192 / 1305) * (10_000 / REFERENCE_WHITE_NITS)
    if transfer == HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        luminance = scene @ compute_rgb_to_xyz(BT2020)[1]
        return scene * luminance[..., None] ** (HLG_SYSTEM_GAMMA - 1) * (HLG_PEAK_NITS / REFERENCE_WHITE_NITS)
    if transfer == LINEAR:
        return signal
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def compress_highlights(linear: np.ndarray, peak: float) -> np.ndarray:
    """Map KNEE..`peak` to KNEE..1 by the extended Reinhard curve on the largest channel, which keeps the hue."""
    if peak <= 1:
        return linear
    largest = np.maximum(linear.max(-1, keepdims=True), KNEE)
    excess, white = (largest - KNEE) / (1 - KNEE), (peak - KNEE) / (1 - KNEE)
    return linear * ((KNEE + (1 - KNEE) * excess * (1 + excess / white**2) / (1 + excess)) / largest)


def encode_srgb(linear: np.ndarray) -> np.ndarray:
    linear = linear.clip(0, 1)
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def convert_cicp_pixels(pixels: np.ndarray, cicp: Cicp) -> Image.Image:
    """Convert (H, W) or (H, W, C) uint8 or uint16 `pixels` to sRGB."""
    source = cicp.primaries if cicp.is_wide_gamut else BT709
    matrix = np.linalg.solve(compute_rgb_to_xyz(BT709), compute_rgb_to_xyz(source))
    return tone_map(pixels, np.iinfo(pixels.dtype).max, lambda rgb: decode_transfer(rgb, cicp.transfer) @ matrix.T)


def convert_float_pixels(pixels: np.ndarray, icc_profile: bytes | None) -> Image.Image:
    """Convert (H, W) or (H, W, C) float `pixels` to 8 bits. A non-linear `icc_profile` is left in the image's `info`.

    Without a profile, floats are linear light, unless they are the code values of an integer image.
    """
    sample = sample_rgb(pixels, 1)
    white = 1 if np.median(sample) <= SCENE_MEDIAN_LIMIT else 255 if sample.max() < 512 else 65535
    if icc_profile:
        matrix = find_linear_profile_matrix(icc_profile)
    else:
        has_8_bit_levels = np.abs(sample * 255 - np.round(sample * 255)).max() < 0.1  # float16 rounds by 0.06
        matrix = None if white > 1 or has_8_bit_levels else np.eye(3, dtype=np.float32)
    if matrix is not None:
        return tone_map(pixels, white, lambda rgb: rgb @ matrix.T)
    image = quantize(pixels, white, lambda rgb: rgb)
    image.info["icc_profile"] = icc_profile
    return image


def find_linear_profile_matrix(icc_profile: bytes) -> np.ndarray | None:
    """Return the (3, 3) matrix to linear sRGB if `icc_profile` has a linear transfer function, else None."""
    with suppress(OSError, ImageCms.PyCMSError):
        source, target = ImageCms.ImageCmsProfile(BytesIO(icc_profile)), ImageCms.createProfile("sRGB")
        is_grey = source.profile.xcolor_space.strip() == "GRAY"
        half = Image.new("L" if is_grey else "RGB", (1, 1), "#808080")
        converted = np.asarray(ImageCms.profileToProfile(half, source, target, outputMode="RGB")) / 255
        if np.allclose(converted, encode_srgb(np.array(0.5)), atol=0.02):
            if is_grey or not source.profile.is_matrix_shaper:
                return np.eye(3, dtype=np.float32)
            return np.linalg.solve(get_colorants(target), get_colorants(source.profile))
    return None


def get_colorants(profile: ImageCms.core.CmsProfile) -> np.ndarray:
    colorants = profile.red_colorant, profile.green_colorant, profile.blue_colorant
    return np.array([colorant[0] for colorant in colorants if colorant], np.float32).T


def tone_map(pixels: np.ndarray, white: float, to_linear: Callable[[np.ndarray], np.ndarray]) -> Image.Image:
    """`to_linear` maps (..., 3) `pixels / white` to linear sRGB. An image with nothing above 1 keeps its values."""
    luminance = to_linear(sample_rgb(pixels, white)) @ compute_rgb_to_xyz(BT709)[1]
    peak = float(np.percentile(luminance, PEAK_PERCENTILE))
    return quantize(pixels, white, lambda rgb: encode_srgb(compress_highlights(to_linear(rgb), peak)))


def quantize(pixels: np.ndarray, white: float, encode: Callable[[np.ndarray], np.ndarray]) -> Image.Image:
    """Return `encode(pixels / white)` as an RGB or RGBA image, computed in bands to bound the float temporaries."""
    pixels = np.atleast_3d(pixels)
    (height, width, channel_count), row_count = pixels.shape, BAND_PIXELS // pixels.shape[1] + 1
    image = Image.new("RGBA" if channel_count in (2, 4) else "RGB", (width, height))
    for top in range(0, height, row_count):
        band = pixels[top : top + row_count]
        values = encode(normalize_rgb(band, white))
        if image.mode == "RGBA":
            values = np.dstack([values, normalize_rgb(band[..., -1:], white)[..., 0]])
        image.paste(Image.fromarray((values.clip(0, 1) * 255).round().astype(np.uint8)), (0, top))
    return image


def sample_rgb(pixels: np.ndarray, white: float) -> np.ndarray:
    step = max(pixels.shape[:2]) // SAMPLE_SIDE + 1
    return normalize_rgb(np.atleast_3d(pixels)[::step, ::step], white)


def normalize_rgb(pixels: np.ndarray, white: float) -> np.ndarray:
    """Return (H, W, 3) finite float32 `pixels / white` from (H, W, C) grey or RGB `pixels`, without their alpha."""
    rgb = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, 2)
    return np.nan_to_num(rgb.astype(np.float32) / white, copy=False, posinf=1, neginf=0)
