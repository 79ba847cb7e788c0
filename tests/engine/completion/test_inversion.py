"""The generator's part: the inversion of one view, and what it adds to the textures."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ostec import Cancelled
from ostec.completion.config import QUALITY_CONFIGS
from ostec.completion.inversion import resample_image
from ostec.completion.views import GeneratorView, InversionContext, analyze_generated_image, make_target
from ostec.geometry.camera import Camera
from ostec.head.layout import HEAD_CENTER
from ostec.networks import embedded
from ostec.networks.device import fast_dtype
from ostec.networks.weights import read_weights, write_weights
from ostec.pipeline import Engine
from ostec.texture.interior import paint_default_interior

from ..networks.conftest import write_arcface  # noqa: F401
from .texels import extract_detail, join_tiles

BEST = replace(QUALITY_CONFIGS["best"], step_count=4, learning_rate=0.007, vgg_size=64)
SIDE = (Camera.from_orbit(60, 0, HEAD_CENTER, 0.3, 256),)


@pytest.fixture(scope="module")
def prepare_view(view, baseline, model):
    """Gives a context, a view of the example with the seen texels known, its target, and its initial latent."""
    color, known = (
        torch.from_numpy(np.atleast_3d(join_tiles(baseline, name))).permute(2, 0, 1)[None] / 255
        for name in ("color", "seen")
    )

    def prepare(models, config):
        optimizer, vertices = models.get_optimizer(config), view.buffer.vertices
        interior, embedding = paint_default_interior(model.device), view.embed_identity(model, optimizer.identity)
        context = InversionContext(model, optimizer, models.segmentation.classes, interior, embedding, 0)
        turned = GeneratorView.from_camera(
            model, vertices, optimizer.prior.make_camera(vertices[model.landmarks_68].numpy(), 30, 0), 30
        )
        target = make_target(context, turned, color, known)
        return context, turned, target, optimizer.prior.initialize_latent(target.image, target.mask, 30, 0, True)

    return prepare


def optimize_view(context, view, target, start, step_count):
    """Return the last image, and the loss terms before and after."""
    images = [context.optimizer.optimize_latent(target, start, count, lambda done: None) for count in (0, step_count)]
    with torch.no_grad():
        return images[1], *(
            {name: float(x) for name, x in context.optimizer.compute_losses(one).items()} for one in images
        )


@pytest.fixture(scope="module")
def full_precision(engine, draft, prepare_view):
    return optimize_view(*prepare_view(engine.get_models(draft), replace(BEST, half_precision=False)), BEST.step_count)


def test_loss_falls(full_precision):
    _, before, after = full_precision
    assert list(before) == ["photometric", "perceptual", "landmark", "identity"]
    assert after["photometric"] < 0.9 * before["photometric"] and after["perceptual"] < before["perceptual"]
    assert sum(getattr(BEST, name) * (after[name] - before[name]) for name in before) < 0


def test_first_steps_keep_the_pose(engine, draft, prepare_view):
    _, before, after = optimize_view(*prepare_view(engine.get_models(draft), replace(BEST, half_precision=False)), 2)
    assert after["landmark"] < 2 * before["landmark"]


@pytest.mark.skipif(fast_dtype(torch.device("cpu")) == torch.float32, reason="emulated bfloat16 takes minutes")
def test_half_precision_converges_like_full(engine, draft, prepare_view, full_precision):
    image, _, after = optimize_view(*prepare_view(engine.get_models(draft), BEST), BEST.step_count)
    assert 0 < (image - full_precision[0]).abs().mean() * 127.5 < 3
    assert after["photometric"] == pytest.approx(full_precision[2]["photometric"], rel=0.1)


def test_identity_loss_is_listed_and_falls(draft, prepare_view, complete, view, write_arcface, tmp_path):  # noqa: F811
    engine, file = Engine(), str(write_arcface(tmp_path / "arcface.onnx"))
    result = complete(view, cameras=SIDE, config={"step_count": 1}, engine=engine, identity_model=file)
    settings = replace(draft, identity_model=file)
    assert result.losses == ("photometric", "perceptual", "landmark", "identity")
    assert "identity" in engine.model_hashes(settings)

    config = replace(BEST, photometric=0, perceptual=0, landmark=0, half_precision=False)
    context, turned, target, start = prepare_view(engine.get_models(settings), config)

    chip = resample_image(target.image, target.chip_matrices)
    target = replace(target, embedding=context.optimizer.identity.embed_chips(chip)[0])
    _, before, after = optimize_view(context, turned, target, start, 4)
    assert list(before) == ["identity"] and after["identity"] < 0.9 * before["identity"]


def test_alignment_follows_a_shifted_image(engine, draft, prepare_view, model):
    context, turned, target, _ = prepare_view(engine.get_models(draft), QUALITY_CONFIGS["draft"])
    shifted, face = target.image.roll((-3, 5), (2, 3)), (model.regions["face"] > 0.9) & (turned.visibility > 0.5)
    assert analyze_generated_image(context, shifted, turned, False).pixels.equal(turned.pixels)
    before, after = (
        analyze_generated_image(context, one, turned, True).pixels[face] for one in (target.image, shifted)
    )
    assert (before - turned.pixels[face]).norm(dim=1).median() < 2
    assert (after - before - torch.tensor([5, -3])).norm(dim=1).median() < 1.5


def test_another_generator_changes_only_unseen_texels(complete, view, baseline, texels, monkeypatch, tmp_path):
    tensors, random = read_weights(embedded.GENERATOR), torch.Generator().manual_seed(0)
    for name in tensors:
        if name.endswith("affine.bias"):
            tensors[name] = tensors[name] + 0.2 * torch.randn(tensors[name].shape, generator=random)
    write_weights(tmp_path / "other.safetensors", tensors)
    monkeypatch.setattr(embedded, "GENERATOR", tmp_path / "other.safetensors")
    changes = np.abs(join_tiles(complete(view, cameras=None, engine=Engine())) - join_tiles(baseline))
    assert changes[texels.select_seen(baseline)].max() <= 1
    assert changes[texels.select_unseen(baseline) & texels.select_region("ears")].mean() > 2


def test_generator_gives_unseen_ears_their_folds(baseline, control, texels):
    ears = texels.select_unseen(baseline) & texels.select_region("ears")
    generated, filled = (extract_detail(join_tiles(one), 5)[ears].std() for one in (baseline, control))
    assert generated > 1.25 * filled


def test_a_draft_projects_only_the_views_that_a_user_gives(complete, view, baseline):
    def is_projected(cameras):
        stages = set()
        result = complete(
            view, cameras=cameras, config={"generator": False}, progress=lambda name, *_: stages.add(name)
        )
        assert len(result.views) == len(cameras or baseline.views)
        return "Filling in new views" in stages

    assert not QUALITY_CONFIGS["draft"].generator
    assert not is_projected(None) and is_projected(baseline.views[-1:])


def test_user_cameras_are_used_and_those_out_of_range_are_named(complete, view):
    cameras = (*SIDE, Camera.from_orbit(180, 0, HEAD_CENTER, 0.3, 256))
    result = complete(view, cameras=cameras, config={"step_count": 1})
    assert result.views is cameras and result.losses == ("photometric", "perceptual", "landmark", "identity")
    assert [warning.split(":")[0] for warning in result.warnings] == ["View 2 was left out"]


def test_without_a_view_in_range_the_head_is_colored_and_no_loss_is_listed(complete, view, baseline, texels):
    result = complete(view, cameras=(Camera.from_orbit(0, 80, HEAD_CENTER, 0.3, 256),), config={"step_count": 1})
    assert result.losses == baseline.losses == ()
    assert join_tiles(result)[texels.select_region("ears")].mean() > 100


def test_cancelling_stops_at_once_and_affects_no_later_job(complete, view):
    calls, received, job = [], [], {"cameras": SIDE, "config": {"step_count": 2}, "size": 256}
    expected = complete(view, progress=lambda *call: calls.append(call), **job)
    assert all(0 <= done <= total for _, done, total in calls)
    midway = [done for _, done, _ in calls].index(1)

    def cancel(*call):
        received.append(call)
        if len(received) > midway:
            raise Cancelled

    with pytest.raises(Cancelled):
        complete(view, progress=cancel, seed=3, **job)
    assert received == calls[: midway + 1]
    assert np.array_equal(join_tiles(complete(view, **job)), join_tiles(expected))
