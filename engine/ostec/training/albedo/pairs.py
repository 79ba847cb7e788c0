"""Training pairs: a real unwrapped photo, with appearance, light, occluders and camera faults added in UV space."""

import torch
from torch import Tensor
from torch.nn import functional

from ...ops.arrays import smoothstep
from ...ops.color import BLACK_LEVEL
from ...ops.statistics import compute_mean
from .appearance import draw_appearance, extract_beards
from .augmentation import AugmentationSampler
from .geometry import FaceTile, blur
from .lighting import draw_light
from .occluders import apply_eyewear, draw_eyewear, draw_occluders
from .records import STUDIO_VIEW_COUNT, Records
from .targets import FRONT_VIEW, TEXEL_FIELDS, measure_smile


class PairSampler:
    def __init__(self, records: Records, studio_count: int, tile: FaceTile, batch_size: int) -> None:
        """The first `studio_count` of the `records` are studio photos."""
        self.records, self.studio_count, self.tile = records, studio_count, tile
        self.random, self.smile = AugmentationSampler(batch_size, tile.model.device), measure_smile(records, tile)
        fronts = slice(FRONT_VIEW, studio_count, STUDIO_VIEW_COUNT)
        self.real_beards = extract_beards(tile, records["target"][fronts], records["beard"][fronts])

    @torch.no_grad()
    def draw_batch(self) -> Records:
        random, tile, sample = self.random, self.tile, self._draw_records()
        change, marks, beard = draw_appearance(random, tile, sample, self.real_beards)
        real_light = random.draw_uniform(-0.2, 1.6).clamp(0, 1.25)
        relit = random.draw_flags(0.75)
        log_color = sample["log_color"] + change + relit * (real_light - 1) * sample["log_shading"]
        # The mesh never lies exactly on the face.
        grid = random.identity_grid + (random.draw_uniform(0, 0.012) * random.draw_texel_noise(7, 2)).permute(
            0, 2, 3, 1
        )
        stack = torch.cat(
            [
                log_color,
                sample["target"] + change,
                *(sample[name] for name in ("valid", "parsed", "target_weight", "target_hair")),
            ],
            1,
        )
        log_color, target, valid, parsed, target_weight, target_hair = functional.grid_sample(
            stack, grid, "bicubic", "border", False
        ).split([3, 3, 1, 1, 1, 1], 1)
        valid, target_hair, target_weight = valid.clamp(0, 1), target_hair.clamp(0, 1), target_weight.clamp(0, 1)
        tone = random.draw_uniform(-0.75, 0.25).clamp(max=0.15) * random.draw_flags(0.5) * random.get_vector(
            0.85, 1.05, 1.2
        ) + random.draw_normal(0.04, 3)
        tone = tone * (compute_mean(log_color, tile.get_map("tone") * valid).mean(1, True) > -0.9)
        color = ((log_color + tone).exp() - BLACK_LEVEL).clamp(0.002)

        _, fitted_normals = tile.pose(sample["identity"], sample["expression"], sample["neck"])
        vertices, normals = tile.pose(
            sample["identity"] + 0.4 * torch.randn_like(sample["identity"]), sample["expression"], sample["neck"]
        )
        positions, normals, fitted_normals = tile.interpolate(torch.cat([vertices, normals, fitted_normals], 2)).split(
            3, 1
        )
        relief = blur(target.mean(1, True), 0.8) * random.draw_uniform(0, 2.5) + 0.3 * random.draw_texel_noise(20)
        slope = torch.cat(
            [relief.roll(1, 3) - relief.roll(-1, 3), relief.roll(-1, 2) - relief.roll(1, 2), 0 * relief], 1
        ).clamp(-0.3, 0.3)
        normals = functional.normalize(functional.grid_sample(normals, grid, "bilinear", "border", False) + slope)
        view = functional.normalize(sample["camera_position"])[..., None, None]

        linear = color**2.2
        skin_color = compute_mean(linear, tile.get_map("tone") * valid)
        hair_color = compute_mean(linear, valid * target_hair**4 + 1e-5 * tile.get_map("brows"))
        eyewear, hat_height, has_hat = (
            draw_eyewear(random, vertices[:, tile.model.landmarks_68]),
            random.draw_uniform(0.055, 0.1),
            random.draw_flags(0.14),
        )
        diffuse, specular = draw_light(random, positions, normals, view, eyewear, hat_height, has_hat)
        covered = torch.zeros_like(valid)
        for coverage, occluder_color in draw_occluders(
            random, positions, view, hat_height, has_hat, skin_color, hair_color
        ):
            linear = (linear * (1 - random.draw_uniform(0.2, 1.2) * blur(coverage, 4)).clamp(min=0.3)).lerp(
                occluder_color, coverage
            )
            covered = torch.maximum(covered, coverage)
        scale = (
            compute_mean(diffuse.square(), tile.get_map("tone") * (sample["cosine"] > 0.2)).sqrt().mean(1, True) + 0.02
        )
        diffuse, specular = (
            torch.ones_like(diffuse).lerp(diffuse / scale, relit),
            relit * specular / scale * (1 - covered) * (1 - 0.5 * target_hair),
        )
        linear = linear * diffuse + specular

        linear, frame, behind_lens = apply_eyewear(random, eyewear, linear, positions, view)
        color, target = _apply_camera(random, linear, target)
        light = diffuse.mean(1, True)
        is_black = smoothstep(0.004, 0.0015, light * skin_color.mean(1, True)) * smoothstep(0.15, 0.08, light)
        is_clipped = smoothstep(0.94, 0.98, color.amin(1, True))
        hidden = torch.stack([covered, frame, behind_lens]).amax(0)
        valid = valid * smoothstep(0.35, 0.1, hidden) * (1 - is_black.maximum(is_clipped))

        # A segmentation network or the user may have masked some of what is not skin, coarsely.
        detected = (
            blur(torch.maximum(covered * random.draw_flags(0.6), frame * random.draw_flags(0.3)), 2.5)
            + 0.12 * random.draw_texel_noise(16)
            > 0.45
        )
        masked = (detected | (parsed < random.draw_uniform(0.4, 0.9))) * random.draw_flags(0.7) + (
            random.draw_texel_noise(8) > 1.2
        ) * random.draw_flags(0.15)
        mask = (sample["cosine"] > random.draw_uniform(0.03, 0.2)) * (masked == 0).float()
        # Marks, beards and spectacle frames cover few texels, but an error there is what a viewer sees first.
        emphasis = 1 + 2.5 * marks * valid * mask + 1.5 * beard + 3 * blur(frame, 1.5) * mask
        return {
            "color": color,
            "mask": mask,
            "cosine": sample["cosine"],
            "normals": functional.normalize(fitted_normals),
            "view_direction": view[:, :, 0, 0],
            "neutralize": sample["neutralize"],
            "target": target - compute_mean(target, tile.get_map("tone")),
            "valid": valid * mask,
            "target_weight": target_weight * tile.on_island * emphasis,
            "target_hair": target_hair,
            "emphasis": emphasis,
        }

    def _draw_records(self) -> Records:
        """Blend each studio person with another in the same view, so that none can be memorized."""
        random = self.random
        count, records, size = len(self.smile), self.records, (random.batch_size,)
        is_studio = random.draw_flags(0.45 if count > self.studio_count else 1)
        studio_index = torch.randint(self.studio_count, size, device=random.device)
        other_index = torch.randint(min(self.studio_count, count - 1), count, size, device=random.device)
        index = torch.where(is_studio.flatten() > 0, studio_index, other_index)
        partner = torch.randint(self.studio_count // 10, size, device=random.device) * 10 + studio_index % 10
        field = random.draw_texel_noise(4)
        weight = (
            smoothstep(-0.8, 1.2, (field + field.flip(3)) / 2 + random.draw_normal(0.5))
            * is_studio
            * random.draw_flags(0.7)
        )
        sample = {
            name: records[name][index].float().lerp(records[name][partner].float(), weight) for name in TEXEL_FIELDS
        }
        visible = (records["cosine"][index] > 0.02) & ((records["cosine"][partner] > 0.02) | (weight < 0.05))
        sample["cosine"] = sample["cosine"] * visible
        sample["valid"] = smoothstep(0.6, 1.0, sample["valid"]) * visible
        sample |= {name: records[name][index] for name in ("identity", "expression", "neck", "camera_position")}

        # Smiles are removed on request: real ones of the studio people, and theirs laid over faces at rest.
        is_smiling = (
            torch.where(is_studio.flatten() > 0, index % 10 >= 5, self.smile[index] > 0.2).float().view(-1, 1, 1, 1)
        )
        donor = partner // 10 * 10 + 7
        add_smile = (1 - is_smiling) * random.draw_flags(0.35)
        folds = records["target"][donor].float() - records["neutral_target"][donor]
        sample["log_color"] = sample["log_color"] + add_smile * random.draw_uniform(0.7, 2.0) * folds.mean(
            1, True
        ).lerp(folds, 0.5)
        sample["expression"] = sample["expression"].lerp(records["expression"][donor], add_smile[:, :, 0, 0])
        neutralize = torch.maximum(add_smile, random.draw_flags(0.65))
        sample["target"] = sample["target"].lerp(sample["neutral_target"], neutralize)
        sample["neutralize"] = neutralize.flatten()

        # A frontal photo stands in for a turned one by taking that one's visibility and camera.
        turned = partner // 10 * 10 + torch.randint(4, size, device=random.device)
        turned = turned + (turned % 10 >= 2)
        turn = (1 - is_studio) * random.draw_flags(0.4)
        cosine = records["cosine"][turned].float() * (sample["cosine"] > 0.15)
        sample["cosine"] = sample["cosine"].lerp(cosine, turn)
        sample["valid"] = sample["valid"] * (1 - turn * smoothstep(0.45, 0.2, cosine))
        sample["camera_position"] = sample["camera_position"].lerp(records["camera_position"][turned], turn[:, :, 0, 0])
        streaked = blur(sample["log_color"], 1.5)
        sample["log_color"] = sample["log_color"].lerp(streaked, turn * smoothstep(0.5, 0.1, cosine))
        return sample


def _apply_camera(random: AugmentationSampler, linear: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Return the sRGB photo of `linear` light, and `target` with the same loss of sharpness and of color."""
    linear = linear * (random.draw_normal(0.3) + random.draw_flags(0.1) * random.draw_uniform(-1.5, 1.6)).exp()
    shoulder = random.draw_uniform(2, 6)
    color = (linear.clamp(1e-5) / (1 + linear.clamp(1e-5) ** shoulder) ** (1 / shoulder)) ** (1 / 2.2)
    softness = random.draw_flags(0.2) * random.draw_uniform(0, 1)
    color, target = color.lerp(blur(color, 1.2), softness), target.lerp(blur(target, 1.2), softness)
    color = (
        color
        + random.draw_uniform(0, 1) ** 3 * 0.025 * (random.draw_texel_noise(200) + 0.5 * random.draw_texel_noise(80, 3))
    ).clamp(0, 1)
    is_grey = random.draw_flags(0.05)
    return color.lerp(color.mean(1, True), is_grey), target.lerp(target.mean(1, True), is_grey)


def mirror_batch(sample: Records) -> Records:
    mirrored = {name: value.flip(3) if value.ndim == 4 else value.clone() for name, value in sample.items()}
    mirrored["normals"][:, 0] *= -1
    mirrored["view_direction"][:, 0] *= -1
    return mirrored
