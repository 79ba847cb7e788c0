"""face-alignment's FAN as the landmarker. Its 3D variant finds fixed points of the head, hidden ones included."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from face_alignment.models import FAN
from torch import Tensor

from ..interfaces import HeatmapFilter
from ..weights import bad_model
from .checkpoints import read_torch_file

STACKS = 4
DROP = 28  # pixels: FAN's own crops are centred near the eyes, about 4 cm above the centre of ours
REACH = 3  # cells round a heatmap's peak that place its point
DEVIATION = 0.5  # in cells, of a point whose peak is 1. It is a judgement, not calibrated against labels


def read_heatmaps(heat: Tensor) -> tuple[Tensor, Tensor]:
    """From (B, N, S, S) to (B, N, 2) points and (B, N) deviations in units of the side.

    face-alignment takes the peak's cell, which has no gradient. This takes the centroid round it.
    """
    side = heat.shape[-1]
    cells = torch.arange(side, device=heat.device)
    peak, index = heat.detach().flatten(2).max(2)
    columns, rows = ((cells - at[..., None]).abs() <= REACH for at in (index % side, index // side))
    weight = (heat.relu().square() + 1e-12) * (rows[..., None] & columns[..., None, :])
    points = torch.stack([(weight.sum(axis) * (cells + 0.5)).sum(2) for axis in (2, 3)], 2)
    return points / (side * weight.sum((2, 3))[..., None]), DEVIATION / (side * peak.clamp(0.02, 1))


class FanLandmarker:
    size = 256
    span = 0.35  # face-alignment's crop is 1.03 times the width plus the height of a box about 0.15 by 0.19 m

    def __init__(
        self, path: Path, vertices: np.ndarray, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32
    ) -> None:
        self.file, self.dtype, self.vertices = path, dtype, vertices
        network = FAN(STACKS)
        try:
            network.load_state_dict(read_torch_file(path))
        except (RuntimeError, TypeError) as error:
            raise bad_model(path, f"it is not a FAN of {STACKS} stacks") from error
        self.network = network.eval().requires_grad_(False).to(device, dtype, memory_format=torch.channels_last)

    def __call__(self, crops: Tensor, heatmap_filter: HeatmapFilter | None = None) -> tuple[Tensor, Tensor]:
        lowered = F.pad(crops, (0, 0, DROP, -DROP)).to(self.dtype, memory_format=torch.channels_last)
        points, deviations = read_heatmaps(self.network(lowered)[-1].float())
        return torch.stack([points[..., 0], points[..., 1] - DROP / self.size], 2), deviations
