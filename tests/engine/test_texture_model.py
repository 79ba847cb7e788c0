import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import ostec
import ostec.api  # imported before `share_engine` replaces the class, so that the API keeps its own engine
from ostec.cli import main
from ostec.head.layout import PARTS
from ostec.io.summary import MATCHED_MODEL, supersedes
from ostec.networks.weights import read_metadata
from ostec.pipeline.jobs import Job, Source
from ostec.pipeline.matching import MATCH_CONFIGS, MatchJob
from ostec.pipeline.sampling import sample_head, sample_person
from ostec.texture.model import channels
from ostec.texture.model.linear import MODEL_FILE, LinearModel
from ostec.training.linear_texture import read_skin
from ostec.training.texture_conditioning import TextureProcess, encode_channels

TINY_GAN = ["--resolution", 16, "--width", 16, "--batch", 8, "--device", "cpu"]
EXPOSURES = (0.45, 0.7, 1.0)


def run_command(*words):
    return main(list(map(str, words)))


def select_region(model, name, size=128):
    return ((model.get_map(name, size) > 0.7) & (model.get_atlas(size).on_island > 0))[0, 0]


def average_region(model, name, maps):
    return maps[0][:, select_region(model, name, maps.shape[2])].mean(1).numpy()


def sample_skin(textures, seed, size=128):
    return textures.decode_skin(sample_person(textures, seed)[0].latent, size)


def run_match(engine, settings, photo, directory=None):
    return MatchJob((Source(photo),), settings, model_directory=directory).run_with_losses(engine)


def infer_skin(textures, process, color, hair, known):
    values, weights = encode_channels(textures.head, color, hair, known.float())
    sums, weights, side = channels.pack_channels(values * weights), channels.pack_channels(weights), color.shape[2]
    posterior = process.compute_posterior_mean(sums / (weights + 1e-9), weights)
    return channels.decode_channels(channels.unpack_channels(posterior, side, side), textures.hair_zone).clamp(0, 1)


@pytest.fixture(scope="module")
def embedded(model):
    return LinearModel(MODEL_FILE, model)


@pytest.fixture(scope="module")
def process(model, embedded):
    return TextureProcess(model, embedded.basis)


@pytest.fixture(autouse=True)
def share_engine(engine, monkeypatch):
    """The commands use the session's engine, so that they load no model again."""
    monkeypatch.setattr("ostec.pipeline.engine.Engine", lambda: engine)


@pytest.fixture
def set_match_step_count(monkeypatch):
    return lambda count: monkeypatch.setitem(MATCH_CONFIGS, "draft", replace(MATCH_CONFIGS["draft"], step_count=count))


@pytest.fixture(scope="module")
def results(engine, draft, example, tmp_path_factory):
    """The example's result from the real engine, with its skin textures at three exposures."""
    output_directory = tmp_path_factory.mktemp("results")
    source = Job((Source(example),), draft).run(engine).save(tmp_path_factory.mktemp("source"), with_preview=False)
    for gain in EXPOSURES:
        directory = shutil.copytree(source, output_directory / f"at {gain}")
        for name in ("face_color.png", "head_color.png"):
            Image.fromarray((np.asarray(Image.open(source / name)) * gain).astype(np.uint8)).save(directory / name)
    return output_directory


def test_a_gan_is_trained_from_results_resumed_sampled_and_fitted(
    model, results, engine, draft, example, tmp_path, capsys, set_match_step_count
):
    set_match_step_count(10)
    textures = torch.cat([read_skin(model, directory, 16)[0][..., :16] for directory in results.iterdir()])
    errors = []
    for steps in (1, 130):
        assert (
            run_command("train", "texture-model", results, "-o", tmp_path / "model", *TINY_GAN, "--steps", steps) == 0
        )
        gan = engine.get_models(draft).get_texture_model(tmp_path / "model")
        faces = [gan.decode_face(sample_person(gan, seed)[0].latent) for seed in range(6)]
        errors.append(np.mean([(textures - face).abs().mean((1, 2, 3)).min() for face in faces]))
    assert "from step 1;" in capsys.readouterr().out
    assert errors[1] < 0.5 * errors[0]

    assert run_command("sample", "-o", tmp_path / "crowd", "--model", tmp_path / "model", "--size", 256) == 0
    cheeks = average_region(model, "cheeks", read_skin(model, tmp_path / "crowd" / "sample_0", 128)[0])
    assert cheeks[0] > cheeks[2] > 0.1
    _, match = run_match(engine, draft, example, tmp_path / "model")
    assert match.final_losses["photometric"] < 0.7 * match.initial_losses["photometric"]


