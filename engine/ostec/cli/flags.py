"""Command-line flags, generated from the settings."""

import argparse
from collections.abc import Collection
from dataclasses import fields
from typing import Any

from ..settings import Settings


def add_setting_flags(parser: argparse.ArgumentParser, only: Collection[str] | None = None) -> None:
    group = parser.add_argument_group("settings")
    for setting in fields(Settings):
        if only is not None and setting.name not in only:
            continue
        rules, default = setting.metadata, setting.default
        options: dict[str, Any]
        if isinstance(default, bool):
            options, note = {"action": argparse.BooleanOptionalAction if default else "store_true"}, ""
        elif "choices" in rules:
            options, note = {"type": type(default), "choices": rules["choices"]}, f" (default {default})"
        elif "low" in rules:
            options = {"type": type(default), "metavar": "N"}
            note = f" ({rules['low']} to {rules['high']}, default {default})"
        else:
            options, note = {"type": type(default), "metavar": rules.get("path", setting.name).upper()}, ""
        text = rules["help"][0].lower() + rules["help"][1:] + note
        group.add_argument(
            f"--{setting.name.replace('_', '-')}", default=default, help=text.replace("%", "%%"), **options
        )


def settings_from(arguments: argparse.Namespace) -> Settings:
    return Settings(**{s.name: getattr(arguments, s.name) for s in fields(Settings) if hasattr(arguments, s.name)})
