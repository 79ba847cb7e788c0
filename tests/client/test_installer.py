"""A real environment is made, but the pip that fills it is scripted, so nothing is downloaded."""

import json
import os
import sys
import time
import zipfile
from pathlib import Path, PureWindowsPath

import pytest
from packaging.requirements import Requirement

from ostec_blender.client import Installer, OstecError, State, torch_builds, windows
from ostec_blender.client.shared import PYPROJECT, VERSION
from ostec_blender.client.torch_builds import Gpu, build_for

WINDOWS_ENVIRONMENT = (
    r"C:\Users\{}\AppData\Roaming\Blender Foundation\Blender\4.5\extensions\.user\user_default\ostec\env"
)
TORCH = next(need for need in PYPROJECT["project"]["dependencies"] if need.startswith("torch"))
HEALTHY = f"print('ostec {VERSION} here'); print('Ready.')"


@pytest.fixture
def installer(tmp_path):
    installer = Installer(tmp_path / "脸 user's [folder]")
    yield installer
    installer.close()


@pytest.fixture
def pip(tmp_path, monkeypatch):
    """Call it with how each step is to fail. It returns the calls that pip has had since the last time."""
    with zipfile.ZipFile(tmp_path / "pip-99-py3-none-any.whl", "w") as wheel:
        wheel.write(Path(__file__).with_name("scripted_pip.py"), "pip/__main__.py")
        wheel.writestr("pip-99.dist-info/METADATA", "Metadata-Version: 2.1\nName: pip\nVersion: 99\n")
        wheel.writestr("pip-99.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("pip-99.dist-info/RECORD", "")
    script, log = tmp_path / "script.json", tmp_path / "script.log"
    variables = {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": tmp_path.as_uri(), "SCRIPT": str(script)}
    for name, value in variables.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    monkeypatch.setenv("OSTEC_TORCH_INDEX", "default")

    def direct(doctor=HEALTHY, **faults):
        calls = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        script.write_text(json.dumps({"doctor": doctor, **faults}))
        return {call.split()[0]: call for call in calls}

    return direct


def code_of(job):
    with pytest.raises(OstecError) as raised:
        job.wait()
    return raised.value.code


def test_install_through_cancel_failure_repair_and_upgrade(installer, pip):
    pip(libraries="stall")
    job = installer.install(online=True)
    while (job.stage, job.progress) != ("Downloading libraries", 0.75):
        assert job.poll() is State.RUNNING, job.error
        time.sleep(0.01)
    assert code_of(Installer(installer.home.folder).install(online=True)) == "busy"
    job.cancel()
    assert code_of(job) == "cancelled" and installer.status() == "missing"

    assert list(pip(libraries="ERROR: [WinError 206] The filename or extension is too long")) == ["torch", "libraries"]
    assert code_of(installer.install(online=True)) == "path_too_long"
    assert list(pip(libraries="ERROR: [Errno 28] No space left on device")) == ["libraries"]
    assert code_of(installer.install(online=True)) == "disk_full"
    resumed = pip(doctor="raise SystemExit('No kernel image.')")
    assert list(resumed) == ["libraries"] and "--ignore-installed" in resumed["libraries"]

    job = installer.install(online=True)
    assert code_of(job) == "self_check" and "No kernel image." in job.error.cause and installer.status() == "missing"
    pip()
    assert installer.install(online=True).wait() == {"summary": "Ready."}
    calls = pip()
    assert list(calls) == ["torch", "libraries", "engine"] and all("--only-binary :all:" in c for c in calls.values())
    assert installer.status() == "ready" and not installer.home.downloads.exists()

    # As an older add-on would have left it. The libraries are the same, so no network is needed.
    installer.home.update(ready="old", done={**installer.home.read()["done"], "Installing the engine": "old"})
    assert installer.status() == "stale"
    installer.install(online=False).wait()
    assert list(pip()) == ["engine"] and installer.status() == "ready"

    named = str(installer.python)
    assert installer.status(named) == "missing"
    installer.check(named).wait()
    assert installer.status(named) == "ready"
    next(installer.home.environment.rglob("ostec.py")).write_text("print('ostec 0.0.1 here')")
    assert code_of(installer.check(named)) == "stale_engine" and installer.status(named) == "missing"

    installer.home.update(base=str(installer.home.folder / "a Blender that has gone"))
    assert installer.status() == "missing"


def test_nothing_is_made_without_online_access(installer, pip):
    assert code_of(installer.install(online=False)) == "offline"
    assert not installer.home.environment.exists()


def test_someone_elses_env_folder_is_left_alone(installer, pip):
    installer.home.environment.mkdir(parents=True)
    (installer.home.environment / "work.txt").write_text("mine")
    assert code_of(installer.check(sys.executable + "-absent")) == "no_engine"
    assert code_of(installer.install(online=True)) == "foreign_folder"
    assert (installer.home.environment / "work.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("system", "machine", "gpu", "build"),
    [
        ("linux", "x86_64", None, "cpu"),
        ("darwin", "arm64", None, None),
        ("win32", "AMD64", Gpu((13, 1), (8, 9)), "cu130"),
        ("win32", "AMD64", Gpu((13, 0), (6, 1)), "cu126"),
        ("linux", "x86_64", Gpu((12, 4), (8, 6)), "cu126"),
        ("linux", "x86_64", Gpu((12, 8), (12, 0)), "cu128"),
        ("linux", "x86_64", Gpu((11, 4), (7, 5)), "cpu"),
    ],
)
def test_the_build_follows_both_the_driver_and_the_card(system, machine, gpu, build):
    assert build_for(system, machine, gpu) == build


def test_an_intel_mac_is_told_so():
    with pytest.raises(OstecError, match="Intel"):
        build_for("darwin", "x86_64", None)


def test_the_wheels_fit_max_path_under_a_default_windows_profile(monkeypatch):
    """After a change of PyTorch's version or of the dependencies, run record_wheel_paths.py."""
    longest_paths = json.loads(Path(__file__).with_name("windows_wheel_paths.json").read_bytes())
    monkeypatch.setenv("OSTEC_TORCH_INDEX", "default")
    (requirement,) = torch_builds.make_pip_arguments(TORCH, "win32")
    assert f"torch-{requirement.partition('<=')[2]}" in longest_paths
    assert max(map(len, longest_paths.values())) == windows.MAX_WHEEL_PATH_LENGTH
    environment = PureWindowsPath(WINDOWS_ENVIRONMENT.format("u" * 20))  # the longest name of a local account
    windows.check_path_lengths(environment)
    assert all(len(str(environment / "Lib/site-packages" / path)) < 260 for path in longest_paths.values())


def test_a_longer_windows_profile_is_refused_unless_long_paths_are_enabled(monkeypatch):
    environment = PureWindowsPath(WINDOWS_ENVIRONMENT.format("u" * 26))
    monkeypatch.setattr(windows, "has_long_paths", lambda: True)
    windows.check_path_lengths(environment)
    monkeypatch.setattr(windows, "has_long_paths", lambda: False)
    with pytest.raises(OstecError, match="260 characters"):
        windows.check_path_lengths(environment)


def test_blenders_cpp_runtime_is_used_only_while_windows_has_none(tmp_path, monkeypatch):
    for directory in "Blender/blender.crt", "Windows/System32":
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "Blender/blender.crt/msvcp140.dll").write_bytes(b"runtime")
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path / "Blender/4.5/python"))
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path / "Windows"))
    windows.provide_cpp_runtime(tmp_path / "env")
    assert (tmp_path / "env/Library/bin/msvcp140.dll").read_bytes() == b"runtime"
    (tmp_path / "Windows/System32/msvcp140.dll").touch()
    windows.provide_cpp_runtime(tmp_path / "env")
    assert not list((tmp_path / "env/Library/bin").iterdir())


def test_the_last_release_for_cuda_12_8_satisfies_the_engine(monkeypatch):
    monkeypatch.delenv("OSTEC_TORCH_INDEX", raising=False)
    monkeypatch.setattr(torch_builds, "nvidia_gpu", lambda: Gpu((12, 8), (12, 0)))
    requirement, _, index = torch_builds.make_pip_arguments(TORCH, "linux")
    assert index.endswith("/cu128")
    assert list(Requirement(requirement).specifier.filter(["2.11.0+cu128", "2.12.0"])) == ["2.11.0+cu128"]
