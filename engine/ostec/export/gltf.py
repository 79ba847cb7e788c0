"""A scene as a GLB: nodes, skin, meshes with morph targets, levels of detail and the animation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from .document import ARRAY_BUFFER, ELEMENT_ARRAY_BUFFER, Document, Json, get_index_type
from .presets import Preset
from .records import Animation, Material, Mesh, MorphTarget, Node, Scene, gather_targets
from .surface import compute_normal_targets, compute_tangents, normalize, split_vertices
from .transforms import compose_matrix, decompose_matrices, decompose_motion

MAX_MORPH_NORMAL_VERTEX_COUNT = 100_000  # of a mesh; a denser one's morph normals would take hundreds of megabytes
# A smaller offset of a quantized target, in meters, or change of a normal is not stored.
MIN_QUANTIZED_OFFSET, MIN_QUANTIZED_NORMAL_CHANGE = 1e-4, 0.04
# Whether there are morph normals, and the smallest offset of a hair card in meters. A beard has many offsets.
REDUCTIONS = ((True, 0.0), (False, 0.0), (False, 0.001), (False, 0.002), (False, 0.005))
MIN_MOTION = 1e-5  # a channel that stays this close to its rest value is not stored
PATHS = ("translation", "rotation", "scale")


def encode_scene(scene: Scene, preset: Preset, materials: Document, indices: Mapping[Material, int | None]) -> bytes:
    """`materials` holds the glTF material of each of the scene's materials, at `indices`.

    If one of `REDUCTIONS` brings the file within the preset's `max_byte_count`, the first such is applied.
    """
    files = (SceneWriter(materials.copy(), indices, preset.is_quantized, *step).encode(scene) for step in REDUCTIONS)
    first = next(files)
    return next((data for data in chain([first], files) if len(data) <= preset.max_byte_count), first)


@dataclass(frozen=True)
class SceneWriter:
    document: Document
    material_indices: Mapping[Material, int | None]
    is_quantized: bool
    has_morph_normals: bool
    min_card_offset: float

    def encode(self, scene: Scene) -> bytes:
        document = self.document
        joint_indices = self.add_nodes(scene.nodes, any(mesh.joints is not None for mesh in scene.meshes))
        roots = [index for index, node in enumerate(scene.nodes) if node.parent is None]
        mesh_nodes: dict[int, Mesh] = {}
        for mesh in scene.meshes:
            # glTF ignores the transform of a skinned mesh, so its node is a root.
            indices = [
                mesh.node if mesh.node is not None and not mesh.levels else document.add("nodes", {"name": level.name})
                for level in (mesh, *mesh.levels)
            ]
            for index, level in zip(indices, (mesh, *mesh.levels), strict=True):
                skin = {} if level.joints is None else {"skin": 0}
                document.json["nodes"][index] |= {"mesh": self.add_mesh(level, joint_indices), **skin}
                mesh_nodes[index] = level
            if mesh.node is None:
                roots.append(indices[0])
            elif mesh.levels:
                document.json["nodes"][mesh.node].setdefault("children", []).append(indices[0])
            if mesh.levels:
                document.json["nodes"][indices[0]]["extensions"] = {"MSFT_lod": {"ids": indices[1:]}}
                document.use_extension("MSFT_lod")
        if scene.animation:
            self.add_animation(scene.animation, scene.nodes, mesh_nodes)
        document.json["scene"] = document.add("scenes", {"nodes": roots})
        return document.encode()

    def add_nodes(self, nodes: Sequence[Node], has_skin: bool) -> np.ndarray:
        """Add the nodes at their own indices. Returns each one's index among the skin's joints."""
        world_matrices: list[np.ndarray] = []
        for node in nodes:
            parts = decompose_matrices(node.matrix.astype(float))
            values = {path: part.tolist() for path, part in zip(PATHS, parts, strict=True)}
            index, matrix = self.document.add("nodes", {"name": node.name, **values}), compose_matrix(*parts)
            if node.parent is not None:
                self.document.json["nodes"][node.parent].setdefault("children", []).append(index)
                matrix = world_matrices[node.parent] @ matrix
            world_matrices.append(matrix)
        joints = [index for index, node in enumerate(nodes) if node.is_joint]
        if has_skin:
            inverses = np.linalg.pinv(np.array(world_matrices)[joints]).astype(np.float32)
            inverses[:, 3] = (0, 0, 0, 1)
            accessor = self.document.add_accessor(inverses.transpose(0, 2, 1))
            self.document.add("skins", {"name": nodes[0].name, "joints": joints, "inverseBindMatrices": accessor})
        joint_indices = np.zeros(len(nodes), np.uint8 if len(joints) <= 256 else np.uint16)
        joint_indices[joints] = np.arange(len(joints))
        return joint_indices

    def add_mesh(self, mesh: Mesh, joint_indices: np.ndarray) -> int:
        attributes = {"NORMAL": mesh.normals} | {f"TEXCOORD_{i}": uvs for i, uvs in enumerate(mesh.uv_maps.values())}
        attributes |= {} if mesh.colors is None else {"COLOR_0": mesh.colors}
        corners, triangles = split_vertices(mesh, list(attributes.values()))
        vertices = mesh.triangles.ravel()[corners]
        attributes = {name: x.reshape(-1, x.shape[2])[corners].astype(np.float32) for name, x in attributes.items()}
        attributes["POSITION"] = mesh.positions[vertices].astype(np.float32)
        attributes["NORMAL"][~attributes["NORMAL"].any(1)] = (0, 0, 1)  # of triangles without area
        attributes["NORMAL"] = normalize(attributes["NORMAL"])
        if mesh.joints is not None and mesh.weights is not None:
            weights = np.diff(np.rint(255 * mesh.weights[vertices].cumsum(1)), prepend=0).astype(np.uint8)
            attributes |= {"JOINTS_0": joint_indices[mesh.joints[vertices]] * (weights > 0), "WEIGHTS_0": weights}

        min_offset, min_change = (MIN_QUANTIZED_OFFSET, MIN_QUANTIZED_NORMAL_CHANGE) if self.is_quantized else (0, 0)
        min_offset = self.min_card_offset if mesh.role == "hair" else min_offset
        targets = {"POSITION": gather_targets(mesh.targets, len(mesh.positions), vertices, min_offset)}
        # A card moves as a whole, so its normals do not change.
        if self.has_morph_normals and mesh.role != "hair" and len(mesh.positions) <= MAX_MORPH_NORMAL_VERTEX_COUNT:
            targets["NORMAL"] = gather_targets(compute_normal_targets(mesh), len(mesh.positions), vertices, min_change)
        bounds = np.searchsorted(mesh.material_indices[corners // 3], np.arange(len(mesh.materials) + 1)).tolist()
        primitives = []
        for index, (material, start, end) in enumerate(zip(mesh.materials, bounds, bounds[1:], strict=False)):
            if start < end:
                rows = {name: values[start:end] for name, values in attributes.items()}
                primitive = self.add_primitive(rows, triangles[mesh.material_indices == index] - start, material)
                primitives.append(primitive | self.add_targets(targets, start, end))
        # glTF has no field for the names of morph targets; importers look for them under targetNames.
        names, defaults = [x.name for x in mesh.targets], [x.weight for x in mesh.targets]
        morphs = {"weights": defaults, "extras": {"targetNames": names}} if names else {}
        return self.document.add("meshes", {"name": mesh.name, "primitives": primitives, **morphs})

    def add_primitive(self, attributes: dict[str, np.ndarray], triangles: np.ndarray, material: Material) -> Json:
        document, index = self.document, self.material_indices[material]
        if normal_map := index is not None and document.json["materials"][index].get("normalTexture"):
            uvs = attributes[f"TEXCOORD_{normal_map.get('texCoord', 0)}"]
            attributes["TANGENT"] = compute_tangents(attributes["POSITION"], attributes["NORMAL"], uvs, triangles)
        accessors = {}
        for name, values in attributes.items():
            if name.startswith("TEXCOORD"):  # glTF's v points down
                values = np.column_stack([values[:, 0], 1 - values[:, 1]])
            accessors[name] = document.add_accessor(values, ARRAY_BUFFER, name == "POSITION", name == "WEIGHTS_0")
        corners: np.ndarray = triangles.ravel().astype(get_index_type(len(attributes["POSITION"])))
        primitive = {"attributes": accessors, "indices": document.add_accessor(corners, ELEMENT_ARRAY_BUFFER)}
        return primitive | ({} if index is None else {"material": index})

    def add_targets(self, targets: Mapping[str, Sequence[MorphTarget]], start: int, end: int) -> Json:
        """Return the `targets` entry of the primitive of the vertices from `start` to `end`."""
        if not targets["POSITION"]:
            return {}
        # Every primitive lists every target, and some importers need a stored row in each.
        still = self.document.add_sparse_accessor(np.zeros(1), np.zeros((1, 3), np.float32), end - start, True)

        def add_target(attribute: str, target: MorphTarget) -> int:
            rows = slice(*np.searchsorted(target.indices, (start, end)))
            indices, offsets = target.indices[rows] - start, target.offsets[rows]
            if not len(indices):
                return still
            if self.is_quantized and np.abs(offsets).max() <= 1:
                dtype: type = np.int16 if attribute == "POSITION" else np.int8
                offsets = np.rint(offsets * np.iinfo(dtype).max).astype(dtype)
                self.document.use_extension("KHR_mesh_quantization", is_required=True)
            return self.document.add_sparse_accessor(indices, offsets, end - start, attribute == "POSITION")

        columns = [[(name, add_target(name, target)) for target in column] for name, column in targets.items()]
        return {"targets": [dict(row) for row in zip(*columns, strict=True)]}

    def add_animation(self, animation: Animation, nodes: Sequence[Node], mesh_nodes: Mapping[int, Mesh]) -> None:
        outputs: list[tuple[int, str, np.ndarray]] = []
        for index, node in enumerate(nodes):
            parts = decompose_motion(np.concatenate([node.matrix[None], animation.matrices[:, index]]))
            outputs += [(index, path, x[1:]) for path, x in zip(PATHS, parts, strict=True) if has_motion(x[1:], x[0])]
        for index, mesh in mesh_nodes.items():
            curves, defaults = animation.weights.get(mesh.source, {}), np.array([x.weight for x in mesh.targets])
            weights = np.tile(defaults, (len(animation.times), 1))
            for column, target in zip(weights.T, mesh.targets, strict=True):
                column[:] = curves.get(target.name, target.weight)
            if has_motion(weights, defaults):
                outputs.append((index, "weights", weights.ravel()))
        if not outputs:
            return
        times = self.document.add_accessor(animation.times.astype(np.float32), has_bounds=True)
        samplers = [{"input": times, "output": self.document.add_accessor(x.astype(np.float32))} for *_, x in outputs]
        channels = [{"sampler": i, "target": {"node": node, "path": path}} for i, (node, path, _) in enumerate(outputs)]
        self.document.add("animations", {"name": animation.name, "channels": channels, "samplers": samplers})


def has_motion(frames: np.ndarray, rest: np.ndarray) -> bool:
    return bool((np.abs(frames - rest) > MIN_MOTION).any())
