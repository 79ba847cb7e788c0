"""Building node trees from Python expressions."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partialmethod
from typing import Any, ClassVar

import bpy
from bpy.types import NodeSocket, NodeTree

COLUMN_WIDTH, ROW_HEIGHT = 220, 240
# A socket's type -> the `data_type` of a node that takes any kind of field.
DATA_TYPES = {"VALUE": "FLOAT", "INT": "INT", "BOOLEAN": "BOOLEAN", "VECTOR": "FLOAT_VECTOR", "RGBA": "FLOAT_COLOR"}


@dataclass(frozen=True)
class Socket:
    """An output socket. Arithmetic on it adds Math or Vector Math nodes."""

    graph: "Graph"
    output: NodeSocket

    def __getitem__(self, name: str) -> "Socket":
        """Another output of the same node."""
        return Socket(self.graph, find_socket(self.output.node.outputs, name))

    def compute(self, operation: str, *operands: Any) -> "Socket":
        return self.graph.compute(operation, self, *operands)

    def compute_reversed(self, operation: str, operand: Any) -> "Socket":
        return self.graph.compute(operation, operand, self)

    __add__ = __radd__ = partialmethod(compute, "ADD")
    __mul__ = __rmul__ = partialmethod(compute, "MULTIPLY")
    __sub__, __rsub__ = partialmethod(compute, "SUBTRACT"), partialmethod(compute_reversed, "SUBTRACT")
    __truediv__, __rtruediv__ = partialmethod(compute, "DIVIDE"), partialmethod(compute_reversed, "DIVIDE")
    __lt__, __gt__ = partialmethod(compute, "LESS_THAN"), partialmethod(compute, "GREATER_THAN")
    __pow__ = partialmethod(compute, "POWER")
    minimum, maximum = partialmethod(compute, "MINIMUM"), partialmethod(compute, "MAXIMUM")
    sin, cos, floor = partialmethod(compute, "SINE"), partialmethod(compute, "COSINE"), partialmethod(compute, "FLOOR")
    dot, cross = partialmethod(compute, "DOT_PRODUCT"), partialmethod(compute, "CROSS_PRODUCT")
    norm, normalize = partialmethod(compute, "LENGTH"), partialmethod(compute, "NORMALIZE")
    reflect = partialmethod(compute, "REFLECT")

    def clamp(self, low: Any, high: Any) -> "Socket":
        return self.maximum(low).minimum(high)

    def lerp(self, end: Any, weight: Any) -> "Socket":
        return (end - self).compute("MULTIPLY_ADD", weight, self)

    def split(self) -> list["Socket"]:
        components = self.graph.add("ShaderNodeSeparateXYZ", self)
        return [components[axis] for axis in "xyz"]

    @property
    def data_type(self) -> str:
        return DATA_TYPES[self.output.type]


def find_socket(sockets: Iterable[NodeSocket], name: str) -> NodeSocket:
    """`name` is in snake case. Some nodes have a disabled socket of that name for each other data type."""
    return next(socket for socket in sockets if socket.enabled and socket.name.lower().replace(" ", "_") == name)


class Graph:
    """Adds nodes to a shader tree or a geometry tree."""

    def __init__(self, tree: NodeTree) -> None:
        self.tree = tree
        self.outputs: dict[tuple, Socket] = {}  # by the arguments of `add`

    def add(self, node_type: str, *inputs: Any, **options: Any) -> Any:
        """Return a node's first output. `options` are its properties and its inputs by name. Equal nodes are shared."""
        key = (node_type, inputs, *options.items())
        if key not in self.outputs:
            self.outputs[key] = self.new_node(node_type, *inputs, **options)
        return self.outputs[key]

    def new_node(self, node_type: str, *inputs: Any, **options: Any) -> Any:
        node, generic = self.tree.nodes.new(node_type), bpy.types.Node.bl_rna.properties
        for name in [name for name in options if name in node.bl_rna.properties and name not in generic]:
            if getattr(node, name) != (value := options.pop(name)):  # each assignment updates the whole tree
                setattr(node, name, value)
        for socket, value in zip([socket for socket in node.inputs if socket.enabled], inputs, strict=False):
            self.connect(value, socket)
        for name, value in options.items():
            self.connect(value, find_socket(node.inputs, name))
        return next((Socket(self, socket) for socket in node.outputs if socket.enabled), None)

    def connect(self, value: Any, socket: NodeSocket) -> None:
        if isinstance(value, Socket):
            self.tree.links.new(value.output, socket)
        else:
            socket.default_value = (value,) * 3 if socket.type == "VECTOR" and not isinstance(value, tuple) else value

    def compute(self, operation: str, *operands: Any) -> Socket:
        is_vector = any(
            operand.output.type in ("VECTOR", "RGBA") if isinstance(operand, Socket) else isinstance(operand, tuple)
            for operand in operands
        )
        return self.add("ShaderNodeVectorMath" if is_vector else "ShaderNodeMath", *operands, operation=operation)

    def arrange_nodes(self) -> None:
        """Put each node in the column before the first node that it feeds. Nodes must be in topological order."""
        columns = dict.fromkeys((node.name for node in self.tree.nodes), 0)
        order = {name: index for index, name in enumerate(columns)}
        links = [(link.from_node.name, link.to_node.name) for link in self.tree.links]
        for source, target in sorted(links, key=lambda link: -order[link[1]]):
            columns[source] = max(columns[source], columns[target] + 1)
        row_counts: Counter[int] = Counter()
        locations = []
        for column in columns.values():
            locations += [-COLUMN_WIDTH * column, -ROW_HEIGHT * row_counts[column]]
            row_counts[column] += 1
        self.tree.nodes.foreach_set("location", locations)  # setting them one by one would update the tree each time
        self.tree.nodes.foreach_set("select", [False] * len(columns))


