import hashlib
import io
import random
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ostec.cli import main
from ostec.networks.research import catalogue
from ostec.networks.research.catalogue import FAN_FILE

CONTENT = {
    name: random.Random(name).randbytes(200_000) for name in ("det_10g.onnx", "w600k_r50.onnx", FAN_FILE, "ffhq.pkl")
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path[1:]
        start = int(self.headers["Range"][6:-1]) if server.ranges else 0
        server.requests.append((name, start))
        if name not in server.files or start >= len(server.files[name]):
            return self.send_error(416 if name in server.files else 404)
        data = server.files[name][start:]
        self.send_response(206 if server.ranges else 200)
        self.send_header("Content-Length", len(data))
        self.send_header("Content-Type", "text/html" if data.startswith(b"<html>") else "application/octet-stream")
        self.end_headers()
        self.wfile.write(data[: server.cut_after])

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A loopback server, which stands in for every maker in the catalogue."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        for name in ("det_10g.onnx", "buffalo_l/w600k_r50.onnx", "../genderage.onnx"):
            packed.writestr(name, CONTENT.get(name.rpartition("/")[2], b"unused"))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {**CONTENT, "buffalo_l.zip": archive.getvalue()}
        server.requests, server.ranges, server.cut_after = [], True, None
        downloads = [
            replace(
                download,
                url=f"http://127.0.0.1:{server.server_port}/{download.name}",
                sha256=download.sha256 and hashlib.sha256(server.files[download.name]).hexdigest(),
            )
            for download in catalogue.DOWNLOADS
        ]
        monkeypatch.setattr(catalogue, "DOWNLOADS", downloads)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "models"


def fetch(folder, accept=True):
    return main(["models", "fetch", "--models-folder", str(folder), *["--accept-licences"] * accept])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*")}


def test_fetch_leaves_the_four_models_and_says_which_were_checked(server, folder, capsys):
    assert fetch(folder) == 0
    assert contents(folder) == CONTENT
    assert list(folder.parent.iterdir()) == [folder]
    said = capsys.readouterr().out
    assert (said.count("Licence: "), said.count("as expected"), said.count("no hash is known")) == (3, 2, 1)

    server.requests.clear()
    assert fetch(folder, accept=False) == 0
    assert server.requests == []


def test_only_what_the_user_accepts_is_downloaded(server, folder, monkeypatch):
    answers = io.StringIO("\nyes\n")
    answers.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", answers)
    assert fetch(folder, accept=False) == 1
    assert server.requests == [(FAN_FILE, 0)]


def test_a_script_must_accept_the_licences_by_flag(server, folder, capsys):
    assert fetch(folder, accept=False) == 1
    assert server.requests == []
    assert "--accept-licences" in capsys.readouterr().err


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes_or_restarts(server, folder, capsys, ranges):
    server.cut_after = 70_000
    assert fetch(folder) == 1
    assert "again to resume" in capsys.readouterr().err
    assert catalogue.find_files(folder) == {}

    server.cut_after, server.ranges, server.requests = None, ranges, []
    assert fetch(folder) == 0
    assert {start for _, start in server.requests} == {70_000 if ranges else 0}
    assert contents(folder) == CONTENT


def test_a_partial_file_that_is_too_long_is_fetched_anew(folder):
    folder.mkdir()
    (folder / f"{FAN_FILE}.part").write_bytes(bytes(300_000))
    assert fetch(folder) == 0
    assert contents(folder) == CONTENT


@pytest.mark.parametrize(
    ("name", "served", "cause"),
    [("ffhq.pkl", b"other", "was deleted"), (FAN_FILE, b"<html>Sign in", "web page"), (FAN_FILE, None, "404")],
)
def test_a_wrong_file_is_not_kept_and_the_rest_still_come(server, folder, capsys, name, served, cause):
    server.files[name] = served
    if served is None:
        del server.files[name]
    assert fetch(folder) == 1
    assert cause in capsys.readouterr().err
    assert contents(folder).keys() == CONTENT.keys() - {name}


def test_the_users_own_files_are_kept(server, folder):
    folder.mkdir()
    own = {"det_10g.onnx": b"mine", "stylegan2-ffhq-config-f.pt": b"mine too"}
    for name, data in own.items():
        (folder / name).write_bytes(data)
    assert fetch(folder) == 0
    assert contents(folder) == {name: CONTENT[name] for name in ("w600k_r50.onnx", FAN_FILE)} | own


def test_list_shows_what_is_embedded_present_and_missing(folder, capsys):
    folder.mkdir()
    (folder / "ffhq.pkl").write_bytes(CONTENT["ffhq.pkl"])
    assert main(["models", "list", "--models-folder", str(folder)]) == 0
    said = " ".join(capsys.readouterr().out.split())
    for words in ("generator/generator.safetensors (14.7 MB)", "generator ffhq.pkl (0.2 MB)", "detector missing"):
        assert words in said
