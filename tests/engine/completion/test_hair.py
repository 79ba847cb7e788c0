"""Hairstyles follow their photos. The portraits are generated people, one for each kind of hair."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
import torch
from scipy.spatial import cKDTree

from ostec.geometry.camera import Camera
from ostec.hair.reconstruct import reconstruct_hair
from ostec.head.layout import PARTS, SKIN_VERTEX_COUNT
from ostec.io.hair import download_hair
from ostec.io.photos import read_photo
from ostec.io.preview import load_cards, render_head
from ostec.ops.sampling import sample_image
from ostec.perception.segmentation import BACKGROUND
from ostec.texture.appearance import estimate_appearance

from .texels import FOREHEAD, join_tiles, measure_difference

PORTRAITS = {"long": "female_01", "bob": "female_37", "afro": "female_35", "scarf": "female_21", "bald": "male_14"}
PORTRAITS |= {"beard": "male_26"}
HAIRY = ["example", "long", "bob", "afro", "scarf"]
BACK_OF_HEAD = (0, 0.04, -0.1)  # on the mean head


@dataclass
class Case:
    view: object
    hair: object

    def select_scalp_strands(self):
        return self.hair.points[:, 0, 1] + 0.3 * np.minimum(0.06 - self.hair.points[:, 0, 2], 0.06) > -0.01


@pytest.fixture(scope="module")
def grow_hair(engine, draft, model):
    def grow(*views, seed=0):
        models = engine.get_models(draft)
        with torch.no_grad():
            appearance = estimate_appearance(model, views, models.albedo, models.illuminant, 1.0)
        hairstyle, _ = reconstruct_hair(model, appearance, seed)
        return Case(views[0], hairstyle and download_hair(hairstyle, 0 * model.mean))

    return grow


@pytest.fixture(scope="module")
def get_case(request, grow_hair, fit_views, view):
    @cache
    def get(kind):
        if kind == "example":
            return grow_hair(view)
        path = request.getfixturevalue("shared") / f"photos/synthetic/{PORTRAITS[kind]}.jpg"
        return grow_hair(*fit_views(read_photo(path).pixels))

    return get


def project_points(case, points):
    return case.view.buffer.camera.project(torch.from_numpy(points))[0]


@pytest.mark.parametrize("kind", HAIRY)
def test_strands_are_rooted_on_the_skin_and_stay_outside_it(get_case, model, kind):
    case = get_case(kind)
    vertices, normals = (
        x[model.masks["skin"] > 0.5].numpy() for x in (case.view.buffer.vertices, case.view.buffer.normals)
    )
    distances, nearest = cKDTree(vertices).query(case.hair.points[::4])
    heights = ((case.hair.points[::4] - vertices[nearest]) * normals[nearest]).sum(2)
    assert case.hair.root_vertices.max() < SKIN_VERTEX_COUNT
    assert np.quantile(np.abs(heights[:, 0]), 0.9) < 0.003
    assert np.mean((heights < -0.002) & (distances < 0.01)) < 0.01


@pytest.mark.parametrize("kind", HAIRY)
def test_hair_covers_the_scalp_and_leaves_the_eyes_free(get_case, model, kind):
    case = get_case(kind)
    vertices = case.view.buffer.vertices
    scalp = vertices[(model.regions["scalp"] > 0.99) & (vertices[:, 2] < 0.02)].numpy()
    assert np.quantile(cKDTree(case.hair.points.reshape(-1, 3)).query(scalp)[0], 0.98) < 0.015
    pixels = project_points(case, case.hair.points).flatten(0, 1)[case.hair.points[..., 2].ravel() > 0.08]
    eyes = project_points(case, vertices[model.landmarks_68[36:48]].view(2, 6, 3).mean(1).numpy())
    assert (torch.cdist(eyes, pixels) < 0.1 * (eyes[0] - eyes[1]).norm()).sum() < 20


@pytest.mark.parametrize("kind", HAIRY[:4])
def test_hair_fills_the_photos_outline_and_stays_off_its_background(get_case, kind):
    case = get_case(kind)
    image, pixels = case.view.image, project_points(case, case.hair.points)
    assert image.probabilities.sample(pixels)[0, BACKGROUND].mean() < 0.05
    rows, columns = (image.hair.maps[0, 0, ::4, ::4] > 0.98).nonzero().T
    expected = image.hair.crop.make_grid(image.hair.maps.shape[2], "cpu")[4 * rows, 4 * columns]
    pixels_per_meter = case.view.buffer.camera.focal / np.linalg.norm(case.view.buffer.camera.position)
    assert np.mean(cKDTree(pixels.flatten(0, 1)).query(expected)[0] < 0.004 * pixels_per_meter) > 0.85


@pytest.mark.parametrize("kind", HAIRY[:4])
def test_strands_have_the_photos_color(get_case, kind):
    case = get_case(kind)
    image, scalp = case.view.image, case.select_scalp_strands()
    grid = image.hair.crop.make_grid(image.hair.maps.shape[2], "cpu")[image.hair.maps[0, 0] > 0.98]
    expected = np.quantile(sample_image(image.pixels.float(), grid[None])[0, :, 0], 0.75, 1)
    assert measure_difference(np.median(case.hair.colors[scalp], (0, 1)), expected) < 8


@pytest.mark.parametrize(
    ("kind", "lowest", "highest"), [("long", -0.35, -0.15), ("bob", -0.13, -0.05), ("scarf", -0.08, 0)]
)
def test_length_continues_round_the_back(get_case, kind, lowest, highest):
    points = get_case(kind).hair.points.reshape(-1, 3)
    assert lowest < np.quantile(points[(points[:, 2] < -0.04) & (abs(points[:, 0]) < 0.03), 1], 0.005) < highest


def test_long_hair_ends_on_the_chest(get_case):
    assert get_case("long").hair.points[..., 1].min() > -0.33


def test_scarf_gives_short_hair_that_is_not_its_color(get_case):
    hair = get_case("scarf").hair
    red, green, blue = np.median(hair.colors, (0, 1))
    assert np.linalg.norm(hair.lifts.astype(float), axis=2).max() < 0.015
    assert red < 110 and red >= green >= blue - 3


def test_bald_head_has_no_hair(get_case):
    assert get_case("bald").hair is None


def test_beard_grows_only_on_a_bearded_face(get_case):
    bearded, shaven = (get_case(kind).hair.points[:, 0] for kind in ("beard", "bob"))
    counts = [np.sum((roots[:, 1] < -0.03) & (roots[:, 2] > 0.08)) for roots in (bearded, shaven)]
    assert counts[0] > 100 and counts[1] == 0


@pytest.mark.parametrize("kind", HAIRY)
def test_cards_keep_the_triangle_budget_and_lie_along_their_strands(get_case, kind):
    hair = get_case(kind).hair
    assert 5000 < 2 * len(hair.card_quads) <= 15_000
    assert np.array_equal(np.unique(hair.card_quads), np.arange(len(hair.card_vertices)))
    assert hair.card_uvs.min() >= 0 and hair.card_uvs.max() <= 1 and 0.2 < np.mean(hair.color[..., 3] > 127) < 0.8
    distances = np.linalg.norm(hair.points[hair.card_guides] - hair.card_vertices[:, None], axis=2).min(1)
    assert np.quantile(distances, 0.99) < 0.025
    corners = hair.card_vertices[hair.card_quads]
    face_normals = np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])
    assert np.mean((face_normals * hair.card_normals[hair.card_quads].mean(1)).sum(1) > 0) > 0.97


def test_seed_changes_the_strands_and_not_the_style(get_case, grow_hair, view):
    first, same, other = (case.hair.points for case in (get_case("example"), grow_hair(view), grow_hair(view, seed=1)))
    assert np.array_equal(first, same) and not np.allclose(first[:100], other[:100], atol=0.01)
    assert np.abs(np.subtract(*(np.quantile(x, [0.02, 0.98], (0, 1)) for x in (first, other)))).max() < 0.005


def test_profile_photo_adds_the_ponytail_that_the_front_hides(grow_hair, fit_views, london):
    views = fit_views(london(2, 3), london(2, 1))
    one, both = (case.hair.points.reshape(-1, 3) for case in (grow_hair(views[0]), grow_hair(*views)))
    assert np.quantile(both[:, 2], 0.002) < np.quantile(one[:, 2], 0.002) - 0.02
    assert np.quantile(abs(both[both[:, 1] < -0.06, 0]), 0.9) < 0.05


def test_preview_draws_hair_that_the_head_does_not_hide(get_case, model):
    case, white = get_case("long"), [torch.ones(1, 3, 1, 1)] * len(PARTS)
    front, back = (
        render_head(model.mesh, case.view.buffer.vertices, camera, white, load_cards(case.hair), 0, 1)[
            0, 2, 28:36, 28:36
        ]
        for camera in (Camera.from_orbit(yaw, 0, np.zeros(3), 0.35, 64) for yaw in (0, 180))
    )
    assert front.min() > 0.99 and back.max() < 0.5


def test_scalp_is_tinted_under_hair_and_bare_without_it(complete, view, control, texels):
    result = complete(view, hair="auto")
    assert measure_difference(texels.read_color(result, BACK_OF_HEAD), np.median(result.hair.colors, (0, 1))) < 12
    assert control.hair is None
    scalp = join_tiles(control)[texels.select_region("scalp")]
    assert np.quantile(measure_difference(scalp, texels.read_color(control, FOREHEAD)[None]), 0.98) < 12
    roughness = join_tiles(result, "roughness")
    assert roughness[texels.select_region("scalp")].mean() > roughness[texels.select_region("cheeks")].mean()
