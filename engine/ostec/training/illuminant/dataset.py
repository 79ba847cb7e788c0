"""Region samples of photos whose exposure and white balance count as right."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from ...errors import OstecError
from ...io.photos import decode_photo, read_photo
from ...networks.weights import replace_file
from ...perception.photo import AnnotatedImage, Photo
from ...pipeline.engine import Engine
from ...settings import Settings
from ...texture.samples import sample_regions

HELD_OUT = ("female_02", "male_07", "male_12")  # synthetic portraits whose edits are benchmark cases
LONDON_VIEWS = ("01", "03", "04", "07", "08")  # a profile, and a front and a three-quarter view at rest and smiling
GENERATED_STRIDE = 2


def read_training_photos(data: Path) -> Iterator[Photo]:
    """Yield London training people, the synthetic portraits, and synthetic faces of the generator's training set."""
    yield from (
        read_photo(path) for path in sorted(data.glob("photos/london/train/*")) if path.stem.endswith(LONDON_VIEWS)
    )
    yield from (read_photo(path) for path in sorted(data.glob("photos/synthetic/*.jpg")) if path.stem not in HELD_OUT)
    faces = np.load(data / "generator/training_set.npz")
    for jpeg in np.split(faces["jpeg"].ravel(), faces["ends"][:-1])[int(faces["real"]) :: GENERATED_STRIDE]:
        yield decode_photo(jpeg.tobytes())


def load_samples(photos: Iterable[Photo], cache_file: Path, settings: Settings) -> tuple[Tensor, Tensor]:
    """Return (P, 3, regions, N) colors and (P, regions, N) weights, from `cache_file` once that is written."""
    if not cache_file.exists():
        engine, samples = Engine(), []
        for photo in photos:
            try:
                fit = engine.fit_head([AnnotatedImage(photo)], settings)
            except OstecError:
                continue  # no face
            samples.append(sample_regions(fit.rig.model, fit.pose_views()[0]))
        cache_file.parent.mkdir(parents=True, exist_ok=True)
        tensors = {
            name: torch.cat([getattr(one, name) for one in samples]).half().cpu() for name in ("colors", "weights")
        }
        replace_file(cache_file, save(tensors))
    stored = load_file(cache_file)
    return stored["colors"].float(), stored["weights"].float()
