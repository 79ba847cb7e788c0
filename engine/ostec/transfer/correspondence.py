"""The point of a source head that each point of a target head takes its texture from. Lengths are in meters."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..ops.arrays import smoothstep
from .closest import TriangleBvh
from .layers import Layer, LayeredMesh, average_by_label, classify_pair, sample_components
from .sliding import MAX_FEATURE_OFFSET, slide_features
from .surface import SurfacePoints
from .uv_mesh import UvMesh

PART_ITERATION_COUNT = 12
FILL_DISTANCES = 0.005, 0.05  # from the source's open edge, over which its texture gives way to a constant
FILL_RATIOS = 0.6, 0.9  # the same, of the distance to the source's surface over that to its open edge


class Correspondence:
    """Closest points within each `Layer`, after the source's lids and lips have been moved onto the target's."""

    def __init__(self, source: UvMesh, target: UvMesh) -> None:
        old, new = classify_pair(source, target)
        if _is_enclosed_by(new, old):
            new = replace(new, layers=np.full_like(new.layers, Layer.ENCLOSED))
            slid = source.corners
        else:
            slid = slide_features(old, new)[source.topology.triangles]
        self._bvhs = {
            layer: TriangleBvh(source.corners if layer == Layer.ENCLOSED else slid, old.layers == layer)
            for layer in Layer
            if (old.layers == layer).any()
        }
        self._source, self._corners = source, target.corners.copy()
        self._layers = np.full_like(new.layers, Layer.OUTER)
        for layer in self._bvhs.keys() - {Layer.OUTER}:
            self._assign_layer(new, layer)
        self.edge_points = self._bvhs[Layer.OUTER].find_closest(old.open_rims[None])
        self.fill_weights = self._compute_fill_weights(old.open_rims, target)

    def find_source_points(self, points: SurfacePoints, normals: np.ndarray, where: np.ndarray) -> SurfacePoints:
        """Map the target's (H, W) `points`, which have (H, W, 3) `normals`, to the source, under the mask `where`."""
        positions, layers = points.interpolate(self._corners), self._layers[points.face_index]
        found = self._bvhs[Layer.OUTER].find_closest(positions, normals, where & (layers == Layer.OUTER))
        for layer in self._bvhs.keys() - {Layer.OUTER}:
            if (mask := where & (layers == layer)).any():
                inner = self._bvhs[layer].find_closest(positions[mask][None], normals[mask][None])
                found.face_index[mask], found.barycentrics[mask] = inner.face_index[0], inner.barycentrics[0]
        return found

    def _assign_layer(self, target: LayeredMesh, layer: Layer) -> None:
        """Match the target's triangles of `layer` with the source's, except those that are far nearer to its skin."""
        mask = target.layers == layer
        centers = target.mesh.centers[None, mask]
        inner = self._bvhs[layer].find_closest(centers).depth
        outer = self._bvhs[Layer.OUTER].find_closest(centers, where=inner > MAX_FEATURE_OFFSET).depth
        mask[mask] = (inner < outer + MAX_FEATURE_OFFSET)[0]
        self._layers[mask] = layer
        if layer == Layer.ENCLOSED and mask.any():
            self._corners[mask] += self._align_parts(target, mask)[:, None]

    def _align_parts(self, target: LayeredMesh, mask: np.ndarray) -> np.ndarray:
        """Return the (N, 3) translation of each masked triangle's component that centers it on the source's part."""
        samples, count = sample_components(target.mesh, target.components, mask), target.components.max() + 1
        labels, offsets = target.components[samples], np.zeros((count, 3))
        for _ in range(PART_ITERATION_COUNT):
            points = target.mesh.centers[samples] + offsets[labels]
            found = self._bvhs[Layer.ENCLOSED].find_closest(points[None], target.mesh.face_normals[None, samples])
            offsets += average_by_label(labels, found.interpolate(self._source.corners)[0] - points, count)
        return offsets[target.components[mask]]

    def _compute_fill_weights(self, rims: np.ndarray, target: UvMesh) -> np.ndarray:
        """Return (T, 3, 1) weights that are 1 far beyond the source's open edge, as on a body below a bust."""
        weights = np.zeros(len(target.vertices), np.float32)
        if len(rims):
            to_edge = KDTree(rims).query(target.vertices)[0]
            to_surface = self._bvhs[Layer.OUTER].find_closest(target.vertices[None]).depth[0]
            weights[:] = smoothstep(*FILL_DISTANCES, to_surface) * smoothstep(
                *FILL_RATIOS, to_surface / (to_edge + 1e-9)
            )
        return weights[target.topology.triangles][..., None]


def _is_enclosed_by(target: LayeredMesh, source: LayeredMesh) -> bool:
    """Whether `target` has no skin, as when eyeballs or teeth are an object of their own."""
    samples = target.mesh.centers[sample_components(target.mesh, target.components, target.is_outer_skin)]
    enclosed, outer = (
        cdist(samples, source.mesh.centers[source.layers == layer]).min(1, initial=np.inf).sum()
        for layer in (Layer.ENCLOSED, Layer.OUTER)
    )
    return bool(enclosed < outer)
