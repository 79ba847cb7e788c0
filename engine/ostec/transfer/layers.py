"""Splits any head mesh into its outer surface, its cavities and the parts that they enclose, by geometry alone.

Lengths are in meters, for a head of natural size.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from .closest import TriangleBvh
from .surface import normalize_vectors, rasterize_uvs
from .uv_mesh import UvMesh

WELD_DISTANCE = 1e-6  # exporters split vertices along UV seams and between materials
MAX_MESH_DISTANCE = 0.02  # between the skins of two heads that are lined up
COARSE_VIEWS, FINE_VIEWS = (10, 0.003), (24, 0.0015)  # the number of directions, and the width of a pixel
CONVEX_EXPOSURE = 0.8  # above it, skin is no part of an empty socket
HIDDEN_EXPOSURE = 0.2
MIN_CAVITY_DEPTH = 0.014  # from the nearest exposed triangle; a shallower hidden patch is a crease or a nostril
MIN_ENCLOSED_FRACTION = 2 / 3  # of a component's area that lies behind the skin
COMPONENT_SAMPLE_COUNT = 32


class Layer(IntEnum):
    OUTER = 0  # the skin that can be seen, with hair, lashes and clothes
    CAVITY = 1  # skin that lines the mouth and the eye sockets
    ENCLOSED = 2  # separate components behind the skin: eyeballs, teeth, gums and tongue


@dataclass(frozen=True)
class LayeredMesh:
    mesh: UvMesh
    layers: np.ndarray  # (T,) each triangle's `Layer`
    components: np.ndarray  # (T,) each triangle's connected component
    is_outer_skin: np.ndarray  # (T,) the OUTER triangles of the skin's component
    cavity_rims: np.ndarray  # (N, 3) midpoints of the edges between OUTER and CAVITY
    open_rims: np.ndarray  # (M, 3) midpoints of the open edges of the OUTER skin


def classify_pair(source: UvMesh, target: UvMesh) -> tuple[LayeredMesh, LayeredMesh]:
    """Classify a `source` head, and the part of `target` that lies around it."""
    region = source.vertices
    return _classify_layers(source, target.vertices, region), _classify_layers(target, source.vertices, region)


def _classify_layers(mesh: UvMesh, other_vertices: np.ndarray, region: np.ndarray) -> LayeredMesh:
    """Classify the triangles of `mesh` around the bounding box of the (N, 3) points `region`. The rest are OUTER.

    The skin is the component with the greatest area near the (V, 3) `other_vertices`, those of the mesh that it is
    matched with. Only the skin and what it encloses are occluders, so that skin under hair or a visor stays OUTER.
    """
    centers, normals = mesh.centers, mesh.face_normals
    low, high = region.min(0) - MAX_MESH_DISTANCE, region.max(0) + MAX_MESH_DISTANCE
    in_region = ((centers >= low) & (centers <= high)).all(1)
    triangles = label_grid_cells(mesh.vertices, WELD_DISTANCE)[mesh.topology.triangles]
    components = _label_components(triangles)
    samples = sample_components(mesh, components, in_region)
    is_near = select_near_points(centers[samples], other_vertices, MAX_MESH_DISTANCE)
    # Half a sample is added, so that the greatest component is chosen if no sample is near.
    near_counts = np.bincount(components[samples], is_near, components.max() + 1) + 0.5
    is_skin = in_region & (components == np.argmax(near_counts * np.bincount(components, mesh.areas * in_region)))
    layers = np.full(len(triangles), Layer.OUTER, np.int8)
    if not is_skin.any():
        return LayeredMesh(mesh, layers, components, is_skin, centers[:0], centers[:0])

    if (is_part := in_region & ~is_skin).any():
        is_convex = _measure_exposure(mesh, is_skin, is_skin, *COARSE_VIEWS) > CONVEX_EXPOSURE
        if is_convex.any():
            nearest = TriangleBvh(mesh.corners, is_convex).find_closest(centers[None, samples])
            heights = np.sum(
                (centers[samples] - nearest.interpolate(mesh.corners)[0]) * normals[nearest.face_index[0]], 1
            )
            fractions = average_by_label(components[samples], heights[:, None] < 0, components.max() + 1)[:, 0]
            layers[is_part & (fractions[components] > MIN_ENCLOSED_FRACTION)] = Layer.ENCLOSED

    exposure = _measure_exposure(mesh, is_skin, is_skin | (layers == Layer.ENCLOSED), *FINE_VIEWS)
    is_hidden, edges = is_skin & (exposure < HIDDEN_EXPOSURE), _label_edges(triangles)
    is_open = np.bincount(edges.ravel())[edges] == 1
    if 0 < is_hidden.sum() < is_skin.sum():
        is_deep = ~select_near_points(centers[is_hidden], centers[is_skin & ~is_hidden], MIN_CAVITY_DEPTH)
        patches = _label_components(edges[is_hidden])
        # A hidden patch with an open edge is a socket whose floor was left out.
        is_cavity = np.isin(patches, patches[is_deep | is_open[is_hidden].any(1)])
        layers[is_hidden] = np.where(is_cavity, Layer.CAVITY, Layer.OUTER)

    is_outer = is_skin & (layers == Layer.OUTER)
    corners, borders_cavity = mesh.corners[is_outer], np.isin(edges[is_outer], edges[layers == Layer.CAVITY])
    midpoints = (corners + np.roll(corners, -1, 1)) / 2
    return LayeredMesh(mesh, layers, components, is_outer, midpoints[borders_cavity], midpoints[is_open[is_outer]])


def sample_components(mesh: UvMesh, components: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return COMPONENT_SAMPLE_COUNT triangle indices for each component, evenly by area over those in (T,) `mask`."""
    indices = np.flatnonzero(mask)[np.argsort(components[mask], stable=True)]
    totals = np.bincount(components[indices], mesh.areas[indices])[:, None]
    steps = (np.arange(COMPONENT_SAMPLE_COUNT) + 0.5) / COMPONENT_SAMPLE_COUNT
    positions = (totals.cumsum(0) - totals * steps)[totals[:, 0] > 0]
    return indices[
        np.searchsorted(mesh.areas[indices].cumsum(dtype=float), positions.ravel()).clip(max=len(indices) - 1)
    ]


