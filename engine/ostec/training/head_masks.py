"""Vertex weights that depend only on the mean head, which the head model's asset stores as `HeadModel.masks`."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from ..head.layout import SKIN_VERTEX_COUNT
from ..ops.arrays import smoothstep


def find_masks(
    mean: np.ndarray,
    normals: np.ndarray,
    regions: Mapping[str, np.ndarray],
    blink: np.ndarray,
    eyes: Sequence[Mapping[str, np.ndarray]],
) -> dict[str, np.ndarray]:
    """`blink` is the (V, 3) offset that closes both eyes, and `eyes` come from `head_eyes.find_eye`."""
    (x, y, z), skin = mean.T, np.arange(len(mean)) < SKIN_VERTEX_COUNT
    features = np.maximum.reduce([regions[name] for name in ("eyelids", "brows", "lips", "nose", "ears")])
    non_skin = np.sum([regions[name] for name in ("eyelids", "brows", "lips", "hair_zone", "ears")], 0)

    closed, drop = mean + 0.8 * blink, -blink[:, 1]
    upper, lower = (np.concatenate([eye[name] for eye in eyes]) for name in ("upper_margin", "lower_margin"))
    to_upper = KDTree(closed[upper]).query(closed)[0]
    to_margin = np.minimum(to_upper, KDTree(mean[lower]).query(mean)[0])

    ears = mean[regions["ears"] > 0.9]
    behind_ears = smoothstep(0.016, 0.009, KDTree(ears).query(mean)[0]) * (1 - regions["ears"])
    behind_ears *= smoothstep(0, 0.015, ears[:, 1].max() - y) * smoothstep(-0.005, 0.005, ears[:, 2].mean() - z)
    under_chin = smoothstep(-0.25, -0.55, normals[:, 1]) * smoothstep(-0.05, -0.06, y + 0.3 * np.minimum(z - 0.09, 0))
    under_chin *= smoothstep(0.035, 0.018, np.abs(x))
    nape = smoothstep(-0.015, -0.05, z + 0.04 * regions["crown"]) * (1 - regions["ears"])
    collar = smoothstep(0.25, 0.6, regions["shoulders"])

    beard_line = -0.016 - 0.012 * smoothstep(0.02, 0.04, np.abs(x)) + 0.05 * smoothstep(0.05, 0.08, np.abs(x))
    beard = smoothstep(0.01, -0.01, y - beard_line) * smoothstep(0.035, 0.01, -0.035 - 0.75 * z - y)
    beard *= smoothstep(-0.115, -0.09, y) * smoothstep(0.012, 0.03, z) * (1 - regions["ears"]) * skin

    roughness = np.full(len(mean), 0.52)
    sockets = np.maximum(regions["mouth_socket"], regions["eye_sockets"])
    for name, value in {"nose": 0.42, "lips": 0.38, "eyelids": 0.46, "brows": 0.62}.items():
        roughness += regions[name] * (value - roughness)
    return {
        "skin": skin,
        "features": features,
        # The forehead and cheeks, to whose mean color the albedo network's output is relative.
        "tone": regions["face"] * (1 - non_skin).clip(0) * (z > 0.06) * (y > -0.02) * (y < 0.075),
        "beard": beard,
        "facial_features": smoothstep(
            0, 0.5, np.maximum.reduce([regions[name] for name in ("eyelids", "brows", "lips")])
        ),
        # The segmentation takes marks and make-up for occluders, so here the albedo network alone finds those.
        "inner_face": regions["face"] * smoothstep(0.068, 0.06, y) * smoothstep(0.03, 0.05, z),
        # Hair that lies here belongs to the face: brows, lashes and whiskers.
        "facial_hair": np.maximum.reduce(
            [smoothstep(0, 0.3, beard), regions["eyelids"], regions["brows"], regions["lips"]]
        ),
        "forehead": regions["face"] * smoothstep(0.3, 0.1, regions["hair_zone"]) * (y > 0.062) * (z > 0.075),
        # Where a fringe hides the hairline, hair here is taken to hang over the skin.
        "hairline_band": smoothstep(0.04, 0.065, z) * (regions["hair_zone"] - regions["scalp"]).clip(0),
        # The upper lid above the lashes, which a blink stretches.
        "eyelid_crease": smoothstep(0.0008, 0.0025, drop) * smoothstep(0.002, 0.004, to_margin) * skin,
        "eyelid_margin": smoothstep(0.0045, 0.0025, to_margin),
        # The greatest brightness of a margin relative to the skin, which is low along the lashes.
        "eyelid_margin_limit": 0.95 - 0.45 * smoothstep(0.0028, 0.0008, to_upper) * smoothstep(0.001, 0.003, drop),
        "scalp_top": smoothstep(0.06, 0.09, y),
        "scalp_middle": smoothstep(0.05, 0.03, np.abs(x)) * regions["crown"],
        # Photos show mostly hanging hair where the face tile ends behind the ears, so the network's fill is not used.
        "albedo_fill": 1 - smoothstep(0.015, 0.0, z) * smoothstep(0.03, 0.0, y) * (1 - regions["ears"]),
        "hair_prior": regions["scalp"] * (1 - behind_ears),
        "behind_ears": behind_ears,
        # The edge of the bust is mostly clothed, and seldom lies where the person's shoulders do.
        "above_collar": smoothstep(0.95, 0.7, regions["shoulders"]) * skin,
        # A generated head has a collar, the back of its hair, or only shadow outside this.
        "generator": (1 - nape) * (1 - collar) * (1 - np.maximum(under_chin, behind_ears)) * skin,
        "sockets": sockets,
        "socket_brightness": 0.9 - 0.6 * smoothstep(0.1, 0.07, z) * regions["mouth_socket"],
        "roughness": roughness + sockets * (0.3 - roughness),
    }
