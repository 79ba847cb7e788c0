"""The part of the head that a portrait can show. Analysis by synthesis renders only that."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..geometry.mesh import TriangleMesh
from ..head.model import HeadModel, cache_per_model
from ..perception.correspondences import Correspondences

MIN_SKIN_DEPTH, MIN_HEIGHT, MIN_MOUTH_DEPTH = -0.025, -0.135, 0.088  # meters forward and up, on the mean head
MIN_EYE_OCCLUSION, EYEBALL_DEPTH = 0.01, 0.009  # of the sockets, and meters behind the cornea


@dataclass(frozen=True, eq=False)
class FrontMesh:
    vertices: Tensor  # (N,) indices into the head
    inverse: Tensor  # (V,) indices into `vertices`, or -1
    mesh: TriangleMesh
    shape_modes: Tensor  # (K, N, 3)
    occlusion: Tensor  # (N,)

    def select_correspondences(self, rows: Correspondences) -> Correspondences:
        """Return `rows` with this mesh's indices, and no weight where it lacks their vertex."""
        vertices = self.inverse[rows.vertices]
        return replace(rows, vertices=vertices.clamp(min=0)).scale_weights(vertices >= 0)


@cache_per_model
def extract_front_mesh(model: HeadModel) -> FrontMesh:
    (_, y, z), mesh, is_eye = model.mean.T, model.mesh, model.unite_regions("eye_left", "eye_right") > 0
    is_kept = (model.masks["skin"] > 0) & (z > MIN_SKIN_DEPTH) & (y > MIN_HEIGHT)
    is_kept |= (model.unite_regions("mouth", "teeth", "mouth_socket") > 0) & (z > MIN_MOUTH_DEPTH)
    is_kept |= (model.regions["eye_sockets"] > 0) & (model.occlusion > MIN_EYE_OCCLUSION)
    is_kept |= is_eye & (z > (z * is_eye).amax() - EYEBALL_DEPTH)
    faces = is_kept[mesh.triangles].any(1).nonzero()[:, 0]
    vertices, triangles = mesh.triangles[faces].unique(return_inverse=True)
    inverse = torch.full_like(model.mirror_index, -1)
    inverse[vertices] = torch.arange(len(vertices), device=model.device)
    front = TriangleMesh(triangles, mesh.uvs[faces], mesh.parts[faces], len(vertices))
    return FrontMesh(vertices, inverse, front, model.shape_modes[:, vertices], model.occlusion[vertices])
