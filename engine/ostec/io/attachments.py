"""The further meshes of a textured head, and attachments.npz. docs/results.md defines them."""

from collections.abc import Sequence
from dataclasses import asdict
from io import BytesIO

import numpy as np

from ..head.eye_meshes import Attachment, build_eye_meshes
from .records import Completion, Fit

ATTACHMENTS_FILE = "attachments.npz"


def make_attachments(fit: Fit, completion: Completion | None) -> tuple[Attachment, ...]:
    """Their `keys` follow `fit.rig.key_names`, and their textures are among `completion.pictures`."""
    if completion is None or completion.eyelashes is None:
        return ()
    return build_eye_meshes(fit.rig.neutral, fit.rig.all_keys)


def encode_attachments(attachments: Sequence[Attachment]) -> bytes:
    """Each field of attachment i is the array `<field>_<i>`."""
    arrays = {f"{name}_{index}": x for index, one in enumerate(attachments) for name, x in asdict(one).items()}
    file = BytesIO()
    np.savez(file, allow_pickle=False, count=len(attachments), **arrays)
    return file.getvalue()
