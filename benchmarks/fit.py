"""How well and how fast the head is fitted, at any pose.

nme       landmark error on AFLW2000 by yaw and by feature, with a sheet of the worst faces
profiles  the yaw of each London profile, with a sheet of the mesh's outline over them
methods   PIFR's three methods on AFLW2000 and LFPW, with the cumulative error plot
shape     distance from the fitted face to a scan, beside the mean head's
smile     distance between the neutral faces from a person's resting and smiling photo
time      warm seconds a fit
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from data import PROFILES, aflw2000, lfpw, london
from fit_landmarks import compare_methods, measure_nme
from heads import Heads, crop_head, make_orbit_camera
from matplotlib import colormaps
from options import add_parts, add_people, add_settings, common_flags, settings_from
from report import Report, Row, Tile, counted, in_rows
from scan import YAWS, Scan, sample_by_area, sides

from ostec.errors import OstecError
from ostec.io.photos import read_photo
from ostec.io.records import Fit
from ostec.perception.photo import AnnotatedImage
from ostec.training.arrays import quantize_array, rasterize_head
from ostec.transfer.similarity import Similarity

TILE = 450
PROFILE_YAW = 70
HEAT_MM = 5.0  # the brightest colour of the shape sheet


def draw_silhouette(fit: Fit) -> np.ndarray:
    picture, camera = crop_head(fit, 2 * TILE)
    covered = rasterize_head(fit.rig.model, fit.vertices(), camera).covered.astype(np.uint8)
    cv2.drawContours(
        picture, cv2.findContours(covered, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], -1, (0, 230, 60), 2
    )
    return cv2.resize(picture, (TILE, TILE), interpolation=cv2.INTER_AREA)


def measure_profiles(heads: Heads, photos: Sequence[Path], report: Report) -> None:
    yaws, tiles = {}, list[Tile]()
    for photo in counted(photos, "Profiles"):
        try:
            fitted = heads.fit_file(photo)
        except OstecError as error:
            tiles.append((f"{photo.stem}: {error.cause}", None))
            continue
        yaws[photo.stem] = abs(fitted.camera.angles[0])
        tiles.append((f"{photo.stem}: |yaw| {yaws[photo.stem]:.1f}", draw_silhouette(fitted.fit)))
    row: dict[str, float] = {"Profiles": len(photos), "Fitted": len(yaws)}
    row[f"Over {PROFILE_YAW} degrees"] = sum(yaw > PROFILE_YAW for yaw in yaws.values())
    if yaws:
        row |= dict(zip(("Least yaw", "Median", "Most"), np.quantile([*yaws.values()], [0, 0.5, 1]), strict=True))
    report.table("profiles", "London profiles", [row], yaws, digits=1)
    report.sheet("profiles", in_rows(tiles, 4), TILE)


def heat_map(scan: Scan, head: np.ndarray) -> np.ndarray:
    colors = np.full((len(head), 3), 0.6)
    colors[scan.face_vertices] = colormaps["inferno"](scan.distances(head[scan.face_vertices]) / HEAT_MM)[:, :3]
    return quantize_array(
        rasterize_head(scan.model, head, make_orbit_camera(25, TILE)).interpolate(colors[scan.model.topology.triangles])
    )


def measure_shape(heads: Heads, scan: Scan, limit: int | None, report: Report) -> None:
    def figures(placed: Sequence[np.ndarray]) -> Row:
        by_area, by_vertex = (
            np.concatenate([scan.distances(head[vertices]) for head in placed])
            for vertices in (scan.face_samples, scan.face_vertices)
        )
        return {
            "Median": np.median(by_area),
            "Mean": by_area.mean(),
            "90th percentile": np.quantile(by_area, 0.9),
            "Median by vertex": np.median(by_vertex),
        }

    mean = scan.aligned(heads.model.arrays.mean)
    rows = [{"Head": "mean head", **figures([mean])}]
    tiles: list[Tile] = [("scan", scan.photo(25).pixels), (f"mean head, 0 to {HEAT_MM:g} mm", heat_map(scan, mean))]
    for yaw in counted(YAWS, "Scan"):
        label = f"fitted at {yaw} degrees"
        try:
            fits = [heads.fit_photo(scan.photo(side)).fit for side in sides(yaw, limit)]
        except OstecError as error:
            rows.append({"Head": label, "Failed": error.cause})
            continue
        posed = [scan.aligned(fit.vertices()) for fit in fits]
        neutral = figures([scan.aligned(fit.rig.neutral) for fit in fits])["Median"]
        found = np.mean([abs(fit.shots[0].camera.angles[0]) for fit in fits])
        rows.append({"Head": label, **figures(posed), "Median without expression": neutral, "Fitted yaw": found})
        tiles += [(label, draw_silhouette(fits[0])), ("distance", heat_map(scan, posed[0]))]
    report.table("shape", "Millimetres from the face to the scan; the target is a median of 0.9", rows)
    report.sheet("shape", [tiles[::2], tiles[1::2]], 360)


def measure_smile(heads: Heads, photos: Sequence[Path], report: Report) -> None:
    """`photos` are resting and smiling by turns."""
    fits = [heads.fit_photo(read_photo(photo)).fit for photo in counted(photos, "Smiles")]
    face = sample_by_area(heads.model, np.flatnonzero(heads.model.arrays.regions["face"] > 0.5))

    def measure_distance(first: Fit, second: Fit) -> float:
        a, b = first.rig.neutral[face], second.rig.neutral[face]
        return 1000 * float(np.linalg.norm(Similarity.from_points(a, b).transform_points(a) - b, axis=1).mean())

    resting, smiling = fits[::2], fits[1::2]
    row = {
        "Same person": np.mean([*map(measure_distance, smiling, resting)]),
        "Another person": np.mean([*map(measure_distance, smiling, resting[1:] + resting[:1])]),
    }
    report.table("smile", f"Mean millimeters between neutral faces, {len(resting)} people", [row])


def measure_time(heads: Heads, photos: Sequence[Path], report: Report) -> None:
    sources = (AnnotatedImage(read_photo(photo)) for photo in counted([photos[0], *photos], "Timing"))
    _, *timings = (heads.engine.make_head([source], heads.settings, textured=False).seconds for source in sources)
    rows = [
        {"Seconds": name} | {stage: reduce([one[stage] for one in timings]) for stage in timings[0]}
        for name, reduce in (("median", np.median), ("most", max))
    ]
    report.table("time", f"A warm fit, over {len(photos)} London photos; the target is 1.5 s", rows, timings)


def main() -> None:
    parser = common_flags(__doc__, "faces of each yaw bin and of LFPW, people, and sides of the scan")
    add_parts(parser, ("nme", "profiles", "methods", "shape", "smile", "time"))
    add_people(parser)
    add_settings(parser, "method", "quality")
    arguments = parser.parse_args()
    data, limit, people = arguments.data, arguments.limit, arguments.people
    heads, report = Heads(settings_from(arguments)), Report(arguments.out / "fit", arguments.device)
    if "nme" in arguments.parts:
        measure_nme(heads, aflw2000(data, limit), report)
    if "profiles" in arguments.parts:
        measure_profiles(heads, london(data, people, limit, PROFILES), report)
    if "methods" in arguments.parts:
        compare_methods(heads, aflw2000(data, limit) + lfpw(data, limit), report)
    if "shape" in arguments.parts:
        measure_shape(heads, Scan(data, heads.model), limit, report)
    if "smile" in arguments.parts:
        measure_smile(heads, london(data, "train", limit, (3, 8)), report)
    if "time" in arguments.parts:
        measure_time(heads, london(data, people, limit or 2), report)


if __name__ == "__main__":
    main()
