"""Sheets for the eye: each photo, its head from the photo's camera and from five sides, and its face texture.

hard        the data folder's photos/hard
paper       its paper_results, with the paper's frontal image and texture beside ours
composites  its photos/composites, which may be published

--photos takes any photos instead, and needs no data folder.
"""

from collections.abc import Sequence
from pathlib import Path

from heads import Heads, crop_head, make_orbit_camera, reduce_pixels, render_head
from options import add_config, add_parts, add_settings, common_flags, positive, read_config, settings_from
from report import Report, Tile, counted, in_rows

from ostec.batch.inputs import photos_in
from ostec.completion.config import CompletionConfig
from ostec.errors import OstecError
from ostec.io.photos import read_photo

FOLDERS = {"hard": "photos/hard", "paper": "paper_results", "composites": "photos/composites"}


def head_row(
    heads: Heads, path: Path, config: CompletionConfig, yaws: Sequence[int], side: int, paper: bool
) -> list[Tile]:
    try:
        fitted = heads.fit_photo(read_photo(path))
        completion = heads.complete_photo(fitted, config, frontalize=paper)
    except OstecError as error:
        print(f"{path.name}: {error}")
        return [(f"{path.name}: {error.code}", None)]
    for warning in fitted.fit.warnings + completion.warnings:
        print(f"{path.name}: {warning}")
    photo, camera = crop_head(fitted.fit, side)
    tiles: list[Tile] = [
        (path.stem, photo),
        ("as photographed", render_head(heads.model, fitted.vertices, completion, camera)),
    ]
    tiles += [
        (f"yaw {yaw}", render_head(heads.model, fitted.vertices, completion, make_orbit_camera(yaw, side)))
        for yaw in yaws
    ]
    tiles.append(("texture", reduce_pixels(completion.textures["face_color"], side)))
    if paper:
        uv, frontal = (
            read_photo(path.with_stem(path.stem.replace("input", kind))).pixels for kind in ("uv", "frontal")
        )
        tiles += [("the paper's texture", uv), ("frontalised", completion.frontal), ("the paper's frontal", frontal)]
    return tiles


def main() -> None:
    parser = common_flags(__doc__, "photos of each part", needs_data=False)
    add_parts(parser, FOLDERS)
    add_config(parser)
    add_settings(parser, "delight", "seed", "face")
    parser.add_argument("--photos", type=Path, nargs="+", metavar="PHOTO_OR_FOLDER")
    parser.add_argument("--yaws", type=int, nargs="+", default=(0, 45, 90, 180, -90), help="the sides to show")
    parser.add_argument("--tile", type=positive, default=300, help="pixels across each picture")
    parser.add_argument("--per-sheet", type=positive, default=5, metavar="N", help="photos on each sheet")
    arguments = parser.parse_args()
    if arguments.photos:
        sets = {"photos": [p for path in arguments.photos for p in (photos_in(path) if path.is_dir() else [path])]}
    elif arguments.data:
        sets = {part: photos_in(arguments.data / FOLDERS[part]) for part in arguments.parts}
    else:
        parser.error("name the data folder, or some --photos")
    heads, report = Heads(settings_from(arguments)), Report(arguments.out / "gallery", arguments.device)
    config, yaws, side = read_config(arguments), arguments.yaws, arguments.tile
    for name, photos in sets.items():
        paper = name == "paper"
        photos = [photo for photo in photos if not paper or photo.stem.endswith("input")][: arguments.limit]
        for number, page in enumerate(in_rows(photos, arguments.per_sheet), 1):
            rows = [head_row(heads, photo, config, yaws, side, paper) for photo in counted(page, name)]
            report.sheet(f"{name}_{number}", rows, side)


if __name__ == "__main__":
    main()
