"""Times release 0.4.0 for speed.py, through the Python API that every release has."""

import json
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from io import BytesIO
from pathlib import Path

COMMIT = "7602caf"
ROOT = Path(__file__).resolve().parents[1]


def extract_baseline(output_directory: Path) -> Path:
    """Return the directory that holds that release's package, taken from the project's git history."""
    if not (engine := output_directory / COMMIT / "engine").is_dir():
        archive = subprocess.run(["git", "archive", COMMIT, "engine"], cwd=ROOT, stdout=subprocess.PIPE, check=True)
        with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
            files.extractall(engine.parent, filter="data")
    return engine


def main() -> None:
    order = json.loads(sys.argv[1])
    sys.path.insert(0, order["engine"])
    import ostec

    seconds, cold = [], None
    for _ in range(1 + order["repeats"]):
        with tempfile.TemporaryDirectory() as output_directory:
            start = time.perf_counter()
            ostec.complete(order["timed"], order["settings"]).save(output_directory)
            seconds.append(time.perf_counter() - start)
        cold = cold or time.time() - order["started"]
    print(json.dumps({"cold": cold, "warm": {"total": statistics.median(seconds[1:])}, "gpu_gb": None}))


if __name__ == "__main__":
    main()
