"""A Blender on a virtual screen, worked with the mouse and keyboard. Needs Xvfb, xdotool and ImageMagick."""

import json
import os
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import build

WIDTH, HEIGHT = 1280, 900


class Screen:
    def __init__(self, folder, environment):
        self.folder, self.environment = folder, environment

    def ask(self, expression):
        (self.folder / "asking").write_text(expression)
        (self.folder / "asking").rename(self.folder / "ask")
        told, deadline = self.folder / "told", time.monotonic() + 300
        while not told.exists():
            assert time.monotonic() < deadline, "Blender does not answer"
            time.sleep(0.05)
        reply = json.loads(told.read_text())
        told.unlink()
        assert "error" not in reply, reply["error"]
        return reply["value"]

    def until(self, expression, seconds=300):
        deadline = time.monotonic() + seconds
        while not self.ask(expression):
            assert time.monotonic() < deadline, f"never true: {expression}"

    def do(self, *arguments):
        """One xdotool command. Two answers later, Blender has handled its events and drawn."""
        subprocess.run(["xdotool", *map(str, arguments)], env=self.environment, check=True)
        self.ask("0"), self.ask("0")

    def move(self, x, y):
        """To window coordinates, which start at the bottom left."""
        self.do("mousemove", round(x) - 1, round(HEIGHT - y))
        self.do("mousemove", round(x), round(HEIGHT - y))

    def click(self, x, y, button=1):
        self.move(x, y)
        self.do("click", button)

    def drag(self, start, *stops):
        self.move(*start)
        self.do("mousedown", 1)
        for stop in stops:
            self.move(*stop)
        self.do("mouseup", 1)

    def settle(self, seconds=20):
        """Wait until the picture has stood still, as it does once EEVEE has its shaders and samples."""
        last, since, grab = b"", time.monotonic(), ["import", "-window", "root", "ppm:-"]
        while time.monotonic() < since + seconds:
            self.ask("0")
            if (now := subprocess.check_output(grab, env=self.environment)) != last:
                last, since = now, time.monotonic()
            time.sleep(2)

    def shoot(self, path, *changes):
        self.ask("0"), self.ask("0")
        subprocess.run(["import", "-window", "root", *changes, "-strip", path], env=self.environment, check=True)


@contextmanager
def blender_window(blender, folder):
    """The built zip is installed into an empty profile in this folder. Blender's output goes to log.txt there."""
    (folder / "profile").mkdir()
    environment = {**os.environ, "BLENDER_USER_RESOURCES": str(folder / "profile"), "OSTEC_WINDOW": str(folder)}
    environment["PYTHONUNBUFFERED"] = "1"
    install = ["--command", "extension", "install-file", "--repo", "user_default", "--enable", build.package(folder)]
    subprocess.run([blender, *install], env=environment, check=True)
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, env=environment, **options))
            stack.callback(process.terminate)
            return process

        server = start("Xvfb", "-displayfd", "1", "-screen", "0", f"{WIDTH}x{HEIGHT}x24", stdout=subprocess.PIPE)
        environment["DISPLAY"] = f":{int(server.stdout.readline())}"
        log, script = stack.enter_context((folder / "log.txt").open("w")), Path(__file__).with_name("start.py")
        size = ["--window-geometry", "0", "0", str(WIDTH), str(HEIGHT)]
        start(blender, "--online-mode", *size, "--python", script, stdout=log, stderr=log)
        try:
            yield Screen(folder, environment)
        finally:
            print(said := (folder / "log.txt").read_text())
        assert "Traceback" not in said
