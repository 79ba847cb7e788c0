"""Which files the research models are, where their makers publish them, and on what terms. No torch."""

from dataclasses import dataclass
from pathlib import Path

from ...errors import OstecError

OWN_GENERATOR, OWN_ENCODER = "generator.safetensors", "encoder.safetensors"  # what `ostec train` writes
FAN_FILE = "3DFAN4-7835d9f11d.pth.tar"
# For each role, the names that its file may have. The first that is there is used.
NAMES = {
    "detector": ("det_10g.onnx",),
    "landmarker": (FAN_FILE,),
    "generator": (
        OWN_GENERATOR,
        "generator.pkl",
        "generator.pt",
        "ffhq.pkl",
        *(f"stylegan2-ffhq-{side}x{side}.pkl" for side in (1024, 512, 256)),
        "stylegan2-ffhq-config-f.pkl",
        "stylegan2-ffhq-config-f.pt",
    ),
    "encoder": (OWN_ENCODER,),
    "identity": ("w600k_r50.onnx",),
}


@dataclass(frozen=True)
class Download:
    maker: str
    roles: tuple[str, ...]  # a zip archive holds a file for each
    url: str
    megabytes: int
    sha256: str | None
    licence: str
    licence_url: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


# The makers publish no hashes. These are the ones that several unrelated projects report.
DOWNLOADS = (
    Download(
        "insightface",
        ("detector", "identity"),
        "https://github.com/deepinsight/insightface/releases/download/v0.7/buffalo_l.zip",
        289,
        "80ffe37d8a5940d59a7384c201a2a38d4741f2f3c51eef46ebb28218a7b0ca2f",
        "non-commercial research only",
        "https://github.com/deepinsight/insightface#license",
    ),
    Download(
        "face-alignment",
        ("landmarker",),
        f"https://www.adrianbulat.com/downloads/python-fan/{FAN_FILE}",
        96,
        None,
        "BSD 3-Clause for the code; its maker states no separate terms for the weights",
        "https://github.com/1adrianb/face-alignment/blob/master/LICENSE",
    ),
    Download(
        "NVIDIA",
        ("generator",),
        "https://nvlabs-fi-cdn.nvidia.com/stylegan2-ada-pytorch/pretrained/ffhq.pkl",
        382,
        "a205a346e86a9ddaae702e118097d014b7b8bd719491396a162cca438f2f524c",
        "NVIDIA Source Code License, for research or evaluation only; trained on FFHQ, CC BY-NC-SA 4.0",
        "https://github.com/NVlabs/stylegan2-ada-pytorch/blob/main/LICENSE.txt",
    ),
)


def models_folder(named: str | Path = "") -> Path:
    """The folder that `Settings.models_folder` means."""
    return Path(named or "~/.cache/ostec/models").expanduser()


def find_files(folder: Path) -> dict[str, Path]:
    """The file for each role that has one."""
    present = {role: [folder / name for name in names if (folder / name).is_file()] for role, names in NAMES.items()}
    return {role: paths[0] for role, paths in present.items() if paths}


def require(folder: Path, role: str) -> Path:
    if path := find_files(folder).get(role):
        return path
    remedy = "Run `ostec models fetch`, name the folder that holds it, or choose the open models."
    raise OstecError("missing_model", f"There is no research {role} in {folder}.", remedy)
