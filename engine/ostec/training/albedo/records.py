"""Files of unwrapped photos with their model-made labels. docs/training.md defines the format."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...errors import OstecError
from ...networks.albedo import SIZE
from ...ops.arrays import smoothstep
from ...ops.color import BLACK_LEVEL, download_image, encode_log
from ...ops.statistics import compute_mean
from .geometry import FaceTile

Records = dict[str, Tensor]  # each with one row for a photo
PARAMETERS = ("identity", "expression", "neck", "camera_position", "beard")
# The images store their channels in the order blue, green, red.
MASKS = ("cosine", "valid", "hair", "parsed")  # in the quarters of one image
STUDIO_VIEW_COUNT = 10  # five at rest from left to right, then five smiling
SHADING_RANGE = 4  # of the stored log shading
SHADING_EXPONENT = 0.9  # the labels' shading also flattens real color variation slightly


def write_records(path: Path, records: Iterable[Records]) -> None:
    """Each record holds one photo's PARAMETERS and MASKS, `color` and `log_shading`."""
    blobs, parameters = [], []
    for record in records:
        masks = torch.cat([torch.cat([record[name] for name in row], 3) for row in (MASKS[:2], MASKS[2:])], 2)
        for image, quality in ((record["color"], 85), (record["log_shading"] / SHADING_RANGE + 0.5, 92), (masks, 60)):
            file = BytesIO()
            Image.fromarray(download_image(image.flip(1))).save(file, "WEBP", quality=quality)
            blobs.append(np.frombuffer(file.getvalue(), np.uint8))
        parameters.append([record[name].cpu().numpy() for name in PARAMETERS])
    columns = dict(zip(PARAMETERS, map(np.concatenate, zip(*parameters, strict=True)), strict=True))
    np.savez(
        path, allow_pickle=False, webp=np.concatenate(blobs), ends=np.cumsum([len(blob) for blob in blobs]), **columns
    )


def read_records(path: Path, tile: FaceTile, group_size: int) -> Iterator[Records]:
    """Yield groups of `group_size` photos, each with the `target` albedo that it shows by itself."""
    try:
        with np.load(path) as file:
            blobs, parameters = np.split(file["webp"], file["ends"][:-1]), {name: file[name] for name in PARAMETERS}
    except (KeyError, ValueError, TypeError, BadZipFile) as error:
        remedy = "Make it with `python -m ostec.training.albedo.pack`."
        raise OstecError("bad_records", f"{path} is not a file of albedo training records.", remedy) from error

    def decode(images: list[np.ndarray]) -> Tensor:
        pixels = np.stack([np.asarray(Image.open(BytesIO(blob.tobytes())).convert("RGB")) for blob in images])
        return torch.from_numpy(pixels).to(tile.model.device).permute(0, 3, 1, 2).flip(1).contiguous() / 255

    for start in range(0, len(blobs) // 3, group_size):
        color, shading, masks = (
            decode(blobs[3 * start + offset : 3 * (start + group_size) : 3]) for offset in range(3)
        )
        records = {
            name: torch.from_numpy(rows[start : start + group_size]).to(color) for name, rows in parameters.items()
        }
        records |= dict(
            zip(MASKS, (part for row in masks[:, :1].split(SIZE, 2) for part in row.split(SIZE, 3)), strict=True)
        )
        records["valid"] = smoothstep(0.1, 0.9, records["valid"]) * smoothstep(0.2, 0.45, records["cosine"])
        records |= {"log_color": encode_log(color), "log_shading": (shading - 0.5) * SHADING_RANGE}
        albedo = (color / (SHADING_EXPONENT * records["log_shading"]).exp() + BLACK_LEVEL).log()
        yield records | {"target": albedo - compute_mean(albedo, tile.get_map("tone") * records["valid"])}
