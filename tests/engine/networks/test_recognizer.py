"""The reference holds dlib 20.0.1's embeddings of the images that these tests cut from the example photo."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from ostec.fitting.same_person import find_odd_photo
from ostec.geometry.crop import crop_image
from ostec.networks.chips import make_chip_crop
from ostec.networks.recognizer import Recognizer

REFERENCE = json.loads(Path(__file__).with_name("recognizer_reference.json").read_bytes())
LANDMARKS = torch.tensor([REFERENCE["landmarks"]]) + 0.5  # dlib was given the pixels' indices


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer.load("cpu")


@pytest.fixture(scope="module")
def portrait(example):
    return Image.open(example).reduce(4)


def stack_images(*images):
    return torch.tensor(np.stack(images)).permute(0, 3, 1, 2) / 255


def test_embeddings_of_chips_are_dlibs_up_to_quantization(recognizer, portrait):
    chips = stack_images(*(portrait.crop((left, top, left + 150, top + 150)) for left, top in ((50, 50), (10, 90))))
    assert (recognizer(chips) - torch.tensor(REFERENCE["chip_embeddings"])).norm(dim=1).max() < 0.03


def test_a_rolled_face_is_aligned_as_dlib_aligns_it(recognizer, portrait):
    image = (255 * stack_images(portrait.rotate(20).crop((16, 0, 240, 256)))).round().byte()
    embedding = recognizer(crop_image(image, make_chip_crop(recognizer, LANDMARKS[0].numpy()), recognizer.size))[0]
    assert (embedding - torch.tensor(REFERENCE["face_embedding"])).norm() < 0.05


def test_foreshortening_by_yaw_does_not_zoom_the_chip(recognizer):
    compute_chip_transforms = recognizer.compute_chip_transforms
    upright = (LANDMARKS - compute_chip_transforms(LANDMARKS)[..., 2]) @ compute_chip_transforms(LANDMARKS)[0, :, :2]
    front, profile = compute_chip_transforms(torch.cat([upright, upright * torch.tensor([0.1, 1])]))[..., 0].norm(dim=1)
    assert 0.9 < profile / front < 1.1


@pytest.mark.parametrize(
    ("positions", "yaws", "expected"),
    [
        ([0, 0.5], [0, 40], None),
        ([0, 0.7], [0, 40], 1),
        ([0, 0.7], [0, -85], None),
        ([0, 0.9], [0, -85], 1),
        ([0.8, 0, 0.1], [0, 0, 0], 0),
        ([0.65, 0.1, 0], [0, 0, 0], 0),
        ([0, 0.05, 0.8, 0.9], [0, 0, 0, 0], 3),
    ],
)
def test_the_odd_photo_is_named_and_a_profile_gets_a_wider_threshold(positions, yaws, expected):
    embeddings = torch.tensor(positions)[:, None] * torch.eye(128)[0]
    assert find_odd_photo(embeddings, torch.tensor(yaws, dtype=torch.float32)) == expected
