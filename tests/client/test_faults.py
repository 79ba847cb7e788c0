"""Whatever the worker does, one job ends once, and the next one works."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from ostec_blender.client import OstecError, Settings, State, Worker
from ostec_blender.client.process import child_environment
from ostec_blender.client.session import Session

UNRULY = str(Path(__file__).with_name("unruly_worker.py"))
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and /dev/full")


@pytest.fixture
def session():
    session = Session(sys.executable, [UNRULY], patience=60)
    yield session
    session.close()


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def reach(job, stage):
    until(lambda: job.poll() and job.stage.startswith(stage))
    return job


def failure(job):
    with pytest.raises(OstecError) as raised:
        job.wait()
    assert raised.value is job.error and raised.value.remedy
    return raised.value


def gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_jobs_share_one_process_and_no_thread(session, tmp_path, monkeypatch):
    threads, odd = threading.active_count(), tmp_path / "脸 \"a\" [b] 'c'\n"
    assert session.submit("echo", path=odd, long="x" * 300_000).wait()["arguments"]["path"] == str(odd)
    pid = session.pid
    monkeypatch.chdir(tmp_path)
    assert session.submit("echo").wait()["directory"] == str(tmp_path)
    assert (session.pid, threading.active_count()) == (pid, threads)


def test_a_cancelled_job_keeps_the_worker_and_spares_the_next(session):
    job, pid = reach(session.submit("work"), "work"), session.pid
    assert job.progress == 0.25
    with pytest.raises(OstecError, match="busy"):
        session.submit("echo")
    job.cancel()
    assert failure(job).code == "cancelled"
    following = session.submit("echo")
    job.cancel()
    following.wait()
    assert (job.poll(), following.state, session.pid) == (State.CANCELLED, State.DONE, pid)


def test_a_cancel_that_crosses_the_result_wins(session):
    session.submit("echo").wait()
    job = session.submit("echo")
    time.sleep(0.3)
    job.cancel()
    assert failure(job).code == "cancelled" and job.result == {}


@linux_only
def test_cancel_kills_a_deaf_worker_and_its_children(session):
    job = reach(session.submit("hang"), "child")
    pids = session.pid, int(job.stage.split()[1])
    job.cancel()
    time.sleep(1.6)
    assert job.poll() is State.CANCELLED
    until(lambda: all(map(gone, pids)))
    assert session.submit("echo").wait()


def test_a_silent_worker_fails_one_job(session):
    session.submit("echo").wait()
    session.patience = 0.3
    assert failure(session.submit("hang")).code == "engine_hung"
    session.patience = 60
    assert session.submit("echo").wait()


@pytest.mark.parametrize(
    ("kind", "junk", "code"),
    [
        ("crash", "", "engine_died"),
        ("refuse", "", "no_face"),
        pytest.param("fill", "", "disk_full", marks=linux_only),
        ("garble", "\xff\x00 not JSON", "engine_garbled"),
        ("garble", "[1, 2]", "engine_garbled"),
        ("garble", '{"job": 1, "event": "progress", "stage": "x", "done": "a", "total": null}', "engine_garbled"),
    ],
)
def test_a_fault_fails_one_job(session, kind, junk, code):
    job = session.submit(kind, junk=junk)
    assert failure(job).code == code
    assert session.submit("echo").wait() and job.poll() is State.FAILED


def test_printing_harms_nothing(session):
    assert session.submit("print").wait()


@linux_only
def test_a_killed_worker_is_replaced(session):
    job = reach(session.submit("work"), "work")
    os.kill(session.pid, signal.SIGKILL)
    assert "memory" in failure(job).cause
    session.submit("echo").wait()
    os.kill(session.pid, signal.SIGKILL)  # while idle, which costs no job at all
    until(lambda: session.pid is None)
    assert session.submit("echo").wait()


def test_an_idle_worker_rests_once(session):
    first = session.submit("echo").wait()["rests"]
    assert session.submit("echo").wait()["rests"] == first
    time.sleep(3)
    assert session.submit("echo").wait()["rests"] == first + 1


def test_closing_cancels_and_cleans_up(session):
    job, folder = reach(session.submit("hang"), "child"), session.scratch()
    session.close()
    assert (job.state, session.pid, folder.exists()) == (State.CANCELLED, None, False)


@linux_only
@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "sys.exit()"])
def test_no_orphan_outlives_the_host_mid_job(ending, tmp_path):
    host = f"""
import os, sys, time
from ostec_blender.client.session import Session
session = Session(sys.executable, [{UNRULY!r}], 60)
job = session.submit("hang")
while job.poll() and not job.stage.startswith("child"):
    time.sleep(0.01)
print(session.pid, job.stage.split()[1], flush=True)
{ending}
"""
    variables = {**os.environ, "TMPDIR": str(tmp_path)}
    ran = subprocess.run([sys.executable, "-c", host], cwd=Path(UNRULY).parents[2], env=variables, capture_output=True)
    worker, child = map(int, ran.stdout.split())
    until(lambda: gone(worker) and gone(child), 10)


def test_another_version_is_refused(session, monkeypatch):
    monkeypatch.setenv("PRETEND_VERSION", "0.0.1")
    assert failure(session.submit("echo")).code == "stale_engine"


def test_a_wrong_interpreter_is_named(tmp_path):
    assert str(tmp_path) in failure(Worker(tmp_path / "python").fit([], Settings(), tmp_path)).cause
    without_engine = Session(sys.executable, ["-m", "not_ostec"], 60)
    assert "No module named not_ostec" in failure(without_engine.submit("echo")).cause


def test_blenders_python_and_libraries_do_not_leak(session, monkeypatch):
    monkeypatch.setenv("PYTHONHOME", "/nowhere")
    monkeypatch.setattr(sys, "prefix", "/apps/blender/4.5/python")
    monkeypatch.setenv("LD_LIBRARY_PATH", os.pathsep.join(["/apps/blender/lib", "/drivers"]))
    assert child_environment()["LD_LIBRARY_PATH"] == "/drivers"
    assert session.submit("echo").wait()
