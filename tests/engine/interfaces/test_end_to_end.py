"""The real engine, through the command and the Python API."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image

import ostec
from ostec.io.directory import read_result

SETTINGS = ostec.Settings(quality="draft", size=256, seed=7, device="cpu")


@pytest.fixture(scope="module")
def clean(example):
    return Image.open(example).reduce(2).crop((64, 0, 448, 512))


@pytest.fixture(scope="module")
def from_api(clean):
    return ostec.complete(np.asarray(clean), SETTINGS)


def save_sideways(image, path, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path, kind, exif=exif.tobytes(), quality=95)
    return path


def test_the_command_gives_the_apis_texture_and_one_line_for_a_wall(clean, from_api, tmp_path):
    photos, out = tmp_path / "照片 [1]", tmp_path / "it's out"
    photos.mkdir()
    Image.new("RGB", (300, 200), "tan").save(photos / "a wall.jpg")
    save_sideways(clean, photos / "张 (2).JPG", "PNG")
    flags = ["--quality", "draft", "--size", "256", "--seed", "7", "--device", "cpu"]
    run = subprocess.run([sys.executable, "-m", "ostec", "complete", photos, "-o", out, *flags], capture_output=True)
    lines = [line for line in run.stderr.decode().splitlines() if ": warning: " not in line]
    assert (run.returncode, len(lines)) == (1, 1), lines
    wall, head = json.loads((out / "report.json").read_bytes())["photos"]
    assert wall["error"]["code"] == "no_face"
    stored = read_result(out / head["folder"])
    expected = {**from_api.textures, **from_api.completion.pictures, **from_api.completion.hair.textures}
    assert stored.pictures.keys() == expected.keys()
    for name, path in stored.pictures.items():
        assert_array_equal(np.asarray(Image.open(path)), expected[name], name)
    # Where the outer corners of the eyes and the tip of the nose are in the example.
    marks = np.array(stored.summary["landmarks_68"])[[36, 45, 30]]
    assert np.linalg.norm(marks - [(115, 212), (253, 215), (179, 254)], axis=1).max() < 10


@pytest.mark.parametrize("kind", ["JPEG", "HEIF"])
def test_lossy_forms_give_the_clean_photos_fit(clean, from_api, tmp_path, kind):
    marks = ostec.fit(save_sideways(clean, tmp_path / "photo", kind), SETTINGS).summary()["landmarks_68"]
    assert np.linalg.norm(np.subtract(marks, from_api.summary()["landmarks_68"]), axis=1).mean() < 1


def test_pins_a_mask_and_a_frontal_picture_reach_the_result_folder(clean, from_api, tmp_path):
    pin = np.add(from_api.summary()["landmarks_68"][30], (4, 0))
    mask = np.full((8, 6), 128, np.uint8)
    mask[:, :2] = 0  # the image's left third, which holds his right temple
    source = ostec.Source(np.asarray(clean), pins={30: tuple(pin)}, mask=mask)
    stored = read_result(ostec.complete(source, replace(SETTINGS, frontalize=True)).save(tmp_path))
    assert np.linalg.norm(stored.summary["landmarks_68"][30] - pin) < 1.5
    np.testing.assert_array_equal(Image.open(stored.pictures["mask_0"]), mask)
    right_side = np.asarray(Image.open(stored.pictures["face_seen"]))[:, :75]
    assert right_side.mean() < 0.3 * from_api.textures["face_seen"][:, :75].mean()
    assert "frontal.png" in stored.summary["files"]
