"""The real serving loop, with jobs that misbehave on request."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

from ostec import __version__
from ostec.errors import OstecError
from ostec.failures import explain
from ostec.serving import Server


class Unruly(Server):
    rests = 0

    def perform(self, kind, arguments, progress):
        progress(kind, 1, 4)
        if kind == "work":
            while True:
                progress(kind, 1, 4)
                time.sleep(0.01)
        elif kind == "hang":
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
            progress(f"child {child.pid}", 0, 1)
            time.sleep(60)
        elif kind == "crash":
            ctypes.string_at(0)
        elif kind == "print":
            os.write(1, b'\xff{"event": "failed"}\n' * 100_000)
        elif kind == "garble":
            with Path(sys.argv[1]).open("ab") as events:
                events.write(arguments["junk"].encode("latin-1") + b"\n")
        elif kind == "refuse":
            raise OstecError("no_face", "No face in 脸.jpg.", "Try another.")
        elif kind == "fill":
            Path("/dev/full").write_text("x")
        return {"arguments": arguments, "directory": os.getcwd(), "rests": self.rests}

    def explain(self, error):
        return explain(error)

    def rest(self):
        self.rests += 1


with open(sys.argv[1], "ab") as file:
    Unruly(file).serve(os.environ.get("PRETEND_VERSION", __version__))
