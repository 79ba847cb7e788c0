"""A photo's detail that is finer than the atlas, for one band of a full-size tile at a time."""

import torch
from torch import Tensor

from ..geometry.crop import ImageRegion
from ..ops.filters import dilate_image
from ..ops.sampling import enlarge_rows, make_pixel_grid
from .unwrap import PartialTexture

MIN_GAIN = 0.01  # below which a photo's detail is left out; a contrast of 0.2 then makes half a level


class DetailSource:
    """Only the texels with a gain are sampled, and only the pixels under them are converted to floats."""

    def __init__(self, photo: PartialTexture, gain: Tensor, size: int) -> None:
        """`gain` is the atlas's map of the detail's factor, and `size` the side of a full tile."""
        self.region, atlas_size = photo.view.extract_region(size), gain.shape[2]
        pixels, is_used = self.region.from_image(photo.pixels).permute(2, 0, 1), (gain > MIN_GAIN).float()
        self.maps = torch.cat([photo.color, pixels[None], gain * is_used], 1)
        columns = make_pixel_grid(1, 2 * atlas_size, gain.device)[..., 0].floor() % atlas_size
        coordinates = torch.cat([pixels, columns.expand(1, atlas_size, -1)])
        # The enlargement spreads a texel's gain to its neighbors.
        coordinates = torch.cat([-coordinates, coordinates]).where(dilate_image(is_used, 1)[0] > 0, -torch.inf)
        # (6, S, 2): in each row of each tile, the negated minima and the maxima of x, y and the column.
        self.bounds = coordinates.unflatten(2, (2, -1)).amax(3).cpu().numpy()

    def add_detail(self, band: Tensor, rows: slice, tile_index: int) -> None:
        """Add to `band`, which is the enlargement of these `rows` of a tile."""
        bounds, atlas_size = (
            self.bounds[:, max(rows.start - 1, 0) : rows.stop + 1, tile_index].max(1),
            self.maps.shape[2],
        )
        low, high, factor = -bounds[:3], bounds[3:], band.shape[3] // atlas_size
        if high[2] < 0:
            return
        start, stop, offset = int(low[2]), int(high[2]) + 1, tile_index * atlas_size
        coarse, pixels, gain = enlarge_rows(self.maps[..., offset + start : offset + stop], rows, factor).split(
            [3, 2, 1], 1
        )
        fine = ImageRegion.from_bounds(self.region.pixels, low[:2], high[:2], 1).sample(pixels[0].permute(1, 2, 0))
        band[..., start * factor : stop * factor].addcmul_(fine.sub_(coarse), gain)
