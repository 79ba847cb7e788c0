"""A stateful property test: edits in a seeded random order change neither the texture nor the refitted head."""

import random
from dataclasses import dataclass, field
from pathlib import Path

import bpy
import numpy as np
import pytest
from bpy.types import Object
from mathutils import Matrix

from tests.blender import edits
from tests.blender import helpers as h
from tests.blender.hair import comb_guides, read_cards, transform_points
from tests.blender.recording import RecordingEngine


@dataclass
class Editor:
    """Edits a head, and keeps the transform that the edits should add up to."""

    head: Object
    generator: random.Random
    engine: RecordingEngine
    fits: list[Path]  # the current one is first
    filepath: Path
    world_matrix: Matrix = field(default_factory=Matrix)

    def transform(self, obj: Object) -> None:
        matrix = edits.draw_similarity(self.generator)
        edits.transform_object(obj, matrix)
        self.world_matrix = matrix @ self.world_matrix

    def transform_rig(self) -> None:
        self.transform(self.head.parent)

    def transform_mesh(self) -> None:
        self.transform(self.head)

    def set_origin(self) -> None:
        edits.set_origin_to_geometry(self.head)

    def apply_transforms(self) -> None:
        self.transform_rig()
        rig = self.head.parent
        edits.apply_transforms(self.head, self.generator.choice([[rig], [self.head], [rig, self.head]]))

    def move_bone(self) -> None:
        edits.select([self.head.parent], self.head.parent)
        bpy.ops.object.mode_set(mode="EDIT")
        bone = self.head.parent.data.edit_bones[self.generator.choice(["Chest", "Neck", "Head"])]
        bone.translate(bone.x_axis * bone.length * 0.2)
        bpy.ops.object.mode_set(mode="OBJECT")

    def duplicate(self) -> None:
        rig = self.head.parent
        self.head = edits.duplicate(self.head, self.generator.choice([[], [rig], [rig, *self.head.children]]))
        self.transform_mesh()

    def reopen(self) -> None:
        self.head = edits.save_and_reopen(self.head, str(self.filepath))

    def refit(self) -> None:
        self.fits.reverse()
        self.engine.fit_directory = self.fits[0]
        h.activate(self.head)
        bpy.ops.ostec.refit()

    def run_sequence(self, expected_projections: dict[Path, np.ndarray]) -> None:
        steps = [self.transform_rig, self.transform_mesh, self.set_origin, self.apply_transforms, self.move_bone]
        steps += [self.duplicate, self.reopen, self.refit]
        self.generator.shuffle(steps)
        for step in [*steps, self.refit]:
            print(step.__name__)  # the failing sequence appears in pytest's report
            step()
            if step == self.refit or self.generator.random() < 0.3:  # an operator may repair what the last edit did
                projections = self.engine.read_projections(self.head)
                assert np.abs(projections - expected_projections[self.fits[0]]).max() < 0.1


@pytest.fixture(scope="module")
def expected_projections() -> dict[Path, np.ndarray]:
    """Of an unedited head, by fit. The first test that needs them computes them."""
    return {}


def edit_at_random(head: Object, request: pytest.FixtureRequest, seed: int) -> Matrix:
    """Leaves the edited head active and without a pose, and returns its expected world matrix."""
    names = ("result", "other_fit", "recording_engine", "expected_projections", "tmp_path")
    result, other_fit, engine, expected, directory = map(request.getfixturevalue, names)
    if not expected:
        for fit_directory in (result, other_fit):
            bpy.ops.ostec.import_result(directory=str(fit_directory))
            bpy.context.object.ostec.shots[0].photo = head.ostec.shots[0].photo
            expected[fit_directory] = engine.read_projections(bpy.context.object)
    editor = Editor(head, random.Random(seed), engine, [result, other_fit], directory / "edited.blend")
    editor.run_sequence(expected)
    bpy.ops.ostec.show(neck=False)
    return editor.world_matrix


@pytest.mark.parametrize(("seed", "has_hair"), [(1, False), (2, True)])
def test_random_edits_keep_the_shape_and_what_the_cameras_see(
    request: pytest.FixtureRequest, other_fit: Path, result_with_hair: Path, seed: int, has_hair: bool
) -> None:
    head = request.getfixturevalue("head_with_hair" if has_hair else "head")
    bpy.ops.ostec.show(neck=False)
    expected = h.posed(head)
    if has_hair:
        comb_guides(head.ostec.hair, (0.002, 0, 0))  # or Generate Texture would replace the hair
        bpy.ops.ostec.style_hair(cards=True)
        expected_cards = read_cards(head.ostec.hair)
    bpy.ops.ostec.show(neck=True)
    matrix, head = edit_at_random(head, request, seed).inverted(), bpy.context.object
    np.testing.assert_allclose(transform_points(matrix, h.posed(head)), expected, atol=2e-5)
    if has_hair:
        np.testing.assert_allclose(transform_points(matrix, read_cards(head.ostec.hair)), expected_cards, atol=1e-3)


def test_random_edits_and_a_new_texture_give_the_same_render(
    head: Object, request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> None:
    bpy.ops.ostec.show(neck=False)
    expected, old_texture = h.render(head, 30), h.base_colour(head).packed_file.data
    bpy.ops.ostec.show(neck=True)
    world_matrix = edit_at_random(head, request, seed=0)
    head = bpy.context.object
    monkeypatch.undo()
    bpy.data.batch_remove(head.ostec.views.objects[1:])  # the generator runs for each
    bpy.ops.ostec.complete_texture(**h.SMALL)
    assert h.base_colour(head).packed_file.data != old_texture
    edits.transform_object(head, world_matrix.inverted())
    assert h.difference(expected, h.render(head, 30)) < 2.5
