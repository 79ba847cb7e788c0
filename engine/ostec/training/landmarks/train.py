"""One round of training: label the photos, then learn from them and from renders of their heads."""

import math
import multiprocessing
import time
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset

from ...head.model import HeadModel, load_head_model
from ...networks.device import autocast
from ...networks.landmarks import LandmarkNetwork
from ...perception.landmarks import find_mirror_order
from . import renders
from .augment import Batch, augment_batch
from .labels import PhotoObservations, Subject, label_subject
from .props import add_props
from .tags import BALD, BEARDED, COVERED, GLASSES, MOUSTACHED

LEARNING_RATE = 1.5e-3
PHOTO_FRACTION = 0.45
LOADER_BATCH_SIZE = 16  # images that enter the pool at a time
CHUNK_SIZE = 16  # people that a process labels with one load of the head model
REUSE_COUNT = 8  # how often each is drawn, on average, with other framing and light


def _limit_threads(_: int = 0) -> None:
    threadpool_limits(1)
    torch.set_num_threads(1)
    cv2.setNumThreads(0)


def label_people(people: list[list[PhotoObservations]], ears_known: bool, workers: int) -> list[Subject]:
    if workers == 1:
        return _label_chunk(people, ears_known)
    chunks = [people[start : start + CHUNK_SIZE] for start in range(0, len(people), CHUNK_SIZE)]
    with multiprocessing.get_context("spawn").Pool(min(workers, len(chunks)), _limit_threads) as pool:
        labelled = pool.map(partial(_label_chunk, ears_known=ears_known), chunks, chunksize=1)
    return [subject for chunk in labelled for subject in chunk]


def _label_chunk(people: list[list[PhotoObservations]], ears_known: bool) -> list[Subject]:
    model = load_head_model()
    return [label_subject(model, observations, ears_known) for observations in people]


class TrainingImages(IterableDataset):
    def __init__(
        self, model: HeadModel, subjects: list[Subject], backgrounds: np.ndarray, vertices: np.ndarray
    ) -> None:
        self.renderer, self.backgrounds, self.vertices = renders.SubjectRenderer(model), backgrounds, vertices
        self.subjects = [subject for subject in subjects if subject.person not in GLASSES | COVERED]
        self.studio = [subject for subject in subjects if subject.photos[0].photo.studio]
        glasses, covered, bald = ([one for one in subjects if one.person in tag] for tag in (GLASSES, COVERED, BALD))
        bearded = [one for one in subjects if one.person in BEARDED | MOUSTACHED]
        # Each group's probability, for photos and for renders.
        self.groups = {
            True: [
                (self.studio, 0.4),
                (self.subjects, 0.3),
                (glasses, 0.07),
                (covered, 0.1),
                (bald, 0.03),
                (bearded, 0.1),
            ],
            False: [(self.studio, 0.3), (self.subjects, 0.65), (bald, 0.05)],
        }

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
        random = np.random.default_rng(torch.initial_seed())
        while True:
            real = random.random() < PHOTO_FRACTION
            groups, probabilities = zip(*self.groups[real], strict=True)
            group = groups[random.choice(len(groups), p=probabilities)] or self.subjects
            subject = group[random.integers(len(group))]
            if real:
                image = self.renderer.crop_photo(subject, subject.photos[random.integers(len(subject.photos))])
            else:
                image = self.renderer.render_subject(subject, self.studio[random.integers(len(self.studio))], random)
            add_props(image, self.backgrounds, random)
            channels = np.dstack([image.color, image.normals, image.probabilities, image.facial_hair]).transpose(
                2, 0, 1
            )
            yield channels, image.pixels[self.vertices] / np.float32(renders.SIZE), real


def compute_losses(network: LandmarkNetwork, batch: Batch, weights: Tensor) -> Tensor:
    """The points' distance, the likelihood of that distance under their deviations, and two cross entropies."""
    with autocast(batch.images.device):
        points, sigmas, logits, facial_hair = network.segment(batch.images)
    distances = ((points - batch.points).square().sum(2) + 1e-7).sqrt()
    position_loss = (weights * batch.has_face[:, None] * torch.log1p(distances / 0.015)).mean()
    # For a Laplace law in the plane, this deviation is that of each coordinate.
    uncertainty_loss = (weights * (math.sqrt(3) * distances.detach() / sigmas + 2 * sigmas.log())).mean()
    facial_hair_loss = functional.binary_cross_entropy_with_logits(
        facial_hair, batch.facial_hair[:, :1], batch.facial_hair[:, 1:]
    )
    return torch.stack(
        [position_loss, uncertainty_loss, functional.cross_entropy(logits, batch.probabilities), facial_hair_loss]
    )


def train_network(
    network: LandmarkNetwork,
    images: TrainingImages,
    seconds: float,
    batch_size: int,
    workers: int,
    device: torch.device,
) -> None:
    model = images.renderer.model
    regions = {name: values[network.vertices].to(device) for name, values in model.regions.items()}
    weights = 1 - 0.6 * regions["scalp"] - 0.5 * regions["neck"] + 0.6 * (regions["eyelids"] + regions["lips"])
    real_weights = (
        weights if images.subjects[0].ears_known else weights * (1 - regions["ears"]) * (1 - regions["scalp"])
    )
    mirror_index = torch.from_numpy(find_mirror_order(model, network.vertices)).to(device)
    backgrounds = torch.from_numpy(images.backgrounds).permute(0, 3, 1, 2).contiguous().to(device)
    next(iter(images))  # fills the caches that the workers inherit
    loader = iter(
        DataLoader(
            images,
            LOADER_BATCH_SIZE,
            num_workers=workers,
            worker_init_fn=_limit_threads,
            pin_memory=device.type == "cuda",
        )
    )
    slots, filled = 8 * batch_size, 0
    pool = [
        torch.empty(slots * LOADER_BATCH_SIZE, *part.shape[1:], dtype=part.dtype, device=device)
        for part in next(loader)
    ]

    network.train().requires_grad_(True).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    began, step, shown = time.monotonic(), 0, 0.0
    running, loss_weights = torch.zeros(4, device=device), torch.tensor([1.0, 0.05, 0.7, 8.0], device=device)
    while (done := (time.monotonic() - began) / seconds) < 1:
        while filled * LOADER_BATCH_SIZE * REUSE_COUNT <= step * batch_size:
            for store, part in zip(pool, next(loader), strict=True):
                store[filled % slots * LOADER_BATCH_SIZE :][:LOADER_BATCH_SIZE].copy_(part, non_blocking=True)
            filled += 1
        drawn = torch.randint(min(filled, slots) * LOADER_BATCH_SIZE, (batch_size,), device=device)
        channels, points, real = (store[drawn] for store in pool)
        batch = augment_batch(channels, points, real, backgrounds, mirror_index)
        terms = compute_losses(network, batch, torch.where(real[:, None], real_weights, weights))
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 200, 1, 1.4 * (1 - done) + 0.003)
        optimizer.zero_grad()
        (terms @ loss_weights).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimizer.step()
        running.lerp_(terms.detach(), max(0.02, 1 / (step := step + 1)))
        if done > shown:
            shown += 0.05
            print(
                f"{done:4.0%} {step * batch_size:8} images, losses",
                *(f"{x:.3f}" for x in running.tolist()),
                flush=True,
            )
    network.eval()
