"""head.npz: all that is needed to build the rigged head with numpy alone."""

from dataclasses import fields
from io import BytesIO

import numpy as np
import torch

from ..head.layout import BLENDSHAPE_STEP, PARTS
from .records import Fit


def encode_head(fit: Fit) -> bytes:
    model = fit.rig.model
    steps = (torch.from_numpy(fit.rig.all_keys) / BLENDSHAPE_STEP).round_().short().numpy()
    moved = np.flatnonzero((steps[..., 0] | steps[..., 1] | steps[..., 2]) != 0)
    keys, vertices = np.divmod(moved.astype(np.int32), steps.shape[1])
    file = BytesIO()
    np.savez(
        file,
        **{field.name: getattr(model.topology, field.name) for field in fields(model.topology)},
        part_names=PARTS,
        neutral=fit.rig.neutral,
        key_names=fit.rig.key_names,
        key_starts=np.searchsorted(keys, np.arange(len(steps) + 1)).astype(np.int32),
        key_vertices=vertices.astype(np.uint16),
        key_offsets=steps.reshape(-1, 3).take(moved, 0),
        key_step=BLENDSHAPE_STEP,
        expression=np.pad(fit.shots[0].expression, (0, len(steps) - len(fit.rig.keys))).astype(np.float32),
        neck=np.asarray(fit.shots[0].neck, np.float32),
        neck_pivot=model.neck_pivot.numpy(),
        neck_weights=model.arrays.regions["shoulders"],
        eye_centres=fit.rig.eye_centres,
        region_names=list(model.arrays.regions),
        regions=np.rint(255 * np.stack(list(model.arrays.regions.values()))).astype(np.uint8),
        landmarks_68=model.arrays.landmarks_68.astype(np.int32),
    )
    return file.getvalue()
