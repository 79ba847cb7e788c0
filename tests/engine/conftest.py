from pathlib import Path

import pytest

from ostec.head.model import load_head_model
from ostec.io.photos import read_photo
from ostec.perception.photo import AnnotatedImage
from ostec.pipeline.engine import Engine
from ostec.settings import Settings

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def shared():
    """The project's evaluation data, which lies beside the checkout and which users do not have."""
    directory = ROOT.parent / "shared"
    if not (directory / "generator").is_dir():
        pytest.skip("the evaluation data is not beside the checkout")
    return directory


@pytest.fixture(scope="session")
def example():
    return ROOT / "examples" / "portrait.jpg"


@pytest.fixture(scope="session")
def london(shared):
    """Views 1 to 5 of a person go from their left profile to their right, and 6 to 10 do so with a smile."""
    return lambda person, view: read_photo(shared / f"photos/london/train/{person:03}_{view:02}.webp").pixels


@pytest.fixture(scope="session")
def engine():
    return Engine()


@pytest.fixture(scope="session")
def draft():
    return Settings(quality="draft", size=512, device="cpu")


@pytest.fixture(scope="session")
def model():
    """The head model, on the CPU."""
    return load_head_model()


@pytest.fixture(scope="session")
def example_fit(engine, draft, example):
    """The `Fit` of the Python API, whose arrays are on the host."""
    return engine.make_head([AnnotatedImage(read_photo(example))], draft, textured=False).fit
