"""Lee Perry-Smith's head scan in head space: photos of it, and the truth that they are compared with."""

from pathlib import Path

import numpy as np
from heads import render_pixels

from ostec.geometry.camera import Camera
from ostec.geometry.mesh import TriangleMesh
from ostec.geometry.topology import Topology
from ostec.head.layout import HEAD_CENTER
from ostec.head.model import HeadModel
from ostec.io.photos import read_photo
from ostec.perception.photo import Photo
from ostec.training.arrays import sample_array
from ostec.transfer.closest import TriangleBvh
from ostec.transfer.similarity import Similarity
from ostec.transfer.uv_mesh import map_uvs_to_image

YAWS = (0, 30, 60, 90)
# The outer eye corners' x and y in the file, model-labelled as the ends of the closed lids in a frontal render.
EYE_CORNERS = np.array([[-0.0539, 0.0871], [0.0435, 0.0874]])
SAMPLES = 4000


class Scan:
    """Scaled and moved so that its outer eye corners lie as the mean head's do."""

    def __init__(self, data: Path, model: HeadModel) -> None:
        self.model, self.face_vertices = model, select_face_vertices(model)
        self.face_samples = sample_by_area(model, self.face_vertices)
        self.topology, vertices = read_obj(data / "scan" / "head.obj")
        self.color = read_photo(data / "scan" / "Map-COL.jpg").pixels
        front = vertices[vertices[:, 2] > 0.07]
        depths = [front[np.linalg.norm(front[:, :2] - corner, axis=1).argmin(), 2] for corner in EYE_CORNERS]
        theirs, ours = np.column_stack([EYE_CORNERS, depths]), model.arrays.mean[model.arrays.landmarks_68[[36, 45]]]
        scale = np.linalg.norm(ours[1] - ours[0]) / np.linalg.norm(theirs[1] - theirs[0])
        self.vertices = (scale * (vertices - theirs.mean(0)) + ours.mean(0)).astype(np.float32)
        self.corners = self.vertices[self.topology.triangles]
        self.bvh = TriangleBvh(self.corners)
        self.mesh = TriangleMesh.from_topology(self.topology, len(vertices), model.device)

    def photo(self, yaw: float) -> Photo:
        camera = Camera.from_orbit(yaw, 0, HEAD_CENTER, 0.42, 1024)
        return Photo(render_pixels(self.mesh, self.vertices, [self.color], camera), f"scan at {yaw}")

    def aligned(self, head: np.ndarray) -> np.ndarray:
        """A head's (V, 3) vertices under the similarity that lays its face closest to the scan."""
        points, transform = head[self.face_samples], Similarity()
        for _ in range(300):
            placed = transform.transform_points(points)
            transform = Similarity.from_points(points, self.bvh.find_closest(placed[None]).interpolate(self.corners)[0])
            if np.abs(transform.transform_points(points) - placed).max() < 2e-6:
                break
        return transform.transform_points(head)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Millimetres from (N, 3) points to the scan's surface."""
        return 1000 * self.bvh.find_closest(points[None]).depth[0]

    def colors_under(self, points: np.ndarray) -> np.ndarray:
        """The scan's uint8 colour closest to each of (H, W, 3) points."""
        uv = self.bvh.find_closest(points).interpolate(self.topology.triangle_uvs)
        return sample_array(self.color, map_uvs_to_image(uv, self.color.shape[1::-1]))


def sides(yaw: int, limit: int | None) -> list[int]:
    """The yaws that are pooled under one; a limit of 1 keeps to one side."""
    return sorted({yaw, -yaw}, reverse=True)[:limit]


def select_face_vertices(model: HeadModel) -> np.ndarray:
    """Less the eyelids, which are closed in the scan and open in the mean head."""
    regions = model.arrays.regions
    return np.flatnonzero((regions["face"] > 0.5) & (regions["eyelids"] < 0.5))


def sample_by_area(model: HeadModel, face: np.ndarray) -> np.ndarray:
    """Vertices of the face drawn by area, since the mesh is far denser on lips and nostrils than on cheeks."""
    a, b, c = model.arrays.mean[model.topology.triangles.T]
    areas = np.bincount(model.topology.triangles.ravel(), np.linalg.norm(np.cross(b - a, c - a), axis=1).repeat(3))
    return np.sort(np.random.default_rng(0).choice(face, SAMPLES, p=areas[face] / areas[face].sum()))


def read_obj(path: Path) -> tuple[Topology, np.ndarray]:
    """For triangles given as vertex/uv."""
    lines = [line.split() for line in path.read_text("utf-8").splitlines()]
    vertices, uvs = (np.array([line[1:] for line in lines if line[:1] == [key]], np.float32) for key in ("v", "vt"))
    corners = np.array([corner.split("/") for line in lines if line[:1] == ["f"] for corner in line[1:]], int) - 1
    count = len(corners) // 3
    return Topology(np.full(count, 3), np.zeros(count, int), corners[:, 0], uvs[corners[:, 1]]), vertices
