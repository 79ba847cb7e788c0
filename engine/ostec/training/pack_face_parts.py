"""Make the embedded vertex indices and textures of the eyes, from the head model and Vitruvian's eye textures."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..head import eye_meshes
from ..head.face_parts import EYELASHES_FILE, FACE_PARTS_DIRECTORY, INDEX_FILE
from ..head.layout import PARTS
from ..head.model import HeadModel, load_head_model
from ..ops.arrays import smoothstep
from .command_line import make_parser, parse_input_path, run_command
from .head_eyes import make_edge_lengths

CARUNCLE_X = 0.0215  # meters from the midline, within which the lids enclose the caruncle and not the eyeball
MIN_CREASE_WEIGHT = 0.03
TONGUE_UV = 2.76, 0.32
TEXTURE_SIZE, SUPERSAMPLING = 512, 4
LASH_OPACITY = 0.4  # of faint lashes, as the lid's texture has the photo's lash line too
LASH_COLOR, SHADOW_COLOR, TEAR_COLOR = (30, 22, 18), (28, 12, 10), (190, 150, 140)  # sRGB bytes


def find_lid_curves(model: HeadModel) -> tuple[np.ndarray, np.ndarray]:
    """Return `FaceParts.margins` and `FaceParts.lash_lines`."""
    mean = model.arrays.mean
    edges = make_edge_lengths(model.topology, mean)
    edges = sparse.csr_array(edges + edges.T)
    upper, lower = (x[mean[x, 0].argsort()] for x in (model.eyes[0].upper_margin, model.eyes[0].lower_margin))
    upper, lower = (x.numpy()[mean[x, 0] > CARUNCLE_X] for x in (upper, lower))
    margins = np.stack([[lower[0], *upper, lower[-1]], lower])
    center = mean[model.eyes[0].eyeball].mean(0)

    def step_outward(vertex: int) -> int:
        neighbors = np.setdiff1d(edges[[vertex]].indices, margins)
        return neighbors[np.linalg.norm(mean[neighbors] - center, axis=1).argmax()]

    curves = margins, np.vectorize(step_outward)(margins)
    margins, lash_lines = (np.stack([left, model.arrays.mirror_index[left]]) for left in curves)
    return margins, lash_lines


def find_creases(model: HeadModel) -> dict[str, np.ndarray]:
    topology = model.topology
    starts = (np.cumsum(topology.polygon_sizes) - topology.polygon_sizes)[topology.polygon_sizes == 4]
    corners = starts[:, None] + np.arange(4)
    weights, (u, _) = model.masks["eyelid_crease"].numpy(), topology.corner_uvs[starts].T
    corners = corners[(weights[topology.corner_vertices[corners]].max(1) > MIN_CREASE_WEIGHT) & (u > 0.5) & (u < 1)]
    left, first, quads = np.unique(topology.corner_vertices[corners], True, True)
    return {
        "creases": np.stack([left, model.arrays.mirror_index[left]]),
        "crease_quads": quads.reshape(-1, 4),
        "crease_uvs": topology.corner_uvs[corners.ravel()[first]],
    }


def label_components(triangles: np.ndarray) -> np.ndarray:
    """Return the connected component of each of the (T, 3) `triangles`."""
    count = triangles.max() + 1
    links = np.ones(2 * len(triangles)), (triangles[:, :2].ravel(), triangles[:, 1:].ravel())
    return connected_components(sparse.coo_array(links, (count, count)), directed=False)[1][triangles[:, 0]]


def find_tongue(model: HeadModel) -> np.ndarray:
    is_mouth = model.topology.triangle_parts == PARTS.index("mouth")
    triangles, uvs = model.topology.triangles[is_mouth], model.topology.triangle_uvs[is_mouth]
    corners = np.column_stack([triangles.ravel(), np.rint(1e5 * uvs.reshape(-1, 2))])
    islands = label_components(np.unique(corners, axis=0, return_inverse=True)[1].reshape(-1, 3))
    is_tongue = islands == islands[np.linalg.norm(uvs.mean(1) - TONGUE_UV, axis=1).argmin()]
    return np.setdiff1d(triangles[is_tongue], triangles[~is_tongue])


def find_incisor_edges(model: HeadModel) -> np.ndarray:
    moves = model.blendshapes[model.blendshape_names.index("jawOpen")].norm(dim=1).numpy() > 0.002
    x, y, _ = model.arrays.mean.T
    is_incisor = (model.arrays.regions["teeth"] > 0) & ~moves & (np.abs(x) < 0.008)
    return np.flatnonzero(is_incisor & (y < y[is_incisor].min() + 0.0006))


def draw_lashes(draw: ImageDraw.ImageDraw, band: tuple[float, float], count: int, width: float, seed: int) -> None:
    """Draw `count` tapering hairs, whose tips gather in clumps. `width` is in texels at the root."""
    random, size, steps = np.random.default_rng(seed), TEXTURE_SIZE * SUPERSAMPLING, np.linspace(0, 1, 12)
    clumps = np.linspace(0.04, 0.98, count // 5) + random.normal(0, 0.008, count // 5)
    for root in 0.03 + 0.94 * ((np.arange(count) + random.random(count)) / count) ** 0.8:
        tip = 0.15 * root + 0.85 * clumps[np.abs(clumps - root).argmin()] + random.normal(0, 0.005)
        length = random.uniform(0.45, 1)
        x, y = size * (root + (tip - root) * steps**1.5), size * (1 - band[0] - (band[1] - band[0]) * length * steps)
        half = SUPERSAMPLING * width / 2 * (1 - steps**1.6) * random.uniform(0.7, 1.1)
        draw.polygon([*zip(x - half, y, strict=True), *zip((x + half)[::-1], y[::-1], strict=True)], 255)


def draw_eyelash_texture() -> Image.Image:
    coverage = Image.new("L", (TEXTURE_SIZE * SUPERSAMPLING,) * 2)
    draw_lashes(ImageDraw.Draw(coverage), eye_meshes.UPPER_LASH_BAND, 110, 3.4, 0)
    draw_lashes(ImageDraw.Draw(coverage), eye_meshes.LOWER_LASH_BAND, 56, 2.0, 1)
    alpha = LASH_OPACITY * np.asarray(coverage.reduce(SUPERSAMPLING)) / 255
    u, v = np.meshgrid(*[(np.arange(TEXTURE_SIZE) + 0.5) / TEXTURE_SIZE] * 2)
    v, color = 1 - v, np.full((*alpha.shape, 3), LASH_COLOR)
    shadow, tear = ((v - first) / (last - first) for first, last in (eye_meshes.SHADOW_BAND, eye_meshes.TEAR_BAND))
    is_shadow, is_tear = np.abs(shadow - 0.5) < 0.58, np.abs(tear - 0.5) < 0.75
    corners = 0.25 * smoothstep(0.25, 0.5, np.abs(u - 0.5))
    opacity = 1 - (1 - 0.42 * smoothstep(0.45, -0.05, shadow)) * (1 - 0.12 * smoothstep(0.7, 1, shadow)) * (1 - corners)
    alpha[is_shadow], color[is_shadow] = opacity[is_shadow], SHADOW_COLOR
    alpha[is_tear], color[is_tear] = 0.45 * smoothstep(0.6, 0.2, np.abs(tear - 0.5))[is_tear], TEAR_COLOR
    return Image.fromarray(np.dstack([color, np.rint(255 * alpha)]).astype(np.uint8))


def pack_face_parts(iris: Path, sclera: Path, output_directory: Path) -> None:
    model = load_head_model()
    margins, lash_lines = find_lid_curves(model)
    indices = {
        "eyeballs": np.stack([eye.eyeball for eye in model.eyes]),
        "margins": margins,
        "lash_lines": lash_lines,
        **find_creases(model),
        "tongue": find_tongue(model),
        "incisor_edges": find_incisor_edges(model),
        "landmarks": model.arrays.landmarks_68,
    }
    output_directory.mkdir(exist_ok=True)
    np.savez_compressed(output_directory / INDEX_FILE.name, allow_pickle=False, **indices)
    draw_eyelash_texture().save(output_directory / EYELASHES_FILE.name, optimize=True)
    for name, path, size in (("iris", iris, 256), ("sclera", sclera, TEXTURE_SIZE)):
        image = Image.open(path).convert("RGB").resize((size, size), Image.Resampling.LANCZOS)
        image.save(output_directory / f"{name}.png", optimize=True)


def main() -> None:
    parser = make_parser(__doc__, FACE_PARTS_DIRECTORY)
    parser.add_argument("iris", type=parse_input_path, help="the iris texture")
    parser.add_argument("sclera", type=parse_input_path, help="the sclera texture")
    arguments = parser.parse_args()
    pack_face_parts(arguments.iris, arguments.sclera, arguments.out)


if __name__ == "__main__":
    run_command(main)
