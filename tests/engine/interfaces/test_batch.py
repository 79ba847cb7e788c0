import errno
import json
import os
import threading

import numpy as np
import pytest
from PIL import Image

from ostec import Cancelled, OstecError, Settings
from ostec.batch import Local, Outcome, find_jobs, run_batch
from ostec.batch.report import write_report
from ostec.failures import explain
from ostec.io import directory as folder_module
from ostec.io.directory import publish, read_result


@pytest.fixture
def batch(stand_in, tmp_path):
    def run(*paths, out="out", mask=None, **settings):
        jobs = find_jobs(paths, Settings(**settings), mask=mask)
        return run_batch(jobs, tmp_path / out, Local(stand_in))

    return run


def statuses(report):
    return [outcome.status for outcome in report.outcomes]


def test_overlapped_jobs_keep_their_own_failures_and_a_cancel_loses_no_head(stand_in, photo, tmp_path, monkeypatch):
    def encode(result):
        name = result.fit.shots[0].source.photo.name
        threads.add(threading.current_thread())
        if name == "c.png":
            raise MemoryError
        assert name != "d.png" or last_job_started.wait(60)  # so it is still being encoded when the batch is cancelled
        return {"result.json": json.dumps(result.summary() | {"files": {}}).encode()}

    def fit(sources, progress):
        if sources[0].photo.name == "e.png":
            last_job_started.set()
            raise Cancelled
        return original_fit(sources, progress)

    threads, last_job_started, original_fit, outcomes = set(), threading.Event(), stand_in.fit, []
    monkeypatch.setattr("ostec.batch.run.uses_accelerator", lambda device: True)
    monkeypatch.setattr("ostec.io.result.Result.files", encode)
    monkeypatch.setattr(stand_in, "fit", fit)
    paths = [photo(f"{name}.png", red) for red, name in enumerate("abcde")]
    paths[1].write_bytes(paths[1].read_bytes()[:900])
    with pytest.raises(Cancelled):
        run_batch(find_jobs(paths, Settings()), tmp_path / "out", Local(stand_in), outcomes.append)
    assert [one.error and one.error.code for one in outcomes] == [None, "damaged_photo", "out_of_memory", None]
    assert set(os.listdir(tmp_path / "out")) == {"a", "d"} and threading.main_thread() not in threads


def test_a_folder_with_all_sorts_in_it(batch, photo, tmp_path):
    for name, red in {"a.JPG": 10, "a.png": 200, "张 [1] 'x'.download": 90, "._a.jpg": 0, "deeper/b.jpg": 0}.items():
        photo(f"in/{name}", red)
    (tmp_path / "in/notes.txt").write_text("not a photo")
    (tmp_path / "in/cut.jpg").write_bytes((tmp_path / "in/a.png").read_bytes()[:900])
    Image.new("RGB", (64, 64)).save(tmp_path / "in/wall.jpg")
    report = json.loads(batch(tmp_path / "in", tmp_path / "in/a.png").path.read_bytes())
    assert [(row["photo"], row["folder"] or row["error"]["code"]) for row in report["photos"]] == [
        ("a.JPG", "a"),
        ("a.png", "a-2"),
        ("cut.jpg", "damaged_photo"),
        ("wall.jpg", "no_face"),
        ("张 [1] 'x'.download", "张 [1] 'x'"),
    ]
    assert (report["done"], report["failed"], report["by_doubt"]) == (3, 2, [2, 5, 1])
    assert set(os.listdir(tmp_path / "out")) == {"a", "a-2", "张 [1] 'x'", "report.json", "contact_sheet.jpg"}
    sheet = np.asarray(Image.open(tmp_path / "out/contact_sheet.jpg"))
    assert [sheet[80:90, left + 60 : left + 70, 0].mean() for left in (4, 396, 788)] == pytest.approx(
        [200, 90, 10], abs=8
    )


def test_every_image_file_in_a_directory_is_read_or_reported(batch, photo, small, tmp_path):
    photo("in/a.png")
    for name in "b.tga", "c.jp2":
        Image.fromarray(small).save(tmp_path / "in" / name)
    for name, header in {"d.JXL": b"\xff\x0a", "e.hdr": b"#?RADIANCE\n", "f.psd": b"8BPS", "g.pdf": b"%PDF"}.items():
        (tmp_path / "in" / name).write_bytes(header + bytes(64))
    assert [outcome.error.cause if outcome.error else outcome.photo for outcome in batch(tmp_path / "in").outcomes] == [
        "a.png",
        "b.tga",
        "c.jp2",
        "'d.JXL' is in a format that cannot be read: JPEG XL.",
        "'e.hdr' is in a format that cannot be read: Radiance HDR.",
        "'f.psd' is not an image that can be read.",
    ]


