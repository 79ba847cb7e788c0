"""One round of `ostec train landmarks`, as small as it can be."""

import numpy as np
import torch
from transformers import Dinov2Config, Dinov2Model

from ostec.cli import main
from ostec.networks.landmarks import LANDMARKS_FILE, LandmarkNetwork
from ostec.networks.weights import read_weights
from ostec.training.landmarks import parsing


def test_a_round_writes_a_network_that_has_changed_and_still_runs(shared, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(parsing, "PROBE_STEPS", 20)  # the teacher has random weights, so more steps learn nothing
    monkeypatch.setattr("os.cpu_count", lambda: 2)  # one worker, so that no process pool imports PyTorch again
    data, out = tmp_path / "data", tmp_path / "next.safetensors"
    for name in ("london/train/062_03.webp", "london/train/062_01.webp", "synthetic/male_00.jpg"):
        (data / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        (data / "photos" / name).symlink_to(shared / "photos" / name)
    (data / "generator").mkdir()
    faces = np.load(shared / "generator/training_set.npz")  # smaller than the other photos
    jpeg = faces["jpeg"].ravel()[slice(*faces["ends"][-2:])]
    np.savez(data / "generator/training_set.npz", jpeg=jpeg, ends=[len(jpeg)], real=0)

    Dinov2Model(Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1)).save_pretrained(
        tmp_path / "dino"
    )

    files = [data, "--start", LANDMARKS_FILE, "--teacher", tmp_path / "dino", "--work", tmp_path / "work", "-o", out]
    assert main(["train", "landmarks", *map(str, files), "--minutes", "0.001", "--batch", "4", "--device", "cpu"]) == 0
    assert "Labelled 4 photos of 3 people" in capsys.readouterr().out

    before, after = read_weights(LANDMARKS_FILE), read_weights(out)
    assert before.keys() == after.keys()
    assert not all(torch.equal(before[name], after[name]) for name in before)
    network = LandmarkNetwork.load(after, torch.device("cpu"))
    assert all(output.isfinite().all() for output in network(torch.full((1, 3, network.size, network.size), 0.5)))


def test_a_network_from_before_the_facial_hair_layer_keeps_its_points_and_finds_no_beard():
    tensors, crop = read_weights(LANDMARKS_FILE), torch.linspace(0, 1, 3 * 224 * 224).view(1, 3, 224, 224)
    older = {name: tensor for name, tensor in tensors.items() if not name.startswith("whiskers")}
    now, then = (LandmarkNetwork.load(one, torch.device("cpu")).segment(crop) for one in (tensors, older))
    assert all(map(torch.equal, now[:3], then[:3]))
    assert then[3].sigmoid().max() < 0.1
