"""One photo to head.blend and render.png through the add-on, which must be installed. `python build.py demo` runs it.

Usage: python demo.py PHOTO OUTPUT_DIRECTORY
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import bpy
import numpy as np

SIZE, SAMPLES = 640, 16


@contextmanager
def suppress_stdout() -> Iterator[None]:
    """Redirect file descriptor 1 to the null device. Cycles prints over 100 status lines to it from C."""
    saved_descriptor = os.dup(1)
    with open(os.devnull, "wb") as null_device:
        os.dup2(null_device.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(saved_descriptor, 1)
        os.close(saved_descriptor)


def join_images(paths: list[Path], target: Path) -> None:
    images = [bpy.data.images.load(str(path)) for path in paths]
    sheet = bpy.data.images.new("Sheet", SIZE * len(images), SIZE)
    sheet.pixels = np.hstack([np.reshape(image.pixels[:], (SIZE, SIZE, 4)) for image in images]).ravel()
    sheet.filepath_raw = str(target)
    sheet.save()


def main(photo: Path, out: Path) -> None:
    bpy.ops.wm.read_homefile(use_empty=True)
    print(f"Making a head from {photo.name}", flush=True)
    bpy.ops.ostec.complete(filepath=str(photo))
    bpy.ops.ostec.show(neck=False)
    bpy.context.preferences.filepaths.save_version = 0
    bpy.ops.wm.save_as_mainfile(filepath=str(out / "head.blend"), compress=True)
    print("Rendering it with Cycles", flush=True)
    with tempfile.TemporaryDirectory() as directory, suppress_stdout():
        bpy.ops.ostec.turntable(directory=directory, yaws="0 75", size=SIZE, samples=SAMPLES)
        join_images(sorted(Path(directory).glob("*.png")), out / "render.png")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
