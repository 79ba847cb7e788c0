import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ostec import Settings
from ostec.pipeline.jobs import Job, Source

STAND_IN = Path(__file__).with_name("stand_in.py")
Engine = runpy.run_path(str(STAND_IN))["Engine"]


@pytest.fixture
def stand_in():
    return Engine()


@pytest.fixture(scope="session")
def stand_in_script():
    return STAND_IN


@pytest.fixture(scope="session")
def small(example):
    return np.asarray(Image.open(example).reduce(8))


@pytest.fixture(scope="session")
def result(small):
    return Job((Source(small, name="ada.jpg"),), Settings(frontalize=True)).run(Engine())


@pytest.fixture(scope="session")
def files(result):
    return result.files()


@pytest.fixture
def photo(tmp_path, small):
    """Saves a photo under `tmp_path`. Each `red` gives another one."""

    def save(name, red=100, **options):
        path, pixels = tmp_path / name, small.copy()
        pixels[..., 0] = red
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, "PNG", **options)
        return path

    return save


@pytest.fixture
def launch(tmp_path):
    """Starts Python processes, and ends them with the test."""
    processes = []

    def start(*arguments, **options):
        environment = os.environ | {"STAND_IN_HANGS": str(tmp_path)}
        processes.append(subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait
