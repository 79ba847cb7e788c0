"""Adding to a head of an earlier release what later ones store. Nothing that is rendered changes."""

import json

import bpy
import numpy as np
from bpy.types import Object, PropertyGroup

from . import cameras, mesh, pose, previews, rig
from .blocks import alive
from .fit_space import estimate_mesh_matrix, read_basis
from .images import MARK, path_of, set_filepath
from .model_shape import read_fit, read_shape, read_unadjusted, speech
from .spaces import blender_from_head


def upgrade_preview(shot: PropertyGroup) -> None:
    """Release 0.4.0 kept the file in the extension's user directory."""
    if shot.upright is not None and previews.FILE_NAME not in shot.upright:
        shot.upright[previews.FILE_NAME] = path_of(shot.upright).name


def erase_temporary_paths() -> None:
    """Release 0.4.0 left the tail of each texture's temporary path in the buffer of its final one."""
    for image in bpy.data.images:
        if MARK in image and image.library is None:
            set_filepath(image, "filepath_raw", image.filepath_raw)
            for packed in image.packed_files:
                set_filepath(packed, "filepath", packed.filepath)


def add_speech_keys(head: Object) -> None:
    """Release 0.5.0 had none. They need the model's vertices."""
    record = head.ostec
    if speech.SPEECH_KEY_NAMES[-1] in record.key_sizes or head.mode == "EDIT" or head.data.library is not None:
        return
    fit, unadjusted = read_fit(head), read_unadjusted(head.data)
    if fit is None or fit.shape != unadjusted.shape or not np.allclose(fit, unadjusted, atol=1e-6):
        return
    mesh_matrix, basis = estimate_mesh_matrix(head), read_basis(head.data)
    for name, offsets in speech.derive_missing_keys(*read_shape(head, mesh_matrix, slice(None))).items():
        offsets = blender_from_head(offsets)
        mesh.add_fitted_key(head, name, basis + offsets @ mesh_matrix[:3, :3].T, offsets)


def upgrade_head(head: Object) -> None:
    """Idempotent. A head that was appended from another file has not been through the load handler."""
    record = head.ostec
    if head.library is not None:
        return
    add_speech_keys(head)
    if record.is_property_set("shown_expression"):
        return
    record.shown_expression = json.dumps(pose.get_expression(record.shot, float(record.expression)))
    for shot in record.shots:
        upgrade_preview(shot)
    if alive(record.rig):
        record.shown_neck = json.dumps(pose.compute_neck_pose(head, record.rig, record.shot.neck * record.neck))
        for bone in record.rig.data.bones:
            bone[rig.ORIGINAL_NAME] = bone.name
    for camera in [*(shot.camera for shot in record.shots), *cameras.view_cameras(head)]:
        if alive(camera) and camera.parent == head and (matrix := cameras.read_matrix(camera, head)) is not None:
            camera[cameras.PLACEMENT] = matrix.ravel().tolist()
