import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.testing import assert_close

from ostec.cli import main
from ostec.errors import OstecError
from ostec.networks.research.checkpoints import read_generator
from ostec.networks.research.models import ResearchModels
from ostec.networks.stylegan import Generator
from ostec.networks.weights import read_metadata, read_weights, write_weights
from ostec.training.gan.augmentation import draw_view_masks
from ostec.training.gan.generator_trainer import GeneratorTrainer
from ostec.training.gan.pictures import read_pictures
from ostec.training.gan.session import Limits, Session

CPU = torch.device("cpu")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]
TINY = ["--resolution", 16, "--width", 8, "--batch", 4]


def train(*words, device="cpu"):
    return main(["train", *map(str, words), "--device", device])


def banded(top, bottom):
    return Image.fromarray(np.array([top, bottom], np.uint8)[:, None].repeat(16, 0).repeat(32, 1))


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for index in range(3):
        banded((220, 40 + 10 * index, 40), (40, 40, 220)).save(folder / f"{index}.png")
    (folder / "notes.txt").write_text("not a photo")
    return folder


@pytest.fixture
def results(tmp_path):
    """Two textures whose top half was seen, a bare fit, and a result still being written."""
    for name in ("one", "two", "fit", ".three.ostec"):
        (folder := tmp_path / "results" / name).mkdir(parents=True)
        (folder / "result.json").write_text("{}")
        if name != "fit":
            banded((220, 160, 140), (20, 220, 20)).save(folder / "face_color.png")
            banded(255, 0).save(folder / "face_seen.png")
    return tmp_path / "results"


@pytest.fixture
def tiny_trainer(photos):
    return lambda: GeneratorTrainer(read_pictures([photos], False, 16, CPU), width=8, batch=4)


def run(session, steps):
    session.run(Limits(steps), seed=0, report=lambda steps, losses: None)


@pytest.mark.parametrize("device", DEVICES)
def test_a_generator_learns_its_photos_over_two_runs(photos, tmp_path, capsys, device):
    truth, errors = read_pictures([photos], False, 16, CPU).pixels[1] / 127.5 - 1, []
    options = ["-o", tmp_path / "model", "--resolution", 16, "--width", 16, "--batch", 8]
    for steps in (1, 200):
        assert train("generator", photos, *options, "--steps", steps, device=device) == 0
        generator = Generator(read_generator(tmp_path / "model" / "generator.safetensors"))
        errors.append((generator(generator.spread(generator.sample(16, seed=0))).mean(0) - truth).abs().mean())
    assert "from step 1;" in capsys.readouterr().out
    assert errors[1] < 0.6 * errors[0]
    assert_close(generator.w_avg, generator.sample(4000, seed=5).mean(0), atol=0.15, rtol=0)
    assert Image.open(tmp_path / "model" / "generator.jpg").size == (8 * 16, 4 * 16)


@pytest.mark.parametrize("device", DEVICES)
def test_a_texture_model_stops_at_its_time_limit(results, tmp_path, capsys, device):
    assert train("texture-model", results, "-o", tmp_path / "model", *TINY, "--minutes", 0.02, device=device) == 0
    assert "2 pictures" in capsys.readouterr().out
    notes = read_metadata(tmp_path / "model" / "generator.safetensors")
    assert notes["recipe"] == "a 16 px texture model of width 8"
    assert 0 < int(notes["steps"]) < 60_000


def test_inpainted_texels_are_shown_as_often_as_their_weight_says(results):
    torch.manual_seed(0)
    _, shown = GeneratorTrainer(read_pictures([results], True, 16, CPU), 8, 1000, inpainted_weight=0.3).draw_batch()
    assert shown[..., :8, :].min() == 1
    assert shown[..., 8:, :].mean() == pytest.approx(0.3, abs=0.05)


def test_inpainted_texels_of_no_weight_teach_nothing(results, tmp_path):
    def model(name, weight):
        train("texture-model", results, "-o", tmp_path / name, *TINY, "--steps", 3, "--invented-weight", weight)
        return read_weights(tmp_path / name / "generator.checkpoint")["generator/synthesis.b16.torgb.weight"]

    before = model("a", 0), model("b", 1)
    for path in results.glob("*/face_color.png"):
        banded((220, 160, 140), (200, 20, 200)).save(path)
    assert torch.equal(model("c", 0), before[0])
    assert not torch.equal(model("d", 1), before[1])


def test_resuming_restores_every_weight_and_moment(tiny_trainer, tmp_path):
    first, second = tiny_trainer(), tiny_trainer()
    run(Session(first, tmp_path / "model"), steps=3)
    assert Session(second, tmp_path / "model").steps == 3
    assert_close(second.state(), first.state(), atol=0, rtol=0)
    assert second.state()["critic_adam/fc.weight/exp_avg_sq"].max() > 0


