import errno
import hashlib
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ostec import OstecError
from ostec.io import directory as folder_module
from ostec.io.directory import publish
from ostec.io.naming import choose_folders, folded, store_result


def summary(name="ada.jpg", photo="1", source=None, face=0, textured=True, others=()):
    photos = [{"name": name, "sha256": sha256} for sha256 in (photo, *others)]
    return {"photos": photos, "settings": {"face": face}, "source": source, "textured": textured}


def version(content, **about):
    files = {"face_color.png": content, "head.npz": content}
    listed = {name: {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()} for name, data in files.items()}
    whole = summary(**about) | {"program": "ostec", "format": 1, "files": listed}
    return files | {"result.json": json.dumps(whole).encode()}


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def used_result(folder):
    """A result that the user has worked in. Returns what must outlive a replacement."""
    publish(version(b"old"), folder)
    (folder / "renders").mkdir()
    (folder / "renders/1.png").write_bytes(b"render")
    (folder / "face_color.png").write_bytes(b"painted")
    return {"renders/1.png": b"render", "face_color.kept-1.png": b"painted"}


def test_replacing_keeps_what_the_user_added_or_changed(tmp_path):
    theirs = used_result(tmp_path / "ada")
    publish(version(b"new"), tmp_path / "ada")
    assert contents(tmp_path / "ada") == version(b"new") | theirs
    assert os.listdir(tmp_path) == ["ada"]


def test_a_kill_at_any_step_leaves_the_old_result_or_the_new(tmp_path, monkeypatch):
    """A copy of the disk, taken before each change to it, is what a kill at that moment would leave."""
    out, numbers = tmp_path / "out", count()
    theirs = used_result(out / "ada")
    before = contents(out / "ada")

    def watched(function):
        def call(*arguments, **options):
            shutil.copytree(out, tmp_path / f"killed-{next(numbers)}")
            return function(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(folder_module, "open", watched(open), raising=False)
        for name in "rename", "unlink", "rmdir":
            patch.setattr(os, name, watched(getattr(os, name)))
        publish(version(b"new"), out / "ada")
    assert next(numbers) >= 9
    for disk in tmp_path.glob("killed-*"):
        assert choose_folders(disk, [summary()]) == [disk / "ada"]
        after = contents(disk / "ada")
        assert after == before or after.items() >= (version(b"new") | theirs).items()
        publish(version(b"new"), disk / "ada")
        assert os.listdir(disk) == ["ada"]
        assert contents(disk / "ada").items() >= theirs.items()


def test_a_failed_swap_puts_the_old_result_back(tmp_path, monkeypatch):
    publish(version(b"old"), tmp_path / "ada")
    rename = Path.rename

    def refuse_the_new(path, target):
        if path.name not in ("ada", "old"):
            raise OSError(errno.EIO, "Input/output error")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", refuse_the_new)
    with pytest.raises(OSError, match="Input/output"):
        publish(version(b"new"), tmp_path / "ada")
    assert contents(tmp_path) == {f"ada/{name}": data for name, data in version(b"old").items()}


def refuse_renames(monkeypatch, is_open, refusal_count):
    """Fail renames as Windows does while a file under the source is open."""
    rename, attempts = Path.rename, count()

    def rename_unless_open(path, target):
        if is_open(path) and next(attempts) < refusal_count:
            raise PermissionError(errno.EACCES, "Access is denied", str(path))
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_unless_open)


def test_renames_are_retried_while_a_scanner_has_a_file_open(tmp_path, monkeypatch):
    user_files = used_result(tmp_path / "ada")
    refuse_renames(monkeypatch, lambda path: True, 3)
    publish(version(b"new"), tmp_path / "ada")
    assert contents(tmp_path / "ada") == version(b"new") | user_files


def test_a_result_is_delivered_when_its_staging_directory_stays_open(tmp_path, monkeypatch):
    user_files = used_result(tmp_path / "ada")
    monkeypatch.setattr(folder_module, "RENAME_TIMEOUT_SECONDS", 0, raising=False)
    refuse_renames(monkeypatch, lambda path: path.parent.name == ".ada.ostec" and path.name != "old", float("inf"))
    publish(version(b"new"), tmp_path / "ada")
    assert contents(tmp_path / "ada") == version(b"new") | user_files


