"""An ONNX file as a graph."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from ck import CkError
from ck_model.data.dataset import InputSpec
from ck_model.frontends.network import Trainable, both_graphs, build_graph
from ck_model.frontends.onnx import document
from ck_model.frontends.onnx.batches import FixedBatch, check_samples_stay_apart
from ck_model.frontends.onnx.converter import Converter, Scope, node_names
from ck_model.frontends.onnx.document import LazyValues, live_nodes, values_of
from ck_model.frontends.onnx.exporting import own_scaling, remove_scaling, scales_its_input
from ck_model.frontends.onnx.heads import find_head, replace_head
from ck_model.frontends.onnx.support import check_bytes_are_cast, check_supported, listed
from ck_model.frontends.onnx.weights import PRODUCT_OPS, choose_trained, weight_names
from ck_model.graph.graph import Graph
from ck_model.graph.movement import reshape
from ck_model.graph.values import DType, Value, Weight, constant, origin
from ck_model.operators.registry import Item

INPUT_TYPES: dict[str, DType] = {"float32": "float", "float64": "float", "bool": "bool"}
INPUT_TYPES |= dict.fromkeys(("int32", "int64", "uint8"), "int")


class OnnxNetwork:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.model: ModelProto = document.read_model(path)
        self.files = [path, *document.external_files(self.model, path)]
        for file in self.files:
            if not file.is_file():
                raise CkError(f"its weights are in {file}, which is missing")
        self.scales_its_input = scales_its_input(self.model)
        self.own_scaling = own_scaling(self.model)
        self.declared_inputs = document.inputs_of(self.model.graph)

    @cached_property
    def inputs(self) -> list[InputSpec]:
        if not self.declared_inputs:
            raise CkError("it has no inputs")
        return [
            InputSpec(item.name, _dtype(item), _lengths(item)[1:]) for item in self.declared_inputs
        ]

    def for_prediction(self, inputs: Sequence[Value], outputs: int | None = None) -> Graph:
        """Of the first `outputs`, with every weight as a constant."""
        document.load_weights(self.model, self._path)
        stored: Scope = {item.name: values_of(item) for item in self.model.graph.initializer}
        run = _Run(self, live_nodes(self.model.graph, outputs), stored, outputs)
        graph, _ = build_graph(partial(run.forward, inputs), inputs)
        run.check_batch(inputs)
        return graph

    def prepare(self, classes: int | None) -> list[str]:
        """Make the document that is trained and saved. Returns the weights of a new head."""
        graph = self.model.graph
        document.load_weights(self.model, self._path, keep_large_outside=True)
        document.separate_weights(graph, self._path.parent)
        remove_scaling(self.model)
        head = find_head(graph) if classes else None
        if not classes or head is None or classes in (head.classes, 2 * (head.classes == 1)):
            return []
        replace_head(graph, head, classes)
        return [tensor.name for tensor, _ in head.tensors]

    def for_training(
        self, inputs: Sequence[Value], train: Sequence[str], classes: int | None
    ) -> Trainable:
        new_head = self.prepare(classes)
        nodes = live_nodes(self.model.graph, 1)
        weights = self._weights(nodes, train, new_head, classes or 1)
        # A scalar that stays fixed is listed as a weight, but the nodes get it as a constant.
        literals = {name for name, v in weights.items() if not v.rank and not _is_trained(v)}
        stored: Scope = {name: value for name, value in weights.items() if name not in literals}
        for tensor in self.model.graph.initializer:
            if tensor.name not in stored:
                stored[tensor.name] = values_of(tensor, self._path.parent)
        run = _Run(self, nodes, stored, 1)
        run.statistics = {}
        training, testing = both_graphs(partial(run.forward, inputs), inputs)
        run.check_batch(inputs)
        read = training.weights.keys() | testing.weights.keys()
        kept = [value for name, value in weights.items() if value in read or name in literals]
        kept += run.statistics.values()
        head, warnings = [weights[name] for name in new_head], _warnings(nodes, stored)
        return Trainable(training, testing, kept, [*node_names(nodes)], head, None, warnings)

    def _weights(
        self, nodes: list[NodeProto], train: Sequence[str], new_head: list[str], classes: int
    ) -> dict[str, Value]:
        """The float initializers that the nodes read."""
        graph, weights = self.model.graph, {}
        trained, names = choose_trained(graph, nodes, train).union(new_head), weight_names(graph)
        first_readers = {
            name: owner
            for owner, node in reversed([*zip(node_names(nodes), nodes, strict=True)])
            for name in document.names_read(node)
        }
        for tensor in filter(document.is_float, graph.initializer):
            if (name := tensor.name) not in first_readers or 0 in tensor.dims:
                continue
            values, shape = LazyValues(tensor, self._path.parent), tuple(tensor.dims)
            weight = Weight(names[name], "trained" if name in trained else "frozen", values)
            if name in new_head[:1]:
                weight = replace(weight, values=None, bound=(math.prod(shape) / classes) ** -0.5)
            with origin(first_readers[name]):
                weights[name] = Value(weight, (), shape)
        return weights


def _is_trained(value: Value) -> bool:
    return isinstance(value.primitive, Weight) and value.primitive.role == "trained"


class _Run:
    """The nodes that lead to some outputs, and what they start from."""

    def __init__(
        self, network: OnnxNetwork, nodes: list[NodeProto], stored: Scope, outputs: int | None
    ) -> None:
        self._network, self._nodes, self._stored = network, nodes, stored
        self._opset = document.opset_of(network.model.opset_import)
        self._outputs = [item.name for item in network.model.graph.output[:outputs]]
        self._is_classifier = outputs == 1
        self.statistics: dict[str, Value] | None = None

    def forward(self, inputs: Sequence[Value]) -> list[Value]:
        batch = self._fixed_batch(inputs)
        scope, converter = dict(self._stored), Converter(batch, self.statistics)
        for declared, value in zip(self._network.declared_inputs, inputs, strict=True):
            scope[declared.name] = _as_item(value, declared, batch)
        constants = (name for name, item in scope.items() if isinstance(item, np.ndarray))
        check_supported(self._nodes, self._opset, constants)
        check_bytes_are_cast(self._nodes, self._network.declared_inputs)
        converter.run(self._nodes, self._opset, scope)
        if missing := [name for name in self._outputs if name not in scope]:
            raise CkError(f"its output '{missing[0]}' is not a supported output of any node")
        if empty := [name for name in self._outputs if not scope[name].size]:
            raise CkError(f"its output '{empty[0]}' has no elements")
        items = map(scope.__getitem__, self._outputs)
        outputs = [item if isinstance(item, Value) else constant(item) for item in items]
        # A classifier that squeezes its features loses a batch of 1 with them.
        is_squeezed = self._is_classifier and outputs[0].rank == 1 == inputs[0].shape[0]
        return [reshape(outputs[0], (1, -1))] if is_squeezed else outputs

    def check_batch(self, inputs: Sequence[Value]) -> None:
        if batch := self._fixed_batch(inputs):
            resized = ([_with_batch(value, n * batch.in_file) for value in inputs] for n in (1, 2))
            check_samples_stay_apart(
                *(build_graph(partial(self.forward, one), one)[0] for one in resized)
            )

    def _fixed_batch(self, inputs: Sequence[Value]) -> FixedBatch | None:
        in_file = (*_lengths(self._network.declared_inputs[0]), None)[0] if inputs else None
        return (
            FixedBatch(in_file, inputs[0].shape[0])
            if in_file and in_file != inputs[0].shape[0]
            else None
        )


def _as_item(value: Value, declared: ValueInfoProto, batch: FixedBatch | None) -> Item:
    """A constant is the same for each sample, and has the type and batch of the file."""
    if not value.size:
        raise CkError(f"its input '{declared.name}' has no elements")
    if value.array is None:
        if batch:
            batch.add_input(value)
        return value
    array = (
        np.broadcast_to(value.array[:1], (batch.in_file, *value.shape[1:]))
        if batch
        else value.array
    )
    return array.astype(numpy_type(declared))


def _with_batch(value: Value, size: int) -> Value:
    shape = (size, *value.shape[1:])
    if value.array is not None:
        return constant(np.broadcast_to(value.array[:1], shape), value.dtype)
    return Value(value.primitive, (), shape, value.dtype)


def _warnings(nodes: list[NodeProto], stored: Scope) -> list[str]:
    """Of what looks like a weight: a constant that a product reads, or floats of another type."""
    multiplied = {name for node in nodes if node.op_type in PRODUCT_OPS for name in node.input[1:]}
    other = {
        name
        for name, item in stored.items()
        if isinstance(item, np.ndarray) and item.ndim and item.dtype.kind not in "iub"
    }
    names = [
        node.output[0]
        for node in nodes
        if (node.op_type == "Constant" and node.output[0] in multiplied)
        or (node.op_type == "Cast" and other.intersection(node.input))
    ]
    names += sorted(other & multiplied)
    return (
        [f"only float32 initializers are trained, so these stay fixed: {listed(names)}"]
        if names
        else []
    )


def numpy_type(item: ValueInfoProto) -> np.dtype[np.generic]:
    kind = item.type.tensor_type.elem_type
    return helper.tensor_dtype_to_np_dtype(
        kind if kind in TensorProto.DataType.values() and kind else TensorProto.STRING
    )


def _dtype(item: ValueInfoProto) -> DType:
    if (name := numpy_type(item).name) not in INPUT_TYPES:
        raise CkError(f"its input '{item.name}' must be a tensor of {', '.join(INPUT_TYPES)}")
    return INPUT_TYPES[name]


def _lengths(item: ValueInfoProto) -> tuple[int | None, ...]:
    return tuple(
        axis.dim_value if axis.dim_value > 0 else None for axis in item.type.tensor_type.shape.dim
    )
