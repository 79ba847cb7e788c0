"""The real worker, through the add-on's client."""

import json
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from ostec_blender.client import OstecError, Settings, Worker

EXAMPLE = Path(__file__).parents[2] / "examples" / "portrait.jpg"
QUICK = Settings(quality="draft", size=256, device="cpu")
SQUARE = {
    "vertices": np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.0]]),
    "polygon_sizes": np.array([4]),
    "polygon_parts": np.array([0]),
    "corner_vertices": np.arange(4),
    "corner_uvs": np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]]),
}


@pytest.fixture(scope="module")
def worker():
    worker = Worker(sys.executable)
    yield worker
    worker.close()


def save_mesh(path, arrays, **changes):
    np.savez(path, **{name: array for name, array in (arrays | changes).items() if array is not None})
    return path


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def test_transfer_keeps_the_sources_files(worker, tmp_path):
    picture, color = np.random.default_rng(0).integers(0, 256, (16, 16, 4), np.uint8), tmp_path / "color_0.1001.png"
    Image.fromarray(picture).save(color)
    source = save_mesh(tmp_path / "a.npz", SQUARE)
    target = save_mesh(tmp_path / "b.npz", SQUARE, corner_uvs=SQUARE["corner_uvs"][::-1])
    tiles = [{"material": 0, "tile": 1001, "maps": {"color": color}}]
    (tile,) = worker.transfer(source, tiles, target, 16, tmp_path).wait()["textures"]
    assert_array_equal(pixels(tile["maps"]["color"]), picture[::-1, :, :3])
    assert_array_equal(pixels(color), picture)


@pytest.mark.parametrize(
    ("changes", "width", "code"),
    [
        ({"corner_uvs": None}, 4, "no_uvs"),
        ({"corner_uvs": SQUARE["corner_uvs"] * np.nan}, 4, "bad_uvs"),
        ({"vertices": SQUARE["vertices"] * 0}, 4, "bad_mesh"),
        ({"polygon_sizes": np.zeros(0, int)}, 4, "bad_mesh"),
        ({"polygon_sizes": np.full(1_000_001, 4, np.uint8)}, 4, "mesh_too_large"),
        ({}, 8193, "texture_too_large"),
    ],
)
def test_what_cannot_be_baked_is_named(worker, tmp_path, changes, width, code):
    Image.new("RGB", (width, 4)).save(tmp_path / "color.png")
    tiles = [{"material": 0, "tile": 1001, "maps": {"color": tmp_path / "color.png"}}]
    source, target = save_mesh(tmp_path / "a.npz", SQUARE), save_mesh(tmp_path / "b.npz", SQUARE, **changes)
    with pytest.raises(OstecError) as raised:
        worker.transfer(source, tiles, target, 16, tmp_path).wait()
    assert raised.value.code == code


def test_only_a_turned_photo_is_copied(worker, tmp_path):
    exif = Image.Exif()
    Image.new("RGB", (30, 20)).save(tmp_path / "plain.jpg")
    exif[274] = 6
    Image.new("RGB", (30, 20)).save(tmp_path / "turned.jpg", exif=exif)
    assert worker.upright(tmp_path / "plain.jpg", tmp_path).wait() == {"size": [30, 20], "copy": None}
    turned = worker.upright(tmp_path / "turned.jpg", tmp_path).wait()
    assert turned["size"] == [20, 30] and pixels(turned["copy"]).shape == (30, 20, 3)


def test_a_batch_skips_a_bad_photo_and_its_head_is_textured_alike_from_a_scene(worker, tmp_path):
    photos = tmp_path / "照片"
    photos.mkdir()
    shutil.copy(EXAMPLE, photos)
    (photos / "broken.jpg").write_bytes(b"nothing")
    report = worker.batch([photos], QUICK, tmp_path / "out").wait()
    (directory,), (failure,) = map(Path, report["folders"]), report["failures"]
    assert "broken.jpg" in failure and Path(report["report"]).is_file()

    from ostec.api import fit

    fitted = fit(EXAMPLE, asdict(QUICK)).fit
    topology = {name: getattr(fitted.rig.model.topology, name) for name in SQUARE if name != "vertices"}
    mesh = save_mesh(tmp_path / "head.npz", topology, vertices=fitted.vertices())
    camera = json.loads((directory / "result.json").read_text())["photos"][0]["camera"]
    scene = {"mesh": mesh, "sightings": [{"portrait": {"photo": EXAMPLE}, "camera": camera}]}
    done = worker.complete_scene(scene, QUICK, tmp_path).wait()
    assert len(done["textures"]) == 6 and done["views"]
    assert_array_equal(pixels(done["textures"][0]["maps"]["color"]), pixels(directory / "face_color.png"))
