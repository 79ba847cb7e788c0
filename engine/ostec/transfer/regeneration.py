"""Blends a new completion into part of the textures, and leaves every other texel unchanged."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from ..errors import OstecError
from ..geometry.camera import Camera
from ..geometry.visibility import compute_visibility
from ..ops.arrays import smoothstep
from .slots import Maps, Slot, Textures
from .surface import convert_to_tensor, find_nearest_covered
from .uv_mesh import UvMesh

FEATHER_WIDTH = 0.005  # meters, inside the region


@dataclass(frozen=True)
class Regeneration:
    textures: Textures  # as they are now, with the artist's paint
    view: int | None = None  # regenerate what was inpainted where this view faces the head best,
    weights: np.ndarray | None = None  # or else all that lies under these (V,) weights in 0..1

    def check_selection(self, views: Sequence[Camera] | None) -> None:
        if not self.textures:
            raise OstecError("nothing_to_redo", "The mesh has no textures yet.", "Complete the texture first.")
        if self.weights is not None and not self.weights.any():
            raise OstecError("nothing_to_redo", "The region is empty.", "Paint where the texture is to be redone.")
        if self.weights is None and (views is None or self.view not in range(len(views))):
            raise OstecError("nothing_to_redo", f"There is no view {self.view}.", "Choose one of the view cameras.")

    def blend_textures(
        self, mesh: UvMesh, views: Sequence[Camera], completed: Iterable[tuple[Slot, Maps]]
    ) -> Iterator[tuple[Slot, Maps]]:
        """Yield the slots and maps that change, each at the size that it had. The mesh and views are in head space."""
        weights = _compute_view_weights(self.view or 0, mesh, views) if self.weights is None else self.weights
        at_corners = _feather_weights(mesh, weights)[mesh.topology.triangles][..., None]
        for slot, maps in completed:
            if not at_corners[mesh.slots[slot]].any() or (self.weights is None and "seen" not in maps):
                continue
            changed = {}
            for name, old in self.textures.get(slot, {}).items():
                if name in maps and name != "seen":
                    size = old.shape[1], old.shape[0]
                    texels = mesh.rasterize_slot(slot, size)
                    alpha = texels.interpolate(at_corners).ravel()[find_nearest_covered(texels.covered)].clip(0, 1)
                    if self.weights is None:
                        alpha *= 1 - cv2.resize(maps["seen"], size) / np.float32(255)
                    new = cv2.resize(maps[name], size, interpolation=cv2.INTER_AREA)
                    changed[name] = cv2.blendLinear(new, old, alpha, 1 - alpha)
            if changed:
                yield slot, changed


def _compute_view_weights(view: int, mesh: UvMesh, views: Sequence[Camera]) -> np.ndarray:
    buffers = (compute_visibility(mesh.triangle_mesh, convert_to_tensor(mesh.vertices), camera) for camera in views)
    visibility = np.stack([buffer.compute_vertex_visibility().numpy() for buffer in buffers])
    # Neighboring views blend over the skin between them, so each reaches slightly past its border.
    return smoothstep(-0.15, -0.05, visibility[view] - visibility.max(0)) * smoothstep(0.05, 0.3, visibility[view])


def _feather_weights(mesh: UvMesh, weights: np.ndarray) -> np.ndarray:
    triangles, inside = mesh.topology.triangles, weights > 0
    border = np.unique(triangles[inside[triangles].any(1)])
    distances = np.zeros(len(weights))
    distances[inside] = KDTree(mesh.vertices[border[~inside[border]]]).query(
        mesh.vertices[inside], 1, 0, 2, FEATHER_WIDTH
    )[0]
    ramp = np.minimum(distances, FEATHER_WIDTH)
    return weights.clip(0, 1) * smoothstep(0, max(ramp.max(), 1e-9), ramp)  # a small region is still regenerated fully
