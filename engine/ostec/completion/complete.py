"""From posed photos to their textures: OSTeC's section 3 from end to end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..geometry.camera import Camera
from ..head.layout import HEAD_CENTER, PARTS
from ..head.model import HeadModel
from ..networks.landmarks import LandmarkNetwork
from ..ops.color import quantize_image, remove_color
from ..perception.segmentation import HAIR
from ..progress import Progress, StageTimer
from ..settings import Settings
from ..texture.appearance import Appearance
from ..texture.bake import bake_textures
from ..texture.coverage import find_hidden_features
from ..texture.interior import paint_interior
from ..texture.layers import ATLAS_SIZE, TextureLayers
from ..texture.relief import estimate_relief
from ..texture.scalp import ScalpTint, replace_painted_hair
from ..texture.symmetry import mirror_structure
from ..texture.unwrap import PosedView
from .config import CompletionConfig
from .frontalization import HairRenderer, compose_portrait
from .inversion import LatentOptimizer
from .prior import PAPER_VIEWS, Angles, GanPrior
from .stitching import GeneratedLayer, compute_view_weights, select_useful_views, stitch_view
from .views import GeneratorView, InversionContext, analyze_generated_image, invert_view

LONG_HAIR_FRACTION = 0.01  # of the segmentation below the mouth
INTERIOR_SIZE = 512


@dataclass(frozen=True)
class CompletionInput:
    """Whether from a fit or from a Blender scene, its vertices are in the head model's order."""

    appearance: Appearance
    vertices: Tensor  # (V, 3) the head in the first photo, of which new views are rendered
    scalp_tint: ScalpTint | None = None
    cameras: Sequence[Camera] | None = None  # of the new views; None for the generator's own
    draw_hair: HairRenderer | None = None


@dataclass(frozen=True)
class CompletionResult:
    maps: Mapping[str, Tensor]  # "<part>_<map>" -> (1, C, H, W) uint8
    cameras: tuple[Camera, ...]
    losses: tuple[str, ...]  # the terms of Eq. 12 that ran
    portraits: Mapping[int, Tensor]  # yaw -> (1, 3, H, W) uint8
    warnings: tuple[str, ...]


@torch.no_grad()
def complete_textures(
    model: HeadModel,
    inputs: CompletionInput,
    optimizer: LatentOptimizer,
    segmenter: LandmarkNetwork,
    settings: Settings,
    timer: StageTimer,
) -> CompletionResult:
    """`optimizer` holds the `CompletionConfig`."""
    appearance, posed_views = inputs.appearance, [photo.view for photo in inputs.appearance.photos]
    first, layers = posed_views[0], appearance.layers
    config, prior, random = optimizer.config, optimizer.prior, np.random.default_rng(settings.seed)
    with timer.time_stage("project"):
        layers = mirror_structure(model, layers) if config.mirror else layers
        interior = paint_interior(appearance.interior, min(INTERIOR_SIZE, settings.size), random)
        embedding = first.embed_identity(model, optimizer.identity) if config.step_count else model.mean.new_zeros(0)
        context = InversionContext(model, optimizer, segmenter, interior, embedding, settings.seed)
        landmarks = inputs.vertices[model.landmarks_68].cpu().numpy()

        def make_view(yaw: float, pitch: float) -> GeneratorView:
            return GeneratorView.from_camera(model, inputs.vertices, prior.make_camera(landmarks, yaw, pitch), yaw)

        angles, warnings = _choose_view_angles(inputs.cameras, prior, config)
        if hidden := find_hidden_features(model, posed_views, layers.observed_weight):
            warnings += (f"These are covered or outside the frame, and were invented: {', '.join(hidden)}.",)
        selected = [make_view(*pair) for pair in angles if config.generator or inputs.cameras is not None]
        if selected and not config.paper_views and inputs.cameras is None:
            selected = select_useful_views(model, selected, layers)

    layers, known = _project_views(context, selected, layers, timer)
    with timer.time_stage("finish", "Finishing the textures"):
        bare = replace_painted_hair(layers, inputs.scalp_tint)
        relief = estimate_relief(model, appearance.photos[0], appearance.layers)
        maps = bake_textures(model, bare, appearance.photos, settings.size, relief, random if config.detail else None)
        maps |= {f"{part}_color": quantize_image(texture) for part, texture in zip(PARTS[2:], interior, strict=True)}
        if appearance.is_grey:
            maps |= {name: remove_color(image) for name, image in maps.items() if name.endswith("color")}

    portraits, widest = {}, int(min(90, prior.pose_limits[0])) // 15 * 15
    yaws = range(-widest, widest + 1, 15) if settings.turn else [0] * settings.frontalize
    for index, yaw in enumerate(yaws):
        with timer.time_stage("frontalize"):
            view, step_count = make_view(yaw, 0), config.step_count * 3 // 2
            report = _make_reporter(timer.progress, "Turning the portrait", index, len(yaws), step_count)
            image = invert_view(
                replace(context, short_hair=_has_short_hair(posed_views)),
                view,
                layers.composite(),
                known,
                step_count,
                report,
            )
            textures = [maps[f"{part}_color"] / 255 for part in PARTS]
            portrait = compose_portrait(
                model, analyze_generated_image(context, image, view, True), view, textures, inputs.draw_hair
            )
            portraits[yaw] = remove_color(portrait) if appearance.is_grey else portrait

    cameras = [prior.make_camera(landmarks, *pair) for pair in angles] if inputs.cameras is None else inputs.cameras
    losses = tuple(optimizer.weights) if config.step_count and (selected or yaws) else ()
    return CompletionResult(maps, tuple(cameras), losses, portraits, warnings)


