"""dlib's face recognizer: a 29-layer ResNet from an aligned face chip to an embedding of the person's identity."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..assets import ASSETS
from .chips import append_translation, fit_similarity
from .weights import SkipInitialization, read_weights

RECOGNIZER_FILE = ASSETS / "recognizer" / "recognizer.safetensors"
CHIP_SIZE = 150
CHIP_PADDING = 0.25  # around the unit square of TEMPLATE
STRANGER_SCALE = 0.6  # the typical distance of two people's embeddings, divided by the root of 2
EMBEDDING_SIZE = 128
MEAN_RGB = (122.782, 117.001, 104.298)
STAGES = ((32, 3), (64, 4), (128, 3), (256, 3), (256, 1))  # channel count and block count
# Landmark index -> position in dlib's mean face. As in dlib, the jaw, the brows and the lower lip take no part.
# fmt: off
TEMPLATE = {
    27: (0.490127, 0.203352), 28: (0.490127, 0.307009), 29: (0.490127, 0.409805), 30: (0.490127, 0.515625),
    31: (0.366880, 0.587326), 32: (0.426036, 0.609345), 33: (0.490127, 0.628106), 34: (0.554217, 0.609345),
    35: (0.613373, 0.587326), 36: (0.121737, 0.216423), 37: (0.187122, 0.178758), 38: (0.265825, 0.179852),
    39: (0.334606, 0.231733), 40: (0.260918, 0.245099), 41: (0.182743, 0.244077), 42: (0.645647, 0.231733),
    43: (0.714428, 0.179852), 44: (0.793132, 0.178758), 45: (0.858516, 0.216423), 46: (0.797510, 0.244077),
    47: (0.719335, 0.245099), 48: (0.254149, 0.780233), 49: (0.340985, 0.745405), 50: (0.428858, 0.727388),
    51: (0.490127, 0.742578), 52: (0.551395, 0.727388), 53: (0.639268, 0.745405), 54: (0.726104, 0.780233),
    60: (0.290379, 0.784792), 61: (0.428096, 0.778746), 62: (0.490127, 0.785343), 63: (0.552157, 0.778746),
    64: (0.689874, 0.784792),
}
# fmt: on


class ResidualBlock(nn.Module):
    def __init__(self, input_channels: int, channels: int, is_downsampling: bool, device: torch.device | str) -> None:
        super().__init__()
        self.is_downsampling = is_downsampling
        stride, padding = (2, 0) if is_downsampling else (1, 1)
        self.first = nn.Conv2d(input_channels, channels, 3, stride, padding, device=device)
        self.second = nn.Conv2d(channels, channels, 3, 1, 1, device=device)

    def forward(self, features: Tensor) -> Tensor:
        residual = self.second(self.first(features).relu())
        if self.is_downsampling:  # dlib adds tensors of different shapes by padding their ends with zeros
            features = functional.avg_pool2d(features, 2)
            features = functional.pad(features, (0, 0, 0, 0, 0, residual.shape[1] - features.shape[1]))
            margin = features.shape[2] - residual.shape[2]
            residual = functional.pad(residual, (0, margin, 0, margin))
        return (features + residual).relu()


class Recognizer(nn.Module):
    """dlib's affine layers are folded into the convolutions before them."""

    size = CHIP_SIZE

    def __init__(self, device: torch.device | str) -> None:
        super().__init__()
        input_channels = STAGES[0][0]
        self.stem = nn.Conv2d(3, input_channels, 7, 2, device=device)
        self.blocks = nn.Sequential()
        for stage, (channels, block_count) in enumerate(STAGES):
            for index in range(block_count):
                self.blocks.append(ResidualBlock(input_channels, channels, stage > 0 and index == 0, device))
                input_channels = channels
        self.projection = nn.Linear(input_channels, EMBEDDING_SIZE, bias=False, device=device)
        self.mean: Tensor
        self.register_buffer("mean", torch.tensor(MEAN_RGB, device=device)[:, None, None], persistent=False)

    @classmethod
    def load(cls, device: torch.device | str) -> "Recognizer":
        with SkipInitialization():
            network = cls(device)
        network.load_state_dict(read_weights(RECOGNIZER_FILE))
        return network.requires_grad_(False).eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, chips: Tensor) -> Tensor:
        """Map (B, 3, 150, 150) sRGB `chips` in [0, 1] to dlib's (B, 128) embeddings, which are not normalized."""
        features = functional.max_pool2d(self.stem((chips * 255 - self.mean) / 256).relu(), 3, 2)
        return self.projection(self.blocks(features).mean((2, 3)))

    def embed_chips(self, chips: Tensor) -> Tensor:
        return self(chips) / STRANGER_SCALE

    def compute_chip_transforms(self, landmarks: Tensor) -> Tensor:
        """Return the (B, 2, 3) least-squares similarity from chip pixels to photo pixels, for (B, 68, 2) `landmarks`.

        Yaw foreshortens the face, and dlib's fit would then crop into a profile. So the scale is at least that of the
        face's vertical axis. In both spaces the first pixel's center is (0.5, 0.5).
        """
        template = (landmarks.new_tensor(list(TEMPLATE.values())) + CHIP_PADDING) * (CHIP_SIZE / (1 + 2 * CHIP_PADDING))
        points = landmarks[:, torch.tensor(list(TEMPLATE), device=landmarks.device)]
        linear, source, target = (
            fit_similarity(template, points),
            template - template.mean(0),
            points - points.mean(1, True),
        )
        vertical_scale = (target.mT @ source[:, 1]).norm(dim=1) / source[:, 1].square().sum()
        linear = linear * (vertical_scale / linear[:, 0].norm(dim=1)).clamp(min=1)[:, None, None]
        return append_translation(linear, template, points)
