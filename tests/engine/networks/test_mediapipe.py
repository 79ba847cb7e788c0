import cv2
import numpy as np
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose
from PIL import Image

from ostec.geometry.crop import OrientedCrop
from ostec.networks.detector import FaceDetector, merge_overlaps
from ostec.networks.face_mesh import FaceMesh, Iris
from ostec.networks.graph import Graph
from ostec.networks.interfaces import Detection
from ostec.networks.masks import HairSegmenter, PersonSegmenter
from ostec.ops.color import upload_image
from ostec.perception.search import detect_faces
from ostec.training.convert_tflite import EMBEDDED, convert

HAIR_SOURCE = "hair_segmentation.tflite"


@pytest.fixture(scope="module")
def portrait(example):
    return np.array(Image.open(example).convert("RGB").resize((512, 512)))


def crop_square(image, centre, side, size):
    scale = size / side
    matrix = np.hstack([np.eye(2) * scale, (size / 2 - scale * np.asarray(centre))[:, None]])
    return torch.from_numpy(cv2.warpAffine(image, matrix, (size, size))).permute(2, 0, 1)[None] / 255


def detect_in_image(pixels, reach="full"):
    """Return the detections in the square around `pixels`, in pixels."""
    extent, image = np.array(pixels.shape[1::-1]), upload_image(pixels, torch.device("cpu"))
    return [
        Detection(tile.to_image(face.box), face.score, tile.to_image(face.eyes), tile.to_image(face.mouth))
        for tile, face in detect_faces(image, [OrientedCrop(extent / 2, extent.max())], FaceDetector(reach), 0.5)
    ]


def run_litert(source, portrait):
    """Return a batch of two crops of `portrait`, and each of LiteRT's outputs for it."""
    litert = Interpreter(str(source), num_threads=1)
    litert.allocate_tensors()
    [first], outputs = litert.get_input_details(), []
    batch = torch.cat([crop_square(portrait, (256, 256), side, first["shape"][1]) for side in (500, 330)])
    batch = torch.nn.functional.pad(batch, (0, 0, 0, 0, 0, first["shape"][3] - 3))  # the hair's previous mask
    for image in batch:
        litert.set_tensor(first["index"], image.permute(1, 2, 0)[None].numpy())
        litert.invoke()
        outputs.append([litert.get_tensor(details["index"]) for details in litert.get_output_details()])
    return batch, [np.concatenate(rows) for rows in zip(*outputs, strict=True)]


@pytest.mark.parametrize("name", [name for name in EMBEDDED if name != HAIR_SOURCE])
def test_conversion_matches_litert(shared, portrait, name):
    batch, outputs = run_litert(shared / "mediapipe" / name, portrait)
    tolerance = 1e-3 if name.startswith("iris") else 1e-4  # its source has more than the 16 bits that are stored
    for actual_rows, expected_rows in zip(Graph.read(EMBEDDED[name]).to("cpu")(batch), outputs, strict=True):
        for actual, expected in zip(actual_rows, expected_rows, strict=True):
            assert_allclose(actual.flatten(), expected.ravel(), atol=tolerance * np.abs(expected).max())


def test_the_hair_segmenter_matches_litert(shared, portrait):
    """Rounding its weights to 16 bits changes some maxima of its pooling, so the exact check is of the conversion."""
    batch, [expected] = run_litert(shared / "mediapipe" / HAIR_SOURCE, portrait)
    [converted] = convert(shared / "mediapipe" / HAIR_SOURCE).to("cpu")(batch)
    assert np.quantile(np.abs(converted.permute(0, 2, 3, 1).numpy() - expected), 0.99) < 1e-4 * np.abs(expected).max()
    errors = (HairSegmenter()(batch[:, :3])[:, 0].sigmoid() - torch.from_numpy(expected).softmax(3)[..., 1]).abs()
    assert errors.mean() < 0.001 and errors.max() < 0.1


@pytest.mark.parametrize("reach", ["full", "short"])
@pytest.mark.parametrize("margins", [((0, 0), (300, 20)), ((40, 260), (0, 0))])
def test_detections_are_in_pixels_of_the_image_whatever_its_shape(portrait, reach, margins):
    [plain] = detect_in_image(portrait, reach)
    [moved] = detect_in_image(np.pad(portrait, (*margins, (0, 0)), constant_values=128), reach)
    shift = np.array([margins[1][0], margins[0][0]])
    assert plain.box[0, 0] < plain.eyes[0, 0] < plain.mouth[0] < plain.eyes[1, 0] < plain.box[1, 0]
    assert plain.box[0, 1] < plain.eyes[0, 1] < plain.mouth[1] < plain.box[1, 1]
    assert_allclose(moved.eyes - shift, plain.eyes, atol=15)
    assert_allclose(moved.mouth - shift, plain.mouth, atol=15)


def test_two_faces_give_two_detections(portrait):
    found = detect_in_image(np.hstack([portrait, portrait]))
    assert sorted(int(face.mouth[0] // 512) for face in found) == [0, 1]


@pytest.mark.parametrize("shape", [(200, 300, 3), (1, 900, 3), (1, 1, 3)])
def test_a_blank_image_has_no_face(shape):
    assert detect_in_image(np.full(shape, 128, np.uint8)) == []


def test_overlapping_boxes_are_averaged_by_score():
    boxes = np.array([[[0, 0], [10, 10]], [[50, 0], [60, 10]], [[4, 0], [14, 10]]], float)
    (near, score), (far, _) = merge_overlaps(boxes, np.array([0.3, 0.6, 0.9]))
    assert_allclose(near, [[3, 0], [13, 10]])
    assert_allclose(far, boxes[1])
    assert score == 0.9


def test_person_mask_covers_the_face_and_not_the_corners(portrait):
    [[mask]] = PersonSegmenter()(crop_square(portrait, (256, 256), 512, 256)).sigmoid()
    assert mask[100:160, 100:160].min() > 0.9
    assert mask[:10, :10].max() < 0.1


def test_the_hair_mask_covers_the_hair_and_neither_face_nor_background(portrait):
    [[mask]] = HairSegmenter()(crop_square(portrait, (256, 256), 512, HairSegmenter.size)).sigmoid()
    assert mask[70:88, 220:280].min() > 0.8
    assert mask[200:340, 200:300].max() < 0.2 and mask[:, :80].max() < 0.2


def test_stock_landmarks_agree_with_the_detector_and_each_other(portrait):
    [face] = detect_in_image(portrait, "short")
    centre, side = face.box.mean(0), 1.5 * np.ptp(face.box[:, 0])
    points, presence = FaceMesh()(crop_square(portrait, centre, side, 192))
    corners = centre + side * (points[0, [33, 133], :2].numpy() - 0.5)
    assert presence > 0.9
    assert_allclose(corners.mean(0), face.eyes[0], atol=10)

    contour, iris = Iris()(crop_square(portrait, corners.mean(0), 2.3 * np.ptp(corners[:, 0]), 64))
    assert_allclose(contour[0, [0, 8], 0], 0.5 + np.array([-0.5, 0.5]) / 2.3, atol=0.05)
    assert_allclose(iris[0, 0, :2], 0.5, atol=0.08)