def test_a_linear_model_learns_the_range_of_its_results(
    model, results, engine, draft, example, tmp_path, set_match_step_count
):
    set_match_step_count(3)
    assert run_command("train", "texture-model", results, "-o", tmp_path, "--linear", "--resolution", 64) == 0
    linear, random = engine.get_models(draft).get_texture_model(tmp_path), np.random.default_rng(0)
    assert linear.rank == len(EXPOSURES) - 1
    assert Image.open(tmp_path / "linear.jpg").size == (8 * 64, 4 * 64)
    for tone, gain in ((0, EXPOSURES[0]), (1, EXPOSURES[-1])):
        color, hair = linear.decode_skin(linear.sample_person(tone, random).latent, 128)
        expected = average_region(model, "cheeks", read_skin(model, results / f"at {gain}", 128)[0])
        assert average_region(model, "cheeks", color) == pytest.approx(expected, abs=0.05)
        assert average_region(model, "crown", hair) > 0.8 and hair[0, 0, select_region(model, "cheeks")].max() < 0.05
    _, match = run_match(engine, draft, example, tmp_path)
    assert match.final_losses["photometric"] < match.initial_losses["photometric"]  # both under their best light


def test_training_overwrites_no_model_and_needs_two_textures(results, tmp_path, capsys):
    (tmp_path / "linear.safetensors").write_text("mine")
    assert run_command("train", "texture-model", results, "-o", tmp_path, "--linear") == 1
    assert run_command("train", "texture-model", results, "-o", tmp_path, *TINY_GAN, "--steps", 1) == 1
    assert run_command("train", "texture-model", results / "at 1.0", "-o", tmp_path / "new", "--linear") == 1
    causes = ("already there", "already there", "too few")
    assert all(cause in line for cause, line in zip(causes, capsys.readouterr().err.splitlines(), strict=True))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("seed", range(4))
def test_conditioning_infers_the_unobserved_and_ignores_what_lies_there(model, embedded, process, seed):
    color, hair = sample_skin(embedded, seed, 256)
    color, atlas = color * torch.tensor([0.9, 0.8, 0.85])[:, None, None], model.get_atlas(256)  # no latent explains it
    known = (atlas.interpolate_vertex_attributes(model.mean[:, 2]) > 0.06) & (atlas.on_island > 0)
    known[..., :120] = False
    inferred = infer_skin(embedded, process, color, hair, known)[:, :3]
    other = infer_skin(embedded, process, color.where(known, 1), hair * known, known)[:, :3]
    np.testing.assert_allclose(inferred, other, atol=1e-5)
    unobserved = (
        torch.stack([select_region(model, name, 256) for name in ("face", "neck", "ears")]).any(0) & ~known[0, 0]
    )
    expected, constant = color[0][:, unobserved], color[0][:, known[0, 0]].mean(1, True)
    assert (inferred[0][:, unobserved] - expected).abs().mean() < 0.5 * (constant - expected).abs().mean()


def test_conditioning_on_nothing_gives_the_mean(embedded, process):
    zeros = torch.zeros(1, 1, 256, 512)
    mean = torch.cat(embedded.decode_skin(torch.zeros(embedded.rank), 256), 1)
    np.testing.assert_allclose(infer_skin(embedded, process, zeros.expand(1, 3, -1, -1), zeros, zeros), mean, atol=0.01)


def test_lips_are_never_green(model, embedded):
    lips = np.array([average_region(model, "lips", sample_skin(embedded, seed)[0]) for seed in range(100)])
    assert (lips[:, 0] > 1.1 * lips[:, 1]).all()


def test_consecutive_seeds_range_evenly_from_dark_to_pale(model, embedded):
    tones = np.sort(
        [average_region(model, "cheeks", sample_skin(embedded, seed)[0]).mean() for seed in range(1000, 1032)]
    )
    assert tones[0] < 0.36 and tones[-1] > 0.68
    assert np.diff(tones).max() < 0.06


