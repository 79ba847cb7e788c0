from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from ostec.perception.photo import AnnotatedImage, Photo
from ostec.transfer.similarity import Similarity


@pytest.fixture(scope="session")
def fit_photos(engine, draft):
    def run(*photos, pins=None, **settings):
        sources = [AnnotatedImage(photo, pins or {}) for photo in photos]
        return engine.make_head(sources, replace(draft, **settings), textured=False).fit

    return run


@pytest.fixture(scope="session")
def fit_pixels(fit_photos):
    def run(pixels, pins=None, focal=None, **settings):
        return fit_photos(Photo(np.ascontiguousarray(pixels), focal=focal), pins=pins, **settings)

    return run


@pytest.fixture(scope="session")
def project_landmarks(model):
    return lambda fit, index=0: fit.shots[index].camera.project(fit.vertices(index)[model.arrays.landmarks_68])[0]


@pytest.fixture(scope="session")
def measure_nme(project_landmarks):
    """The mean distance of a fit's 68 landmarks from the expected ones, divided by the side of those ones' box."""

    def measure(fit, expected):
        distances = np.linalg.norm(project_landmarks(fit) - expected, axis=1)
        return distances.mean() / np.sqrt(np.ptp(expected, axis=0).prod())

    return measure


@pytest.fixture(scope="session")
def measure_shape_distance(model):
    """The mean millimeters between two heads' faces, after a similarity transform of the first."""

    def measure(*heads):
        first, second = (head[model.arrays.regions["face"] > 0.5] for head in heads)
        aligned = Similarity.from_points(first, second).transform_points(first)
        return 1000 * np.linalg.norm(aligned - second, axis=1).mean()

    return measure


@pytest.fixture(scope="session")
def portrait(example):
    """The example at 512 x 512."""
    return np.asarray(Image.open(example).reduce(2))


@pytest.fixture(scope="session")
def portrait_landmarks(example_fit, project_landmarks):
    return project_landmarks(example_fit) / 2
