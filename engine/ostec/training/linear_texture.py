"""Learns the linear texture model from results: principal components of partly observed textures, on the CPU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.cluster import hierarchy
from torch import Tensor
from torch.nn import functional

from ..errors import OstecError
from ..geometry.laplacian import solve_screened_poisson
from ..head.face_parts import IRIS_RADIUS
from ..head.layout import PARTS, SKIN_VERTEX_COUNT
from ..head.model import HeadModel, load_head_model
from ..io.directory import read_result
from ..networks.weights import replace_file
from ..ops.color import upload_image
from ..ops.filters import blur_image
from ..ops.sampling import resize_image
from ..ops.statistics import compute_quantiles
from ..progress import Progress, ignore_progress
from ..texture.materials import compute_base_roughness, derive_material_maps
from ..texture.model import channels
from ..texture.model.linear import NAME, LinearModel, PcaBasis, write_linear_model
from ..texture.model.population import Population
from .gan.pictures import find_pictures, read_square
from .gan.session import sheet
from .texture_conditioning import TextureProcess, encode_channels, make_island_channel, make_skin_channel

MAPS, READ_SIZE = ("color", "roughness", "seen"), 512
IMPUTATION_RANKS = (0, 6, 12)  # low, or a texture's own components would return its imputed values unchanged
CHANNEL_WEIGHTS = (1.0, 2.0, 2.0, 0.25, 0.6, 0.6, 0.3)  # of a unit of each channel
OUTLIER_SCALE = 4.0  # standard deviations
TAIL_FRACTION = 0.03  # of the people, who lie beyond each bound of a texel
SEAM_LENGTH, SEAM_ITERATION_COUNT = 0.004, 200  # meters, and of conjugate gradients
MAX_RELATIVE_DEVIATION = 1.4  # times the median distance from the typical texture
MEAN_CLUSTER_SIZE, MIN_CLUSTER_SIZE, MAX_CLUSTER_COUNT = 12, 6, 16
POOLED_COUNT = 3.0  # pseudo-observations of the pooled covariance in each cluster's own


@dataclass(frozen=True)
class Example:
    values: Tensor  # (D,) packed channels
    weights: Tensor  # (D,)
    iris: np.ndarray  # (3,)
    identity: np.ndarray  # (100,)


def read_skin(head: HeadModel, directory: Path, size: int) -> tuple[Tensor, Tensor, Tensor]:
    pictures, names = read_result(directory).pictures, [f"{part}_{kind}" for part in PARTS[:2] for kind in MAPS]
    return extract_skin(head, {name: read_square(pictures[name], READ_SIZE) for name in names}, size)


def extract_skin(head: HeadModel, textures: Mapping[str, np.ndarray], size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return a result's color, hair fraction and observed fraction, as (1, C, size, 2 * size) maps."""
    ones = torch.ones_like(head.get_atlas(channels.MAP_SIZE).on_island)
    bases, tiles = [compute_base_roughness(head, fraction * ones).chunk(2, 3) for fraction in (0, 1)], []
    for index, part in enumerate(PARTS[:2]):
        color, roughness, seen = (upload_image(textures[f"{part}_{kind}"], head.device) for kind in MAPS)
        # A result has no hair map, but its roughness lies between that of skin and of hair by the same fraction.
        side, flat = color.shape[2], torch.zeros_like(color[:, :1]).float()
        low, high = (
            derive_material_maps(color, color / 255, resize_image(base[index], side, side), flat, side)[1].float()
            for base in bases
        )
        hair = ((roughness[:, :1] - low) / (high - low).clamp(min=1)).clamp(0, 1)
        hair = torch.from_numpy(cv2.medianBlur(hair[0, 0].numpy(), 5))[None, None]
        tiles.append(resize_image(torch.cat([color / 255, hair, seen[:, :1] / 255], 1), size, size))
    color, hair, seen = torch.cat(tiles, 3).split([3, 1, 1], 1)
    return color, hair, seen


def read_example(head: HeadModel, directory: Path, resolution: int, inpainted_weight: float) -> Example:
    (color, hair, seen), stored = read_skin(head, directory, resolution), read_result(directory)
    seen = seen.minimum(2 * blur_image(seen, resolution / 100) - 1).clamp(min=0)  # so that no edge is learned
    values, weights = encode_channels(head, color, hair, seen + inpainted_weight * (1 - seen))
    sums, weights = channels.pack_channels(values * weights), channels.pack_channels(weights)
    eye = read_square(stored.pictures["eye_left_color"], 128) / 255
    radius = np.hypot(*(np.indices(eye.shape[:2]) + 0.5) / len(eye) - 0.5) / IRIS_RADIUS
    iris = eye[(radius > 0.45) & (radius < 0.9)].mean(0)
    return Example(sums / (weights + 1e-9), weights, iris, np.array(stored.summary["identity"]))


