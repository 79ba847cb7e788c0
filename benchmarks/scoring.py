"""Face textures in the layout that score_completion.py reads, and its figures as rows."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from report import Row
from score_completion import SCALES, score

from ostec.io.encoding import encode_png
from ostec.io.records import Completion

MAPS = ("face_seen", "face_color")


def keep(folder: Path, photo: Path, completion: Completion) -> None:
    (place := folder / photo.stem).mkdir(parents=True, exist_ok=True)
    for name in MAPS:
        (place / "part").write_bytes(encode_png(completion.textures[name]))
        (place / "part").replace(place / f"{name}.png")


def is_kept(folder: Path, photo: Path) -> bool:
    return all((folder / photo.stem / f"{name}.png").exists() for name in MAPS)


def score_rows(folder: Path, photos: Sequence[Path]) -> list[Row]:
    """A row for each yaw, from these photos' textures only, whatever else the folder holds."""
    with tempfile.TemporaryDirectory() as chosen:
        for photo in photos:
            shutil.copytree(folder / photo.stem, Path(chosen, photo.stem))
        try:
            scores = score(Path(chosen))
        except ValueError as error:
            return [{"Refused by the scorer": str(error)}]
    return [
        {
            "Yaw": int(yaw),
            "PSNR": (ours := fills["ours"])["psnr"],
            "Mirror fill": fills["mirror"]["psnr"],
            "Nearest fill": fills["nearest"]["psnr"],
            "Gain": ours["psnr"] - max(fills["mirror"]["psnr"], fills["nearest"]["psnr"]),
            "Detail": ours["detail"],
            **{scale.capitalize(): ours[scale] for scale in SCALES},
            "Whole": ours["whole"],
            "Texels": round(ours["texels"]),
            "Pairs": ours["pairs"],
        }
        for yaw, fills in scores.items()
    ]


def score_columns(rows: Sequence[Row], columns: Sequence[str] = ("PSNR", "Gain", "Detail")) -> Row:
    """The same in one row, for tables that compare settings."""
    if rows and "Yaw" not in rows[0]:
        return rows[0]
    return {f"{column} at {row['Yaw']}": row[column] for column in columns for row in rows}
