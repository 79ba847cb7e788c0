"""What every training run does: resume, keep to its limits, report, and save without ever losing a good state."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from PIL import Image
from safetensors.torch import save
from torch import Tensor

from ...errors import OstecError
from ...io.encoding import encode_jpeg
from ...networks.weights import read_metadata, read_weights, replace_file, write_weights

FORMAT = "1"
SAVE_SECONDS = 60
REPORT_SECONDS = 1  # reading the losses waits for the GPU
COLUMNS, LARGEST_TILE = 8, 256
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Limits:
    steps: int  # in all, earlier runs included
    minutes: float = math.inf  # of this run


class Trainer(Protocol):
    name: str  # of its files
    recipe: str  # a checkpoint is resumed only with the same one

    def state(self) -> Tensors:
        """The live tensors that a checkpoint holds."""

    def step(self, index: int, done: float) -> None:
        """`done` runs from 0 to 1, by steps or by time, whichever is further on."""

    def losses(self) -> dict[str, float]: ...

    def model(self) -> Tensors: ...

    def samples(self) -> Tensor:
        """(N, 3, S, S) in -1..1, N being a multiple of 8."""


class Adam:
    """Adam whose rate can be set under a CUDA graph, and whose state is there to be filled before the first step."""

    def __init__(self, tensors: Mapping[str, Tensor], betas: tuple[float, float]) -> None:
        self.parameters = {name: tensor for name, tensor in tensors.items() if tensor.requires_grad}
        first = next(iter(self.parameters.values()))
        self.rate = first.new_zeros(())
        self.adam = torch.optim.Adam(
            self.parameters.values(), self.rate, betas, fused=not first.is_mps, capturable=first.is_cuda
        )
        for parameter in self.parameters.values():
            parameter.grad = torch.zeros_like(parameter)
        self.adam.step()
        for moments in self.adam.state.values():
            moments["step"].zero_()

    def descend(self, loss: Tensor, longest: float | None = None) -> None:
        self.adam.zero_grad()
        loss.backward(inputs=list(self.parameters.values()))
        if longest:
            torch.nn.utils.clip_grad_norm_(self.parameters.values(), longest)
        self.adam.step()

    def state(self) -> Tensors:
        return {
            f"{name}/{key}": value
            for name, parameter in self.parameters.items()
            for key, value in self.adam.state[parameter].items()
        }


def joined(**parts: Mapping[str, Tensor]) -> Tensors:
    return {f"{part}/{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}


def sheet(images: Tensor) -> bytes:
    tiles = torch.nn.functional.adaptive_avg_pool2d(images, min(LARGEST_TILE, images.shape[-1]))
    grid = tiles.unflatten(0, (-1, COLUMNS)).permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1)
    return encode_jpeg(Image.fromarray(((grid.clamp(-1, 1) + 1) * 127.5).round().byte().cpu().numpy()))


class Session:
    """Keeps NAME.safetensors, NAME.checkpoint and NAME.jpg in `folder`."""

    def __init__(self, trainer: Trainer, folder: Path) -> None:
        self.trainer, self.steps = trainer, 0
        self.model_file, self.checkpoint, self.sheet = (
            folder / f"{trainer.name}.{suffix}" for suffix in ("safetensors", "checkpoint", "jpg")
        )
        if self.checkpoint.exists():
            self.resume()
        elif taken := [path for path in (self.model_file, self.sheet) if path.exists()]:
            cause = f"{taken[0]} is already there, with no checkpoint to go on from."
            raise OstecError("folder_taken", cause, "Move it away, or choose another folder.")
        folder.mkdir(parents=True, exist_ok=True)

    @torch.no_grad()
    def resume(self) -> None:
        stored, notes = read_weights(self.checkpoint), read_metadata(self.checkpoint)
        if notes.get("format") != FORMAT:
            cause = f"{self.checkpoint} is not a checkpoint of format {FORMAT}."
            raise OstecError(
                "folder_taken", cause, "Update OSTeC if a later release made it, or choose another folder."
            )
        if notes["recipe"] != self.trainer.recipe:
            cause = f"{self.checkpoint} is of {notes['recipe']}, not of {self.trainer.recipe}."
            raise OstecError("folder_taken", cause, "Give the same options as before, or choose another folder.")
        for name, tensor in self.trainer.state().items():
            tensor.copy_(stored[name])
        self.steps = int(notes["steps"])

    @torch.no_grad()
    def save(self) -> None:
        state = {name: tensor.detach().cpu().contiguous() for name, tensor in self.trainer.state().items()}
        if not all(tensor.isfinite().all() for tensor in state.values()):
            remedy = "What was saved before is kept. Run again with another --seed or a larger --batch."
            raise OstecError("diverged", f"Training diverged by step {self.steps}.", remedy)
        notes = {"format": FORMAT, "recipe": self.trainer.recipe, "steps": str(self.steps)}
        replace_file(self.checkpoint, save(state, notes))
        write_weights(self.model_file, self.trainer.model(), metadata=notes)
        replace_file(self.sheet, sheet(self.trainer.samples()))

    def run(self, limits: Limits, seed: int, report: Callable[[int, dict[str, float]], None]) -> None:
        """Train to the first limit. `report` gets the steps so far and the losses. Ctrl+C saves too."""
        torch.manual_seed(seed + self.steps)  # a resumed run must not draw the same batches again
        began = saved = reported = time.monotonic()
        try:
            while (done := max(self.steps / limits.steps, (time.monotonic() - began) / (60 * limits.minutes))) < 1:
                self.trainer.step(self.steps, done)
                self.steps += 1
                if time.monotonic() - reported >= REPORT_SECONDS:
                    report(self.steps, self.trainer.losses())
                    reported = time.monotonic()
                if time.monotonic() - saved >= SAVE_SECONDS:
                    self.save()
                    saved = time.monotonic()
        except KeyboardInterrupt:
            self.save()
            raise
        self.save()
