"""The node groups that shape and pose the guides. They keep the topology, so that sculpt brushes follow them."""

from bpy.types import NodeTree

from ..nodes import Socket
from .attributes import COLOR, GROWN, GUIDE, HEIGHT, IS_EXTENDED, LIFT, NORMAL, SURFACE_UV, UV_MAP, WIDTH
from .curve_fields import CurveGraph

AXES = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
RIDGE = 1e-9  # square meters, added to the covariances, so that a few guides still give an invertible matrix
DROOP_LENGTH = 0.06  # meters past its tip, at which an extended strand has turned halfway down
STRAIGHTEN_ITERATIONS = 8
ROOT_LENGTH = 0.012  # meters of a strand that turn with the skin under its root
ROOT_NORMAL_HEIGHT = 0.002  # meters of lift, below which the skin's normal at the root outweighs the lift's direction
CLEARANCE_RANGE = 0.002, 0.01  # meters between an extended strand and the skin
IS_FRAME = "ostec_is_frame"


def build_space_group() -> NodeTree:
    """The linear map from fit space to local space, by least squares on the roots, and its scale.

    Apply Transform rewrites the positions of curves, and leaves their other attributes.
    """
    graph = CurveGraph("OSTeC Hair Space")
    guides, is_grown = graph.add_input("Guides", "Geometry"), graph.read_attribute(GUIDE, "INT")

    def compute_mean(value: Socket) -> Socket:
        return graph.compute_curve_statistics(guides, value, is_grown)

    local, grown = (graph.evaluate_at_root(value) for value in (graph.position, graph.read_attribute(GROWN)))
    local, grown = local - compute_mean(local), grown - compute_mean(grown)
    ridges = [tuple(RIDGE * value for value in axis) for axis in AXES]
    pairs = list(zip(grown.split(), ridges, strict=True))
    cross_covariance, covariance = (
        graph.combine_matrix(*(compute_mean(points * component) + ridge for component, ridge in pairs))
        for points in (local, grown)
    )
    matrix = graph.add(
        "FunctionNodeMatrixMultiply", cross_covariance, graph.add("FunctionNodeInvertMatrix", covariance)
    )
    return graph.finish(matrix=matrix, scale=graph.transform_direction(matrix, 3**-0.5).norm())


def build_fill_group() -> NodeTree:
    """Give each guide that a brush has added the attributes of the grown guide whose root is nearest."""
    graph = CurveGraph("OSTeC Hair Fill")
    guides, is_added = graph.add_input("Guides", "Geometry"), graph.read_attribute(GUIDE, "INT") < 1
    grown = graph.add("GeometryNodeDeleteGeometry", guides, is_added, domain="CURVE")
    root = graph.evaluate_at_root(graph.position)
    nearest = graph.evaluate_per_curve(graph.find_nearest_curve(grown, root, root))
    first, count = (
        graph.sample_index(grown, value, nearest, "CURVE") for value in (graph.root_index, graph.segment_count)
    )
    index, filled = first + (count * graph.parameter + 0.5).floor(), guides
    for name, data_type in ((GROWN, "FLOAT_VECTOR"), (LIFT, "FLOAT_VECTOR"), (COLOR, "FLOAT_COLOR")):
        value = graph.sample_index(grown, graph.read_attribute(name, data_type), index)
        filled = graph.store_attribute(filled, name, value, selection=is_added)
    width = graph.sample_index(grown, graph.read_attribute(WIDTH, "FLOAT"), nearest, "CURVE")
    filled = graph.store_attribute(filled, WIDTH, width, selection=is_added, domain="CURVE")
    return graph.finish(guides=graph.switch(graph.compute_curve_statistics(guides, is_added), guides, filled))


def build_shape_group(along: NodeTree) -> NodeTree:
    """Apply volume, negative curl and length. LIFT leaves in local space."""
    graph = CurveGraph("OSTeC Hair Shape")
    guides, matrix = graph.add_input("Guides", "Geometry"), graph.add_input("Matrix", "Matrix")
    scale, length, volume, curl = (graph.add_input(name, "Float") for name in ("Scale", "Length", "Volume", "Curl"))
    lift = graph.read_attribute(LIFT)
    guides = graph.store_attribute(guides, LIFT, graph.transform_direction(matrix, lift) * volume)
    guides = graph.set_position(guides, offset=lift * (1 - 1 / volume))

    # Smoothing must not pull a strand that curves round the head into it.
    index, last = graph.parameter["index"], graph.segment_count
    inputs = {"iterations": STRAIGHTEN_ITERATIONS, "weight": (index > 0) * (index < last), "data_type": "FLOAT_VECTOR"}
    change, normal = graph.add("GeometryNodeBlurAttribute", graph.position, **inputs) - graph.position, lift.normalize()
    change = change - normal * change.dot(normal).minimum(0)
    guides = graph.switch(curl < 0, guides, graph.set_position(guides, offset=change * (0 - curl)))

    index = index * length
    excess = (index - last).maximum(0) * graph.curve_length / last
    tip, before_tip = (graph.call(along, graph.position, last * fraction) for fraction in (1, 0.8))
    down = graph.transform_direction(matrix, (0.0, 0.0, -1.0)).normalize()
    direction = ((tip - before_tip).normalize() + down * (excess / (DROOP_LENGTH * scale))).normalize()
    cut = graph.store_attribute(guides, IS_EXTENDED, excess, data_type="BOOLEAN")
    cut = graph.store_attribute(cut, LIFT, graph.call(along, lift, index))
    cut = graph.set_position(cut, position=graph.call(along, graph.position, index) + direction * excess)
    return graph.finish(guides=graph.switch((length - 1).compute("ABSOLUTE"), guides, cut))


