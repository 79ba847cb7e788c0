"""The command-line flags that the benchmarks share."""

import argparse
import json
from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ostec.completion.config import QUALITY_CONFIGS, CompletionConfig
from ostec.settings import Settings

OUT = Path(__file__).resolve().parents[1] / "out" / "benchmarks"


def common_flags(description: str | None, limit: str, needs_data: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=folder, nargs=None if needs_data else "?", help="the data folder")
    parser.add_argument("--limit", type=positive, metavar="N", help=f"only the first N {limit}")
    parser.add_argument("--out", type=Path, default=OUT, help="where figures and pictures go")
    add_settings(parser, "device", "models", "models_folder", "identity_model")
    return parser


def add_settings(parser: argparse.ArgumentParser, *names: str) -> None:
    """Flags for these of the engine's settings."""
    for setting in fields(Settings):
        if setting.name in names:
            rules: dict[str, Any] = {key: setting.metadata.get(key) for key in ("help", "choices")}
            flag = "--" + setting.name.replace("_", "-")
            parser.add_argument(flag, type=type(setting.default), default=setting.default, **rules)


def add_parts(parser: argparse.ArgumentParser, names: Iterable[str], flag: str = "--parts") -> None:
    names = list(names)
    parser.add_argument(flag, nargs="+", choices=names, default=names, help="which to run (default: all)")


def add_people(parser: argparse.ArgumentParser) -> None:
    text = "which London people; tune on train only"
    parser.add_argument("--people", choices=("benchmark", "train"), default="benchmark", help=text)


def add_config(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "quality", "size")
    text = "change the quality's config, as in step_count=20 mirror=false"
    parser.add_argument("--set", nargs="+", type=parse_config_change, default=[], metavar="FIELD=VALUE", help=text)


def settings_from(arguments: argparse.Namespace) -> Settings:
    names = {setting.name for setting in fields(Settings)}
    return Settings(**{name: value for name, value in vars(arguments).items() if name in names})


def read_config(arguments: argparse.Namespace) -> CompletionConfig:
    return replace(QUALITY_CONFIGS[arguments.quality], **dict(arguments.set))


def parse_config_change(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if name not in (known := vars(CompletionConfig())):
        raise argparse.ArgumentTypeError(f"the config has no field {name!r}; it has {', '.join(known)}")
    return name, json.loads(value.lower())


def folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    return Path(text)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)
