"""Set up, try, test and package OSTeC for Blender. Needs only Python and its standard library."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENTS = ROOT / ".venv"
TORCH = "torch==2.13.0"
# Each Blender that the add-on is tested on, with the only Python that its bpy wheel runs on.
BLENDERS = {"4.2": "3.11", "4.5": "3.11", "5.3": "3.13"}
DEFAULT_BLENDER = "4.5"
INSTALL_ZIP = """
import sys, bpy
bpy.ops.extensions.package_install_files(filepath=sys.argv[1], repo="user_default", enable_on_install=False)
"""
RUN_SCRIPT = """
import runpy, sys, bpy
bpy.ops.preferences.addon_enable(module="bl_ext.user_default.ostec")
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run(*command: str | Path, **variables: str | Path) -> int:
    # The environments are installed without bytecode. If it could not be cached, each process would compile PyTorch.
    variables = {"PYTHONDONTWRITEBYTECODE": "", **variables}
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    return subprocess.run(command, cwd=ROOT, env=environment).returncode


def find_python(version: str) -> str:
    if version == f"{sys.version_info.major}.{sys.version_info.minor}":
        return sys.executable
    launcher = ["py", f"-{version}"] if sys.platform == "win32" else [f"python{version}"]
    if shutil.which(launcher[0]):
        variables = {**os.environ, "PYENV_VERSION": version}  # pyenv's shims run only the version that is selected
        ask = [*launcher, "-c", "import sys; print(sys.executable)"]
        if found := subprocess.run(ask, env=variables, capture_output=True, text=True).stdout.strip():
            return found
    sys.exit(
        f"Blender's bpy module needs Python {version} here, and this is Python {sys.version.split()[0]}. "
        f"Install Python {version}, so that `{' '.join(launcher)}` starts it."
    )


def environment(name: str, version: str, packages: list[str], depends_on: str = "") -> Path:
    """The interpreter of .venv/NAME, brought up to date if the packages or the checkout's place have changed."""
    folder = ENVIRONMENTS / name
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    stamp, wanted = folder / "installed.txt", "\n".join([str(ROOT), *packages, depends_on])
    if python.exists() and stamp.exists() and stamp.read_text("utf-8") == wanted:
        return python
    print(f"Setting up {folder.relative_to(ROOT)}", flush=True)
    works = python.exists() and not subprocess.run([python, "-c", "import pip"], capture_output=True).returncode
    if not works and run(find_python(version), "-m", "venv", "--clear", folder):
        sys.exit("Python could not make a virtual environment. On Debian, install python3-venv.")
    # Most of these packages' modules are never imported, and compiling them all takes longer than unpacking.
    if run(python, "-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check", *packages):
        sys.exit(f"pip could not set up {folder}. Fix what it reports above, and run this again.")
    stamp.write_text(wanted, "utf-8")
    return python


def engine_python(extras: bool) -> Path:
    import tomllib  # here, so that an old Python gets as far as being told that it is too old

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = extras or any(ENVIRONMENTS.glob("engine/*/pytest*"))  # a demo after a test reinstalls nothing
    target = f".[{','.join(project['optional-dependencies'])}]" if extras else "."
    needs = [project[key] for key in ("version", "dependencies", "optional-dependencies", "scripts")]
    return environment("engine", BLENDERS[DEFAULT_BLENDER], [TORCH, "--editable", target], repr(needs))


def blender_python(version: str) -> Path:
    return environment(f"bpy-{version}", BLENDERS[version], [f"bpy=={version}.*", "pytest", "pytest-xdist"])


