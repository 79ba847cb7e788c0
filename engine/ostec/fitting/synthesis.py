"""Analysis by synthesis, as in GANFit (Gecer et al. 2019): the fit is refined until its renders match the photos."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..networks.interfaces import FaceEmbedder
from ..networks.vgg import Vgg
from ..ops.color import decode_log, encode_log
from ..ops.linear import gather_rows
from ..perception.correspondences import Correspondences
from ..texture.shading import NOISE_SIGMA
from ..texture.unwrap import PosedView
from .deformation import Deformation
from .differentiable_render import PosedSurface
from .fit import FitResult
from .front_mesh import extract_front_mesh
from .photo_view import PhotoView
from .refine import add_to_mouth_blendshapes, compute_rigidity_weights, deform_rig
from .silhouette import find_silhouette_correspondences
from .solver import compute_robust_cost
from .studio_view import StudioViews

BETAS = 0.45, 0.8
LEARNING_RATES = {
    "latent": 0.4,
    "shape": 0.4,
    "relief": 0.4,
    "pose": 0.1,
}  # in deviations, for up to REFERENCE_STEP_COUNT steps
REFERENCE_STEP_COUNT = 16


@dataclass(frozen=True)
class SynthesisConfig:
    """Each loss is a negative log likelihood under its weight, and each unknown's prior is half its square."""

    step_count: int = 10
    view_count: int = 2  # that the recognizer reads in each step
    photometric: float = 5000.0
    perceptual: float = 0.0
    landmark: float = 1.0
    outline: float = 1.0
    identity: float = 10_000.0
    relief: bool = True
    level_sigma: float = 1.0  # of the light's log level, which a fitted texture should take instead


@dataclass(frozen=True)
class TextureSource:
    decode: Callable[[Tensor], Tensor]  # from a latent to `PosedSurface.texture`
    rank: int  # 0 for a fixed texture
    trust: Tensor  # (V,) weights of the photometric loss


@dataclass(frozen=True)
class SynthesisResult:
    fit: FitResult
    latent: Tensor
    initial_losses: Mapping[str, Tensor]  # each term before its weight, in the first and in the last step
    final_losses: Mapping[str, Tensor]


class _Objective:
    """Compares one photo with the renders."""

    def __init__(
        self, fit: FitResult, index: int, posed: PosedView, trust: Tensor, embedder: FaceEmbedder, vgg: Vgg | None
    ) -> None:
        model, observed, front = fit.rig.model, fit.observations[index], extract_front_mesh(fit.rig.model)
        self.view, self.embedder, self.vgg = PhotoView(model, observed.image, fit.views[index], trust), embedder, vgg
        self.correspondences = {
            "landmark": observed.correspondences,
            "outline": find_silhouette_correspondences(model, posed.buffer, observed.image.probabilities),
        }
        self.front_correspondences = {name: front.select_correspondences(x) for name, x in self.correspondences.items()}
        self.vertices = posed.buffer.vertices[front.vertices]
        self.embedding = posed.embed_identity(model, embedder)
        landmarks = posed.buffer.vertices[model.landmarks_68].cpu().numpy()
        self.studio = StudioViews(model, embedder, posed.buffer.camera, landmarks)
        self.features = vgg(2 * self.view.photo - 1).float() if vgg else None

    def compute_losses(self, surface: PosedSurface, config: SynthesisConfig) -> dict[str, Tensor]:
        view, (pixels, depths) = self.view, self.view.project_vertices(surface.vertices)
        losses = {name: compute_reprojection_cost(rows, pixels) for name, rows in self.front_correspondences.items()}
        if config.photometric:
            log_color, alpha = view.render_face(surface, pixels, depths, config.level_sigma)
            squares = ((log_color - encode_log(view.photo)) / NOISE_SIGMA).square().mean(1, True)
            coverage = alpha.mean() + 0.01
            losses["photometric"] = (squares.log1p() * alpha).mean() / coverage / 2
            if self.vgg and self.features is not None:
                features = self.vgg(2 * view.photo.lerp(decode_log(log_color), alpha) - 1).float()
                losses["perceptual"] = functional.smooth_l1_loss(features, self.features) / coverage
        if config.identity:
            chips = torch.cat([self.studio.render_chip(surface) for _ in range(config.view_count)])
            losses["identity"] = (self.embedder.embed_chips(chips) - self.embedding).square().sum(1).mean() / 2
        return losses