def build_pose_group() -> NodeTree:
    """Follow the surface, set NORMAL and HEIGHT, and output the skull's transform.

    Deform Curves on Surface turns a whole strand with the triangle under its root, so a raised brow would swing long
    hair through the face. Past ROOT_LENGTH, a strand turns with the skull and only translates with its root.
    """
    graph = CurveGraph("OSTeC Hair Pose")
    guides, surface = graph.add_input("Guides", "Geometry"), graph.add_input("Surface", "Geometry")
    scale, length = graph.add_input("Scale", "Float"), graph.add_input("Length", "Float")
    deformed, skull = deform_guides(graph, guides)
    rigid = graph.add("FunctionNodeTransformPoint", graph.sample_index(guides, graph.position, graph.index), skull)
    residual = graph.position - rigid
    weight = (ROOT_LENGTH * scale / graph.parameter["length"]).minimum(1)
    guides = graph.set_position(deformed, position=rigid + graph.evaluate_at_root(residual).lerp(residual, weight))

    normal, lift = graph.add("GeometryNodeInputNormal"), graph.transform_direction(skull, graph.read_attribute(LIFT))
    uvs = graph.read_attribute(UV_MAP), graph.read_attribute(SURFACE_UV)  # a nearest-surface query would build a BVH
    root_normal = graph.add("GeometryNodeSampleUVSurface", surface, normal, *uvs, data_type="FLOAT_VECTOR")
    root_normal = graph.evaluate_per_curve(root_normal)
    guides, root_normal = graph.store_attribute(guides, NORMAL, root_normal), graph.read_attribute(NORMAL)
    # The normals of a mirrored mesh point inwards.
    sign = graph.compute_curve_statistics(guides, root_normal.dot(lift)).compute("SIGN")
    guides = graph.store_attribute(
        guides, NORMAL, (lift + root_normal * (sign * ROOT_NORMAL_HEIGHT * scale)).normalize()
    )
    guides = graph.store_attribute(guides, HEIGHT, lift.norm())

    # The skin's tangent plane is packed as RGBA, so that each point takes one nearest-surface query.
    plane = graph.add("FunctionNodeCombineColor", *normal.split(), normal.dot(graph.position))
    plane = graph.add("GeometryNodeSampleNearestSurface", surface, plane, data_type="FLOAT_COLOR")
    distance = (graph.position.dot(plane) - graph.add("FunctionNodeSeparateColor", plane)["alpha"]) * sign
    clearance = lift.norm().clamp(*(meters * scale for meters in CLEARANCE_RANGE))
    offset = plane * (sign * (clearance - distance).maximum(0))
    cleared = graph.set_position(guides, selection=graph.read_attribute(IS_EXTENDED, "BOOLEAN"), offset=offset)
    return graph.finish(guides=graph.switch(length > 1, guides, cleared), skull=skull)


def deform_guides(graph: CurveGraph, guides: Socket) -> tuple[Socket, Socket]:
    """Return the guides after Deform Curves on Surface, and the skull's transform.

    That transform is read from one more curve, through the three unit vectors and the origin, which is attached where
    the highest root is. Both go through one node, because its time is mostly that of indexing the head's UV map.
    """
    height = graph.evaluate_at_root(graph.read_attribute(GROWN)).split()[2]
    is_highest = 1 - (height < graph.compute_curve_statistics(guides, height)["max"])
    first_highest = graph.compute_curve_statistics(guides, graph.index + 0, is_highest)["min"]
    uv = graph.sample_index(guides, graph.read_attribute(SURFACE_UV), first_highest, "CURVE")
    corner = graph.add("ShaderNodeCombineXYZ", *(graph.index.compute("COMPARE", axis, 0) for axis in range(3)))
    frame = graph.add("GeometryNodePointsToCurves", graph.add("GeometryNodePoints", 4, corner))
    frame = graph.store_attribute(frame, SURFACE_UV, uv, data_type="FLOAT2", domain="CURVE")
    frame = graph.store_attribute(frame, IS_FRAME, graph.index < 1, data_type="BOOLEAN", domain="CURVE")
    joined = graph.add("GeometryNodeJoinGeometry", frame)
    graph.connect(guides, joined.output.node.inputs[0])
    deformed = graph.add("GeometryNodeDeformCurvesOnSurface", joined)
    is_frame = graph.read_attribute(IS_FRAME, "BOOLEAN")
    frame = graph.add("GeometryNodeSeparateGeometry", deformed, is_frame, domain="CURVE")
    *corners, origin = (graph.sample_index(frame, graph.position, index) for index in range(4))
    skull = graph.combine_matrix(*(corner - origin for corner in corners), origin)
    return graph.remove_attributes(frame["inverted"], IS_FRAME), skull
