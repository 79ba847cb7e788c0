"""The fields that the hair's node groups share."""

from bpy.types import NodeTree

from ..nodes import GeometryGraph, Socket


class CurveGraph(GeometryGraph):
    @property
    def position(self) -> Socket:
        return self.add("GeometryNodeInputPosition")

    @property
    def index(self) -> Socket:
        return self.add("GeometryNodeInputIndex")

    @property
    def parameter(self) -> Socket:
        """The factor along the curve. The node's other outputs are "length" and "index"."""
        return self.add("GeometryNodeSplineParameter")

    @property
    def curve_length(self) -> Socket:
        return self.add("GeometryNodeSplineLength")

    @property
    def segment_count(self) -> Socket:
        return self.curve_length["point_count"] - 1

    @property
    def root_index(self) -> Socket:
        return self.evaluate_per_curve(self.add("GeometryNodePointsOfCurve"))

    def evaluate_at_root(self, value: Socket) -> Socket:
        return self.evaluate_at(value, self.root_index)

    def draw_random(self, identifier: Socket, seed: Socket, stream: int) -> list[Socket]:
        """Three uniform numbers from -1 to 1 for each curve, which depend only on the arguments."""
        inputs = {"min": -1, "max": 1, "id": identifier, "seed": seed * 8 + stream}
        vector = self.add("FunctionNodeRandomValue", data_type="FLOAT_VECTOR", **inputs)
        return [self.evaluate_per_curve(component) for component in vector.split()]

    def find_nearest_curve(self, curves: Socket, key: Socket, query: Socket) -> Socket:
        """The index of the curve whose vector field `key` is nearest to `query`."""
        count = self.add("GeometryNodeAttributeDomainSize", curves, component="CURVE")["spline_count"]
        points = self.add("GeometryNodePoints", count, self.sample_index(curves, key, self.index, "CURVE"))
        return self.add("GeometryNodeSampleNearest", points, query)

    def compute_side(self, normal: Socket) -> Socket:
        """The unit vector across a lock, parallel to the surface under it."""
        return normal.cross(self.add("GeometryNodeInputTangent")).normalize()


def build_along_group() -> NodeTree:
    """Interpolate a vector at a fractional index within each point's own curve, clamped to the curve's ends."""
    graph = CurveGraph("OSTeC Hair Along")
    value, last = graph.add_input("Value", "Vector"), graph.segment_count
    index = graph.add_input("Index", "Float").clamp(0, last)
    lower = index.floor()
    start, end = (graph.evaluate_at(value, graph.root_index + one) for one in (lower, (lower + 1).minimum(last)))
    return graph.finish(value=start.lerp(end, index - lower))