def test_a_rerun_redoes_only_what_has_changed(batch, photo, stand_in, tmp_path):
    path, color = photo("ada.png"), tmp_path / "out/ada/face_color.png"
    assert statuses(batch(path)) == ["done"]
    assert statuses(batch(path)) == statuses(batch(path, device="cpu", delight=1)) == ["skipped"]
    Image.new("RGB", (8, 8)).save(color)  # painted over, which is no reason to start again
    assert statuses(batch(path)) == ["skipped"]
    color.write_bytes(color.read_bytes()[:50])
    assert statuses(batch(path)) == ["done"]
    (tmp_path / "out/ada/head.glb").unlink()
    assert statuses(batch(path)) == ["done"]
    stand_in.hashes = {"stand-in": "1" * 64}
    assert statuses(batch(path)) == ["done"]
    assert statuses(batch(path, seed=1)) == ["done"]
    assert statuses(batch(path, seed=1, mask=path)) == ["done"]
    assert statuses(batch(path, seed=1, mask=path)) == ["skipped"]
    assert len(stand_in.fitted) == 6
    assert [folder.name for folder in (tmp_path / "out").glob("*/")] == ["ada"]


def test_another_photo_under_a_reused_name_gets_its_own_directory(batch, photo, tmp_path):
    batch(photo("IMG_0001.jpg", red=10))
    first_summary = read_result(tmp_path / "out/IMG_0001").summary
    assert batch(photo("IMG_0001.jpg", red=200)).outcomes[0].folder.name == "IMG_0001-2"
    assert read_result(tmp_path / "out/IMG_0001").summary == first_summary


@pytest.mark.parametrize("name", ["head.npz", "face_color.png"])
def test_a_zero_filled_file_is_made_again(batch, photo, tmp_path, name):
    batch(photo("ada.png"))
    path = tmp_path / "out/ada" / name
    expected = path.read_bytes()
    path.write_bytes(bytes(len(expected)))
    with pytest.raises(OstecError, match="not a whole result"):
        read_result(path.parent)
    assert statuses(batch(photo("ada.png"))) == ["done"]
    assert path.read_bytes() == expected


def test_a_name_that_another_process_takes_during_the_job_costs_no_head(files, photo, stand_in, tmp_path):
    runner = Local(stand_in, lambda stage, done, total: publish(files, tmp_path / "out/ada"))
    (outcome,) = run_batch(find_jobs([photo("ada.png")], Settings()), tmp_path / "out", runner).outcomes
    assert (outcome.status, outcome.folder) == ("done", tmp_path / "out/ada-2")


def test_namesakes_in_two_folders_are_told_apart(batch, photo):
    report = batch(photo("x/a.png", 1), photo("y/a.png", 2))
    assert [(o.photo, o.folder.name) for o in report.outcomes] == [("x/a.png", "a"), ("y/a.png", "a-2")]


def test_results_may_lie_among_the_photos_and_the_users_own_report(batch, photo, tmp_path):
    photo("in/ada.png")
    (tmp_path / "in/report.json").write_text("mine")
    batch(tmp_path / "in", out="in")
    report = batch(tmp_path / "in", out="in")
    assert (statuses(report), report.path.name) == (["skipped"], "report-2.json")
    assert (tmp_path / "in/report.json").read_text() == "mine"


def test_faults_cost_one_photo_each(batch, photo, stand_in):
    stand_in.faults = {"a.png": RuntimeError("CUDA out of memory. Tried to\nallocate"), "b.png": KeyError("x")}
    report = batch(photo("a.png"), photo("b.png"), photo("c.png"))
    assert [o.error and o.error.code for o in report.outcomes] == ["out_of_memory", "unexpected", None]
    assert stand_in.releases == 1


def test_a_full_disk_stops_the_batch_and_keeps_the_earlier_result(batch, photo, stand_in, tmp_path, monkeypatch):
    batch(photo("a.png"))

    def full(path, mode):
        if path.name == "head.glb":
            raise OSError(errno.ENOSPC, "No space left on device")
        return open(path, mode)

    monkeypatch.setattr(folder_module, "open", full, raising=False)
    with pytest.raises(OstecError, match="disk is full"):
        batch(photo("a.png"), photo("b.png"), seed=1)
    assert len(stand_in.fitted) == 2
    assert read_result(tmp_path / "out/a").summary["settings"]["seed"] == 0
    assert sorted(os.listdir(tmp_path / "out")) == ["a", "contact_sheet.jpg", "report.json"]


def test_cancelling_ends_the_whole_batch(batch, photo, stand_in, tmp_path):
    stand_in.faults = {"a.png": Cancelled()}
    with pytest.raises(Cancelled):
        batch(photo("a.png"), photo("b.png"))
    assert os.listdir(tmp_path / "out") == []


def test_the_contact_sheet_is_bounded_and_puts_warnings_first(files, tmp_path):
    publish(files, tmp_path / "ada")
    outcomes = [Outcome("ada.jpg", "done", tmp_path / "ada", doubt=number / 1000) for number in range(500)]
    outcomes.append(Outcome("ada.jpg", "done", tmp_path / "ada", doubt=0.0, warnings=("Blurred.",)))
    assert json.loads(write_report(tmp_path, outcomes, 1.0).read_bytes())["by_doubt"][:2] == [501, 500]
    assert max(Image.open(tmp_path / "contact_sheet.jpg").size) < 4600


def test_running_out_of_memory_is_recognised_from_each_library():
    import cv2
    import torch

    for allocate in (
        lambda: np.empty(2**60, np.uint8),
        lambda: torch.empty(2**60, dtype=torch.uint8),
        lambda: cv2.resize(np.zeros((1, 1), np.uint8), (2**30, 2**30)),
    ):
        with pytest.raises((MemoryError, RuntimeError, cv2.error)) as caught:
            allocate()
        assert explain(caught.value).cause == "The computer ran out of memory."
