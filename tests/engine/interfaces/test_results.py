import hashlib
import json
from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ostec import OstecError, Settings
from ostec.io.directory import publish, read_result
from ostec.io.summary import camera_from_json
from ostec.pipeline.jobs import Job, Source


@pytest.fixture(scope="module")
def stored(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out") / "ada"
    publish(files, folder)
    return read_result(folder)


def test_pictures_are_stored_exactly(result, stored):
    expected = {**result.textures, "frontal": result.completion.frontal}
    assert stored.pictures.keys() == expected.keys()
    for name, path in stored.pictures.items():
        assert_array_equal(np.asarray(Image.open(path)), expected[name])
        assert hashlib.sha256(path.read_bytes()).hexdigest() == stored.summary["files"][path.name]["sha256"]


def test_the_folder_alone_rebuilds_the_head_in_the_photo(result, stored):
    head, summary = stored.head, stored.summary
    vertices = head["neutral"].astype(float)
    for key, name in enumerate(head["key_names"]):
        rows = slice(*head["key_starts"][key : key + 2])
        weight = summary["photos"][0]["expression"][name]
        vertices[head["key_vertices"][rows]] += weight * head["key_step"] * head["key_offsets"][rows]
    turned = Rotation.from_rotvec(head["neck"]).apply(vertices - head["neck_pivot"]) + head["neck_pivot"]
    vertices += head["neck_weights"][:, None] * (turned - vertices)
    assert_allclose(vertices, result.fit.vertices(), atol=5e-6)
    pixels = camera_from_json(summary["photos"][0]["camera"]).project(vertices[head["landmarks_68"]])[0]
    assert_allclose(pixels, summary["landmarks_68"], atol=0.01)
    assert_allclose([summary[angle] for angle in ("yaw", "pitch", "roll")], [20, -5, 0], atol=1e-6)
    assert summary["seconds"]["total"] >= summary["seconds"]["encode"] + summary["seconds"]["read"]


def test_the_preview_puts_the_fit_where_it_is_in_the_photo(stand_in):
    pixels = np.zeros((256, 256, 3), np.uint8)
    pixels[0, 0] = 1
    marks = np.array(Job((Source(pixels),), Settings(), False).run(stand_in).summary()["landmarks_68"])
    pixels[tuple(marks.astype(int).T[::-1])] = 255
    files = (result := Job((Source(pixels),), Settings(), False).run(stand_in)).files()
    assert files.keys() == {"result.json", "head.npz", "preview.jpg"}
    assert result.files(with_preview=False).keys() == {"result.json", "head.npz"}
    preview = np.asarray(Image.open(BytesIO(files["preview.jpg"])), int)[:256]
    in_photo, in_fit = preview[:, :256, 1] > 50, preview[:, 256:512, 1] - preview[:, 256:512, 0] > 25
    assert in_photo.sum() > 40
    assert KDTree(np.argwhere(in_fit)).query(np.argwhere(in_photo))[0].mean() < 0.7


def test_no_metadata_or_folder_name_reaches_a_result(stand_in, photo, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "confidential"
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "confidential"}
    path = photo("confidential/ada.png", exif=exif)
    assert b"confidential" in path.read_bytes()
    settings = Settings(identity_model=str(path.with_name("arc.onnx")), models_folder=str(path.with_name("models")))
    files = Job((Source(path, mask=path),), settings).run(stand_in).files()
    assert not [name for name, data in files.items() if b"confidential" in data or tmp_path.name.encode() in data]


def test_a_later_format_is_refused(files, tmp_path):
    later = json.dumps(json.loads(files["result.json"]) | {"format": 2}).encode()
    publish(files | {"result.json": later}, tmp_path / "ada")
    with pytest.raises(OstecError, match="update OSTeC"):
        read_result(tmp_path / "ada")
