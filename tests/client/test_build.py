import subprocess
import sys
import zipfile

import pytest

import build


def test_the_zip_stands_alone(tmp_path):
    archive = build.package(tmp_path)
    with zipfile.ZipFile(archive) as opened:
        names = opened.namelist()
        opened.extractall(tmp_path / "any_name")
    assert {"__init__.py", "blender_manifest.toml", "pyproject.toml", "engine/ostec/assets/head/LICENSE"} <= set(names)
    assert not [name for name in names if name.endswith(".pyc")]
    script = "from any_name import client; print(client.Settings().size, client.protocol.__file__)"
    shown = subprocess.check_output([sys.executable, "-S", "-c", script], cwd=tmp_path, text=True)
    assert shown.split() == ["2048", str(tmp_path / "any_name" / "engine" / "ostec" / "protocol.py")]


def test_a_python_that_bpy_lacks_is_explained(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit, match=r"needs Python 3\.99"):
        build.find_python("3.99")
