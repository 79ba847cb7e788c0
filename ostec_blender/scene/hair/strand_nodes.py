"""The node groups that curl the guides and grow a lock of strands around each."""

from math import pi, tau

from bpy.types import NodeTree

from .attributes import COLOR, GROWN, GUIDE, HEIGHT, LIFT, NORMAL, OCCLUSION, SURFACE_UV, WIDTH
from .curve_fields import CurveGraph

CURL_PERIODS = 0.08, 0.025  # meters, at a curl near 0 and at 1
TURN_COUNT_RANGE, POINTS_PER_TURN = (1, 10), 6
CURL_RADIUS = 0.2  # of the period
RINGLET_WIDTH = 0.018  # meters of scalp whose guides curl in phase
POINT_SPACING, MIN_POINT_COUNT = 0.0035, 5  # meters, and the points of the shortest strands
# The strands of a lock of this width and length. A longer lock needs fewer, because more locks overlap it.
STRAND_COUNT, REFERENCE_WIDTH, REFERENCE_LENGTH = 12, 0.008, 0.05
STRAND_RADIUS, TIP_RADIUS = 8e-5, 0.25  # meters, and the fraction of it that is left at the tip
LENGTH_VARIATION, COLOR_VARIATION, LEADER_COLOR_VARIATION = 0.3, 0.35, 0.45
ROOT_SHADE = 0.5  # the change of brightness from root to tip
CLUMP, CLUMP_LENGTH = 0.7, 0.05  # the fraction by which a lock of at least this many meters narrows towards its tip
FRIZZ, STRAY_FRIZZ, STRAY_FRACTION = 0.05, 0.7, 0.015  # of the lock's width
FRIZZ_PERIOD = 0.09  # meters
LEADER_FRACTION = 0.06  # of the guides
GATHER, MAX_GATHER = 0.85, 0.22  # the fraction of the way to its leader that a tip moves, and of its guide's length
SIDE, LOCK = "ostec_side", "ostec_lock"


def build_curl_group() -> NodeTree:
    """The fields of a helix about each guide: its offset, and the point count that resolves it."""
    graph = CurveGraph("OSTeC Hair Curl")
    scale, curl, seed = (graph.add_input(name, "Float") for name in ("Scale", "Curl", "Seed"))
    curl, length = curl.maximum(0), graph.curve_length
    turn_count = (length / (scale * (CURL_PERIODS[0] + curl * (CURL_PERIODS[1] - CURL_PERIODS[0])))).clamp(
        *TURN_COUNT_RANGE
    )
    cell = graph.evaluate_at_root(graph.read_attribute(GROWN)) / RINGLET_WIDTH + seed * 7.3
    phase = graph.evaluate_per_curve(graph.add("ShaderNodeTexVoronoi", cell, scale=1)["color"].split()[0])
    turns = graph.parameter * turn_count
    angle, radius = (turns + phase) * tau, CURL_RADIUS * curl * length / turn_count * (turns * 2).minimum(1)
    normal = graph.read_attribute(NORMAL)
    # The helix rises where it would cut into the skin.
    rise = (radius - graph.read_attribute(HEIGHT, "FLOAT")).maximum(0)
    offset = graph.compute_side(normal) * (radius * angle.cos()) + normal * (radius * angle.sin() + rise)
    return graph.finish(offset=offset, points=turn_count * POINTS_PER_TURN * (curl > 0))


def build_gather_group() -> NodeTree:
    """Pull the guides towards a few leaders. Guides overlap so much that clumps of single locks would not show."""
    graph = CurveGraph("OSTeC Hair Gather")
    guides, seed = graph.add_input("Guides", "Geometry"), graph.add_input("Seed", "Float")
    # Chosen on the grown guides, so that no pose changes a guide's leader.
    middle = graph.evaluate_per_curve(graph.read_attribute(GROWN))
    choice, shade, tightness = graph.draw_random(graph.index, seed, 4)
    leaders = graph.store_attribute(guides, LOCK, graph.add("ShaderNodeCombineXYZ", shade, tightness), domain="CURVE")
    leaders = graph.add("GeometryNodeDeleteGeometry", leaders, choice > 2 * LEADER_FRACTION - 1, domain="CURVE")
    leader = graph.evaluate_per_curve(graph.find_nearest_curve(leaders, middle, middle))
    length, shade, tightness = (
        graph.evaluate_per_curve(graph.sample_index(leaders, value, leader, "CURVE"))
        for value in (graph.curve_length, *graph.read_attribute(LOCK).split()[:2])
    )
    factor = ((graph.parameter - 0.5) * (graph.curve_length / length) + 0.5).clamp(0, 1)
    target = graph.add("GeometryNodeSampleCurve", leaders, factor=factor, curve_index=leader)["position"]
    tangent, normal = graph.add("GeometryNodeInputTangent"), graph.read_attribute(NORMAL)
    height, offset = graph.read_attribute(HEIGHT, "FLOAT"), target - graph.position
    offset = offset - tangent * offset.dot(tangent)
    # Hair that lies on the skin stays where it is, and a leader that heads elsewhere pulls only so far.
    limit = (height * 1.5).minimum(graph.curve_length * MAX_GATHER) * (length > 0)
    offset = offset * (
        (limit / offset.norm()).minimum(1) * GATHER * (1 + 0.15 * tightness) * (graph.parameter * 1.5).minimum(1) ** 0.5
    )
    offset = offset - normal * (offset.dot(normal) + height / 2).minimum(0)
    color = graph.read_attribute(COLOR, "FLOAT_COLOR") * (1 + LEADER_COLOR_VARIATION * shade)
    guides = graph.store_attribute(guides, COLOR, color, data_type="FLOAT_COLOR")
    return graph.finish(guides=graph.set_position(guides, offset=offset))


