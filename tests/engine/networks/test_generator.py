from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from ostec.errors import OstecError
from ostec.networks import embedded
from ostec.networks.device import choose_device, fast_dtype
from ostec.networks.encoder import Encoder
from ostec.networks.latent_bank import LatentBank
from ostec.networks.stylegan import CLAMP, Generator
from ostec.networks.vgg import Vgg
from ostec.networks.weights import read_weights, write_weights


@pytest.fixture(scope="module")
def reference():
    """What NVIDIA's code gives for the embedded generator, and the encoder's answer before it was cut to 8 bits."""
    return read_weights(Path(__file__).with_name("reference.safetensors"))


@pytest.fixture(scope="module")
def generator():
    return Generator(read_weights(embedded.GENERATOR))


def by_the_paper(tensors, ws):
    """StyleGAN2's Eq. 1 to 3 as printed, modulating the weights, for one latent. Gives the image of each block."""
    limit = float(tensors.get(CLAMP, torch.inf))
    taps = torch.tensor([1.0, 3, 3, 1])
    blur = torch.outer(taps, taps)[None, None] / 16

    def modulated(name, w):
        style = tensors[f"{name}.affine.weight"] @ w / len(w) ** 0.5 + tensors[f"{name}.affine.bias"]
        return tensors[f"{name}.weight"] * style[:, None, None]

    def conv(x, name, w):
        weight = modulated(name, w)
        weight = weight / (weight.square().sum((1, 2, 3), keepdim=True) + 1e-8).sqrt()
        if name.endswith("conv0"):
            x = F.conv2d(F.conv_transpose2d(x, weight.transpose(0, 1), stride=2)[:, None], blur, padding=1)[:, 0]
        else:
            x = F.conv2d(x, weight, padding=1)
        x = (
            x
            + tensors[f"{name}.noise_const"] * tensors[f"{name}.noise_strength"]
            + tensors[f"{name}.bias"][:, None, None]
        )
        return (F.leaky_relu(x, 0.2) * 2**0.5).clamp(-limit, limit)

    x, images = tensors["synthesis.b4.const"], []
    for level in range(len(ws) // 2):
        block = f"synthesis.b{4 << level}"
        x = conv(conv(x, f"{block}.conv0", ws[2 * level - 1]) if level else x, f"{block}.conv1", ws[2 * level])
        weight = modulated(f"{block}.torgb", ws[2 * level + 1]) / len(x) ** 0.5
        rgb = F.conv2d(x, weight, tensors[f"{block}.torgb.bias"]).clamp(-limit, limit)
        images.append(rgb + F.conv_transpose2d(images[-1][:, None], blur, stride=2, padding=1)[:, 0] if level else rgb)
    return images


def test_reproduces_nvidias_output(generator, reference):
    assert (generator.resolution, generator.num_ws) == (256, 14)
    assert_close(generator.map(reference["z"]), reference["w"], atol=1e-5, rtol=0)
    assert_close(generator(reference["ws"]), reference["image"], atol=1e-3, rtol=0)


@pytest.mark.parametrize("clamp", [{}, {CLAMP: torch.tensor(0.6)}])
def test_images_and_gradients_follow_the_papers_equations(random_generator, clamp):
    tensors = random_generator() | clamp
    generator = Generator(tensors)
    ws = generator.sample(24, seed=2).view(3, 8, -1).requires_grad_()
    expected = [torch.stack(images) for images in zip(*(by_the_paper(tensors, w) for w in ws), strict=True)]

    for image in expected:
        assert_close(generator(ws, resolution=image.shape[-1]), image, atol=1e-4, rtol=0)
    ours, theirs = (torch.autograd.grad(image.square().sum(), ws)[0] for image in (generator(ws), expected[-1]))
    assert_close(ours, theirs, atol=1e-3 * theirs.abs().max(), rtol=0)


def test_half_precision_keeps_the_image_and_the_gradient(generator, reference):
    ws = reference["ws"].clone().requires_grad_()
    exact, half = generator(ws), Generator(read_weights(embedded.GENERATOR), dtype=torch.bfloat16)(ws)
    gradients = [torch.autograd.grad(image.square().mean(), ws)[0].flatten() for image in (exact, half)]
    assert half.dtype == torch.float32
    assert (half - exact).std() < 0.02
    assert F.cosine_similarity(*gradients, dim=0) > 0.98


def test_eight_bit_encoder_stays_near_the_original(generator, reference):
    offsets = Encoder(read_weights(embedded.ENCODER))(reference["image"], torch.ones(1, 1, 256, 256))
    expected = reference["encoded"] - generator.w_avg
    assert (offsets - expected).norm() < 0.03 * expected.norm()


def test_encoder_ignores_what_is_masked(reference):
    encode, mask = Encoder(read_weights(embedded.ENCODER)), torch.zeros(1, 1, 256, 256)
    mask[..., :131] = 1
    assert_close(encode(reference["image"], mask), encode(reference["image"] * mask + (1 - mask), mask))


def test_view_latents_cover_five_yaws():
    latents = embedded.view_latents()
    assert {yaw: latent.shape for yaw, latent in latents.items()} == dict.fromkeys((-90, -45, 0, 45, 90), (14, 512))


def test_bank_finds_its_own_sample_from_a_part_of_it(random_generator):
    generator = Generator(random_generator())
    bank = LatentBank(generator, number=20)
    offsets = generator.spread(bank.offsets[[7, 0, 13]])
    mask = torch.zeros(3, 1, 32, 32)
    mask[..., :12] = 1
    assert_close(bank(generator(generator.w_avg + offsets) * mask + 50 * (1 - mask), mask), offsets)


def test_vgg_is_torchvisions_stack_on_imagenet_values(reference):
    tensors, image = read_weights(Vgg.file), reference["image"][..., 64:128, 80:128]
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    x = ((image + 1) / 2 - mean) / deviation
    for index in range(16):
        if f"features.{index}.bias" in tensors:
            x = F.conv2d(x, tensors[f"features.{index}.weight"], tensors[f"features.{index}.bias"], padding=1)
        else:
            x = F.max_pool2d(x, 2) if index in (4, 9) else x.relu()
    assert_close(Vgg()(image), x, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("eight_bit", "bytes_each", "error"), [(False, 2, 1e-3), (True, 1, 5e-3)])
def test_weights_round_trip_row_by_row(tmp_path, eight_bit, bytes_each, error):
    torch.manual_seed(0)
    large = torch.randn(64, 64, 3, 3) * torch.logspace(-2, 2, 64)[:, None, None, None]
    write_weights(tmp_path / "w", {"large": large, "scalar": torch.tensor(0.5)}, eight_bit)
    read = read_weights(tmp_path / "w")
    assert read.keys() == {"large", "scalar"}
    assert ((read["large"] - large).abs().amax((1, 2, 3)) < error * large.abs().amax((1, 2, 3))).all()
    assert (tmp_path / "w").stat().st_size < 1.02 * bytes_each * large.numel()


def test_a_broken_weight_file_is_named(tmp_path):
    (tmp_path / "broken").write_bytes(b"not weights")
    with pytest.raises(OstecError, match="broken cannot be used"):
        read_weights(tmp_path / "broken")


def test_an_absent_device_is_an_error_and_auto_falls_back(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(OstecError, match="no cuda device"):
        choose_device("cuda")


def test_half_precision_only_where_the_cpu_has_it(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert fast_dtype(torch.device("cpu")) == torch.float32
