"""The fitted mesh's 68 points against labelled ones: NME, its parts, and PIFR's comparison of three methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from data import YAW_BINS, Labelled
from heads import Heads, crop_pixels, project_landmarks
from matplotlib.figure import Figure
from report import Report, Row, Tile, counted, in_rows

from ostec.errors import OstecError
from ostec.geometry.crop import OrientedCrop
from ostec.head.model import HeadModel
from ostec.io.photos import read_photo

MISS = 25.0  # the NME of a face that was not found
SAME_FACE = 0.15  # intersection over union of two boxes
TARGETS = dict(zip(YAW_BINS, (3.5, 4.5, 6.0), strict=True))
METHODS = ("plain", "weighted", "pifr")
FEATURES = {"jaw": (0, 17), "brows": (17, 27), "nose": (27, 36), "eyes": (36, 48), "mouth": (48, 68)}


@dataclass(frozen=True)
class Found:
    points: np.ndarray  # (68, 2)
    yaw: float
    number: int  # the face setting that gave it


@cache
def find(heads: Heads, face: Labelled, method: str) -> Found | None:
    """The fit to the labelled face, chosen with the face setting as a user would. None is a miss."""
    photo, number = read_photo(face.path), 0
    for _ in range(4):  # asking for one face more than were found searches further, and may renumber them
        try:
            fit = heads.fit_photo(photo, method=method, face=number).fit
        except OstecError as error:
            if error.code not in ("no_face", "no_such_face"):
                raise
            break
        shared = overlaps(fit.faces, face.box)
        target = int(shared.argmax()) if shared.max() > SAME_FACE else len(fit.faces)
        if target == number:
            return Found(project_landmarks(fit), fit.shots[0].camera.angles[0], number)
        number = target
    return None


def overlaps(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    shared = (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(0).prod(1)
    return shared / ((boxes[:, 2:] - boxes[:, :2]).prod(1) + (box[2:] - box[:2]).prod() - shared)


def nme(face: Labelled, found: Found | None, first: int = 0) -> float:
    """In percent, over the points from `first` on."""
    return float(100 * np.linalg.norm(found.points - face.points, axis=1)[first:].mean() / face.side) if found else MISS


def by_group(faces: Sequence[Labelled]) -> dict[str, list[Labelled]]:
    return {group: [face for face in faces if face.group == group] for group in sorted({f.group for f in faces})}


def measure_nme(heads: Heads, faces: Sequence[Labelled], report: Report) -> None:
    found = {face: find(heads, face, heads.settings.method) for face in counted(faces, "aflw2000")}
    errors = {face: nme(face, one) for face, one in found.items()}
    rows = [
        {
            "Yaw": group,
            "Faces": len(members),
            "NME %": np.mean([errors[face] for face in members]),
            "Target": TARGETS[group],
            "Median": np.median([errors[face] for face in members]),
            "Missed": sum(found[face] is None for face in members),
            "Not the first face": sum(bool(one and one.number) for one in map(found.get, members)),
        }
        for group, members in by_group(faces).items()
    ]
    title = f"Landmark error on AFLW2000, method {heads.settings.method}"
    report.table("nme", title, rows, {face.path.name: error for face, error in errors.items()})
    parts = [
        row for group, members in by_group(faces).items() for row in feature_rows(heads.model, group, members, found)
    ]
    report.table("features", "Ours less the labels, by feature, in % of the box", parts)
    worst = sorted(faces, key=lambda face: -errors[face])[:18]
    report.sheet("worst", in_rows([overlay(face, found[face]) for face in worst], 6), 300)


def feature_rows(
    model: HeadModel, group: str, faces: Sequence[Labelled], found: dict[Labelled, Found | None]
) -> list[Row]:
    """Signed errors are turned so that left and right add up: away from the midline, and where the nose points."""
    pairs = [(face, one) for face in faces if (one := found[face])]
    if not pairs:
        return []
    errors = np.array([100 * (one.points - face.points) / face.side for face, one in pairs])
    side = np.sign(model.arrays.mean[model.arrays.landmarks_68, 0].round(4))
    columns = {
        "Absolute": np.linalg.norm(errors, axis=2),
        "Outward": errors[..., 0] * side,
        "Forward": errors[..., 0] * np.sign([[one.yaw] for _, one in pairs]),
        "Down": errors[..., 1],
    }
    return [
        {"Yaw": group, "Feature": feature} | {name: values[:, first:last].mean() for name, values in columns.items()}
        for feature, (first, last) in FEATURES.items()
    ]


def overlay(face: Labelled, found: Found | None, size: int = 300) -> Tile:
    """The labels in red and ours in green."""
    crop = OrientedCrop(face.box.reshape(2, 2).mean(0), 1.7 * face.side)
    picture = crop_pixels(read_photo(face.path).pixels, crop, size)
    for points, color in [(face.points, (255, 40, 40)), *([(found.points, (40, 255, 90))] if found else [])]:
        for x, y in (size * crop.from_image(points)).astype(int).tolist():
            cv2.circle(picture, (x, y), 1, color, -1, cv2.LINE_AA)
    return f"{face.path.stem}, yaw {face.group}: {f'{nme(face, found):.1f}%' if found else 'missed'}", picture


def compare_methods(heads: Heads, faces: Sequence[Labelled], report: Report) -> None:
    """Eq. 10 has no figure for a miss, so it is over the faces that every method fitted."""
    found = {face: [find(heads, face, method) for method in METHODS] for face in counted(faces, "Three methods")}
    groups, rows = by_group(faces), []
    figure = Figure((3.2 * len(groups), 3.2), layout="constrained")
    for plot, (group, members) in zip(figure.subplots(1, len(groups), sharey=True), groups.items(), strict=True):
        label = "LFPW" if group == "lfpw" else f"AFLW2000, yaw {group}"
        for index, method in enumerate(METHODS):
            pairs = [(face, found[face][index]) for face in members]
            squares = [np.square(one.points - face.points).sum() for face, one in pairs if one and all(found[face])]
            rows.append(
                {
                    "Set": label,
                    "Method": method,
                    "Fitted": f"{len(squares)} of {len(members)}",
                    "MEM, px": np.sqrt(np.mean(squares)) if squares else None,
                    "NME %": np.mean([nme(*pair) for pair in pairs]),
                    "NME % without the jaw": np.mean([nme(*pair, first=17) for pair in pairs]),
                }
            )
            plot.ecdf([nme(*pair) for pair in pairs], label=method)
        plot.set(title=label, xlabel="NME %", xlim=(0, 15))
        plot.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Share of faces")
    figure.axes[0].legend(loc="lower right")
    figure.savefig(report.folder / "cumulative_error.png", dpi=100)
    details = {
        face.path.name: {m: nme(face, one) for m, one in zip(METHODS, found[face], strict=True)} for face in faces
    }
    report.table("methods", "PIFR's three methods by its Eq. 10, plotted in cumulative_error.png", rows, details)
