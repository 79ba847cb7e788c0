"""The finished maps of the example."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from ostec.geometry.mesh import convert_uv_to_pixels
from ostec.geometry.visibility import compute_visibility
from ostec.head.layout import PARTS, SKIN_VERTEX_COUNT
from ostec.ops.sampling import sample_image
from ostec.texture.selection import select_texture_views

from .texels import LEFT_CHEEK, SIZE, extract_detail, join_tiles, measure_difference


@pytest.fixture(scope="module")
def large(complete, view):
    return complete(view, size=1024, delight=0.0)


def test_every_part_has_its_maps_at_the_requested_size(complete, view):
    textures = complete(view, size=301).textures
    maps = {"color": (301, 301, 3), "normal": (301, 301, 3), "seen": (301, 301), "roughness": (301, 301)}
    skin = {f"{part}_{name}": shape for part in PARTS[:2] for name, shape in maps.items()}
    assert textures.keys() == {*skin, *(f"{part}_color" for part in PARTS)}
    assert {name: textures[name].shape for name in skin} == skin
    assert all(texture.dtype == np.uint8 for texture in textures.values())


def test_seen_map_holds_the_face_and_not_the_back_of_the_head(baseline, texels):
    seen = join_tiles(baseline, "seen")
    assert set(np.unique(seen)) == {0, 255}
    assert seen[texels.select_disc(LEFT_CHEEK, 0.01)].all()
    assert not seen[texels.select_disc((0, 0.02, -0.1), 0.07)].any()
    assert not baseline.warnings


def test_without_delighting_all_seen_texels_are_the_full_resolution_photo(large, view, texels):
    color, photo, seen = join_tiles(large), texels.unwrap_photo(view, 1024), join_tiles(large, "seen") > 0
    errors, inside = np.abs(color - photo)[seen].mean(1), texels.select_seen(large)
    assert inside.mean() > 0.03
    assert errors.mean() < 1.5 and np.quantile(errors, 0.98) < 5
    assert np.corrcoef(extract_detail(color, 1)[inside], extract_detail(photo, 1)[inside])[0, 1] > 0.95


def test_delighting_keeps_the_full_resolution_detail(complete, view, texels):
    result = complete(view, size=1024)
    color, photo, inside = join_tiles(result), texels.unwrap_photo(view, 1024), texels.select_seen(result)
    assert np.corrcoef(extract_detail(color, 1)[inside], extract_detail(photo, 1)[inside])[0, 1] > 0.9


def test_inpainted_skin_has_detail_like_the_photos(large, texels):
    cheek, nape = (
        cv2.resize(np.uint8(texels.select_disc(position)), (2048, 1024)) > 0
        for position in (LEFT_CHEEK, (0, -0.09, -0.07))
    )
    detail = extract_detail(join_tiles(large))
    assert 0.3 < detail[nape].std() / detail[cheek].std() < 2


def test_no_skin_is_black(baseline, texels):
    color = join_tiles(baseline)
    assert np.mean(color[texels.outer].max(1) < 8) < 1e-4
    assert color[texels.select_region("neck") & ~texels.select_region("hair_zone")].max(1).min() > 25


def test_uv_islands_meet_without_a_seam(baseline, model):
    topology, regions = model.topology, model.arrays.regions
    vertices = topology.corner_vertices
    on_skin = (vertices < SKIN_VERTEX_COUNT) & (topology.polygon_parts.repeat(topology.polygon_sizes) < 2)
    on_skin &= (regions["lips"] + regions["eyelids"])[vertices] == 0  # the sockets' rims lie inside
    rows = np.unique(np.column_stack([vertices, topology.corner_uvs.round(4)])[on_skin], axis=0)
    split = np.flatnonzero(rows[1:, 0] == rows[:-1, 0])
    sides = [convert_uv_to_pixels(torch.tensor(rows[None, index, 1:]).float(), SIZE) for index in (split, split + 1)]

    def sample_sides(image):
        return [sample_image(torch.from_numpy(image.copy())[None, None], side).numpy() for side in sides]

    def measure_steps(color):
        """The fraction of the seam with a larger step than neighboring texels have there."""
        gradients = [cv2.morphologyEx(tile, cv2.MORPH_GRADIENT, np.ones((3, 3))) for tile in np.hsplit(color, 2)]
        return np.mean(np.abs(np.subtract(*sample_sides(color))) > 2 + np.maximum(*sample_sides(np.hstack(gradients))))

    green = join_tiles(baseline)[..., 1]
    assert measure_steps(green) < 0.02
    assert measure_steps(green + np.float32([0, 10]).repeat(SIZE)) > 0.1  # the measure does detect a seam


def test_no_texel_takes_a_vivid_background(engine, draft, fit_views, complete, pixels, texels):
    reduced = torch.from_numpy(pixels[2::4, 2::4].copy()).permute(2, 0, 1)[None] / 255
    person = engine.get_models(draft).segmentation.person(reduced).sigmoid()[0, 0].numpy()
    person = np.clip(6 * cv2.resize(person, pixels.shape[:2]) - 2.5, 0, 1)[..., None]
    keyed = (person * pixels + (1 - person) * np.array([0, 255, 40])).astype(np.uint8)
    red, green, _ = join_tiles(complete(*fit_views(keyed)))[texels.outer].T
    assert np.mean(green > red + 10) < 1e-4


def test_clothes_stay_off_the_skin(baseline, texels):
    """The jacket is blue with a beige lining, and the shirt is white."""
    color = cv2.cvtColor(cv2.blur(join_tiles(baseline), (5, 5)) / 255, cv2.COLOR_RGB2Lab)
    body = color[
        (texels.select_region("neck") | texels.select_region("shoulders")) & ~texels.select_region("hair_zone")
    ]
    hues = np.degrees(np.arctan2(body[:, 2], body[:, 1]))
    assert np.mean(np.abs(hues - np.median(hues)) > 20) < 0.002


def test_beard_continues_along_the_jaw(control, texels):
    for side in (1, -1):
        jaw, cheek = (
            texels.read_color(control, position, 0.006) for position in ((side * 0.04, -0.065, 0.055), LEFT_CHEEK)
        )
        assert jaw[1] < 0.75 * cheek[1]


def test_beard_is_not_repeated_on_the_throat(baseline, texels):
    throat = cv2.blur(join_tiles(baseline), (5, 5))[..., 1][texels.select_disc((0, -0.12, 0.04), 0.02)]
    assert np.quantile(throat, 0.02) > 0.6 * np.median(throat)


def test_normals_lean_into_dark_pits_and_cheeks_are_rougher_than_lips(baseline, texels):
    normals, roughness = join_tiles(baseline, "normal") / 127.5 - 1, join_tiles(baseline, "roughness")
    assert np.abs(np.linalg.norm(normals, axis=2) - 1).max() < 0.03
    face, (down, across) = texels.select_region("face"), np.gradient(extract_detail(join_tiles(baseline), 1))
    assert np.corrcoef(normals[face, 0], -across[face])[0, 1] > 0.3
    assert np.corrcoef(normals[face, 1], down[face])[0, 1] > 0.3  # green is up
    assert roughness[texels.select_region("cheeks")].mean() > roughness[texels.select_region("lips")].mean()


def test_same_seed_repeats_and_another_changes_only_unseen_texels(complete, view, baseline, texels):
    changes = np.abs(join_tiles(complete(view, cameras=None, seed=5)) - join_tiles(baseline))
    assert changes[texels.select_seen(baseline)].max() <= 1
    assert changes[texels.select_unseen(baseline)].mean() > 1
    for name, texture in complete(view, cameras=None).textures.items():
        assert_array_equal(texture, baseline.textures[name], name)


def test_second_photo_turns_inpainted_texels_into_seen_ones(complete, fit_views, london, texels):
    front, profile = fit_views(london(68, 3), london(68, 1))
    one, both = complete(front), complete(front, profile)
    added = (join_tiles(both, "seen") > 0) & (join_tiles(one, "seen") == 0)
    assert added.mean() > 0.05
    assert (
        np.corrcoef(*(extract_detail(x)[added] for x in (join_tiles(both), texels.unwrap_photo(profile))))[0, 1] > 0.6
    )
    assert measure_difference(*(texels.read_color(x, LEFT_CHEEK) for x in (one, both))) < 4


def test_of_many_photos_those_that_add_the_most_give_the_texture(model, view):
    camera, vertices = view.buffer.camera, view.buffer.vertices
    distant = replace(camera, focal=camera.focal / 2)
    views = [replace(view, buffer=compute_visibility(model.mesh, vertices, distant))] * 7 + [view]
    selected = select_texture_views(model, views)
    assert len(selected) == 6 and selected[0] is views[0] and selected[-1] is view
