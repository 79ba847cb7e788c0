"""From a photo to all that the networks and the user's pins say of one face in it."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..errors import OstecError
from ..geometry.camera import Camera
from ..head.model import HeadModel
from ..ops.color import upload_image
from .correspondences import Correspondences
from .landmarks import Landmarks, get_image_size, locate_landmarks, make_head_crop
from .manual_landmarks import estimate_pinned_camera, make_pin_correspondences, match_face
from .networks import PerceptionNetworks
from .photo import AnnotatedImage
from .search import ACCEPT_THRESHOLD, FACE_METERS, REJECT_THRESHOLD, find_faces, refine_crop
from .segmentation import SegmentedImage, segment_image

UNCERTAINTY_WARNING_THRESHOLD = 0.4
MIN_FACE_PIXELS = 100
MAX_CROP_OFFSET = 0.02  # meters between two crops of the same head


@dataclass(frozen=True)
class ImageObservations:
    image: SegmentedImage
    correspondences: Correspondences
    camera: Camera  # the initial estimate
    recorded_focal: float | None = None
    teeth_closed: bool = False
    face_boxes: tuple[np.ndarray, ...] = ()  # (2, 2) for each face in the photo, largest first
    fit_uncertainty: float = 0.0  # 1 at the point of refusal
    warnings: tuple[str, ...] = ()
    landmarks: Landmarks | None = None  # None where only pins place the head


def segment_posed_image(
    source: AnnotatedImage, face_index: int, camera: Camera, networks: PerceptionNetworks, model: HeadModel
) -> SegmentedImage:
    """Segment the photo around the head that `camera` shows, in the crop that a fit of that face would use."""
    image = upload_image(source.photo.pixels, model.device)
    with suppress(OstecError):  # the user has lined the head up by hand
        initial = _locate_face(source, image, face_index, networks, model, "")[0]
        own, expected = (make_head_crop(one, 1) for one in (initial, camera))
        if np.linalg.norm(own.centre - expected.centre) < MAX_CROP_OFFSET * expected.side:
            camera = initial
    return segment_image(source, image, camera, networks.segmentation)


def analyze_image(
    source: AnnotatedImage, face_index: int, networks: PerceptionNetworks, model: HeadModel, label: str = "the photo"
) -> ImageObservations:
    """Upload the photo and analyze its face number `face_index`. Messages call the photo `label`."""
    image, pins = upload_image(source.photo.pixels, model.device), source.pins
    camera, face, faces, warnings = _locate_face(source, image, face_index, networks, model, label)
    correspondences = make_pin_correspondences(model, pins, (face or camera).pixels_per_meter)
    uncertainty, teeth_closed = 1.0, False
    if face:
        uncertainty = float(np.interp(face.uncertainty, (ACCEPT_THRESHOLD / 2, REJECT_THRESHOLD), (0, 1)))
        detected = face.make_correspondences()
        if networks.refiner and (refined := networks.refiner.refine_landmarks(image, camera)):
            detected = refined.correspondences + detected.scale_weights(refined.fusion_weights[detected.vertices])
            teeth_closed = refined.teeth_closed
        correspondences = detected + correspondences
    if uncertainty > UNCERTAINTY_WARNING_THRESHOLD:
        warnings.append(f"The fit to {label} is doubtful. Check it over the photo, and correct it with pins.")
    if (width := round(FACE_METERS * camera.pixels_per_meter)) < MIN_FACE_PIXELS:
        warnings.append(f"The face in {label} is only {width} pixels across, so its texture will be blurred.")
    segmented, boxes = segment_image(source, image, camera, networks.segmentation), tuple(one.box for one in faces)
    return ImageObservations(
        segmented, correspondences, camera, source.photo.focal, teeth_closed, boxes, uncertainty, tuple(warnings), face
    )


def _locate_face(
    source: AnnotatedImage, image: Tensor, face_index: int, networks: PerceptionNetworks, model: HeadModel, label: str
) -> tuple[Camera, Landmarks | None, list[Landmarks], list[str]]:
    """Return the initial camera, the chosen face unless only pins place it, all faces, and any warnings."""
    size, focal, pins, landmarker, warnings = (
        get_image_size(image),
        source.photo.focal,
        source.pins,
        networks.landmarker,
        [],
    )
    faces = find_faces(image, networks.detectors, landmarker, model, face_index + 1)
    face = faces[face_index] if face_index < len(faces) else None
    camera = estimate_pinned_camera(model, pins, size, focal)
    if camera and not (face and match_face(pins, face)):
        face = refine_crop(image, make_head_crop(camera, landmarker.span), landmarker, model)
        face = face if face.uncertainty < 1.5 * REJECT_THRESHOLD and match_face(pins, face) else None
    elif len(faces) > 1 and face:
        which = "the largest" if face_index == 0 else f"face {face_index}"
        warnings.append(f"There are {len(faces)} faces in {label}, and {which} was used. The face setting chooses.")
    if face:
        crop = make_head_crop(face.estimate_camera(size), landmarker.span)
        face = locate_landmarks(image, crop, landmarker, model, mirrored=True)
        camera = face.estimate_camera(size, focal)
    if camera:
        return camera, face, faces, warnings
    if faces:
        cause = f"There is no face {face_index} in {label}: {len(faces)} found."
        raise OstecError("no_such_face", cause, f"Choose a face from 0 to {len(faces) - 1}.")
    remedy = "Use a photo that shows the face clearly, or place three pins on it."
    raise OstecError("no_face", f"No face that could be fitted was found in {label}.", remedy)
