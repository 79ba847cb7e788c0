"""Takes pip's place in the installer's environment, and does what the file named by PIP_SCRIPT says."""

import json
import os
import sys
import sysconfig
import time
from pathlib import Path

file = Path(os.environ["PIP_SCRIPT"])
script, arguments = json.loads(file.read_text()), sys.argv[1:]
step = "engine" if "--no-deps" in arguments else "torch" if any("torch>" in a for a in arguments) else "libraries"
with file.with_suffix(".log").open("a") as log:
    print(step, *arguments, file=log)
print(f"  Downloading https://example.invalid/{step}-1.0-py3-none-any.whl (4 MB)\nProgress 1 of 4", flush=True)
if script.get(step) == "stall":
    time.sleep(0.1)
    print("Progress 3 of 4", flush=True)
    time.sleep(60)
if step in script:
    sys.exit(script[step])
if step == "engine":
    Path(sysconfig.get_path("purelib"), "ostec.py").write_text(script["doctor"])
