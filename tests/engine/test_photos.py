import hashlib
import struct
import zlib
from io import BytesIO

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from ostec import OstecError
from ostec.io.photos import build_srgb_transform, decode_photo, is_photo, photo_from_array, read_file, read_photo

# Columns are the red, green and blue primaries in XYZ, adapted to D50 as ICC profiles hold them.
SRGB = np.array([[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]])
DISPLAY_P3 = np.array([[0.5151, 0.2920, 0.1571], [0.2412, 0.6922, 0.0666], [-0.0011, 0.0419, 0.7841]])
ADOBE_RGB = np.array([[0.6097, 0.2053, 0.1492], [0.3111, 0.6257, 0.0632], [0.0195, 0.0609, 0.7446]])
# Linear sRGB to the linear RGB of H.273's color primaries 9 (ITU-R BT.2087) and 12 (Display P3).
FROM_SRGB = {
    9: np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]),
    12: np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]),
}
SRGB_TRANSFER, PQ, HLG = 13, 16, 18
# How a camera stores the upright picture under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.fixture(scope="module")
def clean(example):
    return np.asarray(Image.open(example).reduce(4).crop((40, 0, 232, 256)))


def saved(image, kind, **options):
    file = BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, kind, **options)
    return file.getvalue()


def error(pixels, truth):
    return np.abs(pixels.astype(float) - truth).mean()


def linearize(pixels):
    return np.where(pixels > 10, ((pixels / 255 + 0.055) / 1.055) ** 2.4, pixels / 255 / 12.92)


def encode_transfer(linear, transfer):
    """The signal for display light in which 1 is 203 cd/m2, by the formulas of ITU-R BT.2100."""
    if transfer == PQ:
        power = (linear * 203 / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    if transfer == HLG:
        display = linear * 203 / 1000 + 1e-9
        scene = display * (display @ [0.2627, 0.6780, 0.0593])[..., None] ** (-0.2 / 1.2)
        logarithmic = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)
    return np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)


def save_with_cicp(linear, kind, primaries, transfer):
    signal = encode_transfer(linear @ FROM_SRGB[primaries].T, transfer)
    if kind == "HEIF":
        file, pixels = BytesIO(), (signal * 65535).round().astype(np.uint16)
        tags = {"color_primaries": primaries, "transfer_characteristics": transfer}
        pillow_heif.encode("RGB;16", pixels.shape[1::-1], pixels.tobytes(), file, quality=95, chroma=444, **tags)
        return file.getvalue()
    if kind == "AVIF":
        pixels = (signal * 1023).round().astype(np.uint16)
        tags = {"bitspersample": 10, "primaries": primaries, "transfer": transfer}
        return imagecodecs.avif_encode(pixels, level=95, speed=10, pixelformat="yuv444", **tags)
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([primaries, transfer, 0, 1]))
    return saved((signal * 255).round().astype(np.uint8), "PNG", pnginfo=chunks)


def save_tiff(*pages):
    """Each page is its RGB pixels and tifffile's options."""
    file = BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for pixels, options in pages:
            writer.write(pixels, photometric="rgb", **options)
    return file.getvalue()


def declare_png_size(width, height):
    data = bytearray(saved(Image.new("RGB", (1, 1)), "PNG"))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


def icc_profile(primaries, gamma):
    def xyz(values):
        return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(value * 65536) for value in values))

    white = xyz((0.9642, 1, 0.8249))
    tags = {b"wtpt": white}
    for channel, primary in zip((b"r", b"g", b"b"), primaries.T, strict=True):
        tags[channel + b"XYZ"] = xyz(primary)
        tags[channel + b"TRC"] = b"curv" + struct.pack(">IIHH", 0, 1, round(gamma * 256), 0)
    table, body = struct.pack(">I", len(tags)), b""
    for name, data in tags.items():
        table += name + struct.pack(">II", 132 + 12 * len(tags) + len(body), len(data))
        body += data
    header = struct.pack(
        ">I4xI12s12x4s28x12s48x", 128 + len(table + body), 2 << 24, b"mntrRGB XYZ ", b"acsp", white[8:]
    )
    return header + table + body