def test_samples_are_whole_results_that_depend_only_on_their_seed(tmp_path):
    assert run_command("sample", "-o", tmp_path, "--count", 2, "--seed", 7, "--size", 256) == 0
    again = ostec.sample({"seed": 8, "size": 256})
    assert again.save(tmp_path) == tmp_path / "sample_8"
    first, second = (ostec.read_result(tmp_path / f"sample_{seed}") for seed in (7, 8))
    assert {f"{part}_color" for part in PARTS} | {"face_normal", "head_roughness"} <= set(first.pictures)
    assert not np.asarray(Image.open(first.pictures["face_seen"])).any()
    assert np.abs(first.head["neutral"] - second.head["neutral"]).mean() > 0.001
    assert np.array_equal(again.textures["face_color"], ostec.sample({"seed": 8, "size": 256}).textures["face_color"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["sample_7", "sample_8"]


def test_sampled_sockets_and_padding_hold_no_undefined_texels(model, engine, draft):
    textures = sample_head(engine, draft).textures  # seed 0 has medium skin, and the model decodes white off the skin
    is_skin = ((model.get_atlas(512).on_island > 0) & (model.get_map("skin", 512) > 0.999))[0, 0, :, 512:].numpy()
    blue = textures["head_color"][..., 2]
    assert blue[~is_skin].max() <= blue[is_skin].max() + 10


def test_directories_without_a_texture_model_are_refused(tmp_path, capsys):
    generator = MODEL_FILE.parents[1] / "generator" / "generator.safetensors"
    (tmp_path / "renamed").mkdir()
    shutil.copy(generator, tmp_path / "renamed" / "linear.safetensors")
    (tmp_path / "cut").mkdir()
    (tmp_path / "cut" / "linear.safetensors").write_bytes(MODEL_FILE.read_bytes()[:1000])
    for directory in (tmp_path / "absent", generator.parent, tmp_path / "renamed", tmp_path / "cut"):
        assert run_command("sample", "-o", tmp_path / "out", "--model", directory) == 1
    assert run_command("sample", "-o", tmp_path / "out", "--seed", 2**31 - 1, "--count", 2) == 2
    causes = ("holds no texture model", "not made by", "not a linear", "cannot be used", "seed cannot be")
    assert all(cause in line for cause, line in zip(causes, capsys.readouterr().err.splitlines(), strict=True))
    assert not (tmp_path / "out").exists()


def test_matching_recovers_a_known_skin_and_moves_every_unknown(model, embedded, engine, draft):
    truth = sample_head(engine, replace(draft, seed=1))
    photo = truth.fit.shots[0].source
    start, (result, match) = engine.make_head([photo], draft, False).fit, run_match(engine, draft, photo.photo.pixels)
    cheeks = select_region(model, "cheeks", 512)[:, :512].numpy()
    actual, expected = (one.textures["face_color"][cheeks].mean(0) for one in (result, truth))
    mean = 255 * average_region(model, "cheeks", embedded.decode_skin(0 * match.latent, 128)[0])
    assert np.abs(actual - expected).max() < 0.25 * np.abs(mean - expected).max()
    assert match.final_losses["perceptual"] < 0.8 * match.initial_losses["perceptual"]
    assert result.summary()["losses"] == ["landmark", "outline", "photometric", "perceptual", "identity"]
    assert 0 < np.abs(result.fit.rig.neutral - start.rig.neutral).mean() < 0.002
    assert 0 < np.abs(result.fit.shots[0].camera.rotation - start.shots[0].camera.rotation).max() < 0.05


def test_a_match_and_a_completed_head_keep_separate_directories(example, tmp_path, capsys, set_match_step_count):
    set_match_step_count(1)
    flags = "-o", tmp_path, "--quality", "draft", "--size", 256, "--device", "cpu"
    for command in ("complete", "match", "match", "complete"):
        assert run_command(command, example, *flags) == 0
    assert ["already complete" in line for line in capsys.readouterr().out.splitlines()] == [False, False, True, True]
    (photos := tmp_path / "photos").mkdir()
    shutil.copy(example, photos)
    assert run_command("match", photos, *flags) == 0
    assert "0 done, 1 skipped, 0 failed. Report: " in capsys.readouterr().out
    completed, matched = (ostec.read_result(tmp_path / name).summary for name in ("portrait", "portrait-2"))
    assert MATCHED_MODEL in matched["models"] and MATCHED_MODEL not in completed["models"]
    assert not supersedes(completed, matched)
    assert not supersedes(matched | {"models": {MATCHED_MODEL: "another digest"}}, matched)
    assert supersedes(matched | {"settings": matched["settings"] | {"quality": "best"}}, matched)


def test_the_embedded_model_is_small_and_credited():
    assert MODEL_FILE.stat().st_size <= 8_000_000
    assert read_metadata(MODEL_FILE)["linear_format"] == "1"
    assert "DeBruine" in MODEL_FILE.with_name("LICENSE").read_text()