def build_strands_group() -> NodeTree:
    graph = CurveGraph("OSTeC Hair Strands")
    guides, curl_offset = graph.add_input("Guides", "Geometry"), graph.add_input("Curl Offset", "Vector")
    curl_points, scale, density, amount, seed = (
        graph.add_input(name, "Float") for name in ("Curl Points", "Scale", "Density", "Amount", "Seed")
    )
    meters, normal = graph.curve_length / scale, graph.read_attribute(NORMAL)
    point_count = (meters / POINT_SPACING).clamp(MIN_POINT_COUNT, graph.segment_count + 1).maximum(curl_points)
    guides = graph.add("GeometryNodeSetSplineResolution", graph.call(build_gather_group(), guides, seed), resolution=2)
    guides = graph.add("GeometryNodeResampleCurve", guides, count=point_count)
    guides = graph.store_attribute(guides, SIDE, graph.compute_side(normal))
    guides = graph.store_attribute(guides, LOCK, graph.index, domain="CURVE")

    width, lock = graph.read_attribute(WIDTH, "FLOAT"), graph.read_attribute(LOCK, "INT")
    count = STRAND_COUNT / REFERENCE_WIDTH * width * (REFERENCE_LENGTH / meters.maximum(0.02)) ** 0.5 * density * amount
    count = (count + (graph.draw_random(lock, seed, 0)[0] + 1) / 2).floor()
    count = graph.sample_index(guides, count, graph.index, "CURVE")  # before the curl lengthens the guides
    guides = graph.remove_attributes(graph.set_position(guides, offset=curl_offset), GROWN, LIFT, GUIDE)
    strands = graph.add("GeometryNodeDuplicateElements", guides, amount=count, domain="SPLINE")
    # Unlike the index, this stays the same when the length or the pose changes another lock's count.
    identifier = lock * 256 + strands["duplicate_index"]
    across, above, shortening = graph.draw_random(identifier, seed, 1)
    phase, stray, shade = graph.draw_random(identifier, seed, 2)
    tip_across, tip_above, tightness = (value * 0.5 for value in graph.draw_random(lock, seed, 3))

    along, height = graph.parameter, graph.read_attribute(HEIGHT, "FLOAT")
    clump = graph.evaluate_per_curve((meters / CLUMP_LENGTH).minimum(1) * CLUMP * (1 + 0.6 * tightness)) * along**0.5
    frizz = graph.evaluate_per_curve(FRIZZ + (stray > 1 - 2 * STRAY_FRACTION) * STRAY_FRIZZ) * along
    frequency = graph.evaluate_per_curve((meters / FRIZZ_PERIOD).clamp(0.5, 3) * (1 + 0.3 * stray) * tau)
    angle, lock_width = along * frequency + phase * pi, graph.evaluate_per_curve(width * scale)
    across = (across.lerp(tip_across, clump) / 2 + frizz * angle.cos()) * lock_width
    above = (above.lerp(tip_above, clump) / 2 + frizz * angle.sin()) * (height * 1.5).minimum(lock_width)
    offset = graph.read_attribute(SIDE) * across + normal * above.maximum(height * -0.75)
    strands = graph.set_position(strands, offset=offset)
    color = graph.read_attribute(COLOR, "FLOAT_COLOR") * (
        (1 + COLOR_VARIATION * shade) * (1 + ROOT_SHADE * (along - 0.5))
    )
    strands = graph.store_attribute(strands, COLOR, color, data_type="FLOAT_COLOR")
    strands = graph.store_attribute(strands, OCCLUSION, (meters / CLUMP_LENGTH).minimum(1), domain="CURVE")
    strands = graph.remove_attributes(strands, NORMAL, HEIGHT, SIDE, WIDTH, SURFACE_UV)
    strands = graph.add("GeometryNodeTrimCurve", strands, end=1 - LENGTH_VARIATION * shortening * shortening)
    # Fewer, thicker strands keep the viewport's hair about as opaque as the render's.
    radius = STRAND_RADIUS * scale / amount**0.7 * (1 - (1 - TIP_RADIUS) * along * along * along)
    return graph.finish(strands=graph.add("GeometryNodeSetCurveRadius", strands, radius=radius))
