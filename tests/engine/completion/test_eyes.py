"""The eyes and lids take the photo's sizes and colors."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ostec.head.eye_meshes import CREASE_TOP
from ostec.head.face_parts import IRIS_RADIUS
from ostec.texture.interior import InteriorAppearance, paint_eyeballs
from ostec.texture.irises import estimate_interior
from ostec.texture.samples import InteriorSamples

from .texels import join_tiles

IRIS = torch.tensor([0.3, 0.4, 0.45]).view(1, 3, 1, 1)


def draw_samples(radius, pupil, sclera, teeth, weight=1.0):
    """Of eyes that look to one side of where the fit has them."""
    offsets = torch.rand(2, 576, 2, generator=torch.Generator().manual_seed(0)).sub(0.5) * torch.tensor([3.6, 1.5])
    distances = (offsets - torch.tensor([0.2, -0.1])).norm(dim=2)[:, None] / radius
    eyes = (IRIS[..., 0] * (distances > pupil)).where(distances < 1, torch.tensor(sclera)[:, None])
    colors = torch.cat([eyes, torch.tensor(teeth)[None, :, None].expand(1, 3, 576)])
    return InteriorSamples(colors, torch.full((3, 576), weight), offsets)


@pytest.mark.parametrize(("radius", "pupil"), [(0.88, 0.45), (1.1, 0.27)])
def test_iris_and_pupil_are_measured_and_painted_at_their_size(radius, pupil):
    interior = estimate_interior([draw_samples(radius, pupil, (0.7, 0.66, 0.62), (0.7, 0.65, 0.55))])
    assert float(interior.iris_radius) == pytest.approx(radius * IRIS_RADIUS, rel=0.05)
    assert float(interior.pupil_radius) == pytest.approx(pupil, abs=0.05)
    red = paint_eyeballs(interior, 256, np.random.default_rng(0))[0, 0, 96:160, 80:176]
    assert np.sqrt(float((red < 0.55).sum()) / np.pi) / 256 == pytest.approx(radius * IRIS_RADIUS, rel=0.1)


def test_sclera_and_teeth_follow_the_photo_and_default_without_one():
    bright, dull = (estimate_interior([draw_samples(1, 0.3, x, x)]) for x in ((0.72, 0.7, 0.7), (0.58, 0.53, 0.45)))
    for name in ("sclera", "teeth"):
        assert getattr(bright, name)[0, 2] > getattr(dull, name)[0, 2] + 0.1
    unseen = estimate_interior([replace(draw_samples(1.2, 0.5, (1.0, 0, 0), (0, 1.0, 0)), weights=torch.zeros(3, 576))])
    default = InteriorAppearance.from_iris(IRIS)
    for name in ("iris_radius", "pupil_radius", "sclera", "teeth"):
        torch.testing.assert_close(getattr(unseen, name), getattr(default, name), atol=0.025, rtol=0)


def test_dark_lids_go_to_the_lashes_and_leave_the_skin(complete, edit_view, view, control, pixels, model):
    points = view.buffer.camera.project(view.buffer.vertices[model.landmarks_68[[37, 38, 43, 44]]])[0].numpy()
    offsets = (np.indices(pixels.shape[:2])[::-1].T[:, :, None] - points).swapaxes(0, 1)
    x, y = np.moveaxis(offsets, 3, 0) / view.buffer.camera.pixels_per_meter
    is_liner = ((abs(x) < 0.007) & (y < 0.0005) & (y > -0.003)).any(2)
    result = complete(edit_view(np.where(is_liner[..., None], 0.3 * pixels, pixels)))
    crease_rows = round(CREASE_TOP * len(result.eyelashes))
    for rows in (slice(-crease_rows, None), slice(len(result.eyelashes) // 3)):
        assert result.eyelashes[rows, :, 3].mean() > 1.1 * control.eyelashes[rows, :, 3].mean()
    stretched = model.get_map("eyelid_crease", 512)[0, 0].numpy() > 0.9
    assert join_tiles(result)[stretched].mean() > 0.85 * join_tiles(control)[stretched].mean()
