"""The pipeline follows its device. These checks need no GPU."""

from collections import Counter
from dataclasses import replace
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from ostec.completion.config import QUALITY_CONFIGS
from ostec.fitting.synthesis import SynthesisConfig
from ostec.geometry import raster
from ostec.io.photos import read_photo
from ostec.networks.capture import WARM_UP_COUNT, Captured
from ostec.perception.photo import AnnotatedImage

MAX_ROUND_TRIP_COUNT = 150  # for one photo and its frontal image, the downloads included
SYNCHRONIZING = {
    "item",
    "cpu",
    "tolist",
    "nonzero",
    "repeat_interleave",
    "unique",
    "__bool__",
    "__float__",
    "__int__",
    "__index__",
}


class DeviceAudit(TorchFunctionMode):
    """Counts the calls that wait for a GPU, and records those that make float64, which MPS lacks."""

    def __init__(self):
        super().__init__()
        self.round_trips, self.doubles = Counter(), set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, result = getattr(function, "__name__", ""), function(*args, **kwargs or {})
        indices = args[1] if name in ("__getitem__", "__setitem__") else ()
        indices = indices if isinstance(indices, tuple) else (indices,)
        if name in SYNCHRONIZING or any(getattr(index, "dtype", None) == torch.bool for index in indices):
            self.round_trips[name] += 1
        if getattr(result, "dtype", None) == torch.float64 and name != "double":
            self.doubles.add(name)
        return result


@pytest.fixture(scope="module")
def audited_run(engine, draft, example):
    """A head made with the GPU's rasterizer while tensors default to the meta device, and the same made plainly."""
    photo, settings = read_photo(example), replace(draft, frontalize=True, delight=0.9, seed=1)
    sources = [AnnotatedImage(photo, mask=np.full((8, 8), 128, np.uint8))]
    # The optimizers amplify rounding, so one step of each shows more than many.
    config = replace(QUALITY_CONFIGS["standard"], synthesis=SynthesisConfig(step_count=1), step_count=1)
    expected = engine.make_head(sources, settings, config=config)
    with pytest.MonkeyPatch.context() as patch, torch.device("meta"), DeviceAudit() as audit:
        patch.setattr(raster, "rasterize_compiled", raster.rasterize_tensors)
        return engine.make_head(sources, settings, config=config), expected, audit


def test_pipeline_creates_every_tensor_on_its_device(audited_run):
    result, expected, _ = audited_run
    assert np.abs(result.fit.rig.neutral - expected.fit.rig.neutral).max() < 2e-4
    # One texel more or less in a mask selects other patches for the synthesized detail, so that is averaged out.
    difference = result.textures["face_color"].astype(int) - expected.textures["face_color"]
    assert np.abs(difference.reshape(64, -1, 64, len(difference) // 64, 3).mean((1, 3))).mean() < 1


def test_host_round_trips_are_bounded(audited_run):
    assert audited_run[2].round_trips.total() <= MAX_ROUND_TRIP_COUNT, audited_run[2].round_trips


def test_no_float64_tensor_is_computed(audited_run):
    assert not audited_run[2].doubles


def test_failed_graph_capture_falls_back_to_eager_steps(monkeypatch):
    cuda, step = MagicMock(), MagicMock()
    cuda.graph.side_effect = RuntimeError("operation not permitted when stream is capturing")
    monkeypatch.setattr(torch, "cuda", cuda)
    captured = Captured(step, torch.device("cuda"))
    for _ in range(WARM_UP_COUNT + 3):
        captured()
    assert (step.call_count, cuda.graph.call_count) == (WARM_UP_COUNT + 3, 1)
