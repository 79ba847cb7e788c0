"""The bands of a photo's detail, against sampling the whole photo for the whole tile."""

from types import SimpleNamespace

import numpy as np
import torch
from numpy.testing import assert_allclose
from torch.nn import functional

from ostec.geometry.crop import ImageRegion
from ostec.ops.sampling import make_pixel_grid
from ostec.texture.photo_detail import DetailSource

SIZE, FACTOR = 32, 4


def test_bands_equal_the_whole_tile():
    random, grid = torch.Generator().manual_seed(0), make_pixel_grid(SIZE, 2 * SIZE, torch.device("cpu"))
    region = ImageRegion(torch.randint(256, (1, 3, 150, 300), generator=random).byte(), np.array([7, 3]), np.ones(2))
    pixels = 4 * grid + 10 + 6 * (grid.flip(2) / 5).sin()
    color, gain = torch.rand(1, 4, SIZE, 2 * SIZE, generator=random).add(0.1).split(3, 1)
    gain = gain * ((grid - torch.tensor([24, 12])).norm(dim=2) < 11)
    photo = SimpleNamespace(view=SimpleNamespace(extract_region=lambda _: region), pixels=pixels, color=color)
    source = DetailSource(photo, gain, FACTOR * SIZE)
    for tile_index, maps in enumerate(torch.cat([color, pixels.permute(2, 0, 1)[None], gain], 1).chunk(2, 3)):
        coarse, positions, weights = functional.interpolate(maps, scale_factor=FACTOR, mode="bilinear").split(
            [3, 2, 1], 1
        )
        expected = (region.sample(positions[0].permute(1, 2, 0)) - coarse) * weights
        actual = torch.zeros_like(expected)
        for top in range(0, SIZE, 4):
            source.add_detail(actual[:, :, FACTOR * top : FACTOR * (top + 4)], slice(top, top + 4), tile_index)
        assert expected.abs().max() > 0.3
        assert_allclose(actual, expected, atol=1e-3)
