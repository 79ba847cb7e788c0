"""Runs inside Blender's window, and tells drive.py what it asks about the scene."""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path

import bpy

FOLDER = Path(os.environ["OSTEC_WINDOW"])
NAMES = ("session", "scene.heads", "scene.gaze", "ui.status", "ui.overlay")
MODULES = {name.split(".")[-1]: importlib.import_module(f"bl_ext.user_default.ostec.{name}") for name in NAMES}
sys.path.append(str(Path(__file__).parents[3]))
MODULES["characters"] = importlib.import_module("tests.blender.characters")


def answer():
    """Evaluate the expression in the file `ask`, and put its value in the file `told`."""
    if (FOLDER / "ask").exists():
        expression = (FOLDER / "ask").read_text()
        (FOLDER / "ask").unlink()
        window = bpy.context.window_manager.windows[0]
        area = max(window.screen.areas, key=lambda area: area.width * area.height)
        regions = {region.type: region for region in area.regions}
        try:
            with bpy.context.temp_override(window=window, area=area, region=regions["WINDOW"]):
                reply = {"value": eval(expression, {"bpy": bpy, "C": bpy.context, "regions": regions, **MODULES})}
        except Exception:
            reply = {"error": traceback.format_exc()}
        (FOLDER / "telling").write_text(json.dumps(reply, default=list))
        (FOLDER / "telling").rename(FOLDER / "told")
    return 0.1


preferences = bpy.context.preferences
preferences.view.show_splash = preferences.view.show_tooltips = False
preferences.view.smooth_view, preferences.view.filebrowser_display_type = 0, "SCREEN"
bpy.app.timers.register(answer, persistent=True)
