"""The head as one photo shows it, with the unknown camera, expression and light."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from ..geometry.camera import project_points
from ..geometry.crop import OrientedCrop, crop_image
from ..head.layout import HEAD_CENTER
from ..head.model import HeadModel
from ..ops.arrays import convert_like, smoothstep
from ..ops.color import encode_log
from ..ops.linear import convert_rotation_vectors
from ..perception.segmentation import HAIR, SKIN, SegmentedImage
from ..texture.shading import compute_shading_basis, solve_light
from .differentiable_render import PosedSurface, render_surface
from .front_mesh import extract_front_mesh
from .solver import ViewParameters

SIZE, SPAN = 144, 0.25  # pixels and meters across the image
# The deviations of the priors, which are the units of the unknowns.
ROTATION_SIGMA, SHIFT_SIGMA = 0.003, 0.0003  # radians and meters
LOG_SCALE_SIGMA, LOG_DISTANCE_SIGMA, EXPRESSION_SIGMA = 0.002, 0.02, 0.01
COSINE_RANGE = 0.15, 0.4  # over which a pixel fades in


class PhotoView:
    """Camera and expression are offsets from those of `start`. The light is solved for in each render."""

    def __init__(self, model: HeadModel, image: SegmentedImage, start: ViewParameters, trust: Tensor) -> None:
        """`trust` is the (V,) weight with which the texture can be compared with the photo."""
        self.start, camera = start, start.camera
        self.crop = OrientedCrop.from_point(camera, HEAD_CENTER, SPAN)
        self.photo = crop_image(image.pixels, self.crop, SIZE)
        classes = image.probabilities.sample(self.crop.make_grid(SIZE, model.device))
        self.probabilities = -functional.max_pool2d(-functional.pad(classes, (1, 0, 1, 0), "replicate"), 2, 1)
        self.rotation, self.translation, self.centre = (
            convert_like(values, model.mean) for values in (camera.rotation, camera.translation, camera.centre)
        )
        self.direction = functional.normalize(convert_like(camera.position - HEAD_CENTER, model.mean), dim=0)
        self.weights = torch.stack([model.occlusion, model.regions["hair_zone"], trust], 1)[
            extract_front_mesh(model).vertices
        ]
        self.offsets = model.mean.new_zeros(7 + len(start.expression)).requires_grad_()

    def compute_expression(self) -> Tensor:
        """A blendshape that the landmarks left unused stays so."""
        expression = self.start.expression
        return (expression + EXPRESSION_SIGMA * self.offsets[7:] * (expression > 0)).clamp(0, 1)

    def compute_camera(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the rotation, translation and focal length. A change of distance keeps the head's size."""
        turn, shift, log_scale, log_distance = self.offsets[:7].split([3, 2, 1, 1])
        scale, distance = (LOG_SCALE_SIGMA * log_scale).exp(), (LOG_DISTANCE_SIGMA * log_distance).exp()
        translation = torch.cat([(self.translation[:2] + SHIFT_SIGMA * shift) / scale, self.translation[2] * distance])
        rotation = convert_rotation_vectors(ROTATION_SIGMA * turn) @ self.rotation
        return rotation, translation, self.start.camera.focal * scale * distance

    @torch.no_grad()
    def extract_parameters(self) -> ViewParameters:
        rotation, translation, focal = self.compute_camera()
        row = torch.cat([rotation.flatten(), translation, focal]).cpu().double().numpy()
        camera = replace(self.start.camera, rotation=row[:9].reshape(3, 3), translation=row[9:12], focal=float(row[12]))
        return replace(self.start, camera=camera, expression=self.compute_expression())

    def project_vertices(self, vertices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (V, 2) pixels in the photo, and the depths."""
        return project_points(vertices, *self.compute_camera(), self.centre)

    def render_face(
        self, surface: PosedSurface, pixels: Tensor, depths: Tensor, level_sigma: float
    ) -> tuple[Tensor, Tensor]:
        """Return the lit face as a (1, 3, SIZE, SIZE) `encode_log` image, and its weight over the photo."""
        image = render_surface(surface, SIZE * self.crop.from_image(pixels), depths, self.weights, SIZE)
        occlusion, hair_zone, trust = image.weights.split(1, 1)
        probability = self.probabilities[:, SKIN, None] + self.probabilities[:, HAIR, None] * hair_zone
        cosine = torch.tensordot(self.direction, image.normals.detach()[0], 1)
        alpha = (2 * probability - 1).clamp(0, 1) * smoothstep(*COSINE_RANGE, cosine) * trust
        log_albedo, basis = encode_log(image.albedo), compute_shading_basis(image.normals, occlusion)
        light = solve_light((encode_log(self.photo) - log_albedo).detach(), basis.detach(), alpha, level_sigma)
        return image.attach_motion(log_albedo + torch.tensordot(light, basis[0], 1)), alpha
