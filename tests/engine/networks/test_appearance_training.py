"""Training of the albedo and illuminant networks, from records of the example."""

import pytest
import torch

from ostec.cli import main
from ostec.io.photos import read_photo
from ostec.networks.albedo import AlbedoNetwork
from ostec.networks.illuminant import describe_regions
from ostec.networks.weights import read_metadata, read_weights
from ostec.perception.photo import AnnotatedImage
from ostec.texture.samples import sample_regions
from ostec.training.albedo.geometry import FaceTile
from ostec.training.albedo.pack import label_photo
from ostec.training.albedo.records import STUDIO_VIEW_COUNT, read_records, write_records
from ostec.training.illuminant.simulation import FaultSimulator
from ostec.training.illuminant.trainer import train_network


@pytest.fixture(scope="module")
def record(engine, example, draft):
    return label_photo(engine, example, draft)


@pytest.fixture(scope="module")
def studio_file(record, tmp_path_factory):
    path = tmp_path_factory.mktemp("records") / "studio.npz"
    write_records(path, [record] * STUDIO_VIEW_COUNT)
    return path


def train_albedo(records, output_directory, step_count):
    options = ["--architecture", "small", "--batch", 4, "--steps", step_count, "--device", "cpu"]
    return main(["train", "albedo", *map(str, [records, "-o", output_directory, *options])])


def test_records_keep_color_and_parameters(record, studio_file, model):
    (stored,) = read_records(studio_file, FaceTile(model), STUDIO_VIEW_COUNT)
    assert torch.equal(stored["identity"][3], record["identity"][0])
    assert (stored["log_color"][3].exp() - record["color"][0]).abs().mean() < 0.04


def test_albedo_training_resumes_and_writes_a_loadable_network(studio_file, tmp_path, capsys):
    path = tmp_path / "albedo.safetensors"
    assert train_albedo(studio_file, tmp_path, 1) == 0
    first = {name: tensor.clone() for name, tensor in read_weights(path).items()}
    assert train_albedo(studio_file, tmp_path, 2) == 0
    assert "from step 1" in "".join(capsys.readouterr()) and read_metadata(path)["steps"] == "2"
    weights = read_weights(path)
    assert any(not torch.equal(weights[name], first[name]) for name in first)
    assert all(tensor.isfinite().all() for tensor in AlbedoNetwork.load(weights, torch.device("cpu")).parameters())


def test_file_that_holds_no_records_is_named(example, tmp_path, capsys):
    assert train_albedo(example, tmp_path / "model", 1) == 1
    assert "portrait.jpg is not a file of albedo training records" in capsys.readouterr().err


def test_illuminant_training_learns_to_detect_simulated_faults(engine, draft, example, model):
    samples = sample_regions(model, engine.fit_head([AnnotatedImage(read_photo(example))], draft).pose_views()[0])
    network = train_network(samples.colors, samples.weights, batch_count=4, epoch_count=25)
    batch = FaultSimulator(samples.colors, samples.weights, 256).draw_batch()
    detected = network(describe_regions(batch.colors, batch.weights)).logits.mean(0) > 0
    assert (detected == batch.faults.bool()).float().mean() > 0.8
