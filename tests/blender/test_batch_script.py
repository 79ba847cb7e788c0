"""The shipped `blender -b` script."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import bpy
import pytest

from tests.blender import helpers as h


def test_a_batch_survives_a_bad_photo_resumes_and_keeps_edits(addon, result, tmp_path, monkeypatch):
    script, photos, out = addon("scripts.batch"), tmp_path / "my 照片", tmp_path / "out"
    photos.mkdir()
    shutil.copy(h.PHOTO, photos / "a b.jpg")
    (photos / "broken.jpg").write_text("not a photo")
    arguments = [str(photos), "-o", str(out), "--quality", "draft", "--size", "256", "--blend", "--export", "glb"]
    arguments += ["--hair", "none", "--stills", "--turntable", "2", "--render-size", "32", "--samples", "1"]
    source_modes, replace = set(), os.replace

    def record_mode(source: Path, target: Path) -> None:
        source_modes.add(Path(source).parent.stat().st_mode)
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", record_mode)
        assert script.main(arguments) == 1
    assert source_modes == {photos.stat().st_mode}  # on Windows, mode 0o700 would give the files an owner-only ACL
    report, folder = json.loads((out / "results" / "report.json").read_text()), out / "scenes" / "a b"
    assert (report["done"], report["failed"]) == (1, 1)
    renders = [f"yaw_{yaw:03}.png" for yaw in (0, 40, 90, 180)] + ["turntable_0001.png", "turntable_0002.png"]
    assert {file.name for file in folder.iterdir()} == {"head.blend", "head.glb", "made.json", *renders}
    assert str(tmp_path).encode() not in (folder / "yaw_000.png").read_bytes()
    bpy.ops.wm.open_mainfile(filepath=str(folder / "head.blend"))
    assert h.base_colour(bpy.data.objects["a b"]).size[0] == 256
    assert bpy.data.objects["a b"].ostec.shots[0].photo.filepath == str(photos / "a b.jpg")
    assert not bpy.data.hair_curves and not (out / "results" / "a b" / "hair.npz").exists()
    assert b"ostec-" not in (folder / "head.blend").read_bytes()

    def written():
        return {file.name: file.stat().st_mtime_ns for file in folder.iterdir()}

    (photos / "broken.jpg").unlink()
    (folder / "head.glb").unlink()
    (folder / "head.blend").write_text("the artist's own")
    before = written()
    assert script.main(arguments) == 0
    assert {name for name, time in written().items() if time != before.get(name)} == {"head.glb", "made.json"}
    assert script.main([*arguments[:8], "--hair", "none", "--crop"]) == 0
    assert [file.read_text() for file in folder.glob("head.kept-*.blend")] == ["the artist's own"]


def test_a_preset_is_passed_to_each_export_that_can_hold_it(addon, tmp_path, monkeypatch, capsys):
    script, calls = addon("scripts.batch"), []
    options, settings = script.parse(["a.jpg", "-o", "out", "--preset", "game", "--export", "fbx"])
    with monkeypatch.context() as patch:
        patch.setattr(bpy, "ops", SimpleNamespace(ostec=SimpleNamespace(export=lambda **given: calls.append(given))))
        script.outputs(options)["fbx game"](tmp_path)
    assert settings == {"preset": "game"} and calls == [{"filepath": str(tmp_path / "head.fbx"), "preset": "GAME"}]
    with pytest.raises(SystemExit):
        script.parse(["a.jpg", "-o", "out", "--preset", "web", "--export", "fbx"])
    assert "--export must be glb" in capsys.readouterr().err


def test_shards_share_out_every_photo_once(addon, tmp_path):
    names = [f"{number}.jpg" for number in range(8)]
    for name in names:
        (tmp_path / name).write_text("not a photo")
    shares = []
    for index in (1, 2):
        addon("scripts.batch").main([str(tmp_path), "-o", str(tmp_path / "out"), "--shard", f"{index}/2"])
        report = json.loads((tmp_path / "out" / f"shard-{index}-of-2" / "results" / "report.json").read_text())
        shares.append([photo["photo"] for photo in report["photos"]])
    assert all(shares) and sorted(shares[0] + shares[1]) == names
    addon("scripts.batch").main([str(tmp_path), "-o", str(tmp_path / "out"), "--shard", "1/1000"])
    assert not json.loads((tmp_path / "out" / "shard-1-of-1000" / "results" / "report.json").read_text())["photos"]


@pytest.mark.parametrize(("arguments", "status"), [(["--size", "9"], 2), ([], 1)])
def test_it_runs_as_a_program_and_enables_the_addon(addon, tmp_path, arguments, status):
    script = Path(addon("scripts.batch").__file__)
    start = (
        f"import bpy, runpy; bpy.ops.wm.read_factory_settings(); runpy.run_path({str(script)!r}, run_name='__main__')"
    )
    command = [sys.executable, "-c", start, "--", tmp_path, "-o", tmp_path / "out", *arguments]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == status and "Traceback" not in run.stderr
    assert ("--size must be from" if arguments else "no photos") in run.stderr
