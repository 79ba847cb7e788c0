"""The lip network, its training, and the gap between the fitted lips."""

from functools import cache
from itertools import islice

import numpy as np
import pytest
import torch

from ostec.io.photos import read_photo
from ostec.networks.lips import SIZE, LipNetwork
from ostec.training.landmarks.photos import collect_photos
from ostec.training.lips.__main__ import SMILE_GAP, compute_loss, train_network
from ostec.training.lips.augmentation import augment_mouth
from ostec.training.lips.labels import label_mouths

CPU = torch.device("cpu")


def measure_gap(model, head):
    upper, lower = head[model.arrays.landmarks_68[[62, 66]]]
    return upper[1] - lower[1]


@pytest.fixture(scope="module")
def fit_file(fit_photos, shared):
    return cache(lambda name: fit_photos(read_photo(shared / name)))


@pytest.mark.parametrize(("person", "view", "closed"), [(61, 3, True), (82, 3, True), (42, 2, True), (2, 8, False)])
def test_full_lips_are_closed_unless_teeth_show(model, fit_pixels, london, person, view, closed):
    assert (measure_gap(model, fit_pixels(london(person, view)).vertices()) < 0.0015) == closed


@pytest.mark.parametrize(("name", "min_gap"), [("grey_grimace_beard", 0.005), ("open_mouth_glasses_hat", 0.009)])
def test_a_mouth_with_dim_teeth_or_a_tongue_is_open_and_the_neutral_one_closed(model, fit_file, name, min_gap):
    fit = fit_file(f"photos/hard/{name}.jpg")
    assert measure_gap(model, fit.vertices()) > min_gap and measure_gap(model, fit.rig.neutral) < 0.0015


@pytest.mark.parametrize(("name", "apart"), [("cap_moustache", False), ("open_mouth_glasses_hat", True)])
def test_the_jaw_drops_only_where_the_teeth_are_apart(model, fit_file, name, apart):
    fit = fit_file(f"photos/hard/{name}.jpg")
    assert measure_gap(model, fit.vertices()) > 0.008
    assert (fit.shots[0].expression[model.blendshape_names.index("jawOpen")] > 0.1) == apart


def test_a_narrow_gap_in_a_turned_face_is_kept(model, fit_file):
    assert measure_gap(model, fit_file("paper_results/05_input.png").vertices()) > 0.002


@pytest.fixture(scope="module")
def mouths(model, shared):
    return list(label_mouths(model, islice(collect_photos(shared), 30)))


def measure_error(network, mouths):
    """On mouths that are drawn with another seed than training uses."""
    random, smiles = np.random.default_rng(1), [mouth for mouth in mouths if mouth.gap > SMILE_GAP]
    batch = [augment_mouth(mouth, smiles, random) for mouth in 4 * mouths]
    images = torch.from_numpy(np.stack([one.image for one in batch])).permute(0, 3, 1, 2)
    with torch.no_grad():
        return float(
            compute_loss(SIZE * network(images), torch.from_numpy(np.stack([one.edges for one in batch])).float())
        )


def test_subjects_at_rest_are_labelled_closed_and_some_smiles_open(mouths):
    gaps = np.array([mouth.gap for mouth in mouths])
    assert np.all(gaps[:3] == 0) and np.sum(gaps > SMILE_GAP) >= 2


def test_training_moves_towards_what_the_embedded_network_does(mouths):
    torch.manual_seed(0)
    untrained, trained, embedded = LipNetwork().eval(), train_network(mouths, 60, batch_size=6), LipNetwork.load(CPU)
    assert (
        measure_error(embedded, mouths) < 1.6 < measure_error(trained, mouths) < 0.8 * measure_error(untrained, mouths)
    )
