"""Find the head model's vertex under each of MediaPipe's points."""

from pathlib import Path

import numpy as np
import torch
from scipy.interpolate import CubicSpline, PchipInterpolator, RBFInterpolator

from ...geometry.camera import Camera
from ...geometry.visibility import compute_visibility
from ...head.layout import SKIN_VERTEX_COUNT
from ...head.model import HeadModel, load_head_model
from ...perception.refinement import CHIN, LEFT_EYE, MAP_FILE, RIGHT_EYE
from ..command_line import make_parser, parse_input_path, run_command
from .photos import read_photos
from .points import find_eye_vertices

# MediaPipe's index -> iBUG's, for points that both define by the same feature.
CORNERS = {33: 36, 133: 39, 362: 42, 263: 45, 61: 48, 291: 54, 78: 60, 308: 64, 0: 51, 17: 57, 4: 30, 2: 33}
UPPER_INNER_LIP, LOWER_INNER_LIP = [191, 80, 81, 82, 13, 312, 311, 310, 415], [95, 88, 178, 87, 14, 317, 402, 318, 324]
# MediaPipe's points along an edge, iBUG's along the same edge, and the curve to draw through those.
EDGES = [
    (RIGHT_EYE[1:8], [36, 41, 40, 39], CubicSpline),
    (RIGHT_EYE[9:], [36, 37, 38, 39], CubicSpline),
    (LEFT_EYE[1:8], [42, 47, 46, 45], CubicSpline),
    (LEFT_EYE[9:], [42, 43, 44, 45], CubicSpline),
    ([185, 40, 39, 37, 267, 269, 270, 409], [48, 49, 50, 51, 52, 53, 54], PchipInterpolator),
    ([146, 91, 181, 84, 314, 405, 321, 375], [48, 59, 58, 57, 56, 55, 54], PchipInterpolator),
    (UPPER_INNER_LIP, [60, 61, 62, 63, 64], PchipInterpolator),
    (LOWER_INNER_LIP, [60, 67, 66, 65, 64], PchipInterpolator),
]


def write_mesh_map(work: Path, target: Path) -> None:
    model, points = load_head_model(), np.load(work / "teaching.npz")["points"]
    frontal = [photo.studio and photo.yaw == 0 and not photo.smiling for photo in read_photos(work / "photos.npz")]
    vertices, on_silhouette = _match_points(model, points[np.array(frontal) & np.isfinite(points[:, 0, 0]), :468])
    vertices = np.append(vertices, [find_eye_vertices(model, side, [(0, 0)]) for side in ("right", "left")])
    edge = np.isin(np.arange(470), [*CORNERS, *(index for edge in EDGES for index in edge[0]), 468, 469])
    np.savez(target, vertices=vertices.astype(np.int32), rim=np.append(on_silhouette, [False, False]), edge=edge)


def _match_points(model: HeadModel, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Warp the average face onto the mean head. Return each point's vertex, and whether it is on the silhouette."""
    camera = Camera.from_orbit(0, 0, np.zeros(3), 0.3, 1024)
    buffer, pixels = compute_visibility(model.mesh, model.mean, camera), camera.project(model.arrays.mean)[0]
    view_cosine, is_visible = (
        buffer.view_cosine.numpy(),
        buffer.test_depth(model.mean, torch.ones_like(buffer.view_cosine)).numpy(),
    )
    known = pixels[model.arrays.landmarks_68]
    corner_pixels, corner_indices = known[list(CORNERS.values())], list(CORNERS)

    def align_face(face: np.ndarray) -> np.ndarray:
        source, target = face @ [1, 1j], corner_pixels @ [1, 1j]
        turn, shift = np.polyfit(source[corner_indices], target, 1)
        return np.column_stack([(turn * source + shift).real, (turn * source + shift).imag])

    def warp_points(points: np.ndarray, moved: list[int], targets: np.ndarray) -> np.ndarray:
        shifts = targets - points[moved]
        return points + RBFInterpolator(points[moved], shifts, kernel="linear", smoothing=0.1)(points)

    average = np.mean([align_face(face) for face in faces], 0)
    outer = (view_cosine > 0.1) & is_visible & (np.arange(len(pixels)) < SKIN_VERTEX_COUNT)
    outer &= (
        (model.arrays.mean[:, 2] > 0.03) & (model.arrays.regions["neck"] < 0.9) & (model.arrays.regions["ears"] < 0.1)
    )
    chin = pixels[outer & (np.abs(model.arrays.mean[:, 0]) < 1e-5) & (model.arrays.mean[:, 2] > 0.08)].max(0)
    average = warp_points(average, [*corner_indices, CHIN], np.vstack([corner_pixels, chin]))
    targets = average.copy()
    for indices, along, curve in EDGES:
        targets[indices, 1] = curve(*known[along].T)(average[indices, 0])
    on_edges = [*corner_indices, CHIN, *(index for edge in EDGES for index in edge[0])]
    average = warp_points(average, on_edges, targets[on_edges])

    distances = np.linalg.norm(average[:, None] - pixels, axis=2) + 1e6 * ~outer
    drop = -model.blendshapes[model.blendshape_names.index("jawOpen"), :, 1].numpy()
    lower = drop > drop[model.arrays.landmarks_68[[62, 66]]].mean()
    distances[UPPER_INNER_LIP[2:-2]] += 1e6 * lower
    distances[LOWER_INNER_LIP[2:-2]] += 1e6 * ~lower
    vertices = distances.argmin(1)
    vertices[corner_indices] = model.arrays.landmarks_68[list(CORNERS.values())]
    off_centre = np.linalg.norm((model.arrays.mean[vertices, :2] - [0, 0.005]) / [0.072, 0.082], axis=1)
    return vertices, (off_centre > 0.85) & (view_cosine[vertices] < 0.6)


def main() -> None:
    parser = make_parser(__doc__, MAP_FILE)
    parser.add_argument("work", type=parse_input_path, help="the work directory of `ostec train landmarks`")
    arguments = parser.parse_args()
    write_mesh_map(arguments.work, arguments.out)


if __name__ == "__main__":
    run_command(main)