def _project_views(
    context: InversionContext, views: Sequence[GeneratorView], layers: TextureLayers, timer: StageTimer
) -> tuple[TextureLayers, Tensor]:
    """Return `layers` with the views stitched into the fill, and how far a photo or a view has decided each texel."""
    model, config = context.model, context.optimizer.config
    generated = GeneratedLayer(torch.zeros_like(layers.log_fill), torch.zeros_like(layers.hair))
    known = layers.observed_weight.maximum(layers.mirrored_weight)
    if config.structure_only:  # the albedo network's fill guides the generator wherever that has features to draw
        known = known.maximum(model.get_map("face", ATLAS_SIZE))
    for index, (view, weight) in enumerate(zip(views, compute_view_weights(views) if views else (), strict=True)):
        with timer.time_stage("project"):
            report = _make_reporter(timer.progress, "Filling in new views", index, len(views), config.step_count)
            color = generated.apply(layers).composite()
            image = invert_view(context, view, color, known.maximum(generated.weight), config.step_count, report)
            analyzed = analyze_generated_image(context, image, view, config.align)
        with timer.time_stage("stitch"):
            generated = stitch_view(model, layers, generated, analyzed, view, weight, config.structure_only)
    return generated.apply(layers), known.maximum(generated.weight)


def _make_reporter(
    progress: Progress, label: str, index: int, view_count: int, step_count: int
) -> Callable[[int], None]:
    """Report the start of view `index`, and return the callback for its steps."""

    def report(done: int) -> None:
        progress(label, index * (step_count + 1) + done, view_count * (step_count + 1))

    report(0)
    return report


def _choose_view_angles(
    cameras: Sequence[Camera] | None, prior: GanPrior, config: CompletionConfig
) -> tuple[list[Angles], tuple[str, ...]]:
    """Return the views' angles and any warnings. Of a user's `cameras` only the direction counts."""
    if cameras is None:
        return list(PAPER_VIEWS if config.paper_views else prior.views), ()
    angles, warnings = [], []
    for number, camera in enumerate(cameras, 1):
        x, y, z = camera.position - HEAD_CENTER
        yaw, pitch = float(np.degrees(np.arctan2(-x, z))), float(np.degrees(np.arctan2(-y, np.hypot(x, z))))
        if abs(yaw) <= prior.pose_limits[0] and abs(pitch) <= prior.pose_limits[1]:
            angles.append((yaw, pitch))
        else:
            limits = "{} degrees to the side and {} up or down".format(*prior.pose_limits)
            warnings.append(f"View {number} was left out: the generator paints only up to {limits}.")
    return angles, tuple(warnings)


def _has_short_hair(views: Sequence[PosedView]) -> Tensor:
    hair = torch.cat([view.image.probabilities.maps[:, HAIR] for view in views])
    return (hair[:, 2 * hair.shape[1] // 3 :] > 0.5).float().mean((1, 2)).amax() < LONG_HAIR_FRACTION
