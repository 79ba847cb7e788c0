"""Download the Windows wheels that Install takes, and write each one's longest path for test_installer.py.

Usage, in the checkout: python -m tests.client.record_wheel_paths
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import distributions
from pathlib import Path

from ostec_blender.client.shared import PYPROJECT
from ostec_blender.client.torch_builds import get_newest_version

TARGET = ("--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:")


def download_wheels(directory: Path) -> None:
    download = [sys.executable, "-m", "pip", "download", "--quiet", *TARGET, "--dest", str(directory)]
    # pip evaluates markers for this system, which would add CUDA's Linux wheels to PyTorch's dependencies.
    subprocess.check_call([*download, "--no-deps", f"torch=={get_newest_version('win32', None)}"])
    (torch,) = distributions(path=[str(wheel) for wheel in directory.iterdir()])
    requirements = ["pip", *PYPROJECT["project"]["dependencies"], *PYPROJECT["build-system"]["requires"]]
    requirements += [requirement for requirement in torch.requires or () if ";" not in requirement]
    subprocess.check_call([*download, *(name for name in requirements if not name.startswith("torch"))])


def main() -> None:
    longest_paths = {}
    with tempfile.TemporaryDirectory() as directory:
        download_wheels(Path(directory))
        for wheel in sorted(Path(directory).iterdir()):
            with zipfile.ZipFile(wheel) as archive:
                longest_paths["-".join(wheel.name.split("-")[:2])] = max(archive.namelist(), key=len)
    Path(__file__).with_name("windows_wheel_paths.json").write_text(json.dumps(longest_paths, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