def test_a_result_gets_another_name_when_the_old_one_stays_open(tmp_path, monkeypatch):
    publish(version(b"old"), tmp_path / "ada")
    monkeypatch.setattr(folder_module, "RENAME_TIMEOUT_SECONDS", 0)
    refuse_renames(monkeypatch, lambda path: path.name == "ada", float("inf"))
    assert store_result(version(b"new"), tmp_path / "ada") == tmp_path / "ada-2"
    assert (contents(tmp_path / "ada"), contents(tmp_path / "ada-2")) == (version(b"old"), version(b"new"))


def test_a_second_publisher_waits_for_the_first(tmp_path, monkeypatch):
    user_files = used_result(tmp_path / "ada")
    is_paused, may_resume = threading.Event(), threading.Event()

    def open_after_pause(path, mode):
        if path.name == "head.npz" and not is_paused.is_set():
            is_paused.set()
            may_resume.wait()
        return open(path, mode)

    monkeypatch.setattr(folder_module, "open", open_after_pause, raising=False)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(publish, version(b"first"), tmp_path / "ada")
        assert is_paused.wait(300)
        second = pool.submit(publish, version(b"second"), tmp_path / "ada")
        wait([second], timeout=0.3)  # without a lock, it runs to its end here
        may_resume.set()
    assert (first.exception(), second.exception()) == (None, None)
    assert contents(tmp_path / "ada") == version(b"second") | user_files
    assert os.listdir(tmp_path) == ["ada"]


def test_only_the_same_photos_replace_a_head_made_from_three(tmp_path):
    publish(version(b"old", others="23"), tmp_path / "ada")
    names = [choose_folders(tmp_path, [summary(others=others)])[0].name for others in ("", "2", "24", "32")]
    assert names == ["ada-2", "ada-2", "ada-2", "ada"]


@pytest.mark.parametrize("other", [{"photo": "2"}, {"others": "2"}, {"face": 1}, {"textured": False}])
def test_another_head_or_a_bare_fit_never_replaces_a_result(tmp_path, other):
    publish(version(b"old"), tmp_path / "ada")
    assert choose_folders(tmp_path, [summary(**other)]) == [tmp_path / "ada-2"]
    with pytest.raises(OstecError, match="already holds"):
        publish(version(b"new", **other), tmp_path / "ada")
    assert contents(tmp_path / "ada") == version(b"old")


@pytest.mark.parametrize(
    "theirs", [{}, {"notes.txt": b"mine"}, {"result.json": b'{"format": 1}'}, {"result.json": b"[]"}]
)
def test_a_folder_that_we_did_not_make_is_left_alone(tmp_path, theirs):
    (tmp_path / "ada").mkdir()
    for name, data in theirs.items():
        (tmp_path / "ada" / name).write_bytes(data)
    assert choose_folders(tmp_path, [summary()]) == [tmp_path / "ada-2"]
    with pytest.raises(OstecError):
        publish(version(b"new"), tmp_path / "ada")
    assert contents(tmp_path / "ada") == theirs


def test_names_outlast_new_and_moved_photos_and_reused_paths(tmp_path):
    first = [{"name": name, "photo": name, "source": name} for name in ("a.jpg", "A.png", "a-2.jpg")]
    folders = choose_folders(tmp_path, [summary(**about) for about in first])
    assert [folder.name for folder in folders] == ["a", "A-3", "a-2"]
    for about, folder in zip(first, folders, strict=True):
        publish(version(b"", **about), folder)
    added, moved, reused = summary("a.bmp", "new", "a.bmp"), first[1] | {"source": "b"}, first[0] | {"photo": "x"}
    again = choose_folders(tmp_path, [added, summary(**moved), summary(**reused)])
    assert [folder.name for folder in again] == ["a-4", "A-3", "a-5"]


PIECES = ["a", "A", "é", "e\u0301", "-2", ".", "/", " ", "report.json", "张" * 60, "\udcff"]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=4).map("".join), max_size=8))
def test_any_names_give_distinct_visible_folders(tmp_path_factory, stems):
    out = tmp_path_factory.getbasetemp() / "unused"
    folders = choose_folders(out, [summary(f"{stem}.jpg") for stem in stems])
    assert len({folded(folder.name) for folder in folders} - {"report.json"}) == len(stems)
    assert all(f.parent == out and f.name[0] != "." and len(f.name.encode()) < 240 for f in folders)
