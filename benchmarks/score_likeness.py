"""Score how much heads look like their photos, from Cycles renders of each result's head.glb.

Usage: score_likeness.py DATA PHOTOS RESULTS --blender-python PYTHON [--json]

PHOTOS holds NAME.jpg, RESULTS a result directory for each NAME, and DATA/photos/masks NAME.png, white on the person.
Renders and a contact sheet go to RESULTS/likeness.

identity_front, identity_turned  cosine similarity between the photo and the neutral head, from the front and turned 40
                                 degrees to either side, by a face recognizer that the product must never use
identity_worst                   the 10th percentile, over people, of the mean of those two
silhouette                       intersection over union of the head, hair included, and the mask, above the chin
silhouette_worst                 its 10th percentile
other_view_identity, other_view_silhouette
                                 only for London names (PERSON_VIEW): the head from one photo, rendered by the camera of
                                 each other photo of that person, against that other photo
"""

import argparse
import json
import subprocess
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from data import read_bgr_image

HERE = Path(__file__).resolve().parent
TEMPLATE = np.array([[38.29, 51.70], [73.53, 51.50], [56.03, 71.74], [41.55, 92.37], [70.73, 92.20]])  # ArcFace's
YAWS, RESOLUTION, SAMPLES, BACKGROUND = (0, -40, 40), 320, 12, 190
MAX_JUDGED_YAW = 60  # the recognizer is not asked about photos turned further


def make_camera(yaw: float) -> dict:
    c, s = np.cos(np.radians(yaw)), np.sin(np.radians(yaw))
    rotation = np.diag([1, -1, -1]) @ np.array([[c, 0, s], [0, 1, 0], [-s, 0, c]])
    translation = np.array([0, 0, 1.2]) - rotation @ [0, 0.01, 0.03]
    return {
        "rotation": rotation.tolist(),
        "translation": translation.tolist(),
        "focal": 3000,
        "centre": [500, 500],
        "size": [1000, 1000],
    }


def project_points(points: np.ndarray, camera: dict) -> np.ndarray:
    local = points @ np.transpose(camera["rotation"]) + camera["translation"]
    return local[:, :2] * camera["focal"] / local[:, 2:] + camera["centre"]


