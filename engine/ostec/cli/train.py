"""`ostec train generator`, `texture-model`, `encoder`, `landmarks` and `albedo`."""

import argparse
import math
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from ..errors import OstecError
from .display import Display, say
from .flags import add_setting_flags, settings_from

if TYPE_CHECKING:
    import torch

    from ..training.gan.pictures import Pictures
    from ..training.gan.session import Trainer

LOG_SECONDS = 30  # between progress lines, where there is no terminal


def number(kind: type, low: float, high: float, step: int = 0) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not low <= (value := kind(text)) <= high or (step and value % step):
            wanted = f"a multiple of {step}" if step else "a number"
            raise argparse.ArgumentTypeError(f"use {wanted} from {low:,} to {high:,}")
        return value

    parse.__name__ = kind.__name__  # argparse names it when the text is no number
    return parse


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("train", help="train a model of your own")
    models = parser.add_subparsers(required=True, metavar="MODEL")

    generator = models.add_parser("generator", help="a StyleGAN2, from aligned square photos")
    add_gan_arguments(generator, "PHOTOS", width=256)
    generator.set_defaults(textures=False, invented_weight=1.0)

    texture = models.add_parser("texture-model", help="a model of skin textures, from folders of results")
    add_gan_arguments(texture, "RESULTS", width=128)
    hint = "how much an invented texel counts, a seen one being 1 (default %(default)s)"
    texture.add_argument("--invented-weight", type=number(float, 0, 1), default=0.3, metavar="W", help=hint)
    hint = "learn principal components in place of a StyleGAN2: minutes on a CPU, and enough for a few dozen people"
    texture.add_argument("--linear", action="store_true", help=hint)
    hint = "of a linear model (default %(default)s)"
    texture.add_argument("--components", type=number(int, 1, 512), default=56, metavar="N", help=hint)
    texture.set_defaults(run=train_texture_model, textures=True)

    encoder = models.add_parser("encoder", help="the network that starts a projection, for any generator")
    encoder.add_argument("generator", type=Path, metavar="GENERATOR", help="a .pkl, .pt or .safetensors file")
    encoder.add_argument("-o", "--out", type=Path, metavar="FOLDER", help="default: the generator's own folder")
    hint = "folders of photos in the generator's framing, for half of each batch"
    encoder.add_argument("--photos", dest="folders", type=Path, nargs="+", metavar="FOLDER", help=hint)
    add_run_arguments(encoder, steps=16_000)
    encoder.set_defaults(run=train_encoder, textures=False)

    landmarks = models.add_parser("landmarks", help="one round of the network that finds points and layers")
    landmarks.add_argument("data", type=Path, metavar="DATA", help="the folder that docs/training.md describes")
    landmarks.add_argument("--start", type=Path, required=True, help="ImageNet's ResNet-18, or the round before")
    landmarks.add_argument("--work", type=Path, required=True, metavar="FOLDER", help="keeps the prepared photos")
    landmarks.add_argument("-o", "--out", type=Path, required=True, metavar="FILE", help="a .safetensors file")
    hint = "DINOv2, as a folder or a name on huggingface.co (default %(default)s)"
    landmarks.add_argument("--teacher", default="facebook/dinov2-small", metavar="MODEL", help=hint)
    landmarks.add_argument("--minutes", type=number(float, 0.001, 10**6), default=7, metavar="N")
    landmarks.add_argument("--batch", type=number(int, 4, 1024, step=4), default=128, metavar="N")
    add_setting_flags(landmarks, only=("seed", "device"))
    landmarks.set_defaults(run=train_landmarks)

    albedo = models.add_parser("albedo", help="the network that de-lights and completes the face")
    hint = "packed records, ten views of each person"
    albedo.add_argument("studio", type=Path, nargs="+", metavar="STUDIO", help=hint)
    hint = "packed records of single photos"
    albedo.add_argument("--single-view", type=Path, nargs="+", default=[], metavar="FILE", help=hint)
    albedo.add_argument("-o", "--out", type=Path, required=True, metavar="MODEL", help="the model's directory")
    albedo.add_argument("--start", type=Path, metavar="FILE", help="weights to fine-tune, in their own architecture")
    albedo.add_argument("--architecture", choices=("large", "small"), default="large")
    hint = "at its peak (default %(default)s)"
    albedo.add_argument("--learning-rate", type=number(float, 1e-6, 1), default=2e-3, metavar="N", help=hint)
    add_run_arguments(albedo, steps=10_000, has_folders=False)
    albedo.set_defaults(run=train_albedo)


def add_gan_arguments(parser: argparse.ArgumentParser, source: str, width: int) -> None:
    parser.add_argument("folders", type=Path, nargs="+", metavar=source)
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="MODEL", help="the model's folder")
    sides = [16 << level for level in range(7)]
    parser.add_argument("--resolution", type=int, choices=sides, default=256, help="in pixels (default %(default)s)")
    hint = "channels of the coarse layers (default %(default)s)"
    parser.add_argument("--width", type=number(int, 8, 512, step=8), default=width, metavar="N", help=hint)
    add_run_arguments(parser, steps=60_000)
    parser.set_defaults(run=train_generator)


