"""Labels for real photos: each person is fitted over all their views at once, and their skin is unwrapped."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import torch
from torch import Tensor

from ...fitting.refine import build_corrected_rig, fit_model
from ...fitting.solver import ViewParameters
from ...geometry.camera import Camera
from ...geometry.crop import OrientedCrop
from ...geometry.visibility import compute_visibility
from ...head.model import HeadModel
from ...head.rig import Rig
from ...networks.landmarks import LandmarkNetwork
from ...ops.arrays import smoothstep
from ...ops.color import decode_log, download_image, encode_log, upload_image
from ...ops.filters import blur_image, erode_image
from ...perception.correspondences import Correspondences
from ...perception.initial_pose import estimate_camera
from ...perception.landmarks import locate_landmarks, make_head_crop
from ...perception.refinement import LandmarkRefiner
from ...perception.segmentation import HAIR, OCCLUDER, SKIN, CropMaps, SegmentedImage
from ...texture.albedo import find_usable_texels
from ...texture.layers import continue_over_head
from ...texture.unwrap import PosedView, unwrap_view
from .photos import TrainingPhoto
from .spectacles import find_spectacles
from .tags import DARK_GLASSES, GLASSES

TEXTURE_SIZE = 320
STUDIO_DISTANCE = 1.7  # meters: one estimate for all, because the fit hardly determines it
MIRROR_WEIGHT = 0.6  # of a texel's visibility, for its counterpart on the other side


@dataclass(frozen=True)
class PhotoObservations:
    """The networks' outputs for one photo. Processes exchange it as arrays, as each tensor would hold a file open."""

    photo: TrainingPhoto
    correspondence_arrays: tuple[np.ndarray, ...]  # the fields of `Correspondences`
    probabilities: np.ndarray  # (H, W, 4) uint8 skin, hair, occluder and facial hair


@dataclass(frozen=True)
class LabelledPhoto:
    photo: TrainingPhoto
    camera: Camera
    expression: np.ndarray  # (51,)
    neck: np.ndarray  # (3,)
    probabilities: np.ndarray  # (H, W, 3) uint8 skin, hair and occluder
    facial_hair: np.ndarray  # (H, W) uint8


@dataclass(frozen=True)
class Subject:
    identity: np.ndarray
    neutral: np.ndarray
    photos: list[LabelledPhoto]
    texture: np.ndarray  # (TEXTURE_SIZE, 2 * TEXTURE_SIZE, 3) uint8
    fractions: np.ndarray  # the same shape: of skin, of hair, and how far the texel was observed
    ears_known: bool  # False while only the teacher, which has no points on ears, has analyzed the photos

    @property
    def person(self) -> str:
        return self.photos[0].photo.person


@torch.no_grad()
def observe_people(
    photos: Sequence[TrainingPhoto],
    teacher_points: np.ndarray,
    probabilities: Sequence[np.ndarray],
    refiner: LandmarkRefiner,
    network: LandmarkNetwork | None,
) -> list[list[PhotoObservations]]:
    """Return each person's observations. Without a `network` from an earlier round, profiles are left out."""
    people: dict[str, list[PhotoObservations]] = {}
    for photo, points, classes in zip(photos, teacher_points, probabilities, strict=True):
        model, parts, size = refiner.model, _make_teacher_correspondences(refiner, photo, points), photo.size
        if network is not None and (photo.studio or parts):
            image = upload_image(photo.pixels, model.device)
            if photo.studio:
                crop = OrientedCrop(np.array(size) / 2, 0.85 * size[0])
                camera = locate_landmarks(image, crop, network, model).estimate_camera(size)
            else:
                camera = _estimate_initial_camera(model, parts[0], size)
            face = locate_landmarks(image, make_head_crop(camera, network.span), network, model, mirrored=True)
            parts.append(face.make_correspondences())
        if parts:
            arrays = tuple(tensor.cpu().numpy() for tensor in vars(reduce(add, parts)).values())
            people.setdefault(photo.person, []).append(PhotoObservations(photo, arrays, classes))
    return list(people.values())


def estimate_teacher_camera(refiner: LandmarkRefiner, photo: TrainingPhoto, points: np.ndarray) -> Camera | None:
    parts = _make_teacher_correspondences(refiner, photo, points)
    return _estimate_initial_camera(refiner.model, parts[0], photo.size) if parts else None


def _make_teacher_correspondences(
    refiner: LandmarkRefiner, photo: TrainingPhoto, points: np.ndarray
) -> list[Correspondences]:
    return [] if np.isnan(points).any() else [refiner.make_correspondences(points.astype(float), photo.yaw)]


def _estimate_initial_camera(
    model: HeadModel, rows: Correspondences, size: tuple[int, int], distance: float = 0.0
) -> Camera:
    """A `distance` other than 0, in meters, decides the focal length."""
    columns = model.mean[rows.vertices], rows.pixels, 1 / rows.directions.norm(dim=1)
    points, pixels, sigmas = (tensor.cpu().double().numpy() for tensor in columns)
    camera = estimate_camera(points, pixels, sigmas, size)
    return estimate_camera(points, pixels, sigmas, size, camera.pixels_per_meter * distance) if distance else camera


