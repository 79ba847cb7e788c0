"""`ostec train landmarks`: prepare the photos once, then train in rounds, each labelled by the one before."""

import os
from pathlib import Path

import numpy as np
import torch

from ...head.model import load_head_model
from ...networks.landmarks import LandmarkNetwork
from ...networks.weights import read_weights, write_weights
from ...perception.refinement import LandmarkRefiner
from .labels import estimate_teacher_camera, observe_people
from .parsing import parse_photos
from .photos import collect_photos, read_photos, write_photos
from .points import select_network_vertices
from .props import make_backgrounds
from .teacher import find_teacher_points
from .train import TrainingImages, label_people, train_network


def train_round(
    data: Path,
    work: Path,
    start: Path,
    output: Path,
    teacher: str,
    seconds: float,
    batch_size: int,
    device: torch.device,
) -> None:
    """One round. `start` is ImageNet's ResNet-18 for the first, and the round before's output after that.

    `data` and the `teacher` are read only while the directory `work` lacks what is made of them.
    """
    model = load_head_model()
    refiner = LandmarkRefiner(model if device == model.device else load_head_model(device))
    work.mkdir(parents=True, exist_ok=True)
    if not (work / "teaching.npz").exists():
        write_photos(work / "photos.npz", list(collect_photos(data)))
        np.savez(work / "teaching.npz", points=find_teacher_points(read_photos(work / "photos.npz"), refiner))
    photos, teacher_points = read_photos(work / "photos.npz"), np.load(work / "teaching.npz")["points"]
    if not (work / "labels.npz").exists():
        cameras = [
            estimate_teacher_camera(refiner, photo, points)
            for photo, points in zip(photos, teacher_points, strict=True)
        ]
        np.savez_compressed(work / "labels.npz", *parse_photos(model, photos, cameras, teacher, device))
    probabilities = list(np.load(work / "labels.npz").values())

    tensors = read_weights(start)
    trained = "vertices" in tensors
    network = LandmarkNetwork.load(tensors, device) if trained else LandmarkNetwork(select_network_vertices(model))
    if not trained:
        network.load_state_dict(tensors, strict=False)
    workers = max(1, (os.cpu_count() or 1) - 1)
    observations = observe_people(photos, teacher_points, probabilities, refiner, network if trained else None)
    subjects = label_people(observations, trained, workers)
    print(f"Labelled {sum(len(subject.photos) for subject in subjects)} photos of {len(subjects)} people", flush=True)
    backgrounds = make_backgrounds(photos, 4 * batch_size, np.random.default_rng(0))
    train_network(
        network, TrainingImages(model, subjects, backgrounds, network.vertices), seconds, batch_size, workers, device
    )
    write_weights(output, network.tensors(), eight_bit=True)