def select_near_points(points: np.ndarray, others: np.ndarray, distance: float) -> np.ndarray:
    """Return the (N,) mask of the `points` that lie within `distance` of any of `others`."""
    return np.isfinite(KDTree(others, balanced_tree=False).query(points, distance_upper_bound=distance)[0])


def average_by_label(labels: np.ndarray, values: np.ndarray, label_count: int) -> np.ndarray:
    """Return the (label_count, C) means of (N, C) `values`, with 0 for a label that (N,) `labels` lack."""
    sums = np.stack([np.bincount(labels, column, label_count) for column in values.T], 1)
    return sums / np.bincount(labels, minlength=label_count).clip(1)[:, None]


def label_grid_cells(points: np.ndarray, cell_size: float) -> np.ndarray:
    """Return (N,) consecutive labels that are equal for (N, 3) `points` in one cell of a grid."""
    cells = np.round(points / cell_size)
    order, labels = np.lexsort(cells.T), np.zeros(len(points), np.int64)
    labels[order[1:]] = np.diff(cells[order], axis=0).any(1).cumsum()
    return labels


def _label_edges(triangles: np.ndarray) -> np.ndarray:
    """Return the (T, 3) index of the undirected edge from each corner to the next."""
    following = np.roll(triangles, -1, 1)
    keys = np.minimum(triangles, following) * (triangles.max() + 1) + np.maximum(triangles, following)
    return np.unique(keys, return_inverse=True)[1].reshape(-1, 3)


def _label_components(nodes: np.ndarray) -> np.ndarray:
    """Return the (T,) connected component of each triangle, given its (T, 3) vertex or edge indices."""
    links = nodes[:, :2].ravel(), nodes[:, 1:].ravel()
    graph = coo_array((np.ones(len(links[0]), bool), links), shape=(nodes.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1][nodes[:, 0]]


def _measure_exposure(
    mesh: UvMesh, tested: np.ndarray, occluders: np.ndarray, direction_count: int, pixel_width: float
) -> np.ndarray:
    """Return the (T,) cosine-weighted fraction of directions from which each `tested` triangle is visible, else 0."""
    normals = mesh.face_normals[tested]
    # The offset along the normal keeps a triangle from occluding itself at the depth buffer's resolution.
    points = mesh.centers[tested] / pixel_width + normals
    center = (points.min(0) + points.max(0)) / 2
    radius = int(np.linalg.norm(points - center, axis=1).max()) + 1
    origin = np.array([radius, radius, 100 * radius])  # so distant that the rasterizer's perspective is negligible
    # In homogeneous coordinates each view is one matrix product, with no slower broadcast over rows of three.
    corners = mesh.corners[occluders].reshape(-1, 3) / pixel_width
    points, corners = (np.pad(one - center, ((0, 0), (0, 1)), constant_values=1) for one in (points, corners))
    visible, total = np.zeros(len(points)), np.full(len(points), 1e-9)
    for frame in _make_view_frames(direction_count):
        matrix = np.vstack([frame, origin], dtype=np.float32)
        pixels, depths = (corners @ matrix[:, :2]).reshape(-1, 3, 2), (corners @ matrix[:, 2]).reshape(-1, 3)
        buffer, (x, y, depth) = rasterize_uvs(pixels, (2 * radius, 2 * radius), depths).depth, matrix.T @ points.T
        cosines = np.maximum(normals @ -matrix[:3, 2], 0)
        visible += cosines * (depth <= buffer[y.astype(int), x.astype(int)])
        total += cosines
    exposure = np.zeros(len(tested))
    exposure[tested] = visible / total
    return exposure


def _make_view_frames(count: int) -> np.ndarray:
    """Return (count, 3, 3) orthonormal columns, of which the last lie evenly over the sphere on a Fibonacci spiral."""
    heights, angles = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    right = np.stack([-np.sin(angles), np.zeros(count), np.cos(angles)], 1)
    forward = np.stack([np.cos(angles), heights / np.sqrt(1 - heights**2), np.sin(angles)], 1)
    forward = normalize_vectors(forward)
    return np.stack([right, np.cross(forward, right), forward], 2)
