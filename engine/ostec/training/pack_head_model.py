"""Make the embedded head model from ICT-FaceKit's arrays."""

from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ..geometry.mesh import TriangleMesh
from ..geometry.topology import Topology
from ..head.eyelids import SIDES
from ..head.layout import BLENDSHAPE_STEP, PARTS, SKIN_VERTEX_COUNT
from ..head.model import HEAD_FILE
from ..ops.arrays import smoothstep
from .command_line import make_parser, parse_input_path, run_command
from .head_eyes import find_eye, make_edge_lengths
from .head_masks import find_masks

# The inner iris balls lie hidden in the sclera, and the wet overlays and lash cards need alpha maps that ICT lacks.
MATERIALS = ("M_Face", "M_BackHead", "M_GumsTongue", "M_Teeth", "M_ScleraLeft", "M_ScleraRight")
SOCKETS = {"mouth_socket": range(11248, 13294), "eye_sockets": range(13294, 14062)}
# The makers' points along the jaw bone, on either side of the chin. Their default ones are only a frontal outline.
JAW = [1278, 1272, 12, 1834, 243, 781, 2199, 1447, 3661, 4390, 3022, 2484, 4036, 2253, 3490, 3496]
# Under the upper edge of the brows in MediaPipe's mesh, and so in our textures. The makers' points lie 3 mm higher.
BROWS = [267, 287, 482, 1416, 2006, 4206, 3630, 2723, 2528, 2508]
GAZE_DEGREES = {"Up": (-25, 0), "Down": (30, 0), "In": (0, -30), "Out": (0, 30)}  # the left eye, about x and y
# Degrees round from the face -> centimetres above the origin, of a usual hairline.
HAIRLINE = {0: 10.3, 35: 10.0, 50: 8.0, 62: 5.5, 72: 3.5, 85: 5.0, 105: 4.0, 120: 0.0, 150: -3.5, 180: -4.0}


def arkit_keys(names: list[str], offsets: np.ndarray) -> dict[str, np.ndarray]:
    keys: dict[str, np.ndarray] = {}
    for name, offset in zip(names, offsets, strict=True):
        whole = name.startswith(("browInnerUp", "cheekPuff"))
        name = name[:-2] if whole else name.replace("_L", "Left").replace("_R", "Right")
        keys[name] = keys.get(name, 0) + offset
    return keys


def turn_eyeballs(keys: dict[str, np.ndarray], mean: np.ndarray, regions: dict[str, np.ndarray]) -> None:
    """ICT's eyeLook keys move only the lids: add the eyeball's own turn."""
    for side, outwards in (("Left", 1), ("Right", -1)):
        ball = regions[f"eye_{side.lower()}"] > 0
        arm = mean[ball] - (mean[ball].min(0) + np.ptp(mean[ball], axis=0)[[0, 1, 1]] / 2)
        for direction, (about_x, about_y) in GAZE_DEGREES.items():
            turn = Rotation.from_euler("xy", [about_x, outwards * about_y], degrees=True)
            keys[f"eyeLook{direction}{side}"][ball] = turn.apply(arm) - arm


def find_regions(topology: Topology, mean: np.ndarray) -> dict[str, np.ndarray]:
    index, (x, y, z) = np.arange(len(mean)), 100 * mean.T
    uv = np.zeros((len(mean), 2))
    uv[topology.corner_vertices[::-1]] = topology.corner_uvs[::-1]  # on a seam, the face's side

    def oval(u: float, v: float, across: float, down: float) -> np.ndarray:
        off_centre = np.abs(uv[:, 0] - np.floor(u) - 0.5) - abs(u % 1 - 0.5)
        return smoothstep(1.1, 0.9, np.hypot(off_centre / across, (uv[:, 1] - v) / down)) * skin

    skin = index < SKIN_VERTEX_COUNT
    ears = np.maximum(oval(0.02, 0.565, 0.085, 0.135), oval(1.16, 0.46, 0.035, 0.105))
    hairline = np.interp(np.degrees(np.abs(np.arctan2(x, z - 1.5))), list(HAIRLINE), list(HAIRLINE.values()))
    scalp = smoothstep(-0.8, 0.8, y - hairline) * (1 - ears) * skin
    below_skull = -5.5 - 0.42 * z - y
    neck = smoothstep(-1.5, 0.5, below_skull) * (1 - scalp) * skin
    face = smoothstep(1.5, 3.0, z) * (1 - ears) * (1 - scalp) * (1 - neck) * skin
    corner_parts = np.repeat(topology.polygon_parts, topology.polygon_sizes)
    return {
        "face": face,
        "scalp": scalp,
        "ears": ears,
        "neck": neck,
        "nose": oval(0.5, 0.61, 0.1, 0.1),
        "lips": oval(0.5, 0.428, 0.118, 0.073),
        "eyelids": oval(0.355, 0.722, 0.075, 0.035),
        "brows": oval(0.335, 0.782, 0.15, 0.042),
        "cheeks": oval(0.29, 0.59, 0.085, 0.075),
        "crown": smoothstep(2.0, 3.5, y - hairline) * (1 - ears) * skin,  # hair, unless the person is bald
        "hair_zone": smoothstep(-3.0, -2.0, y - hairline) * (1 - ears) * smoothstep(1.5, 0.5, below_skull) * skin,
        "shoulders": smoothstep(0, 9, below_skull) * skin,
        **{name: np.isin(index, vertices) for name, vertices in SOCKETS.items()},
        **{name: np.isin(index, topology.corner_vertices[corner_parts == i]) for i, name in enumerate(PARTS) if i > 1},
    }


