"""Refines the lids, pupils and lips of a face that is not turned far, with MediaPipe's points and the lip network."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..assets import ASSETS
from ..geometry.camera import Camera
from ..geometry.crop import OrientedCrop, crop_image
from ..head.model import HeadModel
from ..networks import lips
from ..networks.face_mesh import FaceMesh, Iris
from ..ops.arrays import smoothstep
from .correspondences import Correspondences
from .landmarks import make_head_crop
from .pixel_checks import center_pupil, close_lids_over_skin, detect_closed_teeth

MAP_FILE = ASSETS / "mediapipe" / "mesh_vertices.npz"  # made by `training.landmarks.mesh_map`
# Each lid in the iris network's order: the lower one with both corners, then the upper one.
RIGHT_EYE = [33, 7, 163, 144, 145, 153, 154, 155, 133, 246, 161, 160, 159, 158, 157, 173]
LEFT_EYE = [263, 249, 390, 373, 374, 380, 381, 382, 362, 466, 388, 387, 386, 385, 384, 398]
LIPS = np.array(  # in the lip network's order
    [
        [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291],
        [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308],
        [78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308],
        [61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291],
    ]
)
INNER_LIPS = LIPS[1:3, 1:-1]
NARROW_GAP, WIDE_GAP = 0.003, 0.0055  # meters between the lips. Where the networks differ by so much, ours is wrong
CLOSED_GAP = 0.0012  # meters: the widest gap between lips that touch
LIP_INFLUENCE = 0.007  # meters over which the skin follows the lips
BRIDGE, CHIN, FACE_HEIGHT = 168, 152, 0.112  # two of the points, and the meters between them
PUPIL_SIGMA, EDGE_SIGMA, SKIN_SIGMA = 0.0005, 0.0012, 0.004  # meters; wide, because the errors are correlated
TRUSTED_YAW, MAX_YAW = 35, 55
MAX_DISTANCE = 0.011  # meters from the initial pose, beyond which the face mesh has lost the face


@dataclass(frozen=True)
class RefinedLandmarks:
    correspondences: Correspondences
    teeth_closed: bool
    fusion_weights: Tensor  # (V,) for another landmarker's points, which are less exact on eyes and lips


class LandmarkRefiner:
    def __init__(self, model: HeadModel) -> None:
        self.model, self.mesh, self.iris = model, FaceMesh(model.device), Iris(model.device)
        with np.load(MAP_FILE) as file:
            self.vertices, self.on_silhouette, self.on_edge = file["vertices"], file["rim"], file["edge"]
        positions = model.arrays.opened_mean[self.vertices]
        distances = np.linalg.norm(positions[:, None] - positions[LIPS.ravel()], axis=2)
        proximity = np.exp(-0.5 * (distances / LIP_INFLUENCE) ** 2)
        self.lip_weights = proximity / (proximity.sum(1, keepdims=True) + 0.3)

    @cached_property
    def lips(self) -> lips.LipNetwork:
        return lips.LipNetwork.load(self.model.device)

    def refine_landmarks(self, image: Tensor, camera: Camera) -> RefinedLandmarks | None:
        """Return None where the face mesh is unreliable."""
        yaw = abs(camera.angles[0])
        if yaw >= MAX_YAW:
            return None
        expected = camera.project(self.model.arrays.mean[self.vertices])[0]
        points = self.find_points(image, expected, make_head_crop(camera, 1).roll)
        if (
            points is None
            or np.median(np.linalg.norm(points - expected, axis=1)) > MAX_DISTANCE * camera.pixels_per_meter
        ):
            return None
        confidence = float(smoothstep(MAX_YAW, TRUSTED_YAW, np.array(yaw)))
        weights = np.full(len(points), confidence)
        weights[INNER_LIPS] **= 0.25  # nothing else measures a narrow gap
        is_open = _measure_gap(make_mouth_crop(points).from_image(points[LIPS])) > NARROW_GAP
        return RefinedLandmarks(
            self.make_correspondences(points, yaw, weights),
            is_open and detect_closed_teeth(image, points[LIPS]),
            1 - 0.75 * confidence * self.model.unite_regions("eyelids", "eye_left", "eye_right", "lips"),
        )

    @torch.no_grad()
    def find_points(self, image: Tensor, extent: np.ndarray, roll: float = 0.0) -> np.ndarray | None:
        """As `find_mesh_points`, with the lip network's lips."""
        points = self.find_mesh_points(image, extent, roll)
        if points is None:
            return None
        crop = make_mouth_crop(points)
        mouth = crop_image(image, crop, lips.SIZE)
        edges, mirrored = self.lips(torch.cat([mouth, mouth.flip(3)])).cpu().numpy()
        edges = (edges + mirrored[:, ::-1] * [-1, 1] + [1, 0]) / 2
        mesh_edges = crop.from_image(points[LIPS])
        is_moustache = _measure_gap(mesh_edges) < NARROW_GAP and _measure_gap(edges) > WIDE_GAP
        edges = mesh_edges if is_moustache else edges
        if is_moustache or _measure_gap(edges) < CLOSED_GAP:
            edges[1:3] = edges[1:3].mean(0)
        edges = crop.to_image(edges)
        points += self.lip_weights @ (edges - points[LIPS]).reshape(-1, 2)
        points[LIPS] = edges
        return points

    @torch.no_grad()
    def find_mesh_points(self, image: Tensor, extent: np.ndarray, roll: float = 0.0) -> np.ndarray | None:
        """Return (470, 2) pixels: the 468 with the iris network's lids, then the right and the left pupil.

        `extent` holds pixels that span the face.
        """
        axes, points = OrientedCrop(np.zeros(2), 1, roll).axes, extent
        for _ in range(2):
            level = points @ axes.T
            crop = OrientedCrop((level.min(0) + level.max(0)) / 2 @ axes, 1.5 * np.ptp(level, axis=0).max(), roll)
            found, presence = self.mesh(crop_image(image, crop, FaceMesh.size))
            points = crop.to_image(found[0, :, :2].cpu().double().numpy())
        if presence[0] < 0.9:
            return None
        side, scale = 0.37 * np.ptp(points @ axes[1]), _measure_scale(points)
        crops = [
            OrientedCrop(points[[lid[0], lid[8]]].mean(0), side, _measure_roll(points)) for lid in (RIGHT_EYE, LEFT_EYE)
        ]
        right, left = (crop_image(image, crop, Iris.size) for crop in crops)
        contours, irises = self.iris(torch.cat([right, left.flip(3)]))
        eyes, pupils = torch.cat([contours[:, :16, :2], irises[:, :1, :2]], 1).cpu().double().numpy(), []
        eyes[1, :, 0] = 1 - eyes[1, :, 0]
        for lid, crop, eye in zip((RIGHT_EYE, LEFT_EYE), crops, eyes, strict=True):
            points[lid] = close_lids_over_skin(image, crop.to_image(eye[:16]), scale)
            pupils.append(center_pupil(image, crop.to_image(eye[16]), crop.roll, scale))
        return np.vstack([points, pupils])

    def make_correspondences(
        self, points: np.ndarray, yaw: float, weights: np.ndarray | float = 1.0
    ) -> Correspondences:
        """Silhouette points slide over a turned head, so they have less weight there."""
        turn, scale = min(abs(yaw) / TRUSTED_YAW, 1), _measure_scale(points)
        sigmas = np.where(self.on_edge, EDGE_SIGMA, np.where(self.on_silhouette, 0.6 + 2.4 * turn, 1.0) * SKIN_SIGMA)
        sigmas *= 1 + turn / 2
        opening = np.array([np.linalg.norm(points[lid[4]] - points[lid[12]]) for lid in (RIGHT_EYE, LEFT_EYE)]) / scale
        sigmas[-2:] = np.where(opening > 0.004, PUPIL_SIGMA * (1 + turn), 0.02)
        # A pupil far from straight ahead is gaze, not an outlier. Neither are the lips' inner edges.
        is_inlier = np.arange(len(points)) >= len(points) - 2
        is_inlier[INNER_LIPS] = True
        sigmas[INNER_LIPS] /= 2
        return Correspondences.from_points(
            self.vertices, points, sigmas * scale / weights, is_inlier, self.model.device
        )


def make_mouth_crop(points: np.ndarray) -> OrientedCrop:
    return OrientedCrop(points[LIPS].mean((0, 1)), lips.SPAN * _measure_scale(points), _measure_roll(points))


def _measure_gap(edges: np.ndarray) -> float:
    """Return the meters between the lips, from their `edges` in the mouth's crop."""
    return float(np.mean(edges[2, 3:-3, 1] - edges[1, 3:-3, 1]) * lips.SPAN)


def _measure_scale(points: np.ndarray) -> float:
    """Return the pixels per meter."""
    return float(np.linalg.norm(points[BRIDGE] - points[CHIN]) / FACE_HEIGHT)


def _measure_roll(points: np.ndarray) -> float:
    x, y = points[LEFT_EYE[0]] - points[RIGHT_EYE[0]]
    return float(np.arctan2(y, x))
