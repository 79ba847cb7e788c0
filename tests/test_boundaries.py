"""Who may import what. The engine and the add-on run on different Pythons, and only a few files serve both."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ENGINE, ADDON = ROOT / "engine" / "ostec", ROOT / "ostec_blender"
STANDARD = set(sys.stdlib_module_names)
BLENDER = {"addon_utils", "blf", "bmesh", "bpy", "bpy_extras", "gpu", "gpu_extras", "idprop", "mathutils"}
BLENDER |= {"io_scene_fbx"}  # an add-on that Blender ships
SHARED = ("errors", "protocol", "serving", "settings")


def imports(path):
    """Those that run: top-level names, with a dot before those from the file's own package."""
    found, waiting = set(), [ast.parse(path.read_text("utf-8"))]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            waiting += node.orelse
        elif isinstance(node, ast.Import):
            found |= {alias.name.split(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = [node.module] if node.module else [alias.name for alias in node.names]
            found |= {"." * node.level + name.split(".")[0] for name in names}
        else:
            waiting += ast.iter_child_nodes(node)
    return found


def offenders(paths, forbidden):
    paths = list(paths)
    assert paths
    return {str(path.relative_to(ROOT)): bad for path in paths if (bad := set(filter(forbidden, imports(path))))}


def test_the_engine_knows_nothing_of_blender():
    assert not offenders(ENGINE.rglob("*.py"), lambda name: name in BLENDER | {"ostec_blender"})


def test_the_addon_needs_only_what_blender_ships():
    allowed = STANDARD | BLENDER | {"numpy"}
    assert not offenders(ADDON.rglob("*.py"), lambda name: name[0] != "." and name not in allowed)


def test_the_addon_opens_no_port_and_starts_no_thread():
    banned = {"_thread", "asyncio", "concurrent", "http", "multiprocessing", "socket", "threading", "urllib"}
    assert not offenders(ADDON.rglob("*.py"), lambda name: name in banned)


def test_the_client_needs_only_the_standard_library():
    def forbidden(name):
        return name.startswith("..") or (name[0] != "." and name not in STANDARD)

    assert not offenders([*(ADDON / "client").rglob("*.py"), ROOT / "build.py"], forbidden)


def test_shared_files_need_only_each_other():
    allowed = STANDARD | {f".{name}" for name in SHARED}
    assert not offenders((ENGINE / f"{name}.py" for name in SHARED), lambda name: name not in allowed)


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("ostec_blender.client.installing", ["bpy", "numpy", "ostec"]),
        ("ostec.worker.__main__", ["numpy"]),
        ("ostec.worker.jobs", ["torch"]),
    ],
)
def test_importing_brings_nothing_heavy(module, absent):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert not set(absent) & set(loaded.stdout.split())
