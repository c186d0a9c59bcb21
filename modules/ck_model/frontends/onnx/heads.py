"""Gives a classifier's last layer another number of classes."""

from typing import NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, numpy_helper

from ck import CkError
from ck_model.frontends.onnx.document import attributes_of, live_nodes, values_of

PASSING_OPS = (
    *("Add", "Cast", "Dropout", "Flatten", "GlobalAveragePool", "Identity", "LogSoftmax"),
    *("ReduceMean", "Relu", "Reshape", "Softmax", "Squeeze"),
)
"""What may stand between the head and the output."""
PRODUCTS = "Conv", "Gemm", "MatMul"


class Head(NamedTuple):
    """The initializers of the last layer, each with its axis of classes. The matrix is first."""

    tensors: list[tuple[TensorProto, int]]
    shapes: list[str]
    """Those of the Reshape nodes after it."""

    @property
    def classes(self) -> int:
        tensor, axis = self.tensors[0]
        return int(tensor.dims[axis])


def find_head(graph: GraphProto) -> Head | None:
    stored = {tensor.name: tensor for tensor in graph.initializer}
    makers = {name: node for node in live_nodes(graph, 1) for name in node.output}
    node, biases = makers.get(graph.output[0].name), list[tuple[TensorProto, int]]()
    shapes: list[str] = []
    while node is not None and node.op_type in PASSING_OPS:
        shapes += node.input[1:] if node.op_type == "Reshape" else []
        if node.op_type == "Add":
            if sum(name in makers and makers[name].op_type in PRODUCTS for name in node.input) > 1:
                return None
            biases += [(stored[name], -1) for name in node.input if name in stored]
        node = makers.get(next((name for name in node.input if name not in stored), ""))
    if node is None or node.op_type not in PRODUCTS:
        return None
    name, axis = node.input[1], _class_axis(node)
    if name in makers and makers[name].op_type == "Transpose":
        name, axis = makers[name].input[0], 1 - axis
    biases += [(stored[bias], -1) for bias in node.input[2:] if bias in stored]
    return Head([(stored[name], axis), *biases], shapes) if name in stored else None


def _class_axis(node: NodeProto) -> int:
    return 0 if node.op_type == "Conv" or attributes_of(node).get("transB") else 1


def _constants(graph: GraphProto, names: list[str]) -> list[TensorProto]:
    nodes = (node for node in graph.node if node.op_type == "Constant" and node.output[0] in names)
    inline = [item.t for node in nodes for item in node.attribute if item.name == "value"]
    return [*inline, *(tensor for tensor in graph.initializer if tensor.name in names)]


def replace_head(graph: GraphProto, head: Head, classes: int) -> None:
    """Its weights become zeros, and the shapes that the file notes are brought in line."""
    old, names = head.classes, {tensor.name for tensor, _ in head.tensors}
    if sum(name in names for node in graph.node for name in node.input) > len(names):
        raise CkError(
            f"its last layer scores {old} classes, and cannot be replaced: it shares a weight"
        )
    for tensor, axis in head.tensors:
        shape = list(tensor.dims)
        shape[axis if axis >= 0 or old not in shape else shape.index(old)] = classes
        tensor.CopyFrom(numpy_helper.from_array(np.zeros(shape, np.float32), tensor.name))
    for tensor in _constants(graph, head.shapes):
        lengths = values_of(tensor)
        lengths = np.where((lengths == old) & (np.arange(lengths.size) > 0), classes, lengths)
        tensor.CopyFrom(numpy_helper.from_array(lengths, tensor.name))
    for item in [item for item in graph.input if item.name in names]:
        graph.input.remove(item)
    for item in graph.value_info:
        item.type.tensor_type.ClearField("shape")
    for length in graph.output[0].type.tensor_type.shape.dim[1:]:
        if length.dim_value == old:
            length.dim_value = classes
            break
