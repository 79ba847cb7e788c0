"""Whether turned pictures keep the person, as in the paper's Table 2. The judge is score_likeness.py's.

pictures  complete each London person's front photo and two profiles, and turn each to every 15 degrees
judge     match each profile with every front photo, from the pictures that were saved last

The parts can run on different machines.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
from data import FRONT, PROFILES, london, person_of, read_bgr_image, view_of
from heads import Heads, crop_pixels, make_orbit_camera, project_landmarks, render_head
from options import add_config, add_parts, add_people, common_flags, read_config, settings_from
from PIL import Image
from report import Report, Row, counted
from score_likeness import compute_embedding

from ostec.completion.config import CompletionConfig
from ostec.geometry.crop import OrientedCrop

SIDE = 320  # pixels across a saved picture, of which the judge cuts 112

Descriptors = Mapping[str, Mapping[str, np.ndarray]]  # photo's stem -> kind of picture -> descriptor


def pictures_of(heads: Heads, photo: Path, config: CompletionConfig) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each kind with its picture and the fitted mesh's landmarks there. A turned picture's kind is its yaw."""
    fitted = heads.fit_file(photo)
    fit, vertices = fitted.fit, fitted.vertices
    yield "photo", fit.shots[0].source.photo.pixels, project_landmarks(fit)
    if view_of(photo) in PROFILES:
        plain, camera = heads.complete_photo(fitted, replace(config, generator=False)), make_orbit_camera(0, 512)
        yield "render", render_head(heads.model, vertices, plain, camera), project_landmarks(fit, camera)
    for yaw, picture in heads.complete_photo(fitted, config, turn=True).turned.items():
        prior = heads.engine.get_models(heads.settings).get_optimizer(config).prior
        camera = prior.make_camera(vertices[heads.model.arrays.landmarks_68], yaw, 0)
        yield str(yaw), picture, project_landmarks(fit, camera) * len(picture) / camera.size[0]


