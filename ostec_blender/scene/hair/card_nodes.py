"""The node group that moves the cards' vertices to their guides."""

from bpy.types import NodeTree

from ..nodes import Socket
from .attributes import FRACTION, GROWN, GUIDE, NORMAL, OFFSET, ROOT
from .curve_fields import CurveGraph


def build_cards_group(along: NodeTree) -> NodeTree:
    """`Matrix` takes directions from fit space to the posed head. A card whose guide was deleted is dropped."""
    graph = CurveGraph("OSTeC Hair Cards")
    cards, guides = graph.add_input("Cards", "Geometry"), graph.add_input("Guides", "Geometry")
    curl_offset, matrix = graph.add_input("Curl Offset", "Vector"), graph.add_input("Matrix", "Matrix")
    guide_id = graph.read_attribute(GUIDE, "INT")
    # Of guides that share an id, as duplicates do, the first is the nearest.
    key, query = (graph.add("ShaderNodeCombineXYZ", guide_id, tie) for tie in (graph.index * 1e-6, 0))
    guide = graph.find_nearest_curve(guides, key, query)
    found_id, first, count = (
        graph.sample_index(guides, value, guide, "CURVE") for value in (guide_id, graph.root_index, graph.segment_count)
    )
    index = graph.read_attribute(FRACTION, "FLOAT") * count
    lower = index.floor().minimum(count - 1)

    def sample_guide(value: Socket) -> Socket:
        start, end = (graph.sample_index(guides, value, first + lower + step) for step in (0, 1))
        return start.lerp(end, index - lower)

    def sample_direction(points: Socket) -> Socket:
        """Halfway between the tangent and the chord, so that a card does not twist with each wave."""
        own = graph.parameter["index"]
        tangent = graph.call(along, points, own + 1) - graph.call(along, points, own - 1)
        chord = graph.call(along, points, graph.segment_count) - graph.evaluate_at_root(points)
        return sample_guide(tangent.normalize() + chord.normalize()).normalize()

    grown = sample_direction(graph.transform_direction(matrix, graph.read_attribute(GROWN)))
    bisector = grown + sample_direction(graph.position)

    def rotate_attribute(name: str) -> Socket:
        """Two reflections make the shortest rotation from the guide's grown direction to its present one."""
        return graph.transform_direction(matrix, graph.read_attribute(name)).reflect(grown).reflect(bisector)

    cards = graph.add("GeometryNodeDeleteGeometry", cards, (found_id - guide_id).compute("ABSOLUTE"))
    cards = graph.store_attribute(cards, NORMAL, rotate_attribute(NORMAL).normalize())
    cards = graph.store_attribute(cards, ROOT, graph.sample_index(guides, graph.position, first))
    position = sample_guide(graph.position + curl_offset) + rotate_attribute(OFFSET)
    return graph.finish(cards=graph.set_position(cards, position=position))
