import shutil
import sys

import numpy as np
import pytest
import torch
from face_alignment.utils import get_preds_fromhm
from numpy.testing import assert_allclose

from ostec.errors import OstecError
from ostec.geometry.crop import OrientedCrop
from ostec.networks import embedded
from ostec.networks.latent_bank import LatentBank
from ostec.networks.research.catalogue import FAN_FILE, NAMES
from ostec.networks.research.fan import read_heatmaps
from ostec.networks.research.models import ResearchModels
from ostec.ops.color import upload_image
from ostec.perception.search import detect_faces


@pytest.fixture(scope="module")
def models(research_folder):
    return ResearchModels(research_folder)


@pytest.fixture(scope="module")
def landmarker(models, model):
    return models.load_landmarker(model.arrays.landmarks_68)


def draw_heatmaps(centres):
    """(1, N, 64, 64) heatmaps with peaks at these points, in cells."""
    cells = torch.arange(64) + 0.5
    x, y = (torch.exp(-((cells - centres[:, axis, None]) ** 2) / 4) for axis in (0, 1))
    return (y[:, :, None] * x[:, None])[None]


def detect_in_image(pixels, detector):
    extent, image = np.array(pixels.shape[1::-1]), upload_image(pixels, torch.device("cpu"))
    return list(detect_faces(image, [OrientedCrop(extent / 2, extent.max())], detector, 0.5))


def load_role(models, role):
    return models.load_landmarker(np.arange(68)) if role == "landmarker" else getattr(models, role)


def test_files_are_listed_by_role(models):
    assert {role: path.name for role, path in models.files.items()} == {
        "detector": "det_10g.onnx",
        "landmarker": FAN_FILE,
        "generator": "ffhq.pkl",
        "identity": "w600k_r50.onnx",
    }


def test_a_1024_px_generator_starts_from_a_bank_and_passes_on_the_identity_gradient(models):
    generator = models.generator
    assert (generator.resolution, generator.num_ws, models.encoder) == (1024, 18, None)
    start = LatentBank(generator, number=2)(torch.zeros(1, 3, 256, 256), torch.ones(1, 1, 256, 256))
    ws = (generator.w_avg + start).requires_grad_()
    image = generator(ws)
    models.identity.embed_chips(image[..., 64:960:8, 64:960:8] / 2 + 0.5)[0, 0].backward()
    assert image.shape == (1, 3, 1024, 1024)
    assert (ws.grad.norm(dim=2) > 0).all()


def test_scrfd_gets_the_right_colours_and_answers_in_the_images_pixels(models):
    image = np.zeros((640, 1280, 3), np.uint8)
    image[160:176, 800:816] = 255, 0, 0
    image[320:336, 160:176] = 0, 0, 255
    # A cell is 16 of these pixels, and its anchor is its corner.
    [(tile, face)] = detect_in_image(image, models.detector)
    assert_allclose(tile.to_image(face.eyes).round(3), [[768, 144], [832, 144]])
    assert_allclose(tile.to_image(face.mouth).round(3), [800, 192])
    assert_allclose(tile.to_image(face.box).round(3), [[736, 112], [864, 240]])
    assert detect_in_image(np.zeros((1, 5000, 3), np.uint8), models.detector) == []


def test_heatmaps_are_read_as_face_alignment_reads_them_but_finer():
    centres = torch.tensor([[10.3, 40.8], [50.6, 7.2], [31.9, 31.1]])
    heat = draw_heatmaps(centres) + 0.5 * draw_heatmaps(centres.flip(0) + 8)
    heat[0, 2] *= 0.25
    points, deviations = read_heatmaps(heat)
    assert_allclose(64 * points[0], centres, atol=0.03)
    assert_allclose(64 * points, get_preds_fromhm(heat.numpy())[0], atol=0.3)
    assert deviations[0, 2] > 3 * deviations[0, 0]


def test_fan_gives_68_points_with_gradients(landmarker):
    crops = torch.rand(1, 3, 256, 256, generator=torch.Generator().manual_seed(0)).requires_grad_()
    points, deviations = landmarker(crops)
    points.sum().backward()
    assert (points.shape, deviations.shape, landmarker.vertices.shape) == ((1, 68, 2), (1, 68), (68,))
    assert crops.grad.isfinite().all()
    assert crops.grad.abs().max() > 0


def test_fan_answers_in_the_crop_that_it_was_given(landmarker, monkeypatch):
    monkeypatch.setattr(landmarker, "network", lambda crops: [torch.nn.functional.avg_pool2d(crops, 4)])
    crops = torch.zeros(1, 3, 256, 256)
    crops[..., 100:104, 40:44] = 1
    assert_allclose(256 * landmarker(crops)[0][0, 0], [42, 102], atol=1e-3)


@pytest.mark.parametrize("role", ["detector", "landmarker", "generator", "identity"])
def test_a_missing_or_broken_model_says_what_to_do(tmp_path, role):
    with pytest.raises(OstecError, match=f"no research {role} .* `ostec models fetch`"):
        load_role(ResearchModels(tmp_path), role)
    (tmp_path / NAMES[role][0]).write_text("half a download")
    with pytest.raises(OstecError, match="get it again"):
        load_role(ResearchModels(tmp_path), role)


def test_a_missing_package_says_how_to_install_it(research_folder, monkeypatch):
    monkeypatch.delitem(sys.modules, "ostec.networks.research.fan")
    monkeypatch.setitem(sys.modules, "face_alignment.models", None)
    with pytest.raises(OstecError, match=r"face-alignment.*\[research\]"):
        load_role(ResearchModels(research_folder), "landmarker")


def test_an_encoder_is_used_only_with_its_own_generator(research_folder, tmp_path):
    shutil.copy(embedded.ENCODER, tmp_path)
    (tmp_path / "ffhq.pkl").hardlink_to(research_folder / "ffhq.pkl")
    with pytest.raises(OstecError, match=r"not an encoder for ffhq\.pkl"):
        _ = ResearchModels(tmp_path).encoder
    shutil.copy(embedded.GENERATOR, tmp_path)
    assert ResearchModels(tmp_path).encoder.size == 128
