"""The texture model.

samples     a sheet of 32, and their distances to the training textures beside those of people it never saw
match       how far fitting with it brings each term down

`samples` needs --training: the folders of results that the model was learned from.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from data import FRONT, london, person_of, view_of
from heads import Heads, crop_head, make_orbit_camera, render_head
from options import add_parts, add_people, common_flags, folder, settings_from
from report import Report, Row, counted, in_rows
from score_completion import SIZE
from skimage.color import rgb2lab
from skin_tone import measure_texture_cheeks
from torch import Tensor

from ostec.head.model import HeadModel
from ostec.ops.filters import blur_image
from ostec.pipeline.jobs import Job, Source
from ostec.pipeline.matching import MatchJob
from ostec.pipeline.sampling import sample_head
from ostec.texture.model import channels
from ostec.texture.model.linear import MODEL_FILE, NAME, LinearModel
from ostec.training.gan.pictures import find_pictures
from ostec.training.linear_texture import extract_skin, make_metric, read_skin
from ostec.training.texture_conditioning import encode_channels
from ostec.training.texture_set import NEUTRAL_VIEWS

SAMPLES, TILE = 32, 256
NEAR = 128  # side at which textures are compared, so that grain does not count as a difference


class Study:
    def __init__(self, heads: Heads, photos: Sequence[Path], model_folder: Path | None, report: Report) -> None:
        self.heads, self.folder, self.report = heads, model_folder, report
        self.model = LinearModel(model_folder / NAME if model_folder else MODEL_FILE, heads.model)
        self.fronts = [photo for photo in photos if view_of(photo) in FRONT]
        self.all_round = cache(self._all_round)

    def _all_round(self, front: Path) -> dict[str, np.ndarray]:
        """A person's textures from five photos, made as the training people's were."""
        sources = tuple(Source(front.with_stem(f"{person_of(front)}_{view}")) for view in NEUTRAL_VIEWS)
        return dict(Job(sources, replace(self.heads.settings, quality="draft")).run(self.heads.engine).textures)

    def samples(self, training: Sequence[Path]) -> None:
        head = self.heads.model
        results = [
            sample_head(self.heads.engine, replace(self.heads.settings, seed=seed), self.folder)
            for seed in range(SAMPLES)
        ]
        tiles = []
        for result in results:
            assert result.completion
            picture = render_head(head, result.fit.rig.neutral, result.completion, make_orbit_camera(20, TILE))
            lightness = measure_texture_cheeks(head, result.completion)[0]
            tiles.append((lightness, (f"seed {result.settings.seed}, L* {lightness:.0f}", picture)))
        self.report.sheet("samples", in_rows([tile for _, tile in sorted(tiles, key=lambda t: t[0])], 8), TILE)
        if not training:
            return
        learned = [read_skin(head, path, NEAR) for path in counted(find_pictures(training, True, None)[0], "Reading")]
        held_out = [
            extract_skin(head, self.all_round(front), NEAR) for front in counted(self.fronts, "Held-out people")
        ]
        known, drawn = (
            [skin[0] for skin in learned],
            [extract_skin(head, result.textures, NEAR)[0] for result in results],
        )
        rows = [
            nearest(head, "Samples", drawn, known),
            nearest(head, "Held-out people", [skin[0] for skin in held_out], known),
            nearest(head, "Held-out people, redrawn by the model", [self.redrawn(skin) for skin in held_out], known),
            nearest(head, "Training people, redrawn by the model", [self.redrawn(skin) for skin in learned], known),
            nearest(head, "Samples, to each other", drawn, drawn),
        ]
        self.report.table("nearest", f"The nearest of {len(known)} training textures, over the face", rows)

    def redrawn(self, skin: tuple[Tensor, ...]) -> Tensor:
        """The texture as a latent alone gives it. For a training texture, that is what a copy would look like."""
        (color, hair, _), head, basis = skin, self.heads.model, self.model.basis
        values, weights = (
            channels.pack_channels(channels.resize_channels(one, basis.resolution))
            for one in encode_channels(head, color, hair, torch.ones_like(hair))
        )
        weighted = basis.components * weights * make_metric(head, basis.resolution)
        latent = torch.linalg.solve(weighted @ basis.components.T, weighted @ (values - basis.mean))
        return self.model.decode_skin(latent, NEAR)[0]

    def match(self) -> None:
        found, tiles = [], []
        for photo in counted(self.fronts, "Matching"):
            job = MatchJob((Source(photo),), self.heads.settings, model_directory=self.folder)
            result, match = job.run_with_losses(self.heads.engine)
            assert result.completion
            picture, camera = crop_head(result.fit, TILE)
            tiles += [
                (photo.stem, picture),
                ("match", render_head(self.heads.model, result.fit.vertices(), result.completion, camera)),
            ]
            found.append(match)
        rows = [
            {
                "Term": name,
                "Start": np.mean([float(m.initial_losses[name]) for m in found]),
                "End": np.mean([float(m.final_losses[name]) for m in found]),
            }
            for name in found[0].final_losses
        ]
        self.report.table("match", f"Matching {len(found)} frontal photos", rows, digits=3)
        self.report.sheet("match", in_rows(tiles, 4), TILE)


def nearest(head: HeadModel, name: str, textures: Sequence[Tensor], others: Sequence[Tensor]) -> Row:
    """Skin tone dominates the distance, so the correlation of the faces' fine structure is given too."""
    face = (head.get_map("face", NEAR) * head.get_atlas(NEAR).on_island > 0.5)[0, 0]
    groups = [torch.cat(list(group)) for group in (textures, others)]
    labs = [torch.from_numpy(rgb2lab(group[:, :, face].mT.numpy())).flatten(1) for group in groups]
    distances = torch.cdist(labs[0], labs[1]) / face.sum() ** 0.5
    structures = [extract_structure(group)[:, 0, face] for group in groups]
    ours, theirs = (torch.nn.functional.normalize(group - structures[1].mean(0)) for group in structures)
    likeness = ours @ theirs.T
    if textures is others:
        distances, likeness = distances.fill_diagonal_(torch.inf), likeness.fill_diagonal_(-1)
    least, most = distances.amin(1).numpy(), likeness.amax(1).numpy()
    return {
        "Textures": name,
        "Count": len(least),
        "Distance, least": least.min(),
        "Distance, median": np.median(least),
        "Likeness, median": np.median(most),
        "Likeness, most": most.max(),
    }


def extract_structure(color: Tensor) -> Tensor:
    """Log lightness minus its mean over about a centimeter: brows, lips, creases and stubble."""
    logs = (color.mean(1, True) + channels.BLACK_LEVEL).log()
    return logs - blur_image(logs, NEAR / 25)


def main() -> None:
    parser = common_flags(__doc__, "people")
    add_parts(parser, ("samples", "match"))
    add_people(parser)
    parser.add_argument("--model", type=folder, help="a linear model's folder (default: the embedded model)")
    parser.add_argument("--training", type=folder, nargs="+", default=[], metavar="RESULTS")
    arguments = parser.parse_args()
    heads, report = (
        Heads(replace(settings_from(arguments), size=SIZE)),
        Report(arguments.out / "texture_model", arguments.device),
    )
    study = Study(heads, london(arguments.data, arguments.people, arguments.limit), arguments.model, report)
    if "samples" in arguments.parts:
        study.samples(arguments.training)
    if "match" in arguments.parts:
        study.match()


if __name__ == "__main__":
    main()
