from dataclasses import replace

import numpy as np
import pytest

from ostec.completion.config import QUALITY_CONFIGS
from ostec.io.hair import download_hair
from ostec.io.photos import read_photo
from ostec.io.records import download_completion
from ostec.ops.color import upload_image
from ostec.perception.photo import AnnotatedImage, Photo
from ostec.perception.segmentation import segment_image
from ostec.progress import StageTimer, ignore_progress

from .texels import Texels


@pytest.fixture(scope="session")
def texels(model):
    return Texels(model)


@pytest.fixture(scope="session")
def fit_views(engine, draft):
    """Fits photos of one person, given as arrays."""

    def fit(*photos):
        return engine.fit_head(
            [AnnotatedImage(Photo(one)) for one in photos], replace(draft, method="plain")
        ).pose_views()

    return fit


@pytest.fixture(scope="session")
def pixels(example):
    return read_photo(example).pixels


@pytest.fixture(scope="session")
def view(fit_views, pixels):
    return fit_views(pixels)[0]


@pytest.fixture(scope="session")
def edit_view(engine, draft, view, pixels):
    """Gives the example's head over other pixels, or under a mask."""

    def edit(image=pixels, mask=None):
        source = AnnotatedImage(Photo(np.clip(image, 0, 255).astype(np.uint8)), mask=mask)
        uploaded, networks = upload_image(source.photo.pixels, "cpu"), engine.get_models(draft).segmentation
        return replace(view, image=segment_image(source, uploaded, view.buffer.camera, networks))

    return edit


@pytest.fixture(scope="session")
def complete(engine, draft):
    """Completes a draft, in `cameras` or if None in its own views, with changes to its settings and its config."""

    def run(*views, cameras=(), config=None, progress=ignore_progress, engine=engine, **changes):
        settings, config = (
            replace(draft, **{"hair": "none"} | changes),
            replace(QUALITY_CONFIGS["draft"], **{"generator": True} | (config or {})),
        )
        result, hairstyle = engine.complete_head(views, settings, StageTimer(progress), config, cameras)
        return download_completion(
            result, settings, hairstyle and download_hair(hairstyle, 0 * views[0].buffer.vertices)
        )

    return run


@pytest.fixture(scope="session")
def baseline(complete, view):
    """The example, with the generator's own views."""
    return complete(view, cameras=None)


@pytest.fixture(scope="session")
def control(complete, edit_view):
    """The example as `edit_view` segments it, without the generator."""
    return complete(edit_view())