def package(folder: Path = ROOT / "dist") -> Path:
    """Write the extension: the add-on at the top, and beside it what pip needs to install the engine."""
    import tomllib

    manifest = tomllib.loads((ROOT / "addon_manifest.toml").read_text("utf-8"))
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    if manifest["version"] != version:
        sys.exit(f"addon_manifest.toml is version {manifest['version']}, but pyproject.toml is {version}.")
    files = {name: ROOT / name for name in ("pyproject.toml", "README.md", "LICENSE")}
    files["blender_manifest.toml"] = ROOT / "addon_manifest.toml"
    for source, base in ((ROOT / "ostec_blender", ROOT / "ostec_blender"), (ROOT / "engine" / "ostec", ROOT)):
        for path in source.rglob("*"):
            name = path.relative_to(base)
            if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
                files[name.as_posix()] = path
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / f"{manifest['id']}-{version}.zip"
    draft = target.with_suffix(".part")
    with zipfile.ZipFile(draft, "w") as archive:
        for member, path in sorted(files.items()):
            # A bare ZipInfo has a fixed date, so equal sources give equal zips. Models hardly compress.
            info = zipfile.ZipInfo(member)
            info.external_attr = 0o644 << 16
            method = zipfile.ZIP_STORED if path.stat().st_size > 1 << 20 else zipfile.ZIP_DEFLATED
            archive.writestr(info, path.read_bytes(), method)
    return draft.replace(target)


@contextmanager
def blender_with_addon(engine: str | Path) -> Iterator[Callable[..., int]]:
    """Gives a function that runs a script, with its arguments, in a Blender whose temporary profile has the zip."""
    blender = blender_python(DEFAULT_BLENDER)
    with tempfile.TemporaryDirectory() as profile:
        python = partial(run, blender, "-c", BLENDER_USER_RESOURCES=profile, OSTEC_PYTHON=engine)
        if python(INSTALL_ZIP, package(Path(profile))):
            sys.exit("Blender's bpy module did not install the add-on. On Linux it needs the libraries in .ci/run.")
        yield partial(python, RUN_SCRIPT)


def demo() -> int:
    out = ROOT / "out" / "demo"
    out.mkdir(parents=True, exist_ok=True)
    with blender_with_addon(engine_python(extras=False)) as blender:
        status = blender(ROOT / "examples" / "demo.py", ROOT / "examples" / "portrait.jpg", out)
    if not status:
        print(f"Wrote {out / 'head.blend'} and {out / 'render.png'}")
    return status


def test(versions: list[str], options: list[str]) -> int:
    with ThreadPoolExecutor(1) as pool:
        installed = pool.map(blender_python, versions)
        engine, blenders = engine_python(extras=True), dict(zip(versions, installed, strict=True))
    pytest = "-m", "pytest", "-n", "2", "--dist=loadfile"
    on_half = partial(run, OMP_NUM_THREADS=str(max(1, (os.cpu_count() or 1) // 2)))
    statuses = {"engine": on_half(engine, *pytest, "tests", "--ignore=tests/blender", *options)}
    for version, blender in blenders.items():
        statuses[f"Blender {version}"] = on_half(blender, *pytest, "tests/blender", *options, OSTEC_PYTHON=engine)
    passing = (0, 5) if options else (0,)  # pytest gives 5 when a filter leaves a suite empty
    for suite, status in statuses.items():
        print(f"{suite}: {'passed' if status == 0 else 'nothing ran' if status == 5 else 'FAILED'}")
    return int(0 not in statuses.values() or any(status not in passing for status in statuses.values()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="the example photo to out/demo/head.blend and render.png, through the add-on")
    tests = commands.add_parser("test", help="run the tests; further arguments go to pytest")
    tests.add_argument("--all-blenders", action="store_true", help=f"test the add-on on {', '.join(BLENDERS)}")
    packaging = commands.add_parser("package", help="write the zip that Blender installs")
    packaging.add_argument("-o", "--out", type=Path, default=ROOT / "dist", help="the folder for it (default: dist)")
    commands.add_parser("bench", help="run benchmarks/speed.py with the further arguments", add_help=False)
    arguments, rest = parser.parse_known_args()
    if rest and arguments.command in ("demo", "package"):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"This is Python {sys.version.split()[0]}. Run build.py with Python 3.11, which Blender's bpy needs.")
    if arguments.command == "demo":
        return demo()
    if arguments.command == "test":
        return test(list(BLENDERS) if arguments.all_blenders else [DEFAULT_BLENDER], rest)
    if arguments.command == "bench":
        return run(engine_python(extras=True), ROOT / "benchmarks" / "speed.py", *rest)
    print(package(arguments.out))
    return 0


if __name__ == "__main__":
    sys.exit(main())
