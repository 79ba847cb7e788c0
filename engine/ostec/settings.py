"""Every setting, declared once. Command-line flags, Blender properties and result.json all derive from this.

Standard library only: the add-on ships this file too.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from .errors import OstecError


def option(default: Any, help: str, **rules: Any) -> Any:
    """A field with its help text and rules: `choices`, `low`, `high`, or `path` ("file" or "folder")."""
    return field(default=default, metadata={"help": help, **rules})


@dataclass(frozen=True)
class Settings:
    quality: str = option(
        "standard", "How long to spend on what the photo never saw", choices=("draft", "standard", "best", "paper")
    )
    size: int = option(2048, "Side of the skin textures in pixels", low=256, high=4096)
    delight: float = option(1.0, "How much of the photo's shading to take out of the base colour", low=0.0, high=1.0)
    hair: str = option(
        "auto", "The hairstyle of the photo, or a bare scalp for your own groom", choices=("auto", "none")
    )
    preset: str = option(
        "full", "What head.glb is for: all the detail, three levels of it, or 4 MB", choices=("full", "game", "web")
    )
    seed: int = option(0, "Chooses among the possible fillings", low=0, high=2**31 - 1)
    face: int = option(0, "Which face of a group, counted from the largest, which is 0", low=0, high=99)
    method: str = option("pifr", "How the head is fitted", choices=("plain", "weighted", "pifr"))
    allow_different_people: bool = option(False, "Make one head even from photos that seem to show different people")
    frontalize: bool = option(False, "Also make a frontal picture of the person")
    turn: bool = option(False, "Also make pictures of the person at every 15 degrees of yaw")
    models: str = option("open", "The embedded models, or the paper's own", choices=("open", "research"))
    models_folder: str = option("", "Where the research models lie, if not in the default place", path="folder")
    identity_model: str = option(
        "", "An ArcFace-style ONNX file to replace the identity loss's recognizer", path="file"
    )
    device: str = option("auto", "Where the networks run", choices=("auto", "cpu", "cuda", "mps"))

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, rules, kind = getattr(self, setting.name), setting.metadata, type(setting.default)
            if type(value) is not kind and (kind, type(value)) != (float, int):
                allowed = f"a value of type {kind.__name__}"
            elif "choices" in rules and value not in rules["choices"]:
                allowed = "one of " + ", ".join(rules["choices"])
            elif "low" in rules and not rules["low"] <= value <= rules["high"]:
                allowed = f"a value from {rules['low']} to {rules['high']}"
            else:
                continue
            raise OstecError("bad_setting", f"The setting {setting.name} cannot be {value!r}.", f"Use {allowed}.")

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        known = [setting.name for setting in fields(cls)]
        if unknown := sorted(set(values) - set(known)):
            raise OstecError("bad_setting", f"There is no setting {unknown[0]!r}.", f"Use {', '.join(known)}.")
        return cls(**values)
