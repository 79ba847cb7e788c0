"""Remake the embedded texture model: `python -m ostec.training.texture_set LONDON PORTRAITS WORK`."""

from pathlib import Path

from tqdm import tqdm

from ..batch import Local, Outcome, find_jobs, run_batch
from ..errors import OstecError
from ..pipeline.engine import Engine
from ..pipeline.jobs import Job, Source
from ..settings import Settings
from ..texture.model.linear import NAME
from .command_line import make_parser, parse_input_path, run_command
from .linear_texture import train_linear

SETTINGS = Settings(quality="draft", size=512)
NEUTRAL_VIEWS = ("03", "02", "04", "01", "05")  # the front leads, then three-quarters, then profiles
DIRECTORY_WEIGHTS, INPAINTED_WEIGHT = (3, 1), 0.1  # the first are of the London people and the portraits
RESOLUTION, RANK = 256, 56


def find_london_jobs(directory: Path) -> list[Job]:
    """One head for each person of the London Set, whose photos are named PERSON_VIEW."""
    fronts = sorted(directory.glob(f"*_{NEUTRAL_VIEWS[0]}.*"))
    if not fronts:
        raise OstecError(
            "no_photos", f"{directory} holds no London photos.", "Name the folder of 001_03 and the others."
        )
    return [
        Job(tuple(Source(front.with_stem(front.stem[:-2] + view)) for view in NEUTRAL_VIEWS), SETTINGS)
        for front in fronts
    ]


def complete_heads(jobs: list[Job], output_directory: Path, engine: Engine) -> None:
    """Heads that are already there are kept, and photos that fail are left out."""
    with tqdm(total=len(jobs), unit="head", disable=None) as bar:

        def report_outcome(outcome: Outcome) -> None:
            bar.write(f"{outcome.photo}: {outcome.error or outcome.status}")
            bar.update()

        run_batch(jobs, output_directory, Local(engine), report_outcome, with_report=False)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("london", type=parse_input_path, help="the London Set's training people")
    parser.add_argument("portraits", type=parse_input_path, help="single portraits")
    parser.add_argument("work", type=Path, help="gets the folders london, portraits and model")
    arguments, engine = parser.parse_args(), Engine()
    directories = [arguments.work / name for name in ("london", "portraits", "model")]
    if (file := directories[2] / NAME).exists():
        parser.error(f"{file} is already there. Move it away, or choose another work folder.")
    complete_heads(find_london_jobs(arguments.london), directories[0], engine)
    complete_heads(find_jobs([arguments.portraits], SETTINGS), directories[1], engine)
    print(train_linear(directories[:2], DIRECTORY_WEIGHTS, directories[2], RESOLUTION, RANK, INPAINTED_WEIGHT))


if __name__ == "__main__":
    run_command(main)