@pytest.mark.parametrize(
    ("kind", "tolerance"), {"PNG": 0, "TIFF": 0, "BMP": 0, "JPEG": 2, "WEBP": 2, "AVIF": 2, "HEIF": 2, "GIF": 3}.items()
)
def test_every_format_gives_the_clean_photo(clean, kind, tolerance):
    data = saved(clean, kind, **({} if kind == "TIFF" else {"quality": 95}))
    assert error(decode_photo(data).pixels, clean) <= tolerance


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_upright(clean, kind, orientation, monkeypatch):
    monkeypatch.setattr("ostec.io.photos.BAND_PIXELS", 5000)
    exif, small = Image.Exif(), clean[::2, ::2]
    exif[ExifTags.Base.Orientation] = orientation
    assert error(decode_photo(saved(STORED[orientation](small), kind, exif=exif.tobytes())).pixels, small) < 6


@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("P", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF")])
def test_colour_modes(clean, mode, kind):
    image = Image.fromarray(clean).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert error(decode_photo(saved(image, kind)).pixels, clean) < 3.5


def test_grey_and_deep_images_keep_their_levels(clean):
    grey = clean[..., 1]
    deep = grey.astype(np.uint16) * 257
    for data in saved(grey, "PNG"), saved(deep, "PNG"), saved(deep, "TIFF"), saved(grey / np.float32(255), "TIFF"):
        assert_array_equal(decode_photo(data).pixels, np.dstack([grey] * 3))
    for suffix in ".png", ".tif":
        data = cv2.imencode(suffix, clean[..., ::-1].astype(np.uint16) * 257)[1].tobytes()
        assert_array_equal(decode_photo(data).pixels, clean)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "HEIF"])
@pytest.mark.parametrize("primaries", [DISPLAY_P3, ADOBE_RGB])
def test_wide_gamuts_become_srgb(clean, kind, primaries):
    linear = linearize(clean)
    wide = (255 * (linear @ (np.linalg.inv(primaries) @ SRGB).T).clip(0, 1) ** (1 / 2.2)).round().astype(np.uint8)
    pixels = decode_photo(saved(wide, kind, icc_profile=icc_profile(primaries, 2.2), quality=98)).pixels
    cheek = np.s_[120:135, 50:65]
    assert np.abs(wide[cheek].mean((0, 1)) - clean[cheek].mean((0, 1))).max() > 5
    assert_allclose(pixels[cheek].mean((0, 1)), clean[cheek].mean((0, 1)), atol=1.2)


@pytest.mark.parametrize("kind", ["HEIF", "AVIF", "PNG"])
@pytest.mark.parametrize(("primaries", "transfer"), [(9, PQ), (9, HLG), (12, SRGB_TRANSFER)])
def test_cicp_tags_become_srgb(clean, kind, primaries, transfer):
    face = clean[96:160, 48:112]
    pixels = decode_photo(save_with_cicp(linearize(face), kind, primaries, transfer)).pixels
    assert_allclose(pixels.mean((0, 1)), face.mean((0, 1)), atol=2.5 if kind == "AVIF" else 1)  # 8-bit YUV
    assert error(pixels, face) < 4  # the codec's noise, which PQ amplifies


def test_hdr_highlights_stay_distinct_and_leave_the_midtones_alone():
    linear = np.ones((32, 128, 3)) * np.repeat([0.18, 1, 2, 6], 32)[:, None]
    grey, *highlights = decode_photo(save_with_cicp(linear, "HEIF", 9, PQ)).pixels[16, 16::32, 1].tolist()
    assert grey == pytest.approx(118, abs=1)
    assert 235 < highlights[0] < highlights[1] < highlights[2]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_tiffs_are_linear_light_or_the_code_values_of_an_integer_image(clean, dtype):
    for values in linearize(clean), clean / 255, clean + 0.25:
        assert error(decode_photo(save_tiff((values.astype(dtype), {}))).pixels, clean) < 0.01