def test_checkpoint_of_format_1_resumes(tiny_trainer, tmp_path):
    """The file lists the metadata and the tensor shapes of a checkpoint that release 0.4.0 wrote."""
    layout = json.loads(Path(__file__).with_name("checkpoint_format_1.json").read_bytes())
    tensors = {name: torch.rand(shape) for name, shape in layout["shapes"].items()}
    save_file(tensors, tmp_path / "generator.checkpoint", layout["metadata"])
    trainer = tiny_trainer()
    assert Session(trainer, tmp_path).steps == 2
    assert_close(trainer.state(), tensors, atol=0, rtol=0)


def test_ctrl_c_saves_and_divergence_does_not(tiny_trainer, tmp_path, monkeypatch):
    trainer = tiny_trainer()
    session, step = Session(trainer, tmp_path / "model"), trainer.step

    def interrupted(index, done):
        if index == 2:
            raise KeyboardInterrupt
        step(index, done)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "step", interrupted)
        run(session, steps=5)
    trainer.discriminator["fc.bias"].data.fill_(torch.nan)
    with pytest.raises(OstecError, match="diverged"):
        run(session, steps=5)
    assert [read_metadata(path)["steps"] for path in (session.checkpoint, session.model_file)] == ["2", "2"]


def test_another_model_in_the_folder_is_never_overwritten(photos, results, tmp_path, capsys):
    out = ["-o", tmp_path / "model", *TINY, "--steps", 2]
    train("generator", photos, *out, "--steps", 1)
    model = (tmp_path / "model" / "generator.safetensors").read_bytes()
    assert train("generator", photos, *out, "--width", 16) == 1
    assert train("texture-model", results, *out) == 1
    (tmp_path / "model" / "generator.checkpoint").unlink()
    assert train("generator", photos, *out) == 1
    assert len(capsys.readouterr().err.splitlines()) == 3
    assert (tmp_path / "model" / "generator.safetensors").read_bytes() == model


def test_folders_are_drawn_by_their_shares(photos, tmp_path):
    (tmp_path / "white").mkdir()
    Image.new("RGB", (8, 8), "white").save(tmp_path / "white" / "white.png")
    torch.manual_seed(0)
    for shares, expected in ((None, 0.25), ((35, 65), 0.65)):
        drawn = read_pictures([photos, tmp_path / "white"], False, 16, CPU, shares).draw_images(2000)
        assert (drawn.amin((1, 2, 3)) == 1).float().mean() == pytest.approx(expected, abs=0.04)


def test_bad_training_sets_give_one_line_and_no_model(photos, tmp_path, capsys):
    out = ["-o", tmp_path / "model", *TINY]
    assert train("generator", photos, *out, "--shares", 1, 2) == 2
    assert train("generator", tmp_path / "absent", *out) == 1
    assert train("texture-model", photos, *out) == 1
    Image.new("RGB", (20, 30)).save(photos / "tall.jpg")
    assert train("generator", photos, *out) == 1
    causes = ("2 shares for 1", "'absent' cannot be used", "holds no results", "tall.jpg is not square")
    for line, cause in zip(capsys.readouterr().err.splitlines(), causes, strict=True):
        assert cause in line
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("option", [("--batch", 6), ("--steps", 0), ("--minutes", "nan"), ("--resolution", 100)])
def test_bad_options_are_wrong_usage(photos, tmp_path, option):
    with pytest.raises(SystemExit, match="2"):
        train("generator", photos, "-o", tmp_path / "model", *option)


@pytest.mark.parametrize("device", DEVICES)
def test_an_encoder_beats_the_average_face_and_is_then_used(writers, random_generator, tmp_path, device):
    writers["nvidia"](tmp_path / "ffhq.pkl", random_generator(widths=(16, 16, 8), w_dim=8))
    assert train("encoder", tmp_path / "ffhq.pkl", "--steps", 150, "--batch", 8, device=device) == 0

    models = ResearchModels(tmp_path)
    generator = models.generator
    images = generator(generator.spread(generator.sample(64, seed=9))).clamp(-1, 1)
    offsets = models.encoder(images, draw_view_masks(images))
    average, encoded = ((generator(generator.w_avg + k * offsets) - images).abs().mean() for k in (0, 1))
    assert encoded < 0.8 * average


def test_an_encoder_takes_photos_and_resumes_only_for_its_generator(random_generator, photos, tmp_path, capsys):
    for seed, name in enumerate("ab"):
        write_weights(tmp_path / f"{name}.safetensors", random_generator(seed=seed))
    options = ["--photos", photos, "--batch", 4, "-o", tmp_path / "out"]
    assert train("encoder", tmp_path / "a.safetensors", *options, "--steps", 1) == 0
    shutil.move(tmp_path / "a.safetensors", tmp_path / "moved.safetensors")
    assert train("encoder", tmp_path / "moved.safetensors", *options, "--steps", 2) == 0
    assert train("encoder", tmp_path / "b.safetensors", *options, "--steps", 3) == 1
    assert "from step 1;" in capsys.readouterr().out
    assert Image.open(tmp_path / "out" / "encoder.jpg").size == (8 * 32, 3 * 32)
