"""ICT-FaceKit as the engine uses it: PIFR's Eq. 1, in meters, with ARKit's blendshapes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from ..assets import ASSETS
from ..geometry.atlas import UvAtlas
from ..geometry.laplacian import Laplacian
from ..geometry.mesh import TriangleMesh
from ..geometry.topology import Topology
from .eyelids import SIDES, Eye
from .layout import BLENDSHAPE_STEP, SKIN_VERTEX_COUNT

HEAD_FILE = ASSETS / "head" / "ict_facekit.npz"
SHAPE_PRIOR_FILE = ASSETS / "head" / "shape_prior.npz"  # made by `training.shape_prior`
Value = TypeVar("Value")
IDENTITY_COUNT = 100
SMILE_BLENDSHAPES = "mouthSmileLeft", "mouthSmileRight"


@dataclass(frozen=True, eq=False)
class HeadArrays:
    """Host copies of the `HeadModel` fields of the same names, for code that works on few points."""

    mean: np.ndarray
    opened_mean: np.ndarray
    landmarks_68: np.ndarray
    mirror_index: np.ndarray
    regions: Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class HeadModel:
    topology: Topology
    mesh: TriangleMesh
    mean: Tensor  # (V, 3)
    shape_modes: Tensor  # (K, V, 3) offsets of one standard deviation: ICT's, then those that only GNM has
    shape_precision: Tensor  # (K, K) the inverse covariance of their weights
    blendshapes: Tensor  # (51, V, 3) offsets
    blendshape_names: tuple[str, ...]
    smile_couplings: Mapping[str, float]  # blendshape name without its side -> its weight in a smile of weight 1
    landmarks_68: Tensor  # (68,) vertex indices in iBUG's order
    mirror_index: Tensor  # (V,) each vertex's counterpart on the other side
    regions: Mapping[str, Tensor]  # (V,) weights in 0..1, which results export as vertex groups
    masks: Mapping[str, Tensor]  # the same for internal use; `training/head_masks.py` defines them
    occlusion: Tensor  # (V,) the fraction of uniform light that reaches the mean head
    neck_pivot: Tensor  # (3,) the shoulders turn about it, each vertex by its weight in the region "shoulders"
    eyes: tuple[Eye, ...]  # left and right
    _atlases: dict[int, UvAtlas] = field(default_factory=dict)
    _maps: dict[tuple[str, int], Tensor] = field(default_factory=dict)

    @property
    def device(self) -> torch.device:
        return self.mean.device

    @property
    def identity(self) -> Tensor:
        """(100, V, 3) ICT's own modes, whose weights results store."""
        return self.shape_modes[:IDENTITY_COUNT]

    def unite_regions(self, *names: str) -> Tensor:
        """Return the (V,) maximum of these regions."""
        return torch.stack([self.regions[name] for name in names]).amax(0)

    def select_blendshapes(self, *prefixes: str) -> Tensor:
        """Return (51,) weights that are 1 for names with one of `prefixes`."""
        return self.mean.new_tensor([name.startswith(prefixes) for name in self.blendshape_names])

    def compute_neutral(self, identity: Tensor) -> Tensor:
        """Return the head with these weights of the first `shape_modes`."""
        return self.mean + torch.tensordot(identity, self.shape_modes[: identity.shape[-1]], 1)

    def get_atlas(self, size: int) -> UvAtlas:
        """Return the `face` and `head` tiles at `size` texels each."""
        if size not in self._atlases:
            self._atlases[size] = UvAtlas.from_mesh(self.mesh, size, 2)
        return self._atlases[size]

    def get_map(self, name: str, size: int) -> Tensor:
        """Return a region or mask as a (1, 1, size, 2 * size) map."""
        if (name, size) not in self._maps:
            weights = {**self.regions, **self.masks}[name]
            self._maps[name, size] = self.get_atlas(size).interpolate_vertex_attributes(weights)
        return self._maps[name, size]

    @cached_property
    def skin_laplacian(self) -> Laplacian:
        """Of the mean head's first SKIN_VERTEX_COUNT vertices."""
        triangles = self.mesh.triangles
        return Laplacian.from_triangles(
            self.mean[:SKIN_VERTEX_COUNT], triangles[(triangles < SKIN_VERTEX_COUNT).all(1)]
        )

    @cached_property
    def vertex_uvs(self) -> Tensor:
        """(V, 2) on a seam, those of the face tile."""
        uvs, order = np.zeros((len(self.mean), 2), np.float32), self.topology.corner_uvs[:, 0].argsort()[::-1]
        uvs[self.topology.corner_vertices[order]] = self.topology.corner_uvs[order]
        return torch.from_numpy(uvs).to(self.device)

    @cached_property
    def lip_triangles(self) -> Tensor:
        """(N, 3) the skin's triangles around the mouth."""
        is_near = ((self.mean - self.mean[self.landmarks_68[62]]).norm(dim=1) < 0.032) & (self.masks["skin"] > 0)
        return self.mesh.triangles[is_near[self.mesh.triangles].all(1)]

    @cached_property
    def opened_mean(self) -> Tensor:
        """(V, 3) the mean head with lips and lids apart, so that distances separate vertices that touch."""
        weights = 0.5 * self.select_blendshapes("jawOpen") + 1.5 * self.select_blendshapes("eyeWide")
        return self.mean + torch.tensordot(weights, self.blendshapes, 1)

    @cached_property
    def arrays(self) -> HeadArrays:
        tensors = self.mean, self.opened_mean, self.landmarks_68, self.mirror_index
        mean, opened_mean, landmarks, mirror_index = (tensor.cpu().numpy() for tensor in tensors)
        regions = {name: weights.cpu().numpy() for name, weights in self.regions.items()}
        return HeadArrays(mean, opened_mean, landmarks, mirror_index, regions)


