"""Any textured mesh, as triangles, with its UDIM tiles."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ..errors import OstecError
from ..geometry.camera import Camera
from ..geometry.mesh import TriangleMesh
from ..geometry.topology import Topology
from .slots import MAX_TILES, UNWRAP_REMEDY, Slot
from .surface import SurfacePoints, convert_to_tensor, normalize_vectors, rasterize_uvs

MAX_OVERDRAW = 4  # times that a tile's islands may cover it, as mirrored ones do twice
TILE_TOLERANCE = 0.002  # of a tile: an island that crosses the edge by less does not need the next tile


@dataclass(frozen=True, eq=False)
class UvMesh:
    vertices: np.ndarray  # (V, 3)
    topology: Topology  # of triangles, counter-clockwise from outside
    polygon_corners: np.ndarray  # (T, 3) the index of each corner in the polygon mesh
    mirrored: bool  # whether the winding was reversed, as under a negative scale

    @classmethod
    def from_topology(
        cls, topology: Topology, vertices: np.ndarray, triangle_corners: np.ndarray | None = None
    ) -> "UvMesh":
        """`triangle_corners` triangulates the polygons where a fan would not do, as for concave ones."""
        corners = topology.triangle_corners if triangle_corners is None else triangle_corners
        materials = topology.polygon_parts.repeat(topology.polygon_sizes)[corners[:, 0]].astype(np.int32)
        mirrored = _is_inside_out(vertices[topology.corner_vertices[corners]])
        corners = (corners[:, ::-1] if mirrored else corners).ravel()
        uvs = topology.corner_uvs[corners].astype(np.float32)
        triangles = Topology(np.full(len(materials), 3), materials, topology.corner_vertices[corners], uvs)
        return cls(vertices.astype(np.float32), triangles, corners.reshape(-1, 3), mirrored)

    def select_triangles(self, mask: np.ndarray) -> "UvMesh":
        """Return the triangles in a (T,) `mask`, over the same vertices."""
        old, corners = self.topology, mask.repeat(3)
        topology = Topology(
            old.polygon_sizes[mask], old.polygon_parts[mask], old.corner_vertices[corners], old.corner_uvs[corners]
        )
        return UvMesh(self.vertices, topology, self.polygon_corners[mask], self.mirrored)

    @cached_property
    def triangle_mesh(self) -> TriangleMesh:
        return TriangleMesh.from_topology(self.topology, len(self.vertices), torch.device("cpu"))

    @cached_property
    def corners(self) -> np.ndarray:
        """(T, 3, 3)"""
        return self.vertices[self.topology.triangles]

    @cached_property
    def centers(self) -> np.ndarray:
        """(T, 3)"""
        return np.einsum("tci->ti", self.corners) / 3

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """(T, 3) each triangle's unit normal times its area."""
        return np.cross(self.corners[:, 1] - self.corners[:, 0], self.corners[:, 2] - self.corners[:, 0]) / 2

    @cached_property
    def areas(self) -> np.ndarray:
        """(T,)"""
        return np.linalg.norm(self.area_vectors, axis=1)

    @cached_property
    def face_normals(self) -> np.ndarray:
        """(T, 3)"""
        return normalize_vectors(self.area_vectors)

    @cached_property
    def normals(self) -> np.ndarray:
        """(T, 3, 3) smooth, at the corners."""
        return self.triangle_mesh.compute_normals(convert_to_tensor(self.vertices)).numpy()[self.topology.triangles]

    @cached_property
    def uv_areas(self) -> np.ndarray:
        """(T,) negative where the texture is mirrored."""
        (u1, u2), (v1, v2) = (self.topology.triangle_uvs[:, 1:] - self.topology.triangle_uvs[:, :1]).T
        return (u1 * v2 - u2 * v1) / 2

    @cached_property
    def tangents(self) -> np.ndarray:
        """(T, 3, 4) the direction of growing u and the handedness, shared between corners as in MikkTSpace."""
        uvs, signs = self.topology.triangle_uvs, np.where(self.uv_areas < 0, -1, 1)
        edges, dv = self.corners[:, 1:] - self.corners[:, :1], uvs[:, 1:, 1:] - uvs[:, :1, 1:]
        flat = normalize_vectors(
            (edges[:, 0] * dv[:, 1] - edges[:, 1] * dv[:, 0]).astype(float) * signs[:, None]
        ).repeat(3, 0)
        keys = self.topology.corner_vertices, *self.topology.corner_uvs.T, signs.repeat(3)
        order, group = np.lexsort(keys), np.zeros(len(flat), int)
        group[order[1:]] = np.any([np.diff(key[order]) != 0 for key in keys], 0).cumsum()
        smooth = normalize_vectors(np.stack([np.bincount(group, axis) for axis in flat.T], 1))[group]
        return np.column_stack([smooth, signs.repeat(3)]).reshape(-1, 3, 4).astype(np.float32)

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """(T, 2) the first and the last tile, by column and row, that each triangle reaches."""
        uvs = self.topology.triangle_uvs
        middle = np.floor(uvs.mean(1))
        low, high = np.floor(uvs.min(1) + TILE_TOLERANCE), np.floor(uvs.max(1) - TILE_TOLERANCE)
        return np.minimum(low, middle).astype(np.int32), np.maximum(high, middle).astype(np.int32)

    @cached_property
    def slots(self) -> dict[Slot, np.ndarray]:
        """The triangles that use each image. Raises OstecError if the UV map cannot be baked to."""
        used = np.flatnonzero(np.abs(self.uv_areas) > 1e-14)
        if not len(used):
            raise OstecError("no_uvs", "The mesh's UV map has no area.", UNWRAP_REMEDY)
        low, high = (cells[used] for cells in self.cells)
        if low.min() < 0 or (high.max(0) > (9, 99)).any():
            raise OstecError(
                "bad_uvs", "The mesh has UVs outside the UDIM grid, which starts at (0, 0).", UNWRAP_REMEDY
            )
        materials = self.topology.polygon_parts[used]
        slots: dict[Slot, np.ndarray] = {}
        for slot in _generate_slots(materials, low, high):
            if len(slots) == MAX_TILES:
                cause = f"The mesh needs more than {MAX_TILES} textures, one for each material and UV tile."
                raise OstecError("too_many_tiles", cause, "Use fewer materials or tiles.")
            slots[slot] = used[(materials == slot.material) & ((low <= slot.origin) & (high >= slot.origin)).all(1)]
        for slot, triangles in slots.items():
            # Each triangle costs its bounding box to draw, so thin ones that cross the whole tile count too.
            boxes = np.ptp(self.compute_local_uvs(slot, triangles).clip(0, 1), axis=1).prod(1)
            if (
                np.minimum(np.abs(self.uv_areas[triangles]), boxes).sum() > MAX_OVERDRAW
                or boxes.sum() > 100 * MAX_OVERDRAW
            ):
                cause = f"The UVs of material {slot.material + 1} overlap many times over in tile {slot.tile}."
                raise OstecError("overlapping_uvs", cause, UNWRAP_REMEDY)
        return dict(sorted(slots.items()))

    def compute_local_uvs(self, slot: Slot, triangles: np.ndarray) -> np.ndarray:
        return self.topology.triangle_uvs[triangles] - np.array(slot.origin, np.float32)

    def rasterize_view(self, camera: Camera) -> SurfacePoints:
        return SurfacePoints.from_fragments(self.triangle_mesh.rasterize(convert_to_tensor(self.vertices), camera))

    def rasterize_slot(self, slot: Slot, size: tuple[int, int]) -> SurfacePoints:
        """Return the point on the mesh under each texel of a (width, height) image. Where UVs overlap, one of them."""
        triangles = self.slots[slot]
        pixels = map_uvs_to_image(self.compute_local_uvs(slot, triangles), size)
        points = rasterize_uvs(pixels, size)
        # An island that covers no texel's center would otherwise be padded with a neighbor's color.
        x, y = np.floor(pixels.mean(1)).astype(int).T
        missed = np.flatnonzero((x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1]))
        missed = missed[points.face_index[y[missed], x[missed]] < 0]
        points.face_index[y[missed], x[missed]], points.barycentrics[y[missed], x[missed]] = missed, 1 / 3
        return SurfacePoints(
            np.append(triangles, -1).astype(np.int32)[points.face_index], points.barycentrics, points.depth
        )

    def measure_overlap(self, slot: Slot) -> float:
        """Return the fraction of a tile's used texels that more than one triangle covers."""
        pixels = (
            map_uvs_to_image(self.compute_local_uvs(slot, self.slots[slot]), (256, 256)) + 0.0137
        )  # off any shared edge
        depths = np.linspace(1, 2, len(pixels))[:, None].repeat(3, 1)
        first, last = (rasterize_uvs(pixels, (256, 256), order) for order in (depths, depths[::-1]))
        return float((first.face_index != last.face_index).sum() / max(first.covered.sum(), 1))

    def check_uvs(self) -> tuple[str, ...]:
        """Return warnings about the UV map. Raises OstecError for one that cannot be baked to at all."""
        return tuple(
            f"UVs overlap on {fraction:.0%} of tile {slot.tile} of material {slot.material + 1}, "
            "so those faces share one piece of texture. Pack the islands to give each its own."
            for slot in self.slots
            if (fraction := self.measure_overlap(slot)) > 0.02
        )


def map_uvs_to_image(uvs: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Map (..., 2) `uvs` to pixels of an image of `size` (width, height), which need not be square."""
    return uvs * np.array([size[0], -size[1]], np.float32) + np.array([0, size[1]], np.float32)


def _generate_slots(materials: np.ndarray, low: np.ndarray, high: np.ndarray) -> Iterator[Slot]:
    visited, spans = set(), np.column_stack([materials, low, high])
    for material, left, bottom, right, top in spans[np.unique(spans @ 100 ** np.arange(4, -1, -1), True)[1]]:
        for u, v in np.ndindex(right - left + 1, top - bottom + 1):
            if (slot := Slot.from_cell(material, left + u, bottom + v)) not in visited:
                visited.add(slot)
                yield slot


def _is_inside_out(corners: np.ndarray) -> bool:
    """By the sign of the volume about the surface's own middle, which also serves for an open mask."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).astype(float)
    areas, centres = np.linalg.norm(normals, axis=1) + 1e-30, corners.mean(1)
    outward = centres - np.average(centres, 0, areas)
    return bool(np.sum(normals * outward) < -0.01 * areas @ np.linalg.norm(outward, axis=1))
