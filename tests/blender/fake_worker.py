"""An engine without models. Usage: fake_worker.py crash|slow|copy RESULT_FOLDER ... EVENTS_FILE"""

import os
import shutil
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "engine"))

from ostec import __version__
from ostec.serving import Server

behaviour, result = sys.argv[1:3]


class Fake(Server):
    def perform(self, kind, arguments, progress):
        if kind == "upright":
            return {"size": [1024, 1024], "copy": None}
        if behaviour == "crash":
            os._exit(3)
        for step in range(3000 if behaviour == "slow" else 10):
            progress("Pretending", step, 3000)
            time.sleep(0.01)
        if kind == "complete_scene":
            tile = {"material": 0, "tile": 1001, "maps": {"color": Path(result, "head_color.png")}}
            return {"textures": [tile], "views": [], "warnings": [], "pictures": {}}
        for portrait in arguments["portraits"]:  # for the tests to see what the engine was given
            shutil.copyfile(portrait["photo"], Path(result).with_name("received"))
        return {"folder": result}

    def explain(self, error):
        raise error


with open(sys.argv[-1], "ab") as events:
    Fake(events).serve(__version__)
