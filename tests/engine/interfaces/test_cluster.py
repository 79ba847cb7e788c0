"""A real scheduler and real worker processes, on loopback only."""

import json
import re
from pathlib import Path

import pytest

from ostec import OstecError, Settings
from ostec.batch import Local, cluster, find_jobs, run_batch
from ostec.io.directory import read_result

distributed = pytest.importorskip("distributed")
LOOPBACK = "127.0.0.1"


@pytest.fixture
def scheduler():
    with distributed.LocalCluster(
        n_workers=0, host=LOOPBACK, protocol="tcp", dashboard_address=f"{LOOPBACK}:0", scheduler_port=0
    ) as empty:
        yield empty


def test_a_worker_killed_midway_loses_nothing(scheduler, launch, stand_in_script, stand_in, wait_for, photo, tmp_path):
    address, elsewhere = scheduler.scheduler_address, tmp_path / "elsewhere"
    elsewhere.mkdir()
    flags = [
        "--host",
        LOOPBACK,
        "--dashboard-address",
        f"{LOOPBACK}:0",
        "--no-dashboard",
        "--no-nanny",
        "--nthreads",
        1,
    ]
    start = ["-m", "dask", "worker", address, *flags, "--preload", stand_in_script]
    workers = {worker.pid: worker for worker in (launch(*start, cwd=elsewhere) for _ in range(2))}
    wait_for(lambda: len(scheduler.scheduler.workers) == 2)
    for number in range(6):
        photo(f"in/{number}.png", red=number)
    (tmp_path / "in/cut.png").write_bytes((tmp_path / "in/0.png").read_bytes()[:900])
    (tmp_path / "3.png.hang").touch()

    # The relative paths mean nothing where the workers run, as on another machine.
    client = launch("-m", "ostec", "complete", "in", "-o", "out", "--seed", 5, "--scheduler", address, cwd=tmp_path)
    wait_for(lambda: (tmp_path / "3.png.pid").exists() or client.poll() is not None)
    workers[int((tmp_path / "3.png.pid").read_text())].kill()
    assert client.wait(300) == 1
    report = json.loads((tmp_path / "out/report.json").read_bytes())
    assert [row["folder"] or row["error"]["code"] for row in report["photos"]] == [*"012345", "damaged_photo"]
    assert not list(elsewhere.iterdir())
    (here,) = run_batch(
        find_jobs([tmp_path / "in/3.png"], Settings(seed=5)), tmp_path / "here", Local(stand_in)
    ).outcomes
    assert read_result(tmp_path / "out/3").summary["files"] == read_result(here.folder).summary["files"]


def test_a_cluster_without_workers_gives_up(scheduler, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 0.5)
    with cluster.Cluster(scheduler.scheduler_address) as runner, pytest.raises(OstecError, match="no workers"):
        runner.model_hashes(Settings())


def test_a_scheduler_that_has_gone_gives_one_line(scheduler, photo):
    with cluster.Cluster(scheduler.scheduler_address) as runner:
        scheduler.close()
        with pytest.raises(OstecError, match="has gone"):
            next(runner.run(dict(enumerate(find_jobs([photo("ada.png")], Settings())))))


def test_a_worker_of_another_release_refuses():
    assert cluster.mismatch("0.0.0").code == "wrong_version"


def test_every_documented_dask_command_binds_its_http_server_to_its_host():
    """Dask's HTTP server ignores --host, and listens on every interface without --dashboard-address."""
    manual = (Path(__file__).parents[3] / "docs/batch.md").read_text("utf-8").replace("\\\n", "")
    commands = re.findall(r"dask (?:scheduler|worker) .*", manual)
    assert commands
    assert [command for command in commands if not re.search(r"--host (\S+) --dashboard-address \1:", command)] == []
