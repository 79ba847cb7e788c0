"""A user's own network for the identity loss (OSTeC Eq. 9): any ArcFace-style ONNX file, with gradients."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from .chips import append_translation, fit_similarity
from .weights import bad_model

SIZE = 112
# Where insightface puts the eyes, the nose tip and the mouth's corners, each pair from the image's left.
# Its first pixel's centre is at 0.
TEMPLATE = ((38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041))


def five_points(landmarks_68: Tensor) -> Tensor:
    """From (..., 68, 2) in iBUG's order to the template's (..., 5, 2)."""
    eyes = landmarks_68[..., 36:48, :].unflatten(-2, (2, 6)).mean(-2)
    return torch.cat([eyes, landmarks_68[..., 30:31, :], landmarks_68[..., 48:55:6, :]], -2)


class Identity:
    size = SIZE

    def __init__(self, path: Path, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32) -> None:
        from .onnx_reader import read_onnx  # ONNX takes a second to import, and the embedded models do not need it

        self.file, self.dtype = Path(path), dtype
        graph = read_onnx(self.file)
        # MXNet's exports take 0..255 and begin by subtracting the mid grey.
        self.takes_bytes = any(
            graph.constants[name].mean() > 64
            for node in graph.nodes[:3]
            for name in node.inputs
            if node.operator == "subtract" and name in graph.constants
        )
        self.graph = graph.to(device, dtype)
        try:
            trial = self.embed_chips(torch.ones(1, 3, SIZE, SIZE, device=device))
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, KeyError, IndexError, TypeError) as error:
            raise bad_model(self.file, f"it does not run on a 3 x {SIZE} x {SIZE} image ({error})") from error
        if trial.ndim != 2 or not trial.isfinite().all():
            raise bad_model(self.file, "it does not give one vector for a face")

    def embed_chips(self, chips: Tensor) -> Tensor:
        return F.normalize(self.graph((255 * chips if self.takes_bytes else 2 * chips - 1).to(self.dtype))[0].float())

    def compute_chip_transforms(self, landmarks: Tensor) -> Tensor:
        """As in insightface, the inverse of the least-squares similarity from the five points to the template."""
        template, points = landmarks.new_tensor(TEMPLATE) + 0.5, five_points(landmarks)
        linear = torch.cat([fit_similarity(one, template[None]) for one in points]).inverse()
        return append_translation(linear, template, points)