def compute_embedding(recognizer: onnxruntime.InferenceSession, image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    points = np.array([landmarks[36:42].mean(0), landmarks[42:48].mean(0), *landmarks[[30, 48, 54]]]) - 0.5
    slope, offset = np.polyfit(points @ [1, 1j], TEMPLATE @ [1, 1j], 1)
    matrix = np.array([[slope.real, -slope.imag, offset.real], [slope.imag, slope.real, offset.imag]])
    smooth = cv2.GaussianBlur(image, (0, 0), max(0.3, 0.4 / abs(slope)))
    crop = (
        cv2.warpAffine(smooth, matrix, (112, 112), borderMode=cv2.BORDER_REPLICATE)[..., ::-1] / np.float32(127.5) - 1
    )
    embedding = sum(
        recognizer.run(None, {"image": x.transpose(2, 0, 1)[None].copy()})[0][0] for x in (crop, crop[:, ::-1])
    )
    return embedding / np.linalg.norm(embedding)


def read_render(path: Path) -> tuple[np.ndarray, np.ndarray]:
    pixels = read_bgr_image(path, cv2.IMREAD_UNCHANGED)
    alpha = pixels[..., 3:] / 255
    return (pixels[..., :3] * alpha + BACKGROUND * (1 - alpha)).astype(np.uint8), alpha[..., 0] > 0.5


def compute_overlap(covered: np.ndarray, mask_path: Path, summary: dict) -> float:
    mask = (
        cv2.resize(read_bgr_image(mask_path, cv2.IMREAD_GRAYSCALE), covered.shape[::-1], interpolation=cv2.INTER_AREA)
        > 127
    )
    landmarks = np.array(summary["landmarks_68"])[:, :2]
    rows = slice(
        round((landmarks[8, 1] + landmarks[57, 1]) / 2 * len(mask) / summary["photos"][0]["camera"]["size"][1])
    )
    return float((mask & covered)[rows].sum() / (mask | covered)[rows].sum())


def score_results(data: Path, photos: Path, results: Path, blender_python: str) -> dict[str, float]:
    masks = data / "photos/masks"
    names = sorted(path.stem for path in photos.glob("*.jpg") if (results / path.stem / "head.glb").exists())
    summaries = {name: json.loads((results / name / "result.json").read_bytes()) for name in names}
    output, jobs = results.resolve() / "likeness", []
    output.mkdir(exist_ok=True)
    others = {
        name: [other for other in names if name[:3].isdigit() and other != name and other[:3] == name[:3]]
        for name in names
    }
    for name in names:
        views = {f"yaw{yaw}": {"camera": make_camera(yaw), "expression": {}} for yaw in (*YAWS, 150)}
        views |= {
            other: {key: summaries[other]["photos"][0][key] for key in ("camera", "expression")}
            for other in (name, *others[name])
        }
        requests = [
            view | {"output": str(output / f"{name}.{label}.png"), "resolution": RESOLUTION, "samples": SAMPLES}
            for label, view in views.items()
        ]
        glb = results.resolve() / name / "head.glb"
        if not all(
            Path(str(view["output"])).exists() and Path(str(view["output"])).stat().st_mtime > glb.stat().st_mtime
            for view in requests
        ):
            jobs.append({"glb": str(glb), "views": requests})
    (output / "jobs.json").write_text(json.dumps(jobs), "utf-8")
    subprocess.run(
        [blender_python, HERE / "render_heads.py", output / "jobs.json"], stdout=subprocess.DEVNULL, check=True
    )

    recognizer = onnxruntime.InferenceSession(data / "likeness_judge/edgeface_s.onnx")
    images = {name: read_bgr_image(photos / f"{name}.jpg") for name in names}
    expected = {
        name: compute_embedding(recognizer, images[name], np.array(summaries[name]["landmarks_68"])[:, :2])
        for name in names
    }
    scores, rows = defaultdict(list), []
    for name in names:
        head = np.load(results / name / "head.npz")
        points = head["neutral"][head["landmarks_68"]]
        renders = {yaw: read_render(output / f"{name}.yaw{yaw}.png")[0] for yaw in (*YAWS, 150)}
        if abs(summaries[name]["yaw"]) < MAX_JUDGED_YAW:
            front, *turned = (
                expected[name]
                @ compute_embedding(
                    recognizer, renders[yaw], project_points(points, make_camera(yaw)) * RESOLUTION / 1000
                )
                for yaw in YAWS
            )
            scores["identity_front"].append(front)
            scores["identity_turned"].append(np.mean(turned))
        own, covered = read_render(output / f"{name}.{name}.png")
        scores["silhouette"].append(compute_overlap(covered, masks / f"{name}.png", summaries[name]))
        for other in others[name]:
            image, covered = read_render(output / f"{name}.{other}.png")
            scores["other_view_silhouette"].append(compute_overlap(covered, masks / f"{other}.png", summaries[other]))
            if abs(summaries[other]["yaw"]) < MAX_JUDGED_YAW:
                landmarks = (
                    project_points(points, summaries[other]["photos"][0]["camera"])
                    * RESOLUTION
                    / max(images[other].shape)
                )
                scores["other_view_identity"].append(expected[other] @ compute_embedding(recognizer, image, landmarks))
        tiles = cv2.resize(images[name], own.shape[1::-1], interpolation=cv2.INTER_AREA), own, *renders.values()
        rows.append(
            np.hstack([np.pad(t, ((0, RESOLUTION - t.shape[0]), (0, RESOLUTION - t.shape[1]), (0, 0))) for t in tiles])
        )
    for start in range(0, len(rows), 6):
        cv2.imwrite(str(output / f"sheet_{start // 6:02}.jpg"), np.vstack(rows[start : start + 6]))
    means = {name: np.mean(values) for name, values in scores.items()}
    means["identity_worst"] = np.percentile(np.add(scores["identity_front"], scores["identity_turned"]) / 2, 10)
    means["silhouette_worst"] = np.percentile(scores["silhouette"], 10)
    return {"heads": len(names)} | {name: round(float(value), 3) for name, value in sorted(means.items())}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--blender-python", required=True)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    table = score_results(arguments.data, arguments.photos, arguments.results, arguments.blender_python)
    print(json.dumps(table) if arguments.json else "\n".join(f"{name:24}{value}" for name, value in table.items()))
