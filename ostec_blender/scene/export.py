"""Files of the head and what belongs to it. Bare copies are exported, so no photo, path or camera goes with them."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import bpy
import numpy as np
from bpy.types import ID, Object

from .. import publishing
from ..client import OstecError
from . import character
from .anonymizing import anonymize_alembic, anonymize_fbx, anonymize_mtl
from .attachments import ATTACHMENT
from .blocks import object_mode, temporary
from .exporting import presets, records, staging
from .exporting.conversion import MaterialBuilder, build_part, read_mesh, read_texture
from .exporting.glb import write_glb
from .exporting.motion import Hierarchy, build_hierarchy, find_timeline
from .exporting.parts import Part, copy_cards, copy_part, list_companions
from .exporting.textures import stage_materials
from .hair import baking
from .hair.objects import get_hair, get_modifier
from .heads import surface_of
from .spaces import BLENDER_FROM_HEAD
from .transforms import get_meters_per_unit
from .usd import share_blend_shape_names

SUFFIXES = {"GLB": (".glb",), "FBX": (".fbx",), "USD": (".usdz", ".usdc", ".usda", ".usd"), "OBJ": (".obj",)}
SUFFIXES["ABC"] = (".abc",)
PRESET_FORMATS = {"FULL": tuple(SUFFIXES), "GAME": ("GLB", "FBX"), "WEB": ("GLB",)}
NEUTRAL_FORMATS, ANIMATED_FORMATS, CURVE_FORMATS = ("GLB", "FBX"), ("GLB", "FBX", "USD"), ("USD", "ABC")
# Unreal scales the root bone of an FBX in any other unit, and Unity converts this one without scaling an object.
GAME_FBX_METERS_PER_UNIT = 0.01


@dataclass(frozen=True)
class ExportOptions:
    preset: str
    subdivide: bool
    cards: bool  # Alembic has no textures, so it holds the strands in their place
    strands: bool  # in USD
    animation: bool


def run_exporter(kind: str, path: str) -> None:
    """Export the whole of the context's scene with one of Blender's exporters."""
    is_animated = any(obj.animation_data for obj in bpy.context.scene.objects)
    if kind == "FBX":
        options = {"use_mesh_modifiers": False, "add_leaf_bones": False, "embed_textures": True}
        options |= {"bake_anim": is_animated, "bake_anim_use_nla_strips": False, "bake_anim_use_all_actions": False}
        # By default each root object would get a scale of 100. This puts the unit in the file's header.
        scaling = {"apply_unit_scale": True, "apply_scale_options": "FBX_SCALE_ALL"}
        bpy.ops.export_scene.fbx(filepath=path, path_mode="COPY", bake_anim_simplify_factor=0, **options, **scaling)
        anonymize_fbx(Path(path))
    elif kind == "USD":
        options = {"convert_world_material": False, "export_custom_properties": False}
        with share_blend_shape_names():
            bpy.ops.wm.usd_export(filepath=path, export_animation=is_animated, **options)
    elif kind == "ABC":
        options = {"face_sets": True, "export_custom_properties": False, "as_background_job": False}
        bpy.ops.wm.alembic_export(filepath=path, start=1, end=1, init_scene_frame_range=False, **options)
        anonymize_alembic(Path(path), bpy.data.filepath)
    else:
        bpy.ops.wm.obj_export(filepath=path, path_mode="RELATIVE")
        for library in Path(path).parent.glob("*.mtl"):
            anonymize_mtl(library)


def export(head: Object, path: Path, kind: str, options: ExportOptions) -> list[str]:
    """Files are staged and then moved into place, so that a failure spoils no earlier export. Returns warnings."""
    if kind not in (formats := PRESET_FORMATS[options.preset]):
        cause = f"The preset {options.preset} cannot be written as {kind}."
        raise OstecError("bad_setting", cause, f"Export {' or '.join(formats)}, or choose the preset FULL.")
    object_mode()
    bpy.context.view_layer.update()
    surface, preset = surface_of(head), presets.PRESETS[options.preset.lower()]
    armature, warnings = character.get_armature(surface), []
    objects = [surface, *list_companions(head, armature)]
    if kind not in CURVE_FORMATS and (curves := [obj for obj in objects if obj.type == "CURVES"]):
        warnings += [f"{obj.name!r} is left out, as {kind} has no hair curves. Export USD or ABC." for obj in curves]
        objects = [obj for obj in objects if obj not in curves]
    timeline = find_timeline([*objects, *filter(None, [armature])]) if options.animation else None
    if timeline and kind not in ANIMATED_FORMATS:
        timeline = None
        warnings.append(f"The keyframes are left out of the {kind} file. Export GLB, FBX or USD to keep them.")

    with (
        publishing.staging_directory(path.parent) as directory,
        tempfile.TemporaryDirectory(prefix="ostec-") as embedded,
        temporary() as blocks,
    ):
        (textures := Path(directory if kind == "OBJ" else embedded, "textures")).mkdir()
        parts = copy_parts(head, objects, kind, options, timeline is not None, Path(embedded), blocks)
        # Exports of one name in two formats share no texture.
        names = stage_materials(head, parts, textures, f"{path.stem}_{path.suffix[1:]}_", blocks)
        meters_per_unit = GAME_FBX_METERS_PER_UNIT if (kind, options.preset) == ("FBX", "GAME") else 1.0
        space, scale = np.eye(4), get_meters_per_unit() / meters_per_unit
        space[:3, :3] = scale * (BLENDER_FROM_HEAD.T if kind == "GLB" else np.eye(3))
        hierarchy, parts = build_hierarchy(armature, parts, timeline, space)
        builder, staged = MaterialBuilder(preset, Path(embedded), blocks), directory / path.name
        with borrowed_names(names):
            if kind == "GLB":
                write_glb(read_scene(parts, hierarchy, armature, preset), builder, staged)
            else:
                contents, names = build_objects(parts, hierarchy, armature, builder)
                if (hair := get_hair(head)) and (kind == "ABC" or (kind == "USD" and options.strands)):
                    contents.append(strands := baking.bake_strands(head, hair, blocks))
                    names += [(hair, strands), (hair.data, strands.data)]
                with borrowed_names(names), staging.isolate_objects(contents, timeline, meters_per_unit):
                    run_exporter(kind, str(staged))
        if not staged.is_file():
            raise OstecError("export_failed", f"Blender wrote no {kind} file.", "See its console for the reason.")
        if (size := staged.stat().st_size) > preset.max_byte_count:
            limit = f"{size / 1e6:.1f} MB, over the preset's {preset.max_byte_count / 1e6:g} MB"
            warnings.append(f"The file has {limit}. Your own objects and keyframes are not reduced.")
        kept = publish(directory, path)
    return warnings + [f"A file that you edited was in the way, and is now {one.name}." for one in kept]


def copy_parts(
    head: Object,
    objects: Sequence[Object],
    kind: str,
    options: ExportOptions,
    is_animated: bool,
    directory: Path,
    blocks: list[ID],
) -> list[Part]:
    """The parts of those `objects` that have faces or curves, of which the first is the surface, and the hair cards."""
    armature, head_meshes = character.get_armature(objects[0]), (objects[0], character.get_inner_parts(head))
    roles = ["head" if obj in head_meshes else obj.get(ATTACHMENT, "") for obj in objects]
    parts = [
        copy_part(obj, role, armature, options.subdivide, is_animated, blocks)
        for obj, role in zip(objects, roles, strict=True)
    ]
    if not parts[0].copy.data.polygons:
        raise OstecError(
            "bad_mesh", f"{objects[0].name!r} has no faces.", "Check its modifiers, or choose another mesh."
        )
    if get_modifier(head) and options.cards and kind != "ABC":
        parts[1:1] = filter(None, [copy_cards(head, parts[0], directory, kind in ("GLB", "USD"), blocks)])
    # The artist's own keys keep their values, as they may hold a sculpt.
    zeroed = set(head.ostec.key_sizes.keys()) if kind in NEUTRAL_FORMATS else set()
    return [
        replace(part, targets=[replace(x, weight=0.0) if x.name in zeroed else x for x in part.targets])
        for part in parts
        if part.copy.type == "CURVES" or part.copy.data.polygons
    ]


def read_scene(
    parts: Sequence[Part], hierarchy: Hierarchy, armature: Object | None, preset: presets.Preset
) -> records.Scene:
    """The records of the parts, under the preset."""
    deforming = {bone.name for bone in armature.data.bones if bone.use_deform} if armature else set()
    bones = {node.name: index for index, node in enumerate(hierarchy.nodes) if node.is_joint and node.name in deforming}
    meshes = [read_mesh(part, bones) for part in parts]
    return presets.apply_preset(records.Scene(hierarchy.nodes, meshes, hierarchy.animation), preset, read_texture)


def build_objects(
    parts: Sequence[Part], hierarchy: Hierarchy, armature: Object | None, builder: MaterialBuilder
) -> tuple[list[Object], list[tuple[ID, ID]]]:
    """Return the bound objects, with one for each level of detail, and each original block with its copy."""
    kept = [part for part in parts if part.role not in builder.preset.triangle_counts]
    reduced = read_scene([part for part in parts if part not in kept], hierarchy, armature, builder.preset).meshes
    levels = [build_part(level, hierarchy.nodes, builder) for mesh in reduced for level in (mesh, *mesh.levels)]
    rig = armature and staging.build_armature(armature, hierarchy, builder.blocks)
    for part in (*levels, *kept):
        staging.bind_part(part, rig, hierarchy, builder.blocks)
    pairs = [(part.source, part.copy) for part in kept if part.role != "hair"] + ([(armature, rig)] if rig else [])
    data = {original.data: copy.data for original, copy in pairs if original.type == copy.type}
    return [*(part.copy for part in (*levels, *kept)), *filter(None, [rig])], [*pairs, *data.items()]


def publish(directory: Path, path: Path) -> list[Path]:
    """A hidden manifest beside `path` has the digests of its textures and .mtl, which tell whether one was edited."""
    digests, manifest = publishing.compute_digests(directory), path.with_name(f".{path.name}.sha256")
    del digests[path.name]
    previous = manifest.read_text("ascii", "replace").split() if manifest.is_file() else []
    kept = [publishing.vacate_path(path.parent / name, [digest, *previous]) for name, digest in digests.items()]
    publishing.move_files([*digests, path.name], directory, path.parent)
    if digests:
        manifest.write_text("\n".join(digests.values()))
    return list(filter(None, kept))


@contextmanager
def borrowed_names(pairs: Sequence[tuple[ID, ID]]) -> Iterator[None]:
    """Have each copy go by its original's name, and not by "Name.001"."""

    def swap(original: ID, copy: ID) -> None:
        if original.library is None:
            first, second = original.name, copy.name
            original.name = "OSTeC swap"
            copy.name, original.name = first, second

    for pair in pairs:
        swap(*pair)
    try:
        yield
    finally:
        for pair in reversed(pairs):
            swap(*pair)
