"""The built zip is installed into an empty profile, and drives the real engine."""

import importlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROFILE = os.environ["BLENDER_USER_RESOURCES"] = tempfile.mkdtemp(prefix="ostec-profile-")  # before bpy is imported
os.environ.setdefault("OSTEC_PYTHON", str(ROOT / ".venv" / "engine" / "bin" / "python"))

import bpy  # noqa: E402
from bpy.types import Object  # noqa: E402

import build  # noqa: E402
from tests.blender.helpers import PACKAGE, PHOTO, QUICK, QUICK_WITH_HAIR  # noqa: E402
from tests.blender.recording import RecordingEngine, write_other_fit  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def installed(tmp_path_factory):
    archive = build.package(tmp_path_factory.mktemp("dist"))
    bpy.ops.extensions.package_install_files(filepath=str(archive), repo="user_default", enable_on_install=True)
    bpy.ops.wm.save_userpref()
    yield
    bpy.ops.preferences.addon_disable(module=PACKAGE)
    shutil.rmtree(PROFILE)


@pytest.fixture(autouse=True)
def empty_scene(installed):
    """Its panel has the QUICK quality, so that a test pays for another only if it names one."""
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.context.scene.ostec.settings.quality = QUICK["quality"]


@pytest.fixture
def addon():
    """Imports a module of the installed add-on."""
    return lambda name: importlib.import_module(f"{PACKAGE}.{name}")


def make_result(output_directory: Path, settings: dict[str, object]) -> Path:
    bpy.ops.ostec.batch(files=[{"name": str(PHOTO)}], output=str(output_directory), **settings)
    return output_directory / PHOTO.stem


@pytest.fixture(scope="session")
def result(installed: None, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The example's result directory without hair, as the engine wrote it."""
    return make_result(tmp_path_factory.mktemp("results"), QUICK)


@pytest.fixture(scope="session")
def result_with_hair(installed: None, tmp_path_factory: pytest.TempPathFactory) -> Path:
    return make_result(tmp_path_factory.mktemp("results"), QUICK_WITH_HAIR)


def load_head(result: Path, is_posed: bool = True) -> Object:
    """The head of `result`, with its photo. It is imported once, because opening a saved copy is faster."""
    path = result.with_suffix(".blend" if is_posed else ".rest.blend")
    if not path.exists():
        bpy.ops.ostec.import_result(directory=str(result), photo_directories=[{"name": str(PHOTO.parent)}])
        if not is_posed:
            bpy.ops.ostec.show(expression=False, neck=False)
        bpy.ops.wm.save_as_mainfile(filepath=str(path), compress=False, relative_remap=False)
    bpy.ops.wm.open_mainfile(filepath=str(path))
    bpy.context.scene.ostec.settings.quality = QUICK["quality"]
    return bpy.context.object


@pytest.fixture
def head(result: Path) -> Object:
    return load_head(result)


@pytest.fixture
def head_with_hair(result_with_hair: Path) -> Object:
    return load_head(result_with_hair)


@pytest.fixture
def rest_head_with_hair(result_with_hair: Path) -> Object:
    return load_head(result_with_hair, is_posed=False)


@pytest.fixture
def fake_engine(tmp_path, monkeypatch):
    """Puts fake_worker.py, behaving in the named way, in the engine's place."""
    if sys.platform == "win32":
        pytest.skip("the stand-in interpreter is a shell script")

    def use(behaviour, result=""):
        python = tmp_path / f"python-{behaviour}"
        script = Path(__file__).with_name("fake_worker.py")
        python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{script}" {behaviour} "{result}" "$@"\n')
        python.chmod(0o755)
        monkeypatch.setenv("OSTEC_PYTHON", str(python))

    # The real engine is kept aside, and warm, for the tests that follow.
    session = importlib.import_module(f"{PACKAGE}.session")
    monkeypatch.setattr(session, "_worker", None)
    yield use
    session.close()


@pytest.fixture(scope="session")
def other_fit(result: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_other_fit(result, tmp_path_factory.mktemp("other_fit"))


@pytest.fixture
def recording_engine(result: Path, monkeypatch: pytest.MonkeyPatch) -> RecordingEngine:
    """Takes the engine's place until `monkeypatch.undo()`."""
    engine = RecordingEngine(result)
    monkeypatch.setattr(importlib.import_module(f"{PACKAGE}.client").Worker, "submit", engine.submit)
    return engine