def test_float_tiff_layouts_and_profiles(clean):
    linear = linearize(clean).astype(np.float32)
    wide = linear @ (np.linalg.inv(ADOBE_RGB) @ SRGB).T
    for page in (
        (linear, {"compression": "lzw", "predictor": 3}),
        (linear.transpose(2, 0, 1), {"planarconfig": "separate"}),
        (np.rot90(linear), {"extratags": [(ExifTags.Base.Orientation, "H", 1, 6)]}),
        (np.dstack([linear, np.ones(clean.shape[:2])]), {}),
        (wide, {"iccprofile": icc_profile(ADOBE_RGB, 1)}),
        (wide.clip(0) ** (1 / 2.2), {"iccprofile": icc_profile(ADOBE_RGB, 2.2)}),
    ):
        assert error(decode_photo(save_tiff(page)).pixels, clean) < 0.6
    assert error(decode_photo(saved(linear[..., 1], "TIFF")).pixels, clean[..., 1:2]) < 0.01


def test_a_leading_thumbnail_is_never_taken_for_the_photo(clean):
    thumbnail = clean[::8, ::8], {"subfiletype": 1}
    assert_array_equal(decode_photo(save_tiff(thumbnail, (clean, {}))).pixels, clean)
    dng_version = {"extratags": [(ExifTags.Base.DNGVersion, "B", 4, (1, 4, 0, 0))]}
    for name, data in {
        "dng": save_tiff((thumbnail[0], dng_version), (clean, {})),
        "in_a_sub_ifd": save_tiff((thumbnail[0], {"subfiletype": 1, "subifds": 1}), (clean, {})),
        "untagged.CR2": save_tiff((thumbnail[0], {})),
        "not_a_tiff.raf": b"FUJIFILMCCD-RAW " * 9,
    }.items():
        with pytest.raises(OstecError, match="camera RAW"):
            decode_photo(data, name)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_image_data(clean, options):
    data = saved(clean, "JPEG", quality=90, **options)
    for missing_bytes in 1, 2:
        assert_array_equal(decode_photo(data[:-missing_bytes]).pixels, decode_photo(data).pixels)
    for missing_bytes in 40, len(data) // 3:
        with pytest.raises(OstecError, match="cut short"):
            decode_photo(data[:-missing_bytes])


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "HEIF"])
def test_declared_non_square_pixels_are_resampled(clean, kind, orientation):
    stored = Image.fromarray(STORED[orientation](clean))
    squeezed, exif = stored.resize((stored.width * 3 // 4, stored.height)), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = saved(squeezed, kind, dpi=(72, 96), pixel_aspect_ratio=(4, 3), exif=exif.tobytes())
    assert error(decode_photo(data).pixels, clean) < 4


@pytest.mark.parametrize("dpi", [(1, 72), (300, 301), (300, 0)])
def test_placeholder_densities_count_as_square(clean, dpi):
    assert_array_equal(decode_photo(saved(clean, "PNG", dpi=dpi)).pixels, clean)


@pytest.mark.parametrize("kind", ["TGA", "JPEG2000", "PPM", "SGI", "PCX", "PSD"])
def test_other_formats_that_pillow_reads(clean, kind):
    psd_header = struct.pack(">4sH6xHIIHH14x", b"8BPS", 1, 3, *clean.shape[:2], 8, 3)
    data = psd_header + clean.transpose(2, 0, 1).tobytes() if kind == "PSD" else saved(clean, kind)
    assert_array_equal(decode_photo(data).pixels, clean)


def test_only_a_profile_that_changes_no_color_is_skipped():
    assert build_srgb_transform(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), "RGB") is None
    assert build_srgb_transform(icc_profile(ADOBE_RGB, 2.2), "RGB") is not None


def test_a_broken_profile_counts_as_none(clean):
    assert_array_equal(decode_photo(saved(clean, "PNG", icc_profile=b"junk" * 50)).pixels, clean)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("junk", [b"junk" * 9, b"II*\0", b"II*\0\xff\xff\0\0", b"II*\0\x08\0\0\0\x09\0junk"])
def test_broken_exif_counts_as_none(clean, kind, junk):
    assert error(decode_photo(saved(clean, kind, exif=b"Exif\0\0" + junk)).pixels, clean) < 4


def test_transparent_pixels_lie_over_grey():
    rgba = np.array([[[255, 0, 0, 0], [255, 0, 0, 255], [0, 0, 0, 128]]], np.uint8)
    for photo in decode_photo(saved(rgba, "PNG")), photo_from_array(rgba):
        assert photo.pixels.tolist() == [[[128, 128, 128], [255, 0, 0], [64, 64, 64]]]
    keyed = saved(np.array([[0, 200]], np.uint8), "PNG", transparency=0)
    assert decode_photo(keyed).pixels[0, :, 0].tolist() == [128, 200]


@pytest.mark.parametrize(
    ("size", "millimetres", "focal"),
    [((360, 240), 50, 500), ((240, 360), 50, 500), ((240, 240), 50, None), ((360, 240), 0, None)],
)
def test_focal_length_only_where_exif_says_enough(size, millimetres, focal):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: millimetres}
    assert decode_photo(saved(Image.new("RGB", size), "JPEG", exif=exif)).focal == pytest.approx(focal)


def test_the_content_counts_and_not_the_name(clean, tmp_path):
    path = tmp_path / "张三 [1] 'a'.JPG"
    path.write_bytes(saved(clean, "PNG"))
    photo = read_photo(path)
    assert (photo.name, photo.sha256) == (path.name, hashlib.sha256(path.read_bytes()).hexdigest())
    assert_array_equal(photo.pixels, clean)
    assert is_photo(path.rename(tmp_path / "download.dat"))


@pytest.mark.parametrize("side", [16_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(OstecError, match="more than 250 megapixels"):
        decode_photo(declare_png_size(side, side))


def test_the_header_of_a_200_megapixel_phone_photo_passes(tmp_path):
    (tmp_path / "phone.png").write_bytes(data := declare_png_size(16320, 12240))
    assert read_file(tmp_path / "phone.png") == data


def test_bad_files_give_one_line_each(clean, tmp_path):
    files = {"empty.jpg": b"", "text.png": b"hello", "vector.jpg": saved(clean, "EPS")}
    files |= {f"cut.{kind}": saved(clean, kind)[:1500] for kind in ("JPEG", "PNG", "BMP", "WEBP", "AVIF", "HEIF")}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    codes = {}
    for name in [*files, "missing.jpg"]:
        with pytest.raises(OstecError, match=name) as caught:
            read_photo(tmp_path / name)
        assert "\n" not in str(caught.value)
        codes[name] = caught.value.code
    assert codes["missing.jpg"] == "missing_photo"
    assert codes["text.png"] == codes["vector.jpg"] == "not_a_photo"
    assert codes["cut.JPEG"] == codes["cut.PNG"] == "damaged_photo"


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["JPEG", "PNG", "WEBP"]), st.integers(0, 700), st.binary(min_size=1, max_size=4))
def test_a_changed_byte_gives_a_photo_or_our_error(clean, kind, place, junk):
    data = saved(clean[:32, :32], kind)
    try:
        pixels = decode_photo(data[:place] + junk + data[place + len(junk) :]).pixels
    except OstecError as failure:
        assert failure.code in ("not_a_photo", "damaged_photo", "photo_too_large")
    else:
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)


@pytest.mark.parametrize("thing", [None, np.zeros((4, 4, 3)), np.zeros((4, 4, 5), np.uint8), np.zeros(4, np.uint8)])
def test_other_arrays_are_refused(thing):
    with pytest.raises(OstecError, match="is not an image"):
        photo_from_array(thing)


def test_public_test_files(shared):
    photos = {path.name: read_photo(path).pixels for path in (shared / "image_formats").glob("*/*")}
    assert len(photos) == 35
    for number in range(2, 9):  # each has its own digit drawn on it
        assert error(photos[f"Portrait_{number}.jpg"], photos["Portrait_1.jpg"]) < 3
    for suffix in ("jpg", "gif", "bmp", "tif", "webp", "avif", "Lab.tif"):
        assert error(photos[f"hopper.{suffix}"], photos["hopper.png"]) < 5
    swapped = np.asarray(Image.open(shared / "image_formats/icc/rgb-to-gbr-test.png").convert("RGB"))
    rolled = min(error(photos["rgb-to-gbr-test.png"], np.roll(swapped, shift, 2)) for shift in (1, 2))
    assert rolled < 3 < error(photos["rgb-to-gbr-test.png"], swapped)