@torch.no_grad()
def label_subject(model: HeadModel, observations: Sequence[PhotoObservations], ears_known: bool) -> Subject:
    """`model` is on the CPU."""
    photos, count = [one.photo for one in observations], len(observations)
    # A network makes the same errors on every view of a person, so the views are not independent.
    weight = model.mean.new_tensor(max(1, count / 3) ** -0.5)
    landmarks = [Correspondences(*map(torch.from_numpy, one.correspondence_arrays)) for one in observations]
    views = []
    for photo, rows in zip(photos, landmarks, strict=True):
        camera = _estimate_initial_camera(model, rows, photo.size, photo.studio * STUDIO_DISTANCE)
        views.append(ViewParameters.from_camera(model, camera, camera.focal if photo.studio else None))
    images = [_make_segmented_image(one, model.device) for one in observations]
    probabilities, weighted = [one.probabilities for one in images], [one.scale_weights(weight) for one in landmarks]
    fit = fit_model(model, weighted, probabilities, views, 3 if count > 1 else 1)
    rig = Rig(model, build_corrected_rig(model, fit)[0].neutral, model.blendshapes)
    heads = [rig.pose(view.expression, view.neck) for view in fit.views]
    if (person := photos[0].person) in GLASSES:
        mask = find_spectacles(model, photos[0].pixels, heads[0].numpy(), fit.views[0].camera, person in DARK_GLASSES)
        occluder = torch.eye(4, device=model.device)[OCCLUDER, :, None, None]
        probabilities[0].maps.lerp_(occluder, model.mean.new_tensor(mask))
    posed = [
        PosedView(image, compute_visibility(model.mesh, head, view.camera))
        for photo, image, head, view in zip(photos, images, heads, fit.views, strict=True)
        if not photo.smiling
    ]
    labelled = [
        LabelledPhoto(
            one.photo,
            view.camera,
            view.expression.numpy(),
            view.neck.numpy(),
            download_image(classes.maps[:, SKIN:]),
            one.probabilities[..., 3].copy(),
        )
        for one, view, classes in zip(observations, fit.views, probabilities, strict=True)
    ]
    texture, fractions = _merge_views(model, posed, ears_known and len(posed) > 1)
    return Subject(fit.identity.numpy(), rig.neutral.numpy(), labelled, texture, fractions, ears_known)


def _make_segmented_image(observed: PhotoObservations, device: torch.device) -> SegmentedImage:
    size = observed.photo.size
    crop = OrientedCrop(np.array(size) / 2, size[0])
    person, facial_hair = (upload_image(observed.probabilities, device) / 255).split(3, 1)
    classes = torch.cat([(1 - person.sum(1, True)).clamp(min=0), person], 1)
    maps = classes, facial_hair, classes[:, HAIR, None], torch.zeros_like(facial_hair)
    return SegmentedImage(upload_image(observed.photo.pixels, device), *(CropMaps(crop, one) for one in maps))


def _unwrap_skin(model: HeadModel, view: PosedView) -> Tensor:
    """Return (1, 5, S, 2S) maps: the color, the fraction of scalp hair, and the visibility of skin or such hair."""
    texture = unwrap_view(model, view, TEXTURE_SIZE)
    hair = find_usable_texels(model, texture)[1]
    total = texture.probabilities[:, SKIN, None] + hair
    visibility = texture.view_cosine * texture.is_clear * smoothstep(0.7, 0.95, total)
    return torch.cat([texture.color, hair / total.clamp(min=1e-3), visibility], 1)


def _merge_views(model: HeadModel, views: Sequence[PosedView], with_ears: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return `Subject.texture` and `Subject.fractions`."""
    atlas, maps = model.get_atlas(TEXTURE_SIZE), torch.cat([_unwrap_skin(model, view) for view in views])
    values, visibility = torch.cat([maps, atlas.mirror(maps)]).split(4, 1)
    visibility[len(views) :] *= MIRROR_WEIGHT
    confidence = smoothstep(0.2, 0.45, visibility.amax(0, True)) * (1 if with_ears else _exclude_ears(model))
    confidence, weights = blur_image(erode_image(confidence, 1), 1), visibility**8 + 1e-12
    color, hair = ((values * weights).sum(0, True) / weights.sum(0, True)).split(3, 1)
    _, log_base, base_hair = continue_over_head(model, encode_log(color), hair, confidence)
    color, hair = decode_log(log_base).lerp(color, confidence), base_hair.lerp(hair, confidence)
    return download_image(color), download_image(torch.cat([1 - hair, hair, confidence], 1))


def _exclude_ears(model: HeadModel) -> Tensor:
    """Return a map that is 0 wherever a photo's ear may have been projected, however far off the model's ear was."""
    mirrored = torch.cat([model.mean[:, :1].abs(), model.mean[:, 1:]], 1)
    center, radii = model.mean.new_tensor([[0.08, 0.015, 0.0], [0.04, 0.055, 0.042]])
    weights = smoothstep(0.9, 1.1, ((mirrored - center) / radii).norm(dim=1))
    return model.get_atlas(TEXTURE_SIZE).interpolate_vertex_attributes(weights)