def compute_reprojection_cost(rows: Correspondences, pixels: Tensor) -> Tensor:
    residuals = ((gather_rows(pixels, rows.vertices) - rows.pixels) * rows.directions).sum(1)
    return compute_robust_cost(residuals, rows.is_inlier)


@torch.no_grad()
def refine_by_synthesis(
    fit: FitResult,
    views: Sequence[PosedView],
    textures: TextureSource,
    embedder: FaceEmbedder,
    vgg: Vgg | None,
    config: SynthesisConfig,
    report: Callable[[int], None],
) -> SynthesisResult:
    """Start from a `fit` to landmarks, and its posed `views`. Each step takes one photo, in turn.

    The priors are centered on that fit, whose residual displacement the head model's own prior would undo.
    """
    model, front = fit.rig.model, extract_front_mesh(fit.rig.model)
    blendshapes = fit.rig.blendshapes.index_select(1, front.vertices)
    objectives = [_Objective(fit, index, view, textures.trust, embedder, vgg) for index, view in enumerate(views)]
    deformation = Deformation(
        fit, [one.correspondences["landmark"] + one.correspondences["outline"] for one in objectives]
    )
    latent = model.mean.new_zeros(textures.rank).requires_grad_()
    unknowns = [
        ("shape", deformation.modes),
        *(("relief", cells) for cells in deformation.relief if config.relief),
        *(("pose", one.view.offsets) for one in objectives),
        *[("latent", latent)] * bool(textures.rank),
    ]
    states, history = [_AdamState(values) for _, values in unknowns], []
    for done in range(config.step_count):
        report(done)
        objective = objectives[done % len(objectives)]
        with torch.enable_grad():
            # The neck's turn of these small offsets is neglected.
            expression = objective.view.compute_expression() - objective.view.start.expression
            vertices = objective.vertices + torch.tensordot(expression, blendshapes, 1)
            vertices = vertices + deformation.compute_offsets(front.shape_modes)
            vertices = vertices + gather_rows(deformation.compute_relief(), front.vertices)
            surface = PosedSurface(front.mesh, vertices, front.mesh.compute_normals(vertices), textures.decode(latent))
            losses = objective.compute_losses(surface, config)
            scales = dict.fromkeys(objective.correspondences, len(objectives)) | {"identity": objective.studio.weight}
            total = torch.stack([getattr(config, name) * scales.get(name, 1) * x for name, x in losses.items()]).sum()
            gradients = torch.autograd.grad(total, [values for _, values in unknowns], allow_unused=True)
        history.append({name: loss.detach() for name, loss in losses.items()})
        decay = min(1, 2 * (1 - done / config.step_count)) * min(1, (REFERENCE_STEP_COUNT / config.step_count) ** 0.5)
        for (name, values), state, gradient in zip(unknowns, states, gradients, strict=True):
            if gradient is not None:
                values -= LEARNING_RATES[name] * decay * state.compute_step(gradient + values)

    # The folds of a smile belong to its blendshapes.
    parameters, relief = [one.view.extract_parameters() for one in objectives], deformation.compute_relief()
    rigidity = torch.stack([compute_rigidity_weights(model, view) for view in parameters]).amax(0)[:, None]
    offsets = deformation.compute_offsets(model.shape_modes) + rigidity * relief
    rig, parameters = deform_rig(fit.rig, offsets, parameters)
    add_to_mouth_blendshapes(rig, parameters[0], (1 - rigidity) * relief)
    refined = FitResult(fit.identity + deformation.compute_mode_weights(), rig, parameters, fit.observations)
    return SynthesisResult(refined, latent.detach(), history[0], history[-1])


class _AdamState:
    """With one second moment for the whole tensor, so that what no loss observes is not moved."""

    def __init__(self, values: Tensor) -> None:
        self.first, self.second, self.count = torch.zeros_like(values), values.new_zeros(()), 0

    def compute_step(self, gradient: Tensor) -> Tensor:
        gradient, self.count = gradient.nan_to_num(0, 0, 0), self.count + 1
        first = self.first.lerp_(gradient, 1 - BETAS[0]) / (1 - BETAS[0] ** self.count)
        second = self.second.lerp_(gradient.square().mean(), 1 - BETAS[1]) / (1 - BETAS[1] ** self.count)
        return first / (second.sqrt() + 1e-12)