def learn_model(
    head: HeadModel,
    examples: Sequence[Example],
    probabilities: Tensor,
    resolution: int,
    rank: int,
    progress: Progress = ignore_progress,
) -> tuple[PcaBasis, Tensor, Population]:
    """Alternate between imputing unobserved texels and finding the components. `probabilities` sum to 1."""
    values, weights = torch.stack([one.values for one in examples]), torch.stack([one.weights for one in examples])
    levels = channels.unpack_channels(probabilities @ (values * weights), resolution, 2).sum((1, 2, 3))
    levels /= channels.unpack_channels(probabilities @ weights, resolution, 2).sum((1, 2, 3)) + 1e-9
    mean = channels.pack_channels(levels[:, None, None, None].expand(-1, 2, resolution, resolution // 2))
    basis, metric, ranks = (
        PcaBasis(mean, values[:0], resolution),
        make_metric(head, resolution),
        [*IMPUTATION_RANKS, rank],
    )
    roots, totals = probabilities.sqrt()[:, None], probabilities @ weights + 1e-3
    for done, round_rank in enumerate(ranks):
        progress("learn", done, len(ranks))
        process = TextureProcess(head, basis)
        imputed = torch.stack([process.compute_posterior_mean(one.values, one.weights) for one in examples])
        residuals = values - imputed
        common = probabilities @ (weights * residuals) / totals
        residuals -= common
        # Stray hairs, moles and piercings lie far outside a texel's distribution.
        limits = OUTLIER_SCALE * (probabilities @ (weights * residuals.square()) / totals).sqrt() + 1e-4
        filled = imputed + common + weights * residuals / (1 + (residuals / limits) ** 4)
        filled = _limit_deviations(head, filled, probabilities, metric, resolution)
        mean = probabilities @ filled
        filled -= mean
        scaled = filled * metric.sqrt() * roots
        variances, vectors = (part.flip(-1) for part in torch.linalg.eigh((scaled @ scaled.T).double()))
        kept = min(round_rank, rank, len(examples) - 1)
        basis = PcaBasis(mean, (vectors[:, :kept].float() * roots).T @ filled, resolution)
    joined = _blend_seams(head, torch.cat([basis.mean[None], basis.components]), resolution)
    basis, latents = PcaBasis(joined[0], joined[1:], resolution), vectors[:, :kept] / roots
    deviations = variances[:kept].clamp(min=0).sqrt().numpy()
    population = _fit_population(head, basis, latents.numpy(), deviations, examples, probabilities.numpy())
    return basis, _compute_bounds(head, basis, latents.float(), probabilities), population


def make_metric(head: HeadModel, resolution: int) -> Tensor:
    """Return the (D,) weights of squared differences. They are highest on the face, where people differ most."""
    face, zone, scalp, *features = (
        channels.make_region_channel(head, name, resolution)
        for name in ("face", "hair_zone", "scalp", "brows", "eyelids", "lips")
    )
    skin = (0.15 + face + 3 * torch.stack(features).amax(0)) * (1 - scalp)
    weights = torch.stack([skin] * 3 + [0.3 * zone] * 3 + [zone * (0.2 + face)])
    scales = (face.new_tensor(CHANNEL_WEIGHTS) * face.new_tensor(channels.REDUCTIONS) / resolution).square()
    mask = make_skin_channel(head, resolution) * make_island_channel(head, resolution)
    return channels.pack_channels(weights * mask * scales.view(-1, 1, 1, 1))


def _limit_deviations(
    head: HeadModel, textures: Tensor, probabilities: Tensor, metric: Tensor, resolution: int
) -> Tensor:
    """Bring each channel near the typical one of its skin tone. A large deviation is colored or harsh light."""
    typical = probabilities @ textures + torch.mul(*_regress_on_tone(head, textures, probabilities, resolution))
    lengths, limited = channels.list_packed_lengths(resolution), []
    for deviation, weights in zip((textures - typical).split(lengths, 1), metric.split(lengths), strict=True):
        norms = (deviation.square() @ weights).sqrt() + 1e-9
        limit = MAX_RELATIVE_DEVIATION * compute_quantiles(norms, probabilities, 0.5)
        limited.append(deviation * (limit / norms).clamp(max=1)[:, None])
    return typical + torch.cat(limited, 1)


def _regress_on_tone(
    head: HeadModel, textures: Tensor, probabilities: Tensor, resolution: int
) -> tuple[Tensor, Tensor]:
    """Return each texture's (N, 1) centered tone, and the (D,) slope of the channels against it."""
    tones = channels.measure_tone(head, textures, resolution)
    tones -= probabilities @ tones
    return tones[:, None], (probabilities * tones) @ textures / (probabilities @ tones.square() + 1e-6)


def _compute_bounds(head: HeadModel, basis: PcaBasis, latents: Tensor, probabilities: Tensor) -> Tensor:
    textures = basis.expand_latent(latents)
    tones, slope = _regress_on_tone(head, textures, probabilities, basis.resolution)
    limits = compute_quantiles((textures - tones * slope).T, probabilities, TAIL_FRACTION, 1 - TAIL_FRACTION)
    return torch.cat([limits.T, slope[None]])


def _blend_seams(head: HeadModel, vectors: Tensor, resolution: int) -> Tensor:
    """Smooth (N, D) `vectors` over the mesh, which joins the UV islands. The skin of face and ears keeps its detail."""
    atlas, zone, parts = head.get_atlas(channels.MAP_SIZE), head.regions["hair_zone"][:SKIN_VERTEX_COUNT, None], []
    detailed = atlas.interpolate_vertex_attributes(head.unite_regions("face", "ears"))
    for index, part in enumerate(vectors.split(channels.list_packed_lengths(resolution), 1)):
        side, is_skin = resolution // channels.REDUCTIONS[index], float(index < channels.HAIR.start)
        part = part.unflatten(1, (2, side, -1))
        maps = channels.join_halves(channels.resize_channels(part, atlas.size))
        values = atlas.average_texels_per_vertex(maps, atlas.on_island)[0][:SKIN_VERTEX_COUNT]
        field = solve_screened_poisson(
            head.skin_laplacian, values, zone.clamp(min=is_skin), SEAM_LENGTH, iteration_count=SEAM_ITERATION_COUNT
        )
        maps = atlas.interpolate_vertex_attributes(functional.pad(field, (0, 0, 0, len(head.mean) - len(field))))
        smooth = channels.resize_channels(channels.split_halves(maps)[0], side)
        parts.append(smooth.lerp(part, is_skin * channels.convert_map_to_channel(detailed, side)).flatten(1))
    return torch.cat(parts, 1)


def _fit_population(
    head: HeadModel,
    basis: PcaBasis,
    latents: np.ndarray,
    deviations: np.ndarray,
    examples: Sequence[Example],
    probabilities: np.ndarray,
) -> Population:
    vectors = torch.cat([basis.mean[None], basis.components])
    mean_tone, *slopes = channels.measure_tone(head, vectors, basis.resolution).tolist()
    tones, identities = mean_tone + latents @ slopes, np.stack([one.identity for one in examples])
    traits = np.column_stack([latents, np.log([one.iris + 0.01 for one in examples]), tones])
    labels = _cluster_people(latents * deviations**0.5)
    members = (labels == np.unique(labels)[:, None]) * probabilities
    weights = members / members.sum(1, keepdims=True)
    means, counts = weights @ traits, 1 / np.sum(weights**2, 1)[:, None, None]
    own = np.stack([(traits - mean).T * row @ (traits - mean) for mean, row in zip(means, weights, strict=True)])
    pooled = np.tensordot(members.sum(1), own, 1)
    variances, axes = np.linalg.eigh((counts * own + POOLED_COUNT * pooled) / (counts + POOLED_COUNT))
    roots = axes * np.sqrt(variances.clip(0))[:, None] @ axes.mT
    tone_range = np.quantile(tones, [0.015, 0.985], weights=probabilities, method="inverted_cdf")
    return Population(members.sum(1), means, np.vstack(roots), weights @ identities, tone_range)


def _cluster_people(points: np.ndarray) -> np.ndarray:
    """Ward's clusters. Those so small that a sample would resemble one member join the nearest larger one."""
    count = int(np.clip(len(points) // MEAN_CLUSTER_SIZE, 1, MAX_CLUSTER_COUNT))
    labels = hierarchy.fcluster(hierarchy.linkage(points, "ward"), count, "maxclust")
    sizes = np.bincount(labels)
    large = np.flatnonzero(sizes >= min(MIN_CLUSTER_SIZE, sizes.max()))
    centers = np.stack([points[labels == label].mean(0) for label in large])
    nearest = large[np.linalg.norm(points[:, None] - centers, axis=2).argmin(1)]
    return np.where(np.isin(labels, large), labels, nearest)


def train_linear(
    directories: Sequence[Path],
    directory_weights: Sequence[float] | None,
    output_directory: Path,
    resolution: int,
    rank: int,
    inpainted_weight: float,
    progress: Progress = ignore_progress,
) -> Path:
    """Write the model and a sheet of its samples into `output_directory`, and return the model's file."""
    paths, probabilities = find_pictures(directories, True, directory_weights)
    if len(paths) < 2:
        raise OstecError("no_pictures", "One texture is too few to learn from.", "Complete photos of more people.")
    head, file, examples = load_head_model(), output_directory / NAME, list[Example]()
    for path in paths:
        progress("read", len(examples), len(paths))
        examples.append(read_example(head, path, resolution, inpainted_weight))
    learned = learn_model(head, examples, head.mean.new_tensor(probabilities), resolution, rank, progress)
    output_directory.mkdir(parents=True, exist_ok=True)
    write_linear_model(file, *learned)
    model, random = LinearModel(file, head), np.random.default_rng(0)
    faces = [model.decode_face(model.sample_person(tone, random).latent) for tone in np.linspace(0, 1, 32)]
    replace_file(file.with_suffix(".jpg"), sheet(2 * torch.cat(faces) - 1))
    return file
