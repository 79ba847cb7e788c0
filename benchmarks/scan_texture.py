"""OSTeC's Table 1 on renders of the scan: the completed face texture against the scan's own colour."""

from collections.abc import Iterable
from itertools import product
from statistics import fmean

import numpy as np
import torch
from heads import Heads, reduce_pixels
from report import Report, Row, Tile, counted
from scan import YAWS, Scan, sides
from score_completion import SIZE, SKIN, mirror_fill, psnr
from skimage.metrics import structural_similarity

from ostec.completion.config import CompletionConfig
from ostec.geometry.camera import Camera
from ostec.geometry.visibility import compute_visibility
from ostec.head.model import HeadModel
from ostec.io.preview import CENTER, SPAN
from ostec.training.arrays import quantize_array

# Table 1 of the paper, on Multi-PIE.
PUBLISHED = {
    "CE": {"PSNR": (23.03, 21.93, 20.27, 19.63), "SSIM": (0.9201, 0.8920, 0.8881, 0.7179)},
    "UV-GAN": {"PSNR": (23.36, 22.25, 20.53, 19.83), "SSIM": (0.9241, 0.8971, 0.8919, 0.7250)},
    "OSTeC": {"PSNR": (23.95, 22.54, 21.04, 20.44), "SSIM": (0.9282, 0.9018, 0.8979, 0.7462)},
}


def scored_area(model: HeadModel, vertices: np.ndarray) -> np.ndarray:
    """The face tile less crown and collar, and less what closed lips and lids hide, of which a scan has no colour."""
    atlas, points = model.get_atlas(SIZE), torch.from_numpy(vertices)
    cameras = (
        Camera.from_orbit(yaw, pitch, CENTER, SPAN, SIZE) for yaw, pitch in product(range(-120, 121, 60), (-40, 0, 40))
    )
    cosines = torch.stack([compute_visibility(model.mesh, points, one).compute_vertex_visibility() for one in cameras])
    is_outer = atlas.interpolate_vertex_attributes(cosines.amax(0) > 0.3) * atlas.on_island > 0.5
    return is_outer[0, 0, :, :SIZE].numpy() & SKIN


def compare(color: np.ndarray, truth: np.ndarray, seen: np.ndarray, area: np.ndarray) -> dict[str, float]:
    """Colours are in 0..1, and no gain is fitted."""
    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}  # as in Wang et al. (2004)
    similarity = structural_similarity(color, truth, data_range=1, channel_axis=2, full=True, **window)[1]
    return {
        "PSNR": psnr(color[area], truth[area]),
        "SSIM": float(similarity[area].mean()),
        "PSNR where unseen": psnr(color[area & ~seen], truth[area & ~seen]),
    }


def measure_scan(heads: Heads, scan: Scan, config: CompletionConfig, limit: int | None, report: Report) -> None:
    sheet, scores = list[list[Tile]](), dict[str, dict[int, list[dict[str, float]]]]()
    for yaw in counted([side for angle in YAWS for side in sides(angle, limit)], "Scan"):
        fitted = heads.fit_photo(scan.photo(yaw))
        points = heads.model.get_atlas(SIZE).interpolate_points(torch.from_numpy(scan.aligned(fitted.vertices)))
        truth = scan.colors_under(points[:, :SIZE].numpy()) / np.float32(255)
        textures, area = heads.complete_photo(fitted, config).textures, scored_area(heads.model, fitted.vertices)
        color, seen = (
            reduce_pixels(textures["face_color"], SIZE) / np.float32(255),
            reduce_pixels(textures["face_seen"], SIZE) > 127,
        )
        fills = {"Ours": color, "Mirror fill": mirror_fill(color, seen)}
        for name, fill in fills.items():
            scores.setdefault(name, {}).setdefault(abs(yaw), []).append(compare(fill, truth, seen, area))
        maps = {"truth": truth, **fills, "difference x 4": 4 * np.abs(color - truth)}
        tiles = [(name, quantize_array(picture * area[..., None])) for name, picture in maps.items()]
        sheet.append([(f"yaw {yaw}", fitted.fit.shots[0].source.photo.pixels), *tiles])
    rows = [
        row(name, "scan", metric, [fmean(one[metric] for one in by_yaw[yaw]) for yaw in YAWS])
        for name, by_yaw in scores.items()
        for metric in by_yaw[0][0]
    ]
    rows += [row(name, "Multi-PIE, published", *pair) for name, table in PUBLISHED.items() for pair in table.items()]
    report.table("scan", "The paper's Table 1. The data differ, so its rows and ours do not rank", rows, scores)
    report.sheet("scan", sheet, 320)


def row(method: str, data: str, metric: str, values: Iterable[float]) -> Row:
    figures = (f"{value:.{4 if metric == 'SSIM' else 2}f}" for value in values)
    return {"Method": method, "Data": data, "Metric": metric, **dict(zip(map(str, YAWS), figures, strict=True))}
