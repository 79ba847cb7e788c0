import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from insightface.app.common import Face
from insightface.model_zoo.arcface_onnx import ArcFaceONNX
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession
from PIL import Image

from ostec.errors import OstecError
from ostec.geometry.crop import crop_image
from ostec.networks.chips import make_chip_crop
from ostec.networks.identity import Identity, five_points
from ostec.networks.onnx_reader import read_onnx
from ostec.ops.color import upload_image

POINTS = torch.tensor([[[100.0, 95], [160, 110], [122, 140], [98, 160], [146, 172]]])
SHAPE = ["batch", 3, 112, 112]


@pytest.fixture(scope="module")
def arcface(tmp_path_factory, write_arcface):
    return write_arcface(tmp_path_factory.mktemp("identity") / "arcface.onnx")


@pytest.fixture(scope="module")
def photo(example):
    return np.array(Image.open(example).convert("RGB").resize((256, 256)))[:190]  # the crop runs off its bottom


def as_tensor(photo):
    return torch.from_numpy(photo).permute(2, 0, 1)[None] / 127.5 - 1


def assert_replays(path):
    images = np.random.default_rng(0).uniform(-1, 1, (2, 3, 112, 112)).astype(np.float32)
    session, [ours] = InferenceSession(path), read_onnx(path).to("cpu")(torch.from_numpy(images))
    for image, row in zip(images, ours, strict=True):
        assert_allclose(row, session.run(None, {"image": image[None]})[0][0], atol=1e-4)


def test_iresnet_matches_onnxruntime(arcface):
    assert_replays(arcface)


def test_the_other_operators_match_onnxruntime(builder, tmp_path):
    add = builder
    x = add("Relu", add.conv(add("Div", add("Identity", "image"), np.array([2.0])), 3, 8))
    x = add.conv(add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 8, 8, group=8)
    x = add("Mul", x, add("Sigmoid", add.conv(add("GlobalAveragePool", x), 8, 8, size=1)))
    shape = add("Constant", value=onnx.numpy_helper.from_array(np.array([1, -1])))
    x = add("MatMul", add("Dropout", add("Reshape", x, shape)), add.normal(16, 8 * 56 * 56).T)
    x = add("Gemm", x, add("Identity", add.normal(16, 4)), add.normal(1, 4), alpha=0.5, beta=2.0)
    assert_replays(add.save(tmp_path / "other.onnx", SHAPE, {x: [1, 4]}))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("takes_bytes", [False, True])
def test_embedding_of_a_photo_matches_insightface(write_arcface, tmp_path, photo, takes_bytes):
    path = write_arcface(tmp_path / "arcface.onnx", takes_bytes)
    theirs = ArcFaceONNX(str(path), InferenceSession(path))
    expected = theirs.get(photo[..., ::-1], Face(kps=POINTS[0].numpy() - 0.5))
    expected /= np.linalg.norm(expected)
    identity, landmarks = Identity(path), np.repeat(POINTS[0].numpy(), (42, 6, 0, 6, 14), 0)
    landmarks[30] = POINTS[0, 2]

    def embed(shift):
        chip = crop_image(upload_image(photo, "cpu"), make_chip_crop(identity, landmarks + shift), identity.size)
        return identity.embed_chips(chip).numpy()

    assert np.linalg.norm(embed(0) - expected) < 0.25 * np.linalg.norm(embed(1) - expected)


def test_gradients_match_finite_differences(arcface):
    identity = Identity(arcface, dtype=torch.float64)
    chips = torch.rand(1, 3, 112, 112, generator=torch.Generator().manual_seed(0)).double().requires_grad_()
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(lambda x: F.normalize(identity.graph(x)[0]), chips, atol=1e-8, fast_mode=True)


def test_five_points_are_the_eyes_nose_and_mouth_corners():
    assert five_points(torch.arange(68.0)[:, None].expand(-1, 2))[:, 0].tolist() == [38.5, 44.5, 30, 48, 54]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda add: add("Softplus", "image"), "operator Softplus is not supported"),
        (lambda add: add("Conv", "image", add.normal(4, 3, 3, 3), pads=[0, 0, 1, 1]), "pads unevenly"),
        (lambda add: add.conv("image", 1, 4), "does not run on a 3 x 112 x 112 image"),
        (lambda add: add.conv("image", 3, 4), "does not give one vector"),
    ],
)
def test_other_networks_are_refused_with_the_reason(builder, tmp_path, build, cause):
    with pytest.raises(OstecError, match=cause):
        Identity(builder.save(tmp_path / "other.onnx", SHAPE, {build(builder): None}))


def test_weights_in_other_files_are_not_read(arcface, tmp_path):
    onnx.save(onnx.load(arcface), tmp_path / "split.onnx", save_as_external_data=True, location="weights.bin")
    with pytest.raises(OstecError, match="weights in other files"):
        Identity(tmp_path / "split.onnx")


@pytest.mark.parametrize("content", [None, b"", b"<html>Not found</html>"])
def test_a_missing_or_foreign_file_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "face.onnx").write_bytes(content)
    with pytest.raises(OstecError, match=r"face\.onnx cannot be used"):
        Identity(tmp_path / "face.onnx")
