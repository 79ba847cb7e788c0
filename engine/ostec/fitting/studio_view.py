"""The head from directions that the photo does not show, as a recognizer reads it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..geometry.camera import Camera
from ..head.layout import HEAD_CENTER
from ..head.model import HeadModel
from ..networks.chips import make_chip_crop
from ..networks.interfaces import FaceEmbedder
from ..ops.arrays import convert_like, smoothstep
from .differentiable_render import PosedSurface, render_surface
from .front_mesh import extract_front_mesh

MAX_YAW = 40.0  # degrees, unless the photo is turned further
# The embedding of a profile says more of the pose than of the person. It is compared only with like views, and less.
PROFILE_RANGE, PROFILE_WEIGHT, PROFILE_TURN = (50.0, 75.0), 0.25, 20.0
LIGHT_SPREAD, LIGHT_ELEVATION = 0.35, 0.3  # of the key light's direction, as tangents about the camera's axis
KEY_LIGHT, GAMMA = 0.6, 2.2  # the rest of the light is ambient
BACKGROUND_RANGE = 0.3, 0.9
GOLDEN_RATIO = (5**0.5 - 1) / 2


class StudioViews:
    """Each view has another yaw, light and background, so that no pattern can be fitted to one image."""

    def __init__(self, model: HeadModel, embedder: FaceEmbedder, camera: Camera, landmarks: np.ndarray) -> None:
        """The views have the pitch and distance of the photo's `camera`, and frame the (68, 3) `landmarks`."""
        self.occlusion, self.embedder, self.landmarks = (
            extract_front_mesh(model).occlusion[:, None],
            embedder,
            landmarks,
        )
        self.yaw, self.pitch, _ = camera.angles
        self.distance = float(np.linalg.norm(camera.position - HEAD_CENTER))
        self.is_profile = float(smoothstep(*PROFILE_RANGE, np.abs(self.yaw)))
        self.weight = 1 - (1 - PROFILE_WEIGHT) * self.is_profile
        self.random, self.count = np.random.default_rng(0), 0

    def make_camera(self) -> Camera:
        """Yaws follow a low-discrepancy sequence, and alternate between the sides."""
        self.count += 1
        low, high = self.is_profile * (abs(self.yaw) - PROFILE_TURN), max(abs(self.yaw), MAX_YAW)
        yaw = (low + (high - low) * (self.count * GOLDEN_RATIO % 1)) * (-1) ** self.count
        camera = Camera.from_orbit(yaw, self.pitch, HEAD_CENTER, 1, 1, self.distance)
        crop = make_chip_crop(self.embedder, camera.project(self.landmarks)[0])
        centre = crop.centre + self.random.uniform(-1, 1, 2) * crop.side / self.embedder.size
        return replace(crop, centre=centre).crop_camera(camera, self.embedder.size)

    def render_chip(self, surface: PosedSurface) -> Tensor:
        """Return the next (1, 3, size, size) view in 0..1."""
        camera, size = self.make_camera(), self.embedder.size
        image = render_surface(surface, *camera.project(surface.vertices), self.occlusion, size)
        direction = np.append(self.random.normal((0, -LIGHT_ELEVATION), LIGHT_SPREAD), -1) @ camera.rotation
        direction = convert_like(direction / np.linalg.norm(direction), image.normals)
        key = torch.tensordot(direction, image.normals[0], 1).clamp(min=0)
        light = (1 - KEY_LIGHT + KEY_LIGHT * key) * (0.2 + 0.8 * image.weights)
        background = self.random.uniform(*BACKGROUND_RANGE)
        return image.attach_motion((image.albedo * light ** (1 / GAMMA) - background) * image.covered + background)