def cache_per_model(function: Callable[[HeadModel], Value]) -> Callable[[HeadModel], Value]:
    """Cache each result for the lifetime of its model. `lru_cache` would keep a released model on the GPU."""
    results: WeakKeyDictionary[HeadModel, Value] = WeakKeyDictionary()

    @wraps(function)
    def get_result(model: HeadModel) -> Value:
        if model not in results:
            results[model] = function(model)
        return results[model]

    return get_result


def load_head_model(device: torch.device | str = "cpu") -> HeadModel:
    """Return ICT-FaceKit with the wider shape space and the smile of the shape prior."""
    model = load_ict_model(device)
    with np.load(SHAPE_PRIOR_FILE) as file:
        model.blendshapes[[model.blendshape_names.index(name) for name in SMILE_BLENDSHAPES]] = _read_offsets(
            file["smile_keys"], device
        )
        return replace(
            model,
            shape_modes=torch.cat([model.shape_modes, _read_offsets(file["gnm_modes"], device)]),
            shape_precision=_read_array(file["shape_precision"], device),
            smile_couplings=dict(zip(file["coupled_names"].tolist(), file["couplings"].tolist(), strict=True)),
            occlusion=_read_array(file["occlusion"], device),
        )


def load_ict_model(device: torch.device | str = "cpu") -> HeadModel:
    with np.load(HEAD_FILE) as file:

        def read(name: str) -> Tensor:
            return _read_array(file[name], device)

        def read_weights(name: str) -> dict[str, Tensor]:
            return dict(zip(file[f"{name}_names"].tolist(), read(f"{name}s") / 255, strict=True))

        topology, mean = Topology(*(file[item.name] for item in fields(Topology))), read("mean")
        return HeadModel(
            topology,
            TriangleMesh.from_topology(topology, len(mean), torch.device(device)),
            mean,
            _read_offsets(file["identity"], device),
            torch.eye(IDENTITY_COUNT, device=device),
            _read_offsets(file["keys"], device),
            tuple(file["key_names"].tolist()),
            {},
            read("landmarks_68"),
            read("mirror"),
            read_weights("region"),
            read_weights("mask"),
            torch.ones_like(mean[:, 0]),
            read("neck_pivot"),
            tuple(Eye(*(read(f"eye{side}_{item.name}") for item in fields(Eye))) for side in SIDES),
        )


def _read_array(array: np.ndarray, device: torch.device | str) -> Tensor:
    tensor = torch.from_numpy(array).to(device)
    return tensor.float() if tensor.is_floating_point() else tensor.long()


def _read_offsets(differences: np.ndarray, device: torch.device | str) -> Tensor:
    """Offsets are stored in whole steps, as differences from the preceding vertex."""
    return torch.from_numpy(differences.cumsum(2, np.int16)).to(device).mT.contiguous().float().mul_(BLENDSHAPE_STEP)
