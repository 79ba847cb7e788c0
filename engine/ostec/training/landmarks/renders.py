"""Training images before lighting: labelled photos as they are, and renders of their heads in new poses."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from ...geometry.camera import Camera
from ...geometry.crop import OrientedCrop
from ...geometry.visibility import compute_visibility
from ...head.layout import HEAD_CENTER, SKIN_VERTEX_COUNT
from ...head.model import HeadModel
from ...head.rig import Rig
from ...ops.arrays import smoothstep
from ...ops.color import upload_image
from ...perception.landmarks import make_head_crop
from ...texture.interior import InteriorAppearance, paint_eyeballs
from ...transfer.surface import convert_to_tensor
from ...transfer.uv_mesh import map_uvs_to_image
from ..arrays import crop_array, rasterize_head, sample_array
from .labels import TEXTURE_SIZE, LabelledPhoto, Subject

SIZE, SPAN = 288, 0.38  # wider than the network's input, which is cropped from it at random
EYEBALL_SIZE = 128
EXPRESSIONS = (  # the probability of a group of blendshapes, their greatest weight, and their names' prefixes
    (0.30, 0.55, ("jawOpen",)),
    (0.06, 1.0, ("jawOpen",)),
    (0.25, 1.0, ("mouthSmile", "cheekSquint")),
    (0.20, 0.8, ("mouthUpperUp", "mouthLowerDown")),
    (0.15, 1.6, ("eyeBlink",)),
    (0.15, 0.8, ("eyeLookInLeft", "eyeLookOutRight")),
    (0.15, 0.8, ("eyeLookOutLeft", "eyeLookInRight")),
    (0.15, 0.7, ("eyeLookDown",)),
    (0.10, 0.6, ("eyeLookUp",)),
    (0.12, 1.0, ("browInnerUp", "browOuterUp", "eyeWide")),
    (0.12, 1.0, ("browDown", "noseSneer", "eyeSquint")),
    (0.07, 0.8, ("mouthPucker", "mouthFunnel")),
    (0.07, 0.8, ("mouthStretch", "mouthFrown")),
)


@dataclass(frozen=True)
class TrainingImage:
    color: np.ndarray  # (SIZE, SIZE, 3) uint8, like the two below
    normals: np.ndarray  # camera space, from -1..1
    probabilities: np.ndarray  # of skin, hair and occluder; the rest is background
    facial_hair: np.ndarray  # (SIZE, SIZE) uint8 fraction of the skin, known only in a photo
    pixels: np.ndarray  # (V, 2)
    landmarks: np.ndarray  # (68, 3)
    landmark_pixels: np.ndarray  # (68, 2)
    to_pixels: np.ndarray  # (2, 4) affine, from head space


class SubjectRenderer:
    def __init__(self, model: HeadModel) -> None:
        """`model` is on the CPU."""
        self.model, self.eyeballs, self.attributes = model, _paint_eyeballs(), _compute_vertex_attributes(model)

    def crop_photo(self, subject: Subject, view: LabelledPhoto) -> TrainingImage:
        crop = OrientedCrop.from_point(view.camera, HEAD_CENTER, SPAN)
        head, camera = self._pose_head(subject.neutral, view.expression, view.neck), crop.crop_camera(view.camera, SIZE)
        corner_normals = self._compute_camera_normals(head, camera)[self.model.topology.triangles]
        normals = cv2.blur(rasterize_head(self.model, head, camera).interpolate(corner_normals), (3, 3))
        color, classes, facial_hair = (
            crop_array(image, crop, SIZE) for image in (view.photo.pixels, view.probabilities, view.facial_hair)
        )
        return self._make_image(color, normals, classes, facial_hair, head, camera)

    def render_subject(self, subject: Subject, donor: Subject, random: np.random.Generator) -> TrainingImage:
        """Render another shape, expression and pose. Unobserved texels take their detail from `donor`."""
        model = self.model
        yaw = random.uniform(-100, 100) if random.random() < 0.8 else random.choice([-1, 1]) * random.normal(80, 10)
        view = min(subject.photos, key=lambda view: abs(view.photo.yaw - yaw) + 30 * random.random())
        distance = float(np.exp(random.uniform(np.log(0.3), np.log(4))))
        camera = Camera.from_orbit(yaw, random.normal(0, 16), HEAD_CENTER, SPAN, SIZE, distance)
        head = self._sample_head(subject, view, yaw, random)

        atlas, hair_map = model.get_atlas(TEXTURE_SIZE), upload_image(subject.fractions[..., 1], model.device) / 255
        hair = atlas.average_texels_per_vertex(hair_map, atlas.on_island)[0][:, 0] * model.regions["crown"]
        normals = self._compute_camera_normals(head, camera)
        thickness = random.uniform(0, 0.022) * (1 + 0.5 * np.sin(head @ random.normal(0, 30, 3))) * hair.numpy()
        fragments = rasterize_head(model, head + thickness[:, None] * (normals @ camera.rotation), camera)
        fields = fragments.interpolate(np.column_stack([normals, self.attributes])[model.topology.triangles])
        normal, interior = fields[..., :3], fields[..., 3:6]
        ambient, is_interior, shoulders = np.moveaxis(fields[..., 6:], 2, 0)
        uv = fragments.interpolate(model.topology.triangle_uvs)
        texels = map_uvs_to_image(uv, (TEXTURE_SIZE, TEXTURE_SIZE))
        classes = sample_array(subject.fractions, texels)
        unobserved = 1 - classes[..., 2:] / np.float32(255)
        shading = ambient[..., None].clip(0) ** (np.array([0.8, 1.1, 1.15], np.float32) * random.uniform(0.6, 1.4))
        detail = sample_array(_extract_detail(donor), texels) * (shading**0.4 if donor.ears_known else shading)
        strands = cv2.resize(random.normal(1, 0.25, (random.integers(20, 150), 160)).astype(np.float32), (SIZE, SIZE))
        detail += classes[..., 1:2] / np.float32(255) * (strands[..., None] - detail)
        color = sample_array(subject.texture, texels) * (1 + unobserved * (detail - 1))
        cheek = subject.texture[TEXTURE_SIZE // 2, TEXTURE_SIZE // 3].mean()
        brightness = np.float32(random.uniform(0.55, 1) * (0.55 + cheek / 400))
        color += is_interior[..., None] * (255 * brightness * interior - color)
        eyes = uv[..., 0] > 4
        eyeball = sample_array(self.eyeballs[random.integers(len(self.eyeballs))], (uv % 1) * EYEBALL_SIZE)
        color[eyes] = 255 * brightness * eyeball[eyes] * smoothstep(-0.3, 0.8, ambient[eyes])[:, None]
        classes[..., 2] = 0
        classes[(is_interior > 0.5) | eyes] = 255, 0, 0

        # Hair and clothes around the head come from the photo, as a billboard behind it.
        crop = make_head_crop(view.camera, SPAN)
        card, card_classes = crop_array(view.photo.pixels, crop, SIZE), crop_array(view.probabilities, crop, SIZE)
        card_classes[: int(0.76 * SIZE), :, 0] = 0
        card_classes[..., 1] *= random.random() < 0.7
        covered, clothed = fragments.covered, smoothstep(0.2, 0.6, shoulders) * card_classes[..., 2] / 255
        alpha = (cv2.GaussianBlur(covered.astype(np.float32), (0, 0), 0.5) * covered * (1 - clothed))[..., None]
        color = np.where(card_classes.sum(2, keepdims=True) > 20, card + alpha * (color - card), color)
        color = np.where(alpha + card_classes.sum(2, keepdims=True) > 0, color, 128)
        classes = card_classes + alpha * (classes.astype(np.float32) - card_classes)
        return self._make_image(color, normal, classes, np.zeros((SIZE, SIZE), np.uint8), head, camera)

    def _make_image(
        self,
        color: np.ndarray,
        normals: np.ndarray,
        probabilities: np.ndarray,
        facial_hair: np.ndarray,
        head: np.ndarray,
        camera: Camera,
    ) -> TrainingImage:
        color, normals, probabilities = (
            np.clip(image, 0, 255).astype(np.uint8) for image in (color, 127.5 * normals + 128, probabilities)
        )
        pixels, indices = camera.project(head)[0], self.model.arrays.landmarks_68
        to_pixels = np.linalg.lstsq(np.column_stack([head[indices], np.ones(68)]), pixels[indices])[0].T
        return TrainingImage(
            color, normals, probabilities, facial_hair, pixels, head[indices], pixels[indices], to_pixels
        )

    def _compute_camera_normals(self, head: np.ndarray, camera: Camera) -> np.ndarray:
        normals = self.model.mesh.compute_normals(convert_to_tensor(head)).numpy()
        return normals @ camera.rotation.T.astype(np.float32)

    def _pose_head(self, neutral: np.ndarray, expression: np.ndarray, neck: np.ndarray) -> np.ndarray:
        rig = Rig(self.model, convert_to_tensor(neutral), self.model.blendshapes)
        return rig.pose(convert_to_tensor(expression), convert_to_tensor(neck)).numpy()

    def _sample_head(
        self, subject: Subject, view: LabelledPhoto, yaw: float, random: np.random.Generator
    ) -> np.ndarray:
        model, sigma = self.model, random.uniform(0.2, 1.0)
        change = (np.sqrt(1 - sigma**2) - 1) * subject.identity + sigma * random.standard_normal(len(subject.identity))
        expression = view.expression * random.uniform(0.3, 1.1)
        for probability, max_weight, prefixes in EXPRESSIONS:
            if random.random() < probability:
                expression = expression + random.uniform(0, max_weight) * model.select_blendshapes(*prefixes).numpy()
        neck = np.radians([random.normal(0, 10), np.clip(random.normal(-0.4 * yaw, 12), -55, 55), random.normal(0, 6)])
        offsets = (model.compute_neutral(convert_to_tensor(change)) - model.mean).numpy()
        return self._pose_head(subject.neutral + offsets, np.minimum(expression, 1), neck)


def _extract_detail(donor: Subject) -> np.ndarray:
    texture = donor.texture.astype(np.float32) + 10
    return np.clip(texture / cv2.blur(texture, (21, 21)), 0.4, 1.4)


def _paint_eyeballs() -> list[np.ndarray]:
    random, colors = np.random.default_rng(0), np.array([[0.16, 0.1, 0.07], [0.35, 0.22, 0.13], [0.38, 0.46, 0.52]])
    irises = convert_to_tensor(random.dirichlet([0.6, 0.4, 0.3], 48) @ colors).view(-1, 1, 3, 1, 1)
    appearances = map(InteriorAppearance.from_iris, irises)
    eyeballs = (paint_eyeballs(one, EYEBALL_SIZE, random)[0].permute(1, 2, 0).numpy() for one in appearances)
    return [np.ascontiguousarray(eyeball * random.normal(1.04, 0.025, 3), np.float32) for eyeball in eyeballs]


def _compute_vertex_attributes(model: HeadModel) -> np.ndarray:
    """Return (V, 6): the interior's color, the ambient visibility, 1 on the interior, and the shoulders' weight."""
    random, regions, mean = np.random.default_rng(0), model.arrays.regions, model.arrays.mean
    visible, total = torch.zeros(2, len(mean), device=model.device)
    for yaw, height in zip(random.uniform(-180, 180, 80), random.uniform(-1, 1, 80), strict=True):
        camera = Camera.from_orbit(yaw, np.degrees(np.arcsin(height)), np.zeros(3), 0.5, 512)
        buffer = compute_visibility(model.mesh, model.mean, camera)
        visible, total = visible + buffer.compute_vertex_visibility(), total + buffer.view_cosine.clamp(min=0)
    interior = np.where(regions["teeth"][:, None] > 0, [0.92, 0.86, 0.76], [0.55, 0.24, 0.24])
    interior *= np.where(regions["eye_sockets"] > 0, 1.2, 0.1 + 0.9 * smoothstep(0.07, 0.106, mean[:, 2]))[:, None]
    ambient, is_interior = (visible / (total + 1e-6)).numpy(), np.arange(len(mean)) >= SKIN_VERTEX_COUNT
    return np.column_stack([interior, ambient, is_interior, regions["shoulders"]]).astype(np.float32)
