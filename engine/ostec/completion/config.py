"""What each quality does. Benchmarks switch single parts off through `dataclasses.replace`."""

from dataclasses import dataclass, replace

from ..fitting.synthesis import SynthesisConfig


@dataclass(frozen=True)
class CompletionConfig:
    synthesis: SynthesisConfig = SynthesisConfig()  # noqa: RUF009
    generator: bool = True  # False leaves the albedo network's fill as it is, except in views that a user gives
    step_count: int = 1  # of Adam, in each view
    learning_rate: float = 0.02  # at its peak, a quarter of the way through
    latent_regularization: float = 1.0  # towards the initial latent, in proportion to the learning rate
    encoder: bool = True  # False starts from the view's mean latent
    vgg_size: int = 64
    # The lambdas of Eq. 12.
    photometric: float = 1.0
    perceptual: float = 0.02
    landmark: float = 1.0
    identity: float = 0.02
    half_precision: bool = True  # where the hardware has it
    paper_views: bool = False  # the paper's six, each projected even where little is left to fill
    structure_only: bool = True  # False takes the generator's colors too, matched to the known ones
    mirror: bool = True
    align: bool = True  # warp each generated view onto the mesh
    delight: bool = True
    detail: bool = True  # synthesize fine detail on inpainted texels


STANDARD = CompletionConfig()
QUALITY_CONFIGS = {
    "draft": replace(STANDARD, synthesis=SynthesisConfig(step_count=0), generator=False, step_count=0),
    "standard": STANDARD,
    "best": replace(
        STANDARD, synthesis=SynthesisConfig(step_count=32), step_count=40, learning_rate=0.003, vgg_size=128
    ),
    "paper": replace(
        STANDARD,
        synthesis=SynthesisConfig(step_count=32),
        step_count=200,
        learning_rate=0.003,
        vgg_size=256,
        half_precision=False,
        paper_views=True,
        structure_only=False,
        mirror=False,
        align=False,
        delight=False,
        detail=False,
    ),
}
