"""How well the side that a photo never saw is completed.

score     against the person's other London photos, beside two plain fills, with the cheeks' colour
lit       the same with de-lighting off
ablation  no generator, then the encoder, then each loss in turn, as in the paper's Fig. 6
scan      the paper's Table 1, on renders of a scan

A photo is fitted once and completed once for each different config. To tune, use --people train.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from data import VIEWS, london, person_of, view_of
from heads import Heads, crop_head, make_orbit_camera, reduce_pixels, render_head
from options import add_config, add_parts, add_people, common_flags, read_config, settings_from
from report import Report, Row, Tile, counted
from scan import Scan
from scan_texture import measure_scan
from scoring import keep, score_columns, score_rows
from skin_tone import measure_cheek_error

from ostec.completion.config import CompletionConfig
from ostec.errors import OstecError

TILE = 300
SHOWN = 10  # photos on a sheet


@dataclass
class Trial:
    """One config over all the photos."""

    scores: list[Row] = field(default_factory=list)
    cheeks: dict[Path, dict[str, float]] = field(default_factory=dict)
    textures: dict[Path, np.ndarray] = field(default_factory=dict)
    far_sides: dict[Path, np.ndarray] = field(default_factory=dict)  # renders of what the photo did not see


class Trials:
    def __init__(self, heads: Heads, photos: Sequence[Path], folder: Path, changes: str) -> None:
        self.heads, self.folder, self.done = heads, folder, dict[CompletionConfig, Trial]()
        failed = {person_of(photo) for photo in counted(photos, "Fitting") if not self._fits(photo)}
        self.photos = [photo for photo in photos if person_of(photo) not in failed]
        self.scope = (
            f"{len(self.photos)} photos of {len(photos)}, {heads.settings.size} px, {heads.settings.quality}{changes}"
        )
        self.shown = self.photos[:: len(self.photos) // SHOWN + 1]

    def _fits(self, photo: Path) -> bool:
        try:
            return bool(self.heads.fit_file(photo))
        except OstecError as error:
            print(
                f"{photo.name}: {error.cause} The scorer needs every view, so this person is left out.", file=sys.stderr
            )
            return False

    def run(self, name: str, config: CompletionConfig) -> Trial:
        if config not in self.done:
            trial, folder = Trial(), self.folder / name.strip("+ ").replace(" ", "_")
            for photo in counted(self.photos, name):
                fitted = self.heads.fit_file(photo)
                completion = self.heads.complete_photo(fitted, config)
                keep(folder, photo, completion)
                trial.cheeks[photo] = measure_cheek_error(fitted.fit, completion)
                if photo in self.shown:
                    camera = make_orbit_camera(np.copysign(70, -fitted.camera.angles[0]), TILE)
                    trial.textures[photo] = reduce_pixels(completion.textures["face_color"], TILE)
                    trial.far_sides[photo] = render_head(self.heads.model, fitted.vertices, completion, camera)
            trial.scores = score_rows(folder, self.photos)
            self.done[config] = trial
        return self.done[config]

    def photo_tile(self, photo: Path) -> Tile:
        return photo.stem, crop_head(self.heads.fit_file(photo).fit, TILE)[0]


def measure_score(trials: Trials, name: str, config: CompletionConfig, report: Report) -> None:
    trial, scope = trials.run(name, config), f"de-lighting {'on' if config.delight else 'off'}, {trials.scope}"
    report.table(name, f"Unseen skin, {scope}", trial.scores, vars(config))
    rows = []
    for person in sorted(set(map(person_of, trial.cheeks))):
        own = {photo: error for photo, error in trial.cheeks.items() if person_of(photo) == person}
        views = {f"View {view_of(photo)}": error["CIEDE2000"] for photo, error in own.items()}
        shifts = {f"Mean d{axis}": np.mean([error[axis] for error in own.values()]) for axis in "Lab"}
        rows.append({"Person": person, **views, "Worst": max(views.values()), **shifts})
    report.table(f"{name}_cheeks", f"CIEDE2000 of the cheeks against the photo's, {scope}; the target is 3", rows)
    sheet = [
        [trials.photo_tile(photo), ("texture", trial.textures[photo]), ("far side", trial.far_sides[photo])]
        for photo in trials.shown
    ]
    report.sheet(name, list(zip(*sheet, strict=True)), TILE)


def make_ablation_configs(config: CompletionConfig) -> dict[str, CompletionConfig]:
    """In the order of the paper's Fig. 6."""
    configs = {"no generator": replace(config, generator=False), "encoder": replace(config, step_count=0)}
    losses = ["photometric", "landmark", "perceptual", "identity"]
    for index, loss in enumerate(losses, 1):
        later: dict[str, Any] = dict.fromkeys(losses[index:], 0.0)
        configs[f"+ {loss}"] = replace(config, **later)
    return configs


def measure_ablation(trials: Trials, config: CompletionConfig, report: Report) -> None:
    configs = make_ablation_configs(config)
    done = {name: trials.run(name, one) for name, one in configs.items()}
    rows = [{"Step": name, **score_columns(trial.scores, ("PSNR", "Detail", "Texels"))} for name, trial in done.items()]
    details = {name: trial.scores for name, trial in done.items()}
    report.table("ablation", f"Additive ablation, {trials.scope}", rows, details)
    sheet = [
        [trials.photo_tile(photo), *((name, trial.far_sides[photo]) for name, trial in done.items())]
        for photo in trials.shown
    ]
    report.sheet("ablation", sheet, TILE)


def main() -> None:
    parser = common_flags(__doc__, "people, and sides of the scan")
    add_parts(parser, ("score", "lit", "ablation", "scan"))
    add_people(parser)
    add_config(parser)
    text = "1 and 5 are profiles, 2 and 4 three-quarters, 3 the front; scores compare only for the same views"
    parser.add_argument("--views", type=int, nargs="+", choices=VIEWS, default=VIEWS, help=text)
    arguments = parser.parse_args()
    parts, config, heads = arguments.parts, read_config(arguments), Heads(settings_from(arguments))
    report = Report(arguments.out / f"completion_{arguments.people}", arguments.device)
    photos = london(arguments.data, arguments.people, arguments.limit, arguments.views)
    changes = "".join(f", {name}={value}" for name, value in arguments.set)
    trials = Trials(heads, photos if set(parts) - {"scan"} else [], report.folder, changes)
    if "score" in parts:
        measure_score(trials, "score", config, report)
    if "lit" in parts:
        measure_score(trials, "lit", replace(config, delight=False), report)
    if "ablation" in parts:
        measure_ablation(trials, config, report)
    if "scan" in parts:
        measure_scan(heads, Scan(arguments.data, heads.model), config, arguments.limit, report)


if __name__ == "__main__":
    main()
