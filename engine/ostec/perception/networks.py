"""The networks that analyze a photo."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..networks.interfaces import Detector, Landmarker
from ..networks.landmarks import LandmarkNetwork
from ..networks.masks import HairSegmenter, PersonSegmenter
from .refinement import LandmarkRefiner


@dataclass(frozen=True)
class SegmentationNetworks:
    classes: LandmarkNetwork
    person: PersonSegmenter
    hair: HairSegmenter


@dataclass(frozen=True)
class PerceptionNetworks:
    detectors: Sequence[Detector]  # the first is the one for small faces
    landmarker: Landmarker
    refiner: LandmarkRefiner | None
    segmentation: SegmentationNetworks
