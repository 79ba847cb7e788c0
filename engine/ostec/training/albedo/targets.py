"""The complete albedo that each record teaches. No true albedo exists for them, so all targets are model-labelled."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from ...errors import OstecError
from ...ops.arrays import smoothstep
from ...ops.statistics import compute_mean
from .geometry import FaceTile, blur, extrapolate
from .records import PARAMETERS, STUDIO_VIEW_COUNT, Records, read_records

TEXEL_FIELDS = (
    "log_color",
    "log_shading",
    "cosine",
    "valid",
    "parsed",
    "target",
    "neutral_target",
    "target_weight",
    "target_hair",
)
FRONT_VIEW = 2


def load_dataset(
    studio_files: Sequence[Path], single_view_files: Sequence[Path], tile: FaceTile
) -> tuple[Records, int]:
    """Return all records with their maps in float16, and the number of studio photos, which come first."""
    groups: list[Records] = []

    def add_group(records: Records) -> None:
        groups.append(
            {name: records[name] for name in PARAMETERS} | {name: records[name].half() for name in TEXEL_FIELDS}
        )

    for path in studio_files:
        for records in read_records(path, tile, STUDIO_VIEW_COUNT):
            if len(records["target"]) < STUDIO_VIEW_COUNT:
                cause = f"The number of photos in {path} is not a multiple of {STUDIO_VIEW_COUNT}."
                raise OstecError(
                    "bad_records", cause, "Pack ten views of each person, or pass the file as --single-view."
                )
            add_group(records | make_studio_targets(records, tile))
    donors = {
        name: torch.stack([group[name][FRONT_VIEW] for group in groups]).float()
        for name in ("target", "target_hair", "beard")
    }
    studio_count = len(groups) * STUDIO_VIEW_COUNT
    for records in (records for path in single_view_files for records in read_records(path, tile, STUDIO_VIEW_COUNT)):
        add_group(records | make_single_view_targets(records, donors, tile))
    return {
        name: torch.cat([group.pop(name) for group in groups]) for name in (*PARAMETERS, *TEXEL_FIELDS)
    }, studio_count


def measure_smile(records: Records, tile: FaceTile) -> Tensor:
    return records["expression"] @ tile.model.select_blendshapes("mouthSmile") / 2


def make_studio_targets(records: Records, tile: FaceTile) -> Records:
    """Complete each of one person's ten views from the others."""
    own, valid, cosine, hair = (records[name] for name in ("target", "valid", "cosine", "hair"))
    weights = valid * blur(valid, 2) * cosine**4
    weights[5:] *= 0.3 * (1 - tile.smile_zone) + 0.002
    merged = (own * weights).sum(0, True) / (weights.sum(0, True) + 1e-6)
    for _ in range(3):
        aligned = own + compute_mean(merged - own, valid * (1 - hair))
        merged = (aligned * weights).sum(0, True) / (weights.sum(0, True) + 1e-6)
    aligned = own + extrapolate(merged - own, valid, 7)
    known = smoothstep(0.001, 0.02, weights.sum(0, True))
    merged = (aligned * weights).sum(0, True) / (weights.sum(0, True) + 1e-6)
    merged = extrapolate(merged, known, 2).lerp(merged, known)
    merged_hair = extrapolate((hair * weights).sum(0, True) / (weights.sum(0, True) + 1e-6), known, 1)
    own_weight = valid * blur(valid, 2)
    target = merged.lerp(aligned, own_weight)
    neutral_target = target.clone()
    unfolded = aligned + extrapolate(merged - aligned, valid, 0.9)
    neutral_target[5:] = target[5:].lerp(merged.lerp(unfolded[5:], own_weight[5:]), tile.smile_zone)
    level = compute_mean(merged, tile.get_map("tone"))
    return {
        "target": target - level,
        "neutral_target": neutral_target - level,
        "target_weight": (0.1 + 0.9 * known).expand_as(valid),
        "target_hair": merged_hair.lerp(hair, own_weight),
    }


def make_single_view_targets(records: Records, donor_records: Records, tile: FaceTile) -> Records:
    """What a photo does not show comes, at a low weight, from similar studio people in this person's colors."""
    donors, donor_hair, donor_beard = (donor_records[name] for name in ("target", "target_hair", "beard"))
    own, valid, hair, beard = (records[name] for name in ("target", "valid", "hair", "beard"))
    distance = (
        compute_mean((hair[:, None] - donor_hair).abs(), valid[:, None]).flatten(1)
        + (beard[:, None] - donor_beard).abs()
    )
    nearest = (distance + 0.02 * torch.rand_like(distance)).topk(min(4, len(donors)), largest=False).indices
    donor, donor_mask = donors[nearest].mean(1), donor_hair[nearest].mean(1)
    # A crown that shows no hair where the donors have some is bald.
    hair_fraction = compute_mean(hair, valid * donor_mask**2)
    evidence = smoothstep(50, 400, (valid * donor_mask**2).sum((2, 3), True))
    bald = evidence * smoothstep(0.25, 0.05, hair_fraction)
    plain = (
        valid
        * (1 - hair)
        * (1 - donor_mask)
        * (1 - tile.get_map("brows") - tile.get_map("eyelids") - tile.get_map("lips")).clamp(0)
    )
    skin_offset = extrapolate(own - donor, plain, 5)
    hair_offset = extrapolate(own - donor, valid * hair * donor_mask + 1e-4 * valid, 8)
    filled = (donor + skin_offset.lerp(hair_offset, donor_mask)).lerp(
        extrapolate(own, valid * (1 - hair), 5), bald * donor_mask
    )
    own_weight = valid * blur(valid, 2)
    donor_weight = 0.3 * (1 - donor_mask * (1 - evidence * (1 - 0.7 * bald)))
    target = filled.lerp(own, own_weight)
    # No photo shows these people at rest, so their smile folds are softened by rule.
    x, y, _ = tile.mean_positions[0]
    cheeks = (
        tile.smile_zone * (x.abs() > 0.018) * (y < 0.02) * (1 - tile.get_map("nose") - tile.get_map("lips")).clamp(0)
    )
    creases = (blur(target, 3) - target).mean(1, True).clamp(0)
    smile = smoothstep(0.1, 0.4, measure_smile(records, tile)).view(-1, 1, 1, 1)
    return {
        "target": target,
        "neutral_target": target + 0.75 * smile * blur(cheeks, 2) * creases,
        "target_weight": own_weight.maximum(donor_weight),
        "target_hair": (donor_mask * (1 - bald)).lerp(hair, own_weight),
    }