def save_pictures(heads: Heads, photos: Sequence[Path], config: CompletionConfig, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    points, yaws = {}, {}
    for photo in counted(photos, "Turning"):
        yaws[photo.stem] = heads.fit_file(photo).camera.angles[0]
        for kind, picture, landmarks in pictures_of(heads, photo, config):
            crop = OrientedCrop((landmarks.min(0) + landmarks.max(0)) / 2, 2.2 * np.ptp(landmarks[:, 1]))
            name = f"{photo.stem}.{kind}.jpg"
            Image.fromarray(crop_pixels(picture, crop, SIDE)).save(folder / name, quality=95)
            points[name] = (SIDE * crop.from_image(landmarks)).tolist()
    (folder / "landmarks.json").write_text(json.dumps(points), "utf-8")
    (folder / "yaws.json").write_text(json.dumps(yaws), "utf-8")


def describe(folder: Path, data: Path) -> Descriptors:
    recognizer = onnxruntime.InferenceSession(data / "likeness_judge/edgeface_s.onnx")
    descriptors: dict[str, dict[str, np.ndarray]] = {}
    for name, landmarks in json.loads((folder / "landmarks.json").read_bytes()).items():
        stem, kind, _ = name.rsplit(".", 2)
        embedding = compute_embedding(recognizer, read_bgr_image(folder / name), np.array(landmarks))
        descriptors.setdefault(stem, {})[kind] = embedding
    return descriptors


def turned(kinds: Mapping[str, np.ndarray]) -> dict[int, np.ndarray]:
    return {int(kind): descriptor for kind, descriptor in kinds.items() if kind not in ("photo", "render")}


def nearest_turn(kinds: Mapping[str, np.ndarray], yaw: float) -> str:
    return str(min(turned(kinds), key=lambda angle: abs(angle - yaw)))


def distances(profile: Mapping[str, np.ndarray], yaw: float, front: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Between a profile at this yaw and a front photo, by each way of comparing them."""
    pairs = {
        "Raw profile": (profile["photo"], front["photo"]),
        "Plain frontal render": (profile["render"], front["photo"]),
        "Profile to frontal": (profile["0"], front["photo"]),
        "Frontal to profile": (profile["photo"], front[nearest_turn(front, yaw)]),
        "Set to set": tuple(np.mean([*turned(kinds).values()], 0) for kinds in (profile, front)),
    }
    return {way: float(np.linalg.norm(one - other)) for way, (one, other) in pairs.items()}


def accuracy(gaps: np.ndarray, same: np.ndarray, threshold: float) -> float:
    """In percent, with pairs of one person and of two weighing alike, as they do in CFP."""
    return float(50 * ((gaps[same] <= threshold).mean() + (gaps[~same] > threshold).mean()))


def held_out_accuracy(gaps: np.ndarray, same: np.ndarray) -> float:
    """Each person's profiles are judged at the threshold that is best for the other people's."""
    folds = []
    for own in same.T:
        others = gaps[~own], same[~own]
        ordered = np.sort(others[0], None)
        candidates = (ordered[1:] + ordered[:-1]) / 2
        best = candidates[np.argmax([accuracy(*others, threshold) for threshold in candidates])]
        folds.append(accuracy(gaps[own], same[own], best))
    return float(np.mean(folds))


def verification(gaps: np.ndarray, same: np.ndarray) -> Row:
    """From (profiles, fronts) distances, and which of those pairs show one person."""
    return {
        "Other people": gaps[~same].mean(),
        "Accuracy %": held_out_accuracy(gaps, same),
        "AUC %": 100 * (gaps[same][:, None] < gaps[~same]).mean(),
        "Rank 1 %": 100 * (gaps.argmin(1) == same.argmax(1)).mean(),
    }


def judge(folder: Path, data: Path, report: Report) -> None:
    found, yaws = describe(folder, data), json.loads((folder / "yaws.json").read_bytes())
    fronts, profiles = ([stem for stem in found if view_of(Path(stem)) in views] for views in (FRONT, PROFILES))
    same = np.array([[person_of(Path(one)) == person_of(Path(other)) for other in fronts] for one in profiles])
    pairs = [[distances(found[one], yaws[one], found[other]) for other in fronts] for one in profiles]
    gaps = {way: np.array([[pair[way] for pair in row] for row in pairs]) for way in pairs[0][0]}
    rows = [
        {
            "Comparison": way,
            "Nearer than raw": f"{(matrix[same] < gaps['Raw profile'][same]).sum()} of {same.sum()}",
            "Same person": matrix[same].mean(),
            **(verification(matrix, same) if len(fronts) > 1 else {}),
        }
        for way, matrix in gaps.items()
    ]
    title = f"Distances and verification, {len(profiles)} profiles against {len(fronts)} front photos"
    report.table("identity", title, rows, {"profiles": profiles, "fronts": fronts, "distances": gaps})

    def tile(stem: str, kind: str) -> tuple[str, np.ndarray]:
        return f"{stem} {kind}", np.asarray(Image.open(folder / f"{stem}.{kind}.jpg"))

    sheet = []
    for profile, front in zip(profiles[::2], np.array(fronts)[same.argmax(1)][::2], strict=True):
        side = nearest_turn(found[front], yaws[profile])
        sheet.append([*(tile(profile, k) for k in ("photo", "render", "0")), tile(front, "photo"), tile(front, side)])
    report.sheet("identity", sheet)


def main() -> None:
    parser = common_flags(__doc__, "people")
    add_parts(parser, ("pictures", "judge"))
    add_people(parser)
    add_config(parser)

    arguments = parser.parse_args()

    report = Report(arguments.out / "identity", arguments.device)
    if "pictures" in arguments.parts:
        photos = london(arguments.data, arguments.people, arguments.limit, FRONT + PROFILES)
        save_pictures(Heads(settings_from(arguments)), photos, read_config(arguments), report.folder / "pictures")
    if "judge" in arguments.parts:
        judge(report.folder / "pictures", arguments.data, report)


if __name__ == "__main__":
    main()
