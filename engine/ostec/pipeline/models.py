"""The models that one choice of settings runs on. Each is loaded on first use."""

from functools import cached_property
from pathlib import Path

import torch

from ..completion.config import CompletionConfig
from ..completion.inversion import LatentOptimizer
from ..completion.prior import GanPrior, load_embedded_prior, make_ffhq_prior
from ..head.model import HEAD_FILE, SHAPE_PRIOR_FILE, HeadModel, load_head_model
from ..networks import detector, embedded, face_mesh, masks
from ..networks.albedo import ALBEDO_FILE, AlbedoNetwork
from ..networks.device import choose_device, fast_dtype
from ..networks.folding import fold_batch_norms
from ..networks.identity import Identity
from ..networks.illuminant import ILLUMINANT_FILE, IlluminantNetwork
from ..networks.interfaces import FaceEmbedder
from ..networks.landmarks import LANDMARKS_FILE, LandmarkNetwork
from ..networks.lips import LIPS_FILE
from ..networks.recognizer import RECOGNIZER_FILE, Recognizer
from ..networks.research.models import ResearchModels
from ..networks.vgg import Vgg
from ..networks.weights import read_weights
from ..perception.networks import PerceptionNetworks, SegmentationNetworks
from ..perception.refinement import MAP_FILE, LandmarkRefiner
from ..settings import Settings
from ..texture.model.interface import TextureModel
from ..texture.model.loading import ModelDirectory, find_model_file, load_texture_model


class Models:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.device = settings, choose_device(settings.device)
        self.research = self._find_research_models(fast_dtype(self.device))
        self._optimizer: LatentOptimizer | None = None
        self._texture_models: dict[tuple[Path, int], TextureModel] = {}

    @staticmethod
    def make_key(settings: Settings) -> tuple[str, ...]:
        """Settings with the same key can share their models."""
        return settings.models, settings.models_folder, settings.identity_model, settings.device

    def copy_without_networks(self) -> "Models":
        copy = Models(self.settings)
        vars(copy).update({name: value for name, value in vars(self).items() if isinstance(value, HeadModel)})
        return copy

    @property
    def files(self) -> dict[str, Path]:
        files = {
            "head": HEAD_FILE,
            "shape_prior": SHAPE_PRIOR_FILE,
            "landmarker": LANDMARKS_FILE,
            "person_mask": masks.PERSON_FILE,
            "hair_mask": masks.HAIR_FILE,
            "perceptual": Vgg.file,
            "albedo": ALBEDO_FILE,
            "illuminant": ILLUMINANT_FILE,
        }
        if self.research:
            files |= {"layers": files.pop("landmarker"), **self.research.files}
        else:
            files |= {"detector": detector.FILES["full"], "close_detector": detector.FILES["short"]}
            files |= {"face_mesh": face_mesh.MESH_FILE, "iris": face_mesh.IRIS_FILE, "face_mesh_map": MAP_FILE}
            files |= {"lips": LIPS_FILE, "identity": RECOGNIZER_FILE}
            files |= {"generator": embedded.GENERATOR, "encoder": embedded.ENCODER, "views": embedded.VIEW_LATENTS}
        return files | ({"identity": Path(self.settings.identity_model)} if self.settings.identity_model else {})

    @cached_property
    def head(self) -> HeadModel:
        return load_head_model(self.device)

    @cached_property
    def host_head(self) -> HeadModel:
        """The one that results refer to, so that they hold no GPU memory."""
        return self.head if self.device.type == "cpu" else load_head_model()

    @cached_property
    def segmentation(self) -> SegmentationNetworks:
        classes = fold_batch_norms(LandmarkNetwork.load(read_weights(LANDMARKS_FILE), self.device))
        return SegmentationNetworks(classes, masks.PersonSegmenter(self.device), masks.HairSegmenter(self.device))

    @cached_property
    def perception(self) -> PerceptionNetworks:
        if self.research:
            detectors = [self.research.detector]
            landmarker = self.research.load_landmarker(self.head.arrays.landmarks_68)
            return PerceptionNetworks(detectors, landmarker, None, self.segmentation)
        detectors = [detector.FaceDetector("full", self.device), detector.FaceDetector("short", self.device)]
        return PerceptionNetworks(detectors, self.segmentation.classes, LandmarkRefiner(self.head), self.segmentation)

    @cached_property
    def albedo(self) -> AlbedoNetwork:
        return fold_batch_norms(AlbedoNetwork.load(read_weights(ALBEDO_FILE), self.device))

    @cached_property
    def illuminant(self) -> IlluminantNetwork:
        return IlluminantNetwork.load(read_weights(ILLUMINANT_FILE), self.device)

    @cached_property
    def recognizer(self) -> Recognizer:
        return Recognizer.load(self.device)

    @cached_property
    def embedder(self) -> FaceEmbedder:
        """The network of the identity loss."""
        if self.settings.identity_model:
            return Identity(Path(self.settings.identity_model), self.device, fast_dtype(self.device))
        return self.research.identity if self.research else self.recognizer

    def get_optimizer(self, config: CompletionConfig) -> LatentOptimizer:
        """The last one is kept, with its CUDA graph."""
        if self._optimizer is None or self._optimizer.config != config:
            self._optimizer = None
            dtype = fast_dtype(self.device) if config.half_precision else torch.float32
            networks = self.load_prior(dtype), Vgg(self.device, dtype), self.perception.landmarker
            self._optimizer = LatentOptimizer(config, *networks, self.embedder, dtype)
        return self._optimizer

    def get_texture_model(self, directory: ModelDirectory) -> TextureModel:
        """The last one is kept until its file changes."""
        file = find_model_file(directory)
        if (key := (file, file.stat().st_mtime_ns)) not in self._texture_models:
            self._texture_models = {key: load_texture_model(file, self.head)}
        return self._texture_models[key]

    def load_prior(self, dtype: torch.dtype) -> GanPrior:
        research = self._find_research_models(dtype)
        return (
            make_ffhq_prior(research.generator, research.encoder)
            if research
            else load_embedded_prior(self.device, dtype)
        )

    def _find_research_models(self, dtype: torch.dtype) -> ResearchModels | None:
        is_chosen = self.settings.models == "research"
        return ResearchModels(self.settings.models_folder, self.device, dtype) if is_chosen else None
