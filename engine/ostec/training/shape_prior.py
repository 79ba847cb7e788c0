"""Make the embedded shape prior from GNM's head model and the London training people."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..errors import OstecError
from ..fitting.refine import build_corrected_rig, fit_observations
from ..geometry.camera import Camera
from ..geometry.visibility import compute_visibility
from ..head.model import IDENTITY_COUNT, SHAPE_PRIOR_FILE, SMILE_BLENDSHAPES, HeadModel, load_ict_model
from ..io.photos import read_photo
from ..perception.analysis import ImageObservations, analyze_image
from ..perception.photo import AnnotatedImage
from ..pipeline.models import Models
from ..settings import Settings
from .command_line import make_parser, parse_input_path, run_command
from .gnm_modes import register_gnm_modes
from .pack_head_model import encode_offsets
from .smile_prior import COUPLED_BLENDSHAPES, FittedFace, learn_smile

ADDED_MODE_COUNT, DIRECTION_COUNT = 40, 200
OUTER_WEIGHT = 0.15  # of the skin outside the face, in choosing the added modes
LONDON_WEIGHT = 1 / 3  # in the covariance, of which ICT and GNM share the rest
RESTING_VIEWS, SMILING_VIEW = (3, 1, 2, 4, 5), 8  # the first is frontal, like the smiling one


def compute_ambient_occlusion(model: HeadModel) -> Tensor:
    """Return each vertex's cosine-weighted visibility, over directions on a Fibonacci sphere."""
    visible = facing = torch.zeros_like(model.mean[:, 0])
    for index in range(DIRECTION_COUNT):
        pitch = np.degrees(np.arcsin(2 * (index + 0.5) / DIRECTION_COUNT - 1))
        camera = Camera.from_orbit(137.5 * index, pitch, np.array([0, -0.02, 0.02]), 0.42, 700, 5)
        view = compute_visibility(model.mesh, model.mean, camera, camera)
        visible, facing = visible + view.compute_vertex_visibility(), facing + view.view_cosine.clamp(min=0)
    return visible / facing


def add_gnm_modes(model: HeadModel, path: Path) -> HeadModel:
    """Return the model whose prior is the even mixture of ICT's and GNM's heads, as one Gaussian."""
    coefficients, remainders = register_gnm_modes(model, path)
    rows = (remainders * (model.regions["face"] + OUTER_WEIGHT * model.masks["skin"])[:, None]).flatten(1).double()
    axes = torch.linalg.eigh(rows @ rows.T).eigenvectors.flip(1)[:, :ADDED_MODE_COUNT]
    weights = torch.cat([coefficients.double(), axes], 1)
    covariance = (weights.T @ weights + (torch.arange(weights.shape[1]) < IDENTITY_COUNT).diag()) / 2
    modes = torch.cat([model.shape_modes, torch.tensordot(axes.T.float(), remainders, 1)])
    return replace(model, shape_modes=modes, shape_precision=covariance.inverse().float())


def fit_face(model: HeadModel, observations: ImageObservations) -> FittedFace:
    rig, (view,) = build_corrected_rig(model, fit_observations(model, [observations]))
    return FittedFace(rig.neutral, float(view.expression @ model.select_blendshapes(*SMILE_BLENDSHAPES)) / 2)


@torch.no_grad()
def pack_shape_prior(gnm: Path, london: Path, observe: Callable[[Path], ImageObservations], target: Path) -> None:
    if not (smiling_photos := sorted(london.glob(f"*_{SMILING_VIEW:02}.*"))):
        raise OstecError("no_photos", f"{london} holds no London photos.", "Name the directory that holds 001_08.")
    model, shapes, pairs = add_gnm_modes(load_ict_model(), gnm), [], []
    for smiling in smiling_photos:
        resting = [observe(smiling.with_stem(f"{smiling.stem[:-3]}_{view:02}")) for view in RESTING_VIEWS]
        shapes.append(fit_observations(model, resting).identity.double())
        pairs.append((fit_face(model, resting[0]), fit_face(model, observe(smiling))))
    # The second moment and not the mean, which would draw everybody towards London's young adults.
    moment = torch.stack(shapes).T @ torch.stack(shapes) / len(shapes)
    covariance = model.shape_precision.double().inverse().lerp(moment, LONDON_WEIGHT)
    smile_keys, couplings = learn_smile(model, pairs)
    np.savez_compressed(
        target,
        allow_pickle=False,
        gnm_modes=encode_offsets(model.shape_modes[IDENTITY_COUNT:].numpy()),
        shape_precision=covariance.inverse().float().numpy(),
        smile_keys=encode_offsets(smile_keys.numpy()),
        coupled_names=COUPLED_BLENDSHAPES,
        couplings=couplings,
        occlusion=compute_ambient_occlusion(model).half().numpy(),
    )


def main() -> None:
    parser = make_parser(__doc__, SHAPE_PRIOR_FILE)
    parser.add_argument("gnm", type=parse_input_path, help="gnm_head.npz")
    parser.add_argument("london", type=parse_input_path, help="the directory of the London Set's training people")
    arguments, models = parser.parse_args(), Models(Settings(device="cpu"))

    def observe(path: Path) -> ImageObservations:
        return analyze_image(AnnotatedImage(read_photo(path)), 0, models.perception, models.head)

    pack_shape_prior(arguments.gnm, arguments.london, observe, arguments.out)


if __name__ == "__main__":
    run_command(main)
