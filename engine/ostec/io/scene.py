"""The neutral, rigged head with its hair and attachments, as the scene that `export` takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..export.records import (
    MIN_CARD_OFFSET,
    Material,
    Mesh,
    MorphTarget,
    Scene,
    gather_targets,
    select_strongest_joints,
)
from ..export.skeleton import build_skeleton, compute_bone_weights
from ..export.surface import compute_vertex_normals
from ..head.eye_meshes import Attachment
from ..head.layout import PARTS
from .hair import Hair
from .records import Fit

# Part -> its roughness, where it has no map, and its specular factor. A factor of 1 reflects 4%, which would turn dark
# brows and irises grey, and would make a flat card mirror the surroundings as no lock of hair does.
SURFACES = {
    "face": (1.0, 0.7),
    "head": (1.0, 0.7),
    "mouth": (0.35, 1.0),
    "teeth": (0.3, 1.0),
    "eye_left": (0.06, 0.65),
    "eye_right": (0.06, 0.65),
    "hair": (0.6, 0.3),
}
HAIR_PROPERTIES = {"alphaMode": "MASK", "alphaCutoff": 0.35, "doubleSided": True}
UV_MAP = "UVMap"


def build_scene(
    fit: Fit, hair: Hair | None, attachments: Sequence[Attachment], images: Mapping[str, np.ndarray]
) -> Scene:
    """A material's maps are keys of `images`, and its source holds further properties of a glTF material."""
    rig, topology = fit.rig, fit.rig.model.topology
    bone_weights = [np.zeros(len(rig.neutral)), *compute_bone_weights(rig.model.arrays.regions).values()]
    joints, weights = select_strongest_joints(np.stack(bone_weights, 1).clip(0))

    def build_material(part: str, **properties: Any) -> Material:
        maps = {kind: name for kind in ("color", "normal", "roughness") if (name := f"{part}_{kind}") in images}
        (roughness, specular), size = SURFACES[part], len(images[maps["color"]])
        return Material(part, part, maps, size, roughness=roughness, source=properties | describe_specular(specular))

    def build_targets(keys: np.ndarray) -> list[MorphTarget]:
        return [MorphTarget.from_dense(name, key) for name, key in zip(rig.key_names, keys, strict=True)]

    def build_quad_mesh(
        name: str, arrays: Sequence[np.ndarray], material: Material, targets: Sequence[MorphTarget], role: str
    ) -> Mesh:
        positions, normals, uvs, quads, anchors = arrays
        triangles = quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
        surface = positions, triangles, normals[triangles], {UV_MAP: uvs[triangles]}, np.zeros(len(triangles), int)
        return Mesh(name, *surface, [material], targets, joints[anchors], weights[anchors], role=role)

    head = Mesh(
        "Head",
        rig.neutral,
        topology.triangles,
        compute_vertex_normals(rig.neutral, topology.triangles)[topology.triangles],
        {UV_MAP: topology.triangle_uvs - np.floor(topology.triangle_uvs)},
        topology.triangle_parts,
        [build_material(part) for part in PARTS],
        build_targets(rig.all_keys),
        joints,
        weights,
        role="head",
    )
    meshes = [head]
    if hair:
        roots = hair.root_vertices[hair.card_guides]  # a card moves as a whole with its root, which matters for a beard
        arrays = hair.card_vertices, hair.card_normals, hair.card_uvs, hair.card_quads, roots
        targets = gather_targets(head.targets, len(rig.neutral), roots, MIN_CARD_OFFSET)
        meshes.append(build_quad_mesh("Hair", arrays, build_material("hair", **HAIR_PROPERTIES), targets, "hair"))
    for one in attachments:
        properties = {"alphaMode": "BLEND", "doubleSided": True, **describe_specular(one.specular)}
        material = Material(one.name, maps={"color": one.texture}, roughness=one.roughness, source=properties)
        arrays = one.vertices, one.normals, one.uvs, one.quads, one.anchors
        meshes.append(build_quad_mesh(one.name, arrays, material, build_targets(one.keys), one.name))
    return Scene(build_skeleton(rig.model.neck_pivot.numpy(), rig.eye_centres), meshes)


def describe_specular(factor: float) -> dict[str, Any]:
    return {"extensions": {"KHR_materials_specular": {"specularFactor": factor}}}
