"""The recognizer's distances within and between the London people, and the error rates of `find_odd_photo`.

Each person gives six photos: both frontal ones, and one of each other view, neutral and smiling by turns.
The fits are cached in the output directory.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from data import london, person_of, view_of
from options import add_people, add_settings, common_flags, settings_from
from report import Report, Row, counted
from torch import Tensor

import ostec
from ostec.fitting.same_person import compute_distance_thresholds, find_odd_photo
from ostec.io.photos import read_photo
from ostec.networks.chips import embed_face
from ostec.networks.recognizer import STRANGER_SCALE, Recognizer
from ostec.ops.color import upload_image

TRAINING_VIEWS = ((6, 2, 3, 8, 4, 10), (1, 7, 3, 8, 9, 5))  # of people with an even and an odd number
POSES = ("front", "three-quarter", "profile")
POSE_OF_VIEW = {1: 2, 2: 1, 3: 0, 4: 1, 0: 2}  # by view number modulo 5


class Faces(NamedTuple):
    people: Tensor  # (N,) numbers
    poses: Tensor  # (N,) indices into POSES
    yaws: Tensor  # (N,) fitted, in degrees
    embeddings: Tensor  # (N, 128)


def embed_photos(photos: Sequence[Path], settings: ostec.Settings, cache_directory: Path) -> Faces:
    recognizer, yaws, embeddings = Recognizer.load("cpu"), [], []
    cache_directory.mkdir(exist_ok=True)
    for photo in counted(photos, "fitting"):
        path = cache_directory / f"{photo.stem}.json"
        if not path.exists():
            summary = ostec.fit(photo, settings).summary()
            path.write_text(json.dumps({key: summary[key] for key in ("yaw", "landmarks_68")}))
        fit, image = json.loads(path.read_bytes()), upload_image(read_photo(photo).pixels, torch.device("cpu"))

        yaws.append(fit["yaw"])
        embeddings.append(STRANGER_SCALE * embed_face(recognizer, image, np.array(fit["landmarks_68"])))
    people, poses = zip(*((int(person_of(photo)), POSE_OF_VIEW[view_of(photo) % 5]) for photo in photos), strict=True)
    return Faces(torch.tensor(people), torch.tensor(poses), torch.tensor(yaws), torch.stack(embeddings))


def measure_pairs(faces: Faces) -> Iterator[Row]:
    first, second = torch.triu_indices(len(faces.yaws), len(faces.yaws), 1)
    distances = torch.cdist(faces.embeddings, faces.embeddings)[first, second]
    is_accepted = distances <= compute_distance_thresholds(faces.yaws)[first, second]
    is_same, pair_poses = faces.people[first] == faces.people[second], faces.poses[torch.stack([first, second], 1)]
    for poses in torch.combinations(torch.arange(len(POSES)), with_replacement=True):
        has_poses = (pair_poses.sort().values == poses).all(1)
        genuine, impostor = has_poses & is_same, has_poses & ~is_same
        if genuine.any():
            yield {
                "Pair": ", ".join(POSES[pose] for pose in poses),
                "Genuine pairs": int(genuine.sum()),
                "Mean": float(distances[genuine].mean()),
                "SD": float(distances[genuine].std()),
                "Largest": float(distances[genuine].max()),
                "Impostor mean": float(distances[impostor].mean()),
                "False rejects %": 100 * float((~is_accepted[genuine]).float().mean()),
                "False accepts %": 100 * float(is_accepted[impostor].float().mean()),
            }


def measure_sets(faces: Faces) -> Iterator[Row]:
    """Each person's photos alone, and with each photo of the next person added."""

    def find_odd_index(indices: list[int]) -> int | None:
        return find_odd_photo(faces.embeddings[indices], faces.yaws[indices])

    groups = [(faces.people == person).nonzero()[:, 0].tolist() for person in faces.people.unique()]
    refused_count = sum(find_odd_index(group) is not None for group in groups)
    yield {"Added photo": "none", "Sets": len(groups), "Refused": refused_count}
    for pose, name in enumerate(POSES):
        answers = [
            find_odd_index([added, *group])
            for group, next_group in zip(groups, groups[1:] + groups[:1], strict=True)
            for added in next_group
            if faces.poses[added] == pose
        ]
        refused_count = len(answers) - answers.count(None)
        yield {"Added photo": name, "Sets": len(answers), "Refused": refused_count, "Named": answers.count(0)}


def main() -> None:
    parser = common_flags(__doc__, "people")
    add_people(parser)
    add_settings(parser, "quality")
    arguments = parser.parse_args()
    photos = london(arguments.data, arguments.people, arguments.limit, range(1, 11))
    if arguments.people == "train":
        photos = [photo for photo in photos if view_of(photo) in TRAINING_VIEWS[int(person_of(photo)) % 2]]
    report = Report(arguments.out / "same_person", arguments.device)
    faces = embed_photos(photos, settings_from(arguments), report.folder / "fits")
    report.table(f"pairs_{arguments.people}", "Pairs of photos", list(measure_pairs(faces)), digits=3)
    report.table(f"sets_{arguments.people}", "One person's photos and a stranger's", list(measure_sets(faces)))


if __name__ == "__main__":
    main()