class GroupGraph(Graph):
    """A new node group."""

    tree_type: ClassVar[str]

    def __init__(self, name: str) -> None:
        super().__init__(bpy.data.node_groups.new(name, self.tree_type))
        self.input_node = self.tree.nodes.new("NodeGroupInput")

    def add_input(self, name: str, socket_type: str, **properties: Any) -> Socket:
        item = self.tree.interface.new_socket(name, in_out="INPUT", socket_type=f"NodeSocket{socket_type}")
        for key, value in properties.items():
            setattr(item, key, value)
        return Socket(self, self.input_node.outputs[name])

    def finish(self, **outputs: Socket) -> NodeTree:
        for name, value in outputs.items():
            self.tree.interface.new_socket(name.title(), in_out="OUTPUT", socket_type=value.output.bl_idname)
        self.add("NodeGroupOutput", *outputs.values())
        self.arrange_nodes()
        return self.tree


class ShaderGraph(GroupGraph):
    tree_type = "ShaderNodeTree"


class GeometryGraph(GroupGraph):
    tree_type = "GeometryNodeTree"

    def call(self, group: NodeTree, *inputs: Any) -> Socket:
        return self.add("GeometryNodeGroup", *inputs, node_tree=group)

    def switch(self, condition: Socket, if_false: Socket, if_true: Socket) -> Socket:
        """Of two geometries. The one that is not chosen is not computed."""
        return self.add("GeometryNodeSwitch", condition, if_false, if_true, input_type="GEOMETRY")

    def read_attribute(self, name: str, data_type: str = "FLOAT_VECTOR") -> Socket:
        return self.add("GeometryNodeInputNamedAttribute", name=name, data_type=data_type)

    def store_attribute(self, geometry: Socket, name: str, value: Socket, **options: Any) -> Socket:
        options = {"data_type": value.data_type, **options}
        return self.add("GeometryNodeStoreNamedAttribute", geometry, name=name, value=value, **options)

    def remove_attributes(self, geometry: Socket, *names: str) -> Socket:
        for name in names:
            geometry = self.add("GeometryNodeRemoveAttribute", geometry, name=name)
        return geometry

    def set_position(self, geometry: Socket, **inputs: Any) -> Socket:
        return self.add("GeometryNodeSetPosition", geometry, **inputs)

    def sample_index(self, geometry: Socket, value: Socket, index: Any, domain: str = "POINT") -> Socket:
        return self.add("GeometryNodeSampleIndex", geometry, value, index, data_type=value.data_type, domain=domain)

    def evaluate_at(self, value: Socket, index: Socket) -> Socket:
        return self.add("GeometryNodeFieldAtIndex", value=value, index=index, data_type=value.data_type)

    def evaluate_per_curve(self, value: Socket) -> Socket:
        return self.add("GeometryNodeFieldOnDomain", value, data_type=value.data_type, domain="CURVE")

    def compute_curve_statistics(self, curves: Socket, value: Socket, selection: Any = True) -> Socket:
        """The mean over the selected curves. The node's other outputs have the other statistics."""
        options = {"data_type": value.data_type, "domain": "CURVE"}
        return self.add("GeometryNodeAttributeStatistic", curves, selection, value, **options)

    def combine_matrix(self, *columns: Socket) -> Socket:
        """The affine matrix of three columns and an optional translation."""
        inputs = {
            f"column_{column}_row_{row}": component
            for column, vector in enumerate(columns, 1)
            for row, component in enumerate(vector.split(), 1)
        }
        return self.add("FunctionNodeCombineMatrix", **inputs)

    def transform_direction(self, matrix: Socket, direction: Any) -> Socket:
        return self.add("FunctionNodeTransformDirection", direction, matrix)
