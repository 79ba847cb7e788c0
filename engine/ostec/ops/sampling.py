"""Resampling. Pixel coordinates are (x, y), and the first pixel's center is (0.5, 0.5)."""

import torch
from torch import Tensor
from torch.nn import functional

MIN_VECTORIZED_PIXEL_COUNT = 4096  # of a channel; on a smaller image, the number of calls decides the time


def make_pixel_grid(height: int, width: int, device: torch.device) -> Tensor:
    """Return the (height, width, 2) pixel centers, in the memory layout of `transform_points`."""
    x, y = (torch.arange(count, device=device) + 0.5 for count in (width, height))
    return torch.stack(torch.meshgrid(x, y, indexing="xy")).permute(1, 2, 0)


def sample_image(image: Tensor, pixels: Tensor, mode: str = "bilinear", padding: str = "border") -> Tensor:
    """Read a (1, C, H, W) image at (h, w, 2) `pixels`, and return (1, C, h, w). `padding` may be "zeros"."""
    height, width = image.shape[2:]
    grid = torch.stack([pixels[..., 0] * (2 / width) - 1, pixels[..., 1] * (2 / height) - 1]).permute(1, 2, 0)
    return sample_normalized(image, grid, mode, padding)


def sample_normalized(image: Tensor, grid: Tensor, mode: str = "bilinear", padding: str = "border") -> Tensor:
    """As `sample_image`, for a (h, w, 2) `grid` that runs from -1 to 1 across the image."""
    # The CPU kernel is parallel over the batch only, so the rows are divided among its threads.
    count = torch.get_num_threads() if image.is_cpu and len(grid) % torch.get_num_threads() == 0 else 1
    parts = functional.grid_sample(
        image.expand(count, -1, -1, -1), grid.unflatten(0, (count, -1)), mode, padding, False
    )
    return parts.transpose(0, 1).flatten(1, 2)[None]


def resize_image(image: Tensor, height: int, width: int, mode: str = "bilinear") -> Tensor:
    """Resize a float image without aliasing. A reduction by a whole factor is a box filter."""
    reduction, enlargement = image.shape[2] // height, height // image.shape[2]
    if image.shape[2:] == (reduction * height, reduction * width):
        return _average_blocks(image, reduction)
    if mode == "bilinear" and (height, width) == (enlargement * image.shape[2], enlargement * image.shape[3]):
        return _enlarge_image(image, enlargement)
    return functional.interpolate(image, (height, width), mode=mode, antialias=height < image.shape[2])


def enlarge_rows(image: Tensor, rows: slice, factor: int) -> Tensor:
    """Return these `rows` of `image` as they are in its bilinear enlargement by `factor`."""
    start = max(rows.start - 1, 0)
    enlarged = _enlarge_image(image[:, :, start : rows.stop + 1], factor)
    return enlarged[:, :, (rows.start - start) * factor : (rows.stop - start) * factor]


def _average_blocks(image: Tensor, factor: int) -> Tensor:
    """As `avg_pool2d`, whose CPU kernel takes ten times as long as sums of slices."""
    if factor == 1:
        return image
    if factor % 2 or not image.is_cpu or image[0, 0].numel() < MIN_VECTORIZED_PIXEL_COUNT:
        return functional.avg_pool2d(image, factor)
    pairs = image[:, :, ::2] + image[:, :, 1::2]
    return _average_blocks((pairs[..., ::2] + pairs[..., 1::2]).mul_(0.25), factor // 2)


def _enlarge_image(image: Tensor, factor: int) -> Tensor:
    """As bilinear `interpolate`, whose CPU kernel takes four times as long as a blend of whole rows."""
    if not image.is_cpu or factor == 1 or image[0, 0].numel() * factor**2 < MIN_VECTORIZED_PIXEL_COUNT:
        return functional.interpolate(image, scale_factor=factor, mode="bilinear")
    padded = functional.pad(image, (0, 0, 1, 1), "replicate")
    wide = functional.interpolate(padded.flatten(0, 1), scale_factor=factor, mode="linear")[:, :, None]
    weights = (torch.arange(factor, dtype=image.dtype, device=image.device) + (1 - factor % 2) / 2) / factor
    blended = wide[:, :-1].lerp(wide[:, 1:], weights[:, None]).flatten(1, 2)
    return blended.narrow(1, factor - factor // 2, factor * image.shape[2]).unflatten(0, image.shape[:2])


def interpolate_rows(x: Tensor, known_x: Tensor, known_rows: Tensor) -> Tensor:
    """Return the (N, C) linear interpolation of (K, C) `known_rows` at ascending `known_x`, clamped at the ends."""
    upper = torch.searchsorted(known_x.contiguous(), x.contiguous()).clamp(1, len(known_x) - 1)
    fraction = (x - known_x[upper - 1]) / (known_x[upper] - known_x[upper - 1]).clamp(min=1e-12)
    return known_rows[upper - 1].lerp(known_rows[upper], fraction.clamp(0, 1)[:, None])


def find_nearest_valid(valid: Tensor) -> Tensor:
    """Return, for each element of an (H, W) mask, the flat index of the nearest True one in its row or column."""
    index = torch.arange(valid.numel(), device=valid.device).view_as(valid)
    unreached = valid.numel()
    for _ in range(2):
        distances, candidates = [], []
        for dim, count in enumerate(valid.shape):
            position = torch.arange(count, device=valid.device).unsqueeze(1 - dim).expand_as(valid)
            before = position.where(valid, -unreached).cummax(dim).values
            after = position.where(valid, unreached).flip(dim).cummin(dim).values.flip(dim)
            nearest = before.where(position - before <= after - position, after)
            distances.append((nearest - position).abs())
            candidates.append(index.gather(dim, nearest.clamp(0, count - 1)))
        index = candidates[0].where(distances[0] <= distances[1], candidates[1])
        valid = distances[0].minimum(distances[1]) < max(valid.shape)
    return index