def find_mirror(mean: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Match by position, and by normal where lips and lids touch."""
    points = np.hstack([mean, 5e-4 * normals])
    return KDTree(points).query(points * [-1, 1, 1, -1, 1, 1])[1]


def encode_offsets(offsets: np.ndarray) -> np.ndarray:
    """Return (K, V, 3) `offsets` as (K, 3, V) differences of whole steps, which compress well."""
    steps = np.round(offsets / BLENDSHAPE_STEP).transpose(0, 2, 1)
    return np.diff(steps, axis=2, prepend=0).astype(np.int16, order="C")


def pack_head_model(source: Path, target: Path) -> None:
    ict = np.load(source)
    part_of = np.array([MATERIALS.index(name) if name in MATERIALS else -1 for name in ict["material_names"]])
    parts, sizes = part_of[ict["polygon_materials"]], ict["polygon_sizes"].astype(np.int32)
    corner_parts = np.repeat(parts, sizes)
    kept, corner_vertices = np.unique(ict["corner_vertices"][corner_parts >= 0], return_inverse=True)
    uvs = ict["uvs"][ict["corner_uvs"]] % 1
    uvs[:, 0] += corner_parts
    topology = Topology(
        sizes[parts >= 0], parts[parts >= 0].astype(np.int32), corner_vertices.astype(np.int32), uvs[corner_parts >= 0]
    )
    mean = ict["neutral"][kept] / 100
    regions = find_regions(topology, mean)
    keys = arkit_keys(ict["expression_names"].tolist(), ict["expression"][:, kept].astype(np.float32) / 100)
    turn_eyeballs(keys, mean, regions)

    landmarks = np.concatenate([JAW[:8], ict["landmarks_68"][8:9], JAW[8:], BROWS, ict["landmarks_68"][27:]])
    mesh = TriangleMesh.from_topology(topology, len(mean), torch.device("cpu"))
    normals, edges = mesh.compute_normals(torch.from_numpy(mean)).numpy(), make_edge_lengths(topology, mean)
    eyes = {
        side: find_eye(side, edges, mean, normals, np.flatnonzero(regions[f"eye_{side.lower()}"]), landmarks, keys)
        for side in SIDES
    }
    masks = find_masks(mean, normals, regions, keys["eyeBlinkLeft"] + keys["eyeBlinkRight"], list(eyes.values()))
    np.savez_compressed(
        target,
        allow_pickle=False,
        **{name: getattr(topology, name) for name in Topology.__dataclass_fields__},
        mean=mean,
        identity=encode_offsets(ict["identity"][:, kept].astype(np.float32) / 100),
        keys=encode_offsets(np.stack(list(keys.values()))),
        key_names=list(keys),
        landmarks_68=landmarks.astype(np.int32),
        mirror=find_mirror(mean, normals).astype(np.int32),
        regions=np.round(255 * np.stack(list(regions.values()))).astype(np.uint8),
        region_names=list(regions),
        masks=np.round(255 * np.stack(list(masks.values()))).astype(np.uint8),
        mask_names=list(masks),
        **{f"eye{side}_{name}": array for side, eye in eyes.items() for name, array in eye.items()},
        neck_pivot=np.array([0, -0.07, -0.005], np.float32),
    )


def main() -> None:
    parser = make_parser(__doc__, HEAD_FILE)
    parser.add_argument("file", type=parse_input_path, help="ICT-FaceKit as an .npz file, in centimetres")
    arguments = parser.parse_args()
    pack_head_model(arguments.file, arguments.out)


if __name__ == "__main__":
    run_command(main)