def add_run_arguments(parser: argparse.ArgumentParser, steps: int, has_folders: bool = True) -> None:
    if has_folders:
        hint = "how often to draw from each folder (default: every picture alike)"
        parser.add_argument("--shares", type=number(float, 0.001, 1000), nargs="+", metavar="N", help=hint)
    hint = "steps in all, earlier runs included (default %(default)s)"
    parser.add_argument("--steps", type=number(int, 1, 10**9), default=steps, metavar="N", help=hint)
    hint = "stop after this long; the same command goes on from there"
    parser.add_argument("--minutes", type=number(float, 0.001, 10**6), default=math.inf, metavar="N", help=hint)
    hint = "images a step (default: 32 up to 256 px, 16 at 512, 8 at 1024)" if has_folders else "images a step"
    parser.add_argument("--batch", type=number(int, 4, 1024, step=4), metavar="N", help=hint)
    add_setting_flags(parser, only=("seed", "device"))


def prepare(arguments: argparse.Namespace) -> "torch.device":
    import torch

    from ..networks.device import choose_device

    settings = settings_from(arguments)
    torch.manual_seed(settings.seed)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    return choose_device(settings.device)


def batch_for(arguments: argparse.Namespace, resolution: int) -> int:
    return arguments.batch or min(32, 8192 // resolution)


def pictures_for(arguments: argparse.Namespace, size: int, device: "torch.device") -> "Pictures":
    from ..training.gan.pictures import read_pictures

    with closing(Display(1)) as display:
        return read_pictures(arguments.folders, arguments.textures, size, device, arguments.shares, display.progress)


def train_generator(arguments: argparse.Namespace) -> int:
    from ..training.gan.generator_trainer import GeneratorTrainer

    pictures = pictures_for(arguments, arguments.resolution, prepare(arguments))
    say(f"{len(pictures.pixels)} pictures on {pictures.pixels.device}")
    batch = batch_for(arguments, arguments.resolution)
    return train(
        GeneratorTrainer(pictures, arguments.width, batch, arguments.invented_weight), arguments.out, arguments
    )


def train_texture_model(arguments: argparse.Namespace) -> int:
    from ..texture.model import gan, linear
    from ..training.linear_texture import train_linear

    # A folder holds one model, and only a StyleGAN2 can be gone on with.
    for name in [linear.NAME, *[gan.NAME, Path(linear.NAME).with_suffix(".jpg").name] * arguments.linear]:
        if (taken := arguments.out / name).exists():
            raise OstecError("folder_taken", f"{taken} is already there.", "Move it away, or choose another folder.")
    if not arguments.linear:
        return train_generator(arguments)
    options = arguments.resolution, arguments.components, arguments.invented_weight
    with closing(Display(1)) as display:
        file = train_linear(arguments.folders, arguments.shares, arguments.out, *options, display.progress)
    say(str(file))
    return 0


def train_encoder(arguments: argparse.Namespace) -> int:
    from ..networks.research.checkpoints import read_generator
    from ..networks.stylegan import architecture
    from ..training.gan.encoder_trainer import SIZE, EncoderTrainer

    device, generator = prepare(arguments), read_generator(arguments.generator)
    photos = pictures_for(arguments, 2 * SIZE, device) if arguments.folders else None
    batch = batch_for(arguments, 2 << len(architecture(generator)[0]))
    return train(
        EncoderTrainer(generator, device, batch, photos), arguments.out or arguments.generator.parent, arguments
    )


def train_landmarks(arguments: argparse.Namespace) -> int:
    from ..training.landmarks.command import train_round

    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    paths = arguments.data, arguments.work, arguments.start, arguments.out
    train_round(*paths, arguments.teacher, 60 * arguments.minutes, arguments.batch, prepare(arguments))
    say(str(arguments.out))
    return 0


def train_albedo(arguments: argparse.Namespace) -> int:
    import torch

    from ..head.model import load_head_model
    from ..networks.albedo import SIZE
    from ..networks.weights import read_weights
    from ..training.albedo.geometry import FaceTile
    from ..training.albedo.pairs import PairSampler
    from ..training.albedo.targets import load_dataset
    from ..training.albedo.trainer import AlbedoTrainer

    torch.set_flush_denormal(True)  # the blurs' tails would slow a CPU several times
    tile, start = FaceTile(load_head_model(prepare(arguments))), arguments.start and read_weights(arguments.start)
    sampler = PairSampler(
        *load_dataset(arguments.studio, arguments.single_view, tile), tile, batch_for(arguments, SIZE)
    )
    return train(
        AlbedoTrainer(sampler, arguments.architecture, arguments.learning_rate, start), arguments.out, arguments
    )


def train(trainer: "Trainer", folder: Path, arguments: argparse.Namespace) -> int:
    from ..training.gan.session import Limits, Session

    session = Session(trainer, folder)
    say(f"Training {trainer.recipe} from step {session.steps}; samples go to {session.sheet}")
    with tqdm(total=arguments.steps, initial=session.steps, unit="step", leave=False, disable=None) as bar:
        logged = time.monotonic()

        def report(steps: int, losses: dict[str, float]) -> None:
            nonlocal logged
            text = ", ".join(f"{name} {value:.3f}" for name, value in losses.items())
            bar.set_postfix_str(text, refresh=False)
            bar.update(steps - bar.n)
            if bar.disable and time.monotonic() - logged >= LOG_SECONDS:
                logged = time.monotonic()
                say(f"step {steps} of {arguments.steps}: {text}")

        session.run(Limits(arguments.steps, arguments.minutes), arguments.seed, report)
    say(f"{session.model_file} ({session.steps} of {arguments.steps} steps)")
    return 0
