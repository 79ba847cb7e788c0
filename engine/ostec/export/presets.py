"""The presets, and what they do to a scene. docs/export.md describes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from . import atlas
from .atlas import TextureReader
from .normal_baking import BAKE_SIZE, bake_normal_map, rasterize_normals
from .records import Material, Mesh, Scene
from .simplification import simplify_mesh
from .surface import join_meshes, select_corners

# How much an error counts in each part. The others are mostly hidden, by the lips, by the lids or by hair.
PART_IMPORTANCE = {"face": 1.0, "skin": 1.0, "head": 0.1, "mouth": 0.02, "teeth": 0.05, "eye_left": 1, "eye_right": 1}
SKIN_PARTS = ("face", "skin", "head")  # their open edges may be joined to a body
# These targets move the lid margins and the lips most. There an error counts this many times more.
# The lids must stay within 0.2 mm, as the shadow of their crease, a part of the lashes, lies that close to them.
CONTACT_IMPORTANCE = {"eyeBlinkLeft": 6000, "eyeBlinkRight": 6000, "mouthRollLower": 50, "mouthRollUpper": 50}
MIN_CARD_SIMPLIFICATION = 0.6  # of a hair card's triangles that remain; beyond that, cards are removed


@dataclass(frozen=True)
class Preset:
    triangle_counts: Mapping[str, Sequence[int]]  # a mesh's role -> the most at each level of detail; none omits it
    has_atlas: bool = False
    is_quantized: bool = False
    max_byte_count: float = np.inf


PRESETS = {
    "full": Preset({}),
    "game": Preset({"head": (20_000, 10_000, 5_000), "hair": (12_000, 6_000, 3_000)}),
    "web": Preset({"head": (11_000,), "hair": (7_000,), "Tear Line": ()}, True, True, 4_000_000),
}


def apply_preset(scene: Scene, preset: Preset, read_texture: TextureReader) -> Scene:
    # A head of the artist's own topology has the eyes and teeth as a second mesh, which shares its limits.
    heads = [
        mesh for mesh in scene.meshes if mesh.role == "head" and mesh.node is None and "head" in preset.triangle_counts
    ]
    meshes = []
    for mesh in [reduce(join_meshes, heads), *(x for x in scene.meshes if x not in heads)] if heads else scene.meshes:
        if (counts := preset.triangle_counts.get(mesh.role)) is None:
            levels = [mesh]
        elif mesh.role == "head":
            levels = reduce_head(mesh, counts, preset.has_atlas, read_texture)
        else:
            levels = [reduce_cards(remove_normal_maps(mesh) if preset.has_atlas else mesh, count) for count in counts]
        if len(levels) > 1:
            levels = [replace(level, name=f"{mesh.name}_LOD{index}") for index, level in enumerate(levels)]
        meshes += [replace(level, levels=levels[1:]) for level in levels[:1]]
    return replace(scene, meshes=meshes)


def list_materials(scene: Scene) -> dict[Material, Mesh]:
    """Return each material that some triangle has, with one of the meshes or levels that have it."""
    levels = [level for mesh in scene.meshes for level in (mesh, *mesh.levels)]
    return {level.materials[index]: level for level in levels for index in np.unique(level.material_indices)}


def reduce_head(mesh: Mesh, counts: Sequence[int], has_atlas: bool, read_texture: TextureReader) -> list[Mesh]:
    """Return the levels of detail, each with normal maps of its own, which halve in size from level to level."""
    parts = [material.part for material in mesh.materials]
    contact = np.zeros(len(mesh.positions))
    for target in mesh.targets:
        if target.name in CONTACT_IMPORTANCE and len(target.indices):
            squares = np.square(target.offsets).sum(1)
            contact[target.indices] += CONTACT_IMPORTANCE[target.name] * squares / squares.max()
    importance = np.array([PART_IMPORTANCE.get(part, 1.0) for part in parts])[mesh.material_indices]
    importance *= 1 + contact[mesh.triangles].max(1)
    levels = list(simplify_mesh(mesh, counts, importance, np.isin(parts, (*SKIN_PARTS, ""))[mesh.material_indices]))
    if not mesh.uv_maps:
        return levels

    sizes = np.bincount(mesh.material_indices, minlength=len(parts))
    indices = [index for index, part in enumerate(parts) if part in PART_IMPORTANCE and sizes[index]]
    indices.sort(key=lambda index: (parts[index] != "face", parts[index] not in SKIN_PARTS, -sizes[index]))
    merged = indices[: len(atlas.CELLS)] if has_atlas else []
    normals = {index: rasterize_normals(mesh, index) for index in indices if "normal" in mesh.materials[index].maps}
    for number, level in enumerate(levels):
        materials = list(mesh.materials)
        for index in normals if level is not mesh else ():
            material = materials[index]
            size = max(material.size >> number, BAKE_SIZE)
            size = atlas.get_content_size(merged.index(index), "normal") if index in merged else size
            pixels = bake_normal_map(normals[index], level, index, read_texture(material.maps["normal"], size))
            name = f"{material.name}_LOD{number}"
            materials[index] = replace(material, name=name, maps={**material.maps, "normal": pixels})
        level = replace(level, materials=materials)
        levels[number] = atlas.merge_materials(level, merged, read_texture) if merged else level
    return levels


def remove_normal_maps(mesh: Mesh) -> Mesh:
    materials = [
        replace(material, maps={kind: texture for kind, texture in material.maps.items() if kind != "normal"})
        for material in mesh.materials
    ]
    return replace(mesh, materials=materials)


def reduce_cards(mesh: Mesh, count: int) -> Mesh:
    """Remove cards at random and widen the others, then simplify. A card is a run of pairs of vertices."""
    if len(mesh.triangles) <= count:
        return mesh
    pairs = mesh.triangles.min(1) // 2
    is_tip = np.ones(len(mesh.positions) // 2, bool)
    is_tip[pairs] = False
    cards = is_tip.cumsum()[pairs]
    sizes = np.bincount(cards)
    order = np.random.default_rng(0).permutation(len(sizes))
    # A card cannot have fewer than two triangles, and simplification must have room to leave it some more.
    costs = np.maximum(MIN_CARD_SIMPLIFICATION * sizes, sizes.clip(0, 3))[order]
    kept = np.flatnonzero(np.isin(cards, order[costs.cumsum() <= count]))
    edges = mesh.positions.reshape(-1, 2, 3)
    centers = edges.mean(1, keepdims=True)
    widened = centers + (edges - centers) * (len(mesh.triangles) / len(kept)) ** 0.5
    mesh = select_corners(replace(mesh, positions=widened.reshape(-1, 3)), 3 * kept[:, None] + np.arange(3))
    return next(simplify_mesh(mesh, [count], np.ones(len(kept)), np.zeros(len(kept), bool)))
