"""Aligns the model with a scene's mesh, completes it, and bakes the textures back onto that mesh."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ..geometry.camera import Camera
from ..geometry.topology import Topology
from ..geometry.visibility import compute_visibility
from ..head.layout import PARTS
from ..io.hair import Hair, download_hair
from ..io.records import Completion, download_completion
from ..ops.arrays import convert_like
from ..perception.analysis import segment_posed_image
from ..perception.photo import AnnotatedImage
from ..perception.segmentation import SegmentedImage
from ..progress import Progress, StageTimer, ignore_progress
from ..settings import Settings
from ..texture.unwrap import PosedView
from ..transfer.baking import transfer_textures
from ..transfer.placement import MeshPose, place_model
from ..transfer.regeneration import Regeneration
from ..transfer.similarity import Similarity
from ..transfer.slots import DEFAULT_TEXELS, Maps, Slot, Textures
from ..transfer.uv_mesh import UvMesh
from .engine import Engine


@dataclass(frozen=True)
class ScenePhoto:
    source: AnnotatedImage
    camera: Camera
    vertices: np.ndarray  # (V, 3) of the scene's mesh, as it stands in this photo


@dataclass(frozen=True)
class Scene:
    """Vertices and cameras share one space, of any origin, rotation and scale."""

    topology: Topology
    photos: Sequence[ScenePhoto]
    views: Sequence[Camera] | None = None
    triangle_corners: np.ndarray | None = None
    regeneration: Regeneration | None = None


@dataclass(frozen=True)
class SceneTextures:
    textures: Iterable[tuple[Slot, Maps]]  # baked on iteration, so that only one tile is in memory
    views: tuple[Camera, ...]
    warnings: tuple[str, ...]
    pictures: dict[str, np.ndarray]  # of the person, named as in a result directory
    hair: Hair | None  # on the mesh as it stands in the first photo, in the scene's space


def complete_scene(
    engine: Engine, scene: Scene, settings: Settings, progress: Progress = ignore_progress
) -> SceneTextures:
    progress("Reading the scene", 0, 1)
    mesh = UvMesh.from_topology(scene.topology, scene.photos[0].vertices, scene.triangle_corners)
    warnings = mesh.check_uvs()
    if scene.regeneration:
        scene.regeneration.check_selection(scene.views)
    models, timer, sources = engine.get_models(settings), StageTimer(progress), [one.source for one in scene.photos]
    images: list[SegmentedImage] = []

    def fit_poses() -> list[MeshPose]:
        fit = engine.fit_head(sources, settings, timer)
        images.extend(observed.image for observed in fit.observations)
        return [MeshPose(view.camera, fit.rig.pose(view.expression, view.neck).cpu().numpy()) for view in fit.views]

    poses = [MeshPose(photo.camera, photo.vertices) for photo in scene.photos]
    placement = place_model(models.host_head, scene.topology, mesh, poses, fit_poses)
    transform, head = placement.head_from_scene, models.head
    views = None if scene.views is None else tuple(map(transform.transform_camera, scene.views))
    images = images or [
        segment_posed_image(source, 0 if index else settings.face, pose.camera, models.perception, head)
        for index, (source, pose) in enumerate(zip(sources, placement.poses, strict=True))
    ]
    posed_views = [
        PosedView(image, compute_visibility(head.mesh, convert_like(pose.vertices, head.mean), pose.camera))
        for image, pose in zip(images, placement.poses, strict=True)
    ]
    result, hairstyle = engine.complete_head(posed_views, settings, timer, cameras=views)
    completion, hair = download_completion(result, settings), None
    if hairstyle and not scene.regeneration:
        # Only the caller knows the rest pose of its mesh.
        hair = transform_hair(download_hair(hairstyle, torch.zeros_like(head.mean)), transform.inverse)

    mesh, completed = replace(mesh, vertices=transform.transform_points(mesh.vertices)), group_by_slot(completion)
    textures: Iterable[tuple[Slot, Maps]] = [(slot, maps) for slot, maps in completed.items() if slot in mesh.slots]
    if placement.source:
        # The wrinkle map needs the model's UVs, which tell the left of the face from the right.
        bakeable = {slot: {k: maps[k] for k in maps if k in DEFAULT_TEXELS} for slot, maps in completed.items()}
        textures = transfer_textures(placement.source, bakeable, mesh, settings.size, placement.exact, progress)
    if scene.regeneration:
        textures = scene.regeneration.blend_textures(mesh, views or (), textures)
    used_views = tuple(map(transform.inverse.transform_camera, completion.views))
    return SceneTextures(textures, used_views, warnings + completion.warnings, completion.pictures, hair)


def transform_hair(hair: Hair, transform: Similarity) -> Hair:
    rotation = transform.rotation.astype(np.float32)
    return replace(
        hair,
        points=transform.transform_points(hair.points),
        lifts=hair.lifts @ rotation.T * float(transform.scale),
        widths=hair.widths * float(transform.scale),
        card_vertices=transform.transform_points(hair.card_vertices),
        card_normals=hair.card_normals @ rotation.T,
    )


def group_by_slot(completion: Completion) -> Textures:
    textures: dict[Slot, dict[str, np.ndarray]] = {}
    for name, image in completion.textures.items():
        part, _, kind = name.rpartition("_")
        textures.setdefault(Slot.from_cell(PARTS.index(part), PARTS.index(part), 0), {})[kind] = image
    return textures
