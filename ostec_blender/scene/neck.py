"""The modifiers that hold a head's neck on a body's. They leave its vertices and shape keys as they are."""

import bpy
import numpy as np
from bpy.types import NodeTree, Object

from .fit_space import read_basis
from .nodes import GeometryGraph
from .spaces import read, write, write_attribute
from .weights import remove_groups, write_weights

JOIN, CUT, NORMALS = "Join Neck", "Cut Shoulders", "Seam Normals"  # modifiers; the last two are vertex groups too
PIN, SHIFT = "ostec_neck_pin", "ostec_neck_shift"  # attributes: a position becomes (1 - pin) * position + shift
GROUP_KEY = "ostec_neck"  # a custom property of the node group


def ensure_join_group() -> NodeTree:
    if group := next((one for one in bpy.data.node_groups if GROUP_KEY in one and not one.library), None):
        return group
    graph = GeometryGraph("OSTeC Join Neck")
    mesh, position = graph.add_input("Mesh", "Geometry"), graph.add("GeometryNodeInputPosition")
    pinned = position * (1 - graph.read_attribute(PIN, "FLOAT")) + graph.read_attribute(SHIFT)
    group = graph.finish(mesh=graph.set_position(mesh, position=pinned))
    group.is_modifier, group[GROUP_KEY] = True, 1
    return group


def add_modifiers(head: Object, joined: np.ndarray, pins: np.ndarray, is_removed: np.ndarray) -> None:
    """Show the basis at the (V, 3) local positions `joined`. No shape key or refit moves a vertex whose pin is 1."""
    write_attribute(head.data, PIN, "FLOAT", "POINT", pins)
    write_attribute(head.data, SHIFT, "FLOAT_VECTOR", "POINT", joined - (1 - pins[:, None]) * read_basis(head.data))
    head.modifiers.new(JOIN, "NODES").node_group = ensure_join_group()
    head.modifiers.move(len(head.modifiers) - 1, 0)
    write_weights(head, CUT, is_removed.astype(float))
    mask = head.modifiers.new(CUT, "MASK")
    mask.vertex_group, mask.invert_vertex_group = CUT, True


def set_seam_normals(head: Object, joined: np.ndarray, loop: np.ndarray, normals: np.ndarray) -> None:
    """Give the vertices `loop` the (R, 3) local `normals` of the body.

    Blender stores a custom normal relative to the faces around it, so it is set with those in their `joined` positions.
    """
    mesh, values = head.data, np.zeros_like(joined)
    values[loop], positions = normals, read(mesh.vertices, "co", 3)
    write(mesh.vertices, "co", joined)
    mesh.update()
    mesh.normals_split_custom_set_from_vertices(values.tolist())
    write(mesh.vertices, "co", positions)
    mesh.update()


def add_normal_transfer(head: Object, body: Object, weights: np.ndarray, distance: float) -> None:
    """In renders, take the normals within `distance` of the posed `body` from it, by (V,) `weights`.

    Blender recomputes normals from the posed faces, so they part at the seam as it twists. This is too slow to play.
    """
    write_weights(head, NORMALS, weights)
    transfer = head.modifiers.new(NORMALS, "DATA_TRANSFER")
    transfer.show_viewport, transfer.object, transfer.vertex_group = False, body, NORMALS
    transfer.use_loop_data, transfer.data_types_loops = True, {"CUSTOM_NORMAL"}
    transfer.loop_mapping, transfer.use_max_distance, transfer.max_distance = "POLYINTERP_NEAREST", True, distance


def remove_modifiers(head: Object) -> None:
    for name in (JOIN, CUT, NORMALS):
        if name in head.modifiers:
            head.modifiers.remove(head.modifiers[name])


def remove_join(head: Object) -> None:
    if PIN not in head.data.attributes:
        return
    remove_modifiers(head)
    remove_groups(head, [CUT, NORMALS])
    for name in (PIN, SHIFT):
        head.data.attributes.remove(head.data.attributes[name])
    with bpy.context.temp_override(object=head):
        bpy.ops.mesh.customdata_custom_splitnormals_clear()
