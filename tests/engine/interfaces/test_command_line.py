import json
import signal
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import ostec
from ostec.cli import main
from ostec.io.directory import read_result


@pytest.fixture
def command(stand_in, monkeypatch, tmp_path, capsys):
    """Runs the command in this process. Returns its status and its lines on stderr."""
    monkeypatch.setattr("ostec.pipeline.engine.Engine", lambda: stand_in)
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return status, capsys.readouterr().err.splitlines()

    return run


@pytest.fixture
def api(stand_in, monkeypatch):
    monkeypatch.setattr("ostec.pipeline.shared._create_engine", lambda: stand_in)
    return ostec


def test_importing_and_asking_for_help_load_no_engine():
    script = "import sys, ostec, ostec.settings, ostec.cli; ostec.Settings(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "numba", "numpy"} & set(loaded)
    text = subprocess.check_output([sys.executable, "-m", "ostec", "complete", "--help"], text=True)
    assert all(f"--{setting.name.replace('_', '-')}" in text for setting in fields(ostec.Settings))


def test_flags_reach_the_result(command, photo, tmp_path):
    assert command("complete", photo("ada.png"), "-o", "out", "--seed", 4, "--frontalize", "--delight", 0.5) == (0, [])
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["ada"]
    stored = read_result(tmp_path / "out/ada")
    assert ostec.Settings(**stored.summary["settings"]) == ostec.Settings(seed=4, frontalize=True, delight=0.5)
    assert "frontal" in stored.pictures


def test_each_bad_photo_gets_one_line_and_the_rest_go_on(command, photo, tmp_path):
    (tmp_path / "two\nlines.jpg").write_text("no")
    Image.new("RGB", (64, 64)).save(tmp_path / "wall.png")
    status, lines = command("fit", "missing.jpg", "two\nlines.jpg", "wall.png", photo("ada.png"), "-o", "out")
    assert (status, len(lines)) == (1, 3)
    assert lines[0] == "There is no file 'missing.jpg'. Check the path."
    assert lines[2] == "wall.png: No face was found. Use a portrait."
    assert not read_result(tmp_path / "out/ada").summary["textured"]


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["complete", "a.png"],
        ["complete", "a.png", "-o", "out", "--quality", "superb"],
        ["complete", "a.png", "-o", "out", "--size", "100000"],
        ["complete", "a.png", "b.png", "-o", "out", "--mask", "m.png"],
        ["complete", *(f"{number}.png" for number in range(17)), "-o", "out", "--one-person"],
    ],
)
def test_wrong_usage_is_status_2_and_writes_nothing(command, arguments, tmp_path):
    assert command(*arguments)[0] == 2
    assert not list(tmp_path.iterdir())


def test_an_unusable_output_or_an_empty_folder_is_refused_before_any_work(command, photo, stand_in, tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments in (photo("ada.png"), "-o", "ada.png"), ("empty", "-o", "out"):
        status, lines = command("complete", *arguments)
        assert (status, len(lines)) == (1, 1)
    assert not stand_in.fitted


def test_one_person_with_a_folder_of_masks(command, photo, stand_in, tmp_path):
    (tmp_path / "masks").mkdir()
    Image.fromarray(np.array([[0, 128, 255]] * 3, np.uint8)).save(tmp_path / "masks/side.png")
    photos = photo("front.jpg", 1), photo("side.jpg", 2)
    assert command("fit", *photos, "--one-person", "--mask", "masks", "-o", "out") == (0, [])
    ((front, side),) = stand_in.fitted
    assert (front.mask, side.mask.tolist()) == (None, [[0, 128, 255]] * 3)
    assert [each["name"] for each in read_result(tmp_path / "out/front").summary["photos"]] == ["front.jpg", "side.jpg"]


def test_masks_match_in_any_letter_case_and_an_unused_one_is_reported(command, photo, stand_in, tmp_path):
    for name in "in/IMG_1.JPG", "in/other.png", "masks/img_1.png", "masks/othre.png":
        photo(name)
    warning = "The mask 'othre.png' matches no photo. Give it its photo's stem."
    assert command("fit", "in", "--mask", "masks", "-o", "out") == (0, [f"warning: {warning}"])
    assert [portrait.mask is not None for (portrait,) in stand_in.fitted] == [True, False]
    assert json.loads((tmp_path / "out/report.json").read_bytes())["warnings"] == [warning]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("stop", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_stopped_batch_resumes(stop, status, command, launch, stand_in_script, wait_for, photo, tmp_path):
    arguments = ["complete", *(photo(f"{name}.png") for name in "abc"), "-o", tmp_path / "out"]
    (tmp_path / "b.png.hang").touch()
    # A test run in the background would otherwise pass on that it ignores Ctrl+C.
    process = launch(stand_in_script, *arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for((tmp_path / "b.png.pid").exists)
    process.send_signal(getattr(signal, stop))
    assert process.wait() == status
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a"]
    assert command(*arguments) == (0, [])
    report = json.loads((tmp_path / "out/report.json").read_bytes())
    assert [row["status"] for row in report["photos"]] == ["skipped", "done", "done"]


def test_the_api_takes_paths_bytes_and_arrays_alike(api, photo):
    path = photo("ada.png")
    expected = api.complete(path, api.Settings(seed=3)).textures["face_color"]
    for picture in str(path), path.read_bytes(), np.asarray(Image.open(path)), [api.Source(path)]:
        assert_array_equal(api.complete(picture, {"seed": 3}).textures["face_color"], expected)


def test_the_api_passes_on_photos_masks_pins_and_progress(api, photo, stand_in, small, tmp_path):
    stages = []
    first = api.Source(photo("ada.png"), mask=np.zeros((2, 3), np.uint8), pins={30: (5, 6)})
    result = api.fit([first, small], progress=lambda stage, done, total: stages.append(stage))
    ((guided, plain),) = stand_in.fitted
    assert (guided.pins, guided.mask.shape, plain.mask, stages) == ({30: (5, 6)}, (2, 3), None, ["fit"])
    assert api.read_result(result.save(tmp_path / "out")).summary["photos"][0]["pins"] == {"30": [5, 6]}
    for pins in {68: (1, 2)}, {1: (1, float("nan"))}, {1: 2}, [(1, 2)]:
        with pytest.raises(api.OstecError, match="pins"):
            api.fit(api.Source(small, pins=pins))


def test_the_command_skips_what_the_api_saved(api, command, photo, stand_in):
    api.complete(photo("ada.png")).save("out")
    assert command("complete", "ada.png", "-o", "out") == (0, [])
    assert len(stand_in.fitted) == 1


def test_the_self_check_runs_a_job_with_the_default_settings(command, monkeypatch):
    def stop_job(job, engine):
        raise ostec.OstecError("stopped", repr(job.settings), "")

    monkeypatch.setattr("ostec.pipeline.jobs.Job.run", stop_job)
    assert command("doctor") == (1, [f"{ostec.Settings()!r} "])


def test_the_self_check_names_a_missing_cpp_runtime(tmp_path):
    (tmp_path / "torch.py").write_text("error = OSError('Error loading c10.dll'); error.winerror = 126; raise error")
    run = subprocess.run([sys.executable, "-m", "ostec", "doctor"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 1
    assert "Visual C++ Redistributable" in run.stderr
