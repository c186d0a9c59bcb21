"""Runs the nodes of an ONNX graph on values, which builds the graph of primitives."""

from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import FunctionProto, NodeProto, TypeProto, checker, defs, helper, shape_inference

from ck import CkError
from ck_model.frontends.network import blaming_node
from ck_model.frontends.onnx.batches import BATCH_HINT, FixedBatch
from ck_model.frontends.onnx.document import (
    STATISTICS_SLOTS,
    attributes_of,
    exported_for_training,
    name_of,
    opset_of,
    plain_name,
    value_inputs,
    values_of,
)
from ck_model.frontends.onnx.support import function_schema, is_constant
from ck_model.graph.values import Array, Value, Weight, origin
from ck_model.operators.registry import Item, Operator, find_operator

Scope = MutableMapping[str, Item]
STAND_IN_TYPES = {"float": np.float32, "int": np.int64, "bool": np.bool_}


def node_names(nodes: Iterable[NodeProto]) -> Iterator[str]:
    """Those that the ids of operations have."""
    taken = Counter[str]()
    for name in (plain_name(name_of(node)) for node in nodes):
        taken[name] += 1
        yield name if taken[name] == 1 else f"{name}~{taken[name]}"


@dataclass
class Converter:
    fixed_batch: FixedBatch | None = None
    statistics: dict[str, Value] | None = None
    """In training, the weights for running statistics that the file has as constants."""
    _sequences: dict[str, Sequence[Item]] = field(default_factory=dict)
    """The parts of each SplitToSequence, which only SequenceAt may read."""

    def run(self, nodes: Sequence[NodeProto], opset: int, scope: Scope) -> None:
        """Add the nodes' outputs to the scope."""
        hint = BATCH_HINT if self.fixed_batch else ""
        for name, node in zip(node_names(nodes), nodes, strict=True):
            with origin(name), blaming_node(name_of(node), node.op_type, hint):
                _check_node(node, opset)
                self._convert(node, opset, scope)

    def _convert(self, node: NodeProto, opset: int, scope: Scope) -> None:
        is_pick = node.op_type == "SequenceAt" and node.input[0] in self._sequences
        for name in filter(None, node.input[is_pick:]):
            if name not in scope:
                raise CkError(f"its input '{name}' is not a supported output of an earlier node")
        if node.op_type == "SplitToSequence":
            self._sequences[node.output[0]] = self._compute(node, opset, scope)
            return
        results = self._pick(node, scope) if is_pick else self._compute(node, opset, scope)
        scope.update(pair for pair in zip(node.output, results, strict=False) if pair[0])

    def _compute(self, node: NodeProto, opset: int, scope: Scope) -> Sequence[Item]:
        if node.op_type == "If":
            return self._branch(node, opset, scope)
        if is_constant(node, (isinstance(scope[name], np.ndarray) for name in value_inputs(node))):
            return self._fold(node, opset, scope)
        if node.op_type == "CastLike":
            to = _type_of(self._array_or_stand_in(scope[node.input[1]])).tensor_type.elem_type
            node = helper.make_node("Cast", node.input[:1], node.output, to=to)
        if operator := find_operator(node.op_type, opset):
            return self._apply(node, operator, scope)
        if schema := function_schema(node.op_type, opset):
            return self._expand(node, schema, opset, scope)
        raise CkError(f"it needs {node.op_type}, which is not supported")

    def _pick(self, node: NodeProto, scope: Scope) -> Sequence[Item]:
        position = scope[node.input[1]]
        if isinstance(position, Value):
            raise CkError("its position must be a constant")
        return [self._sequences[node.input[0]][position.item()]]

    def _apply(self, node: NodeProto, operator: Operator, scope: Scope) -> Sequence[Item]:
        inputs, attributes = [scope.get(name) for name in node.input], attributes_of(node)
        if node.op_type == "BatchNormalization" and exported_for_training(node):
            attributes["training_mode"] = True
            for slot in STATISTICS_SLOTS if self.statistics is not None else ():
                name = f"{node.output[0]}.input{slot}"
                inputs[slot] = self._running(name, scope[node.input[slot]])
        call = partial(operator, attributes=attributes, outputs=len(node.output))
        if self.fixed_batch is None:
            return call(inputs)
        if node.op_type == "Squeeze" and len(inputs) == 1 and not attributes:
            inputs.append(self.fixed_batch.squeezed_axes(scope[node.input[0]]))
        return self.fixed_batch.apply(node.op_type, call, inputs)

    def _running(self, name: str, item: Item) -> Value:
        assert self.statistics is not None
        if isinstance(item, Value):
            return item
        return self.statistics.setdefault(name, Value(Weight(name, "frozen", item), (), item.shape))

    def _fold(self, node: NodeProto, opset: int, scope: Scope) -> Sequence[Item]:
        if node.op_type == "Constant" and "value" in attributes_of(node):
            return [values_of(attributes_of(node)["value"])]
        # Slow to import, and many graphs do without it.
        from onnx.reference import ReferenceEvaluator

        feeds = {name: self._array_or_stand_in(scope[name]) for name in node.input if name}
        inputs = [helper.make_value_info(name, _type_of(feeds[name])) for name in feeds]
        outputs = [helper.make_value_info(name, TypeProto()) for name in node.output if name]
        try:
            graph = helper.make_graph([node], "constant", inputs, outputs)
            results: Any = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
        except Exception as error:  # whatever NumPy makes of the file's constants
            raise CkError(f"it cannot be computed: {error}") from error
        if node.op_type == "SplitToSequence":
            (results,) = results
        if any(isinstance(result, list) for result in results):
            raise CkError("only SplitToSequence can make a sequence")
        return [np.asarray(result) for result in results]

    def _array_or_stand_in(self, item: Item) -> Array:
        """Arithmetic on shapes sees those of the file."""
        if isinstance(item, np.ndarray):
            return item
        shape = self.fixed_batch.shape_in_file(item) if self.fixed_batch else item.shape
        return np.broadcast_to(STAND_IN_TYPES[item.dtype](0), shape)

    def _branch(self, node: NodeProto, opset: int, scope: Scope) -> Sequence[Item]:
        condition = scope[node.input[0]]
        if isinstance(condition, Value):
            raise CkError("its condition must be a constant")
        graph = attributes_of(node)["then_branch" if condition.item() else "else_branch"]
        inner: Scope = ChainMap({item.name: values_of(item) for item in graph.initializer}, scope)
        for step in graph.node:
            self._convert(step, opset, inner)
        return [inner[output.name] for output in graph.output]

    def _expand(self, node: NodeProto, schema: Any, opset: int, scope: Scope) -> Sequence[Item]:
        """Run the body that ONNX gives for an operator."""
        given = {name: item.default_value for name, item in schema.attributes.items()}
        given = {name: value for name, value in given.items() if value.type}
        given |= {item.name: item for item in node.attribute}
        types = [
            _type_of(self._array_or_stand_in(scope[name])) if name else TypeProto()
            for name in node.input
        ]
        try:
            body = _function_body(node, schema, opset, types)
        except shape_inference.InferenceError as error:
            raise CkError(str(error)) from error
        inner: Scope = {
            new: scope[old] for new, old in zip(body.input, node.input, strict=False) if old
        }
        absent = set(body.input) - inner.keys()
        for step in body.node:
            step.input[:] = ["" if name in absent else name for name in step.input]
            for attribute in [item for item in step.attribute if item.ref_attr_name]:
                name, source = attribute.name, given.get(attribute.ref_attr_name)
                step.attribute.remove(attribute)
                if source is not None:
                    step.attribute.append(source)
                    step.attribute[-1].name = name
            self._convert(step, opset_of(body.opset_import), inner)
        return [inner.get(name, np.zeros(0)) for name in body.output]


def _function_body(
    node: NodeProto, schema: Any, opset: int, types: Sequence[TypeProto]
) -> FunctionProto:
    def nearest(versions: Sequence[int]) -> int:
        return max((version for version in versions if version <= opset), default=min(versions))

    if schema.has_function:
        content = schema.get_function_with_opset_version(nearest(schema.function_opset_versions))
    else:
        content = schema.get_context_dependent_function_with_opset_version(
            nearest(schema.context_dependent_function_opset_versions),
            node.SerializeToString(),
            [item.SerializeToString() for item in types],
        )
    if not content:
        raise CkError("ONNX gives no definition of it for these inputs")
    body: FunctionProto = FunctionProto.FromString(content)
    return body


def _type_of(array: Array) -> TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def _check_node(node: NodeProto, opset: int) -> None:
    if node.op_type == "If" or not defs.has(node.op_type):
        return  # the checker wants a branch's outer names, and ONNX's own operators
    context = checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {node.domain: opset}
    try:
        checker.check_node(node, context)
    except checker.ValidationError as error:
        raise CkError(str(error).splitlines()[0]) from error
