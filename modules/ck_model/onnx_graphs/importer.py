"""From an ONNX file to the plan of a training step."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from onnx import IR_VERSION, GraphProto, ModelProto, NodeProto, TensorProto, checker

from ck import CkError
from ck_model.graph import Shape, format_shape
from ck_model.lowering import check_batch_size, finish_plan
from ck_model.onnx_graphs.batches import (
    RESHAPING_OPS,
    FixedBatch,
    check_keeps_samples_apart,
    convert_scaled,
)
from ck_model.onnx_graphs.converters import CONVERTERS, Converters, final_softmax
from ck_model.onnx_graphs.document import (
    blaming_node,
    exported_for_training,
    is_float,
    is_weight,
    live_nodes,
    read_model,
    values_of,
)
from ck_model.onnx_graphs.exporting import remove_scaling
from ck_model.onnx_graphs.support import (
    STANDARD_DOMAINS,
    attributes_of,
    check_supported,
    listed,
    value_inputs,
)
from ck_model.onnx_graphs.values import Array, Call, Value, Weight, Workspace, plain_name
from ck_model.onnx_graphs.weights import choose_trained
from ck_model.plan import Plan, Tensor
from ck_model.selection import check_patterns
from ck_model.tape import Tape

OLDEST_OPSET = 7
VALUE_KEEPING_OPS = (*RESHAPING_OPS, "Identity", "Cast", "CastLike")
FILLING_OPS = ("ConstantOfShape", "Expand")
BATCH_HINT = "export the model with a symbolic batch, or use the --batch_size that it has"


@dataclass(frozen=True)
class ImportedGraph:
    model: ModelProto
    plan: Plan
    parameters: dict[tuple[str, ...], Tensor]
    warnings: list[str]
    trained: list[str]
    fixed: list[str]
    """The float32 initializers that no step changes."""

    def initializers(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        """The weights and running statistics after training, named and shaped as in the file."""
        stored = {item.name: item for item in self.model.graph.initializer}
        found = {name: values_of(stored[name]) for name in self.fixed}
        for names, tensor in self.parameters.items():
            values = weights[tensor.name]
            rows = values if len(names) > 1 else [values.reshape(stored[names[0]].dims)]
            found.update(zip(names, rows, strict=True))
        return found


@dataclass
class _Lowering:
    """One pass over the nodes, at one batch size."""

    space: Workspace
    converters: Converters
    values: dict[str, Value]
    final: NodeProto | None
    """A softmax after which only the shape changes."""
    fixed: FixedBatch | None = None
    taken: Counter[str] = field(default_factory=Counter)

    def run(self, nodes: list[NodeProto], input_name: str, sample: Shape) -> Tensor:
        """Returns the input."""
        inputs = self.space.tape.tensor((self.space.batch_size, *sample), plain_name(input_name))
        self.values[input_name] = inputs
        for node in nodes:
            name = plain_name(node.name or node.output[0])
            self.taken[name] += 1
            self.space.tape.node = name if self.taken[name] == 1 else f"{name}~{self.taken[name]}"
            with blaming_node(node, BATCH_HINT if self.fixed else ""):
                result = self._lower(node)
            results = result if isinstance(result, list) else [result]
            self.values.update(zip(node.output, results, strict=False))
        return inputs

    def _lower(self, node: NodeProto) -> Value | list[Value]:
        space, values = self.space, self.values
        _check_node(node, space.opset, values)
        if all(isinstance(values[name], np.ndarray) for name in value_inputs(node) if name):
            return _fold(node, space.opset, values)
        inputs = [values[name] if name else None for name in node.input]
        call = Call(
            space,
            list(node.input),
            inputs,
            attributes_of(node),
            len(node.output),
            exported_for_training(node),
        )
        if self.fixed and node.output[0] in self.fixed.shapes:
            check_keeps_samples_apart(call, node.op_type)
        if node is self.final:
            return final_softmax(call, node.op_type)
        if self.fixed and node.output[0] in self.fixed.shapes:
            shape = self.fixed.scaled_shape(node.output[0], space.batch_size)
            return convert_scaled(call, node.op_type, shape, self.converters)
        return self.converters[node.op_type](call)


def import_graph(path: Path, batch_size: int, train: Sequence[str] = ()) -> ImportedGraph:
    check_batch_size(batch_size)
    model = read_model(path)
    remove_scaling(model)
    return lower_model(model, batch_size, Tape(), CONVERTERS, train)


def lower_model(
    model: ModelProto,
    batch_size: int,
    tape: Tape,
    converters: Converters,
    train: Sequence[str] = (),
) -> ImportedGraph:
    if len(model.graph.output) != 1:
        raise CkError(f"it must have one output, the class scores, not {len(model.graph.output)}")
    nodes, opset = live_nodes(model.graph), _opset(model)
    final = _final_softmax(nodes, model.graph.output[0].name)
    chosen = choose_trained(model.graph, nodes, train) if tape.trains else set()
    stored = {item.name: _stored(item, item.name in chosen) for item in model.graph.initializer}
    weights = {name for name, value in stored.items() if isinstance(value, Weight)}
    check_supported(model.graph, [node for node in nodes if node is not final], converters, weights)
    name, exported_size, sample = _find_input(model.graph)
    space = Workspace(tape, opset, batch_size)
    lowering = _Lowering(space, converters, dict(stored), final)
    if exported_size and exported_size != batch_size:
        scratch = Workspace(Tape(trains=tape.trains), opset, exported_size, shapes_only=True)
        probe = _Lowering(scratch, converters, stored, final)
        probe.run(nodes, name, sample)
        shapes = {item: probe.values[item].shape for item in _depending_on(name, nodes)}
        lowering.fixed = FixedBatch(exported_size, shapes)
    inputs = lowering.run(nodes, name, sample)
    trained, fixed = _weight_names(model.graph, nodes, space)
    check_patterns(train, trained, fixed)
    warnings = _warnings(space, nodes)
    if tape.trains and not trained and (warnings or fixed):
        hint = warnings[0] if warnings else f"--train can choose among {listed(fixed)}"
        raise CkError("it has no parameters to train", hint=hint)
    plan = _finish(space, inputs, lowering.values.get(model.graph.output[0].name))
    return ImportedGraph(model, plan, space.parameters, warnings, trained, fixed)


def _finish(space: Workspace, inputs: Tensor, scores: Value | None) -> Plan:
    if not isinstance(scores, Tensor) or scores.shape[0] != space.batch_size:
        problem = f"its output must have a row for each of {space.batch_size} samples"
        raise CkError(problem, hint=BATCH_HINT)
    return finish_plan(space.tape, inputs, scores)


def _weight_names(
    graph: GraphProto, nodes: list[NodeProto], space: Workspace
) -> tuple[list[str], list[str]]:
    """The float32 initializers that are trained, and those that are read but never change."""
    roles = {
        name: space.tape.parameters[tensor.name].role
        for names, tensor in space.parameters.items()
        for name in names
    }
    read = {name for node in nodes for name in value_inputs(node)}
    names = [item.name for item in graph.initializer if is_float(item) and item.name in read]
    trained = [name for name in names if roles.get(name) == "trained"]
    return trained, [name for name in names if roles.get(name, "frozen") == "frozen"]


def _warnings(space: Workspace, nodes: list[NodeProto]) -> list[str]:
    # What an exporter fills in, such as zeros for a layer without a bias, never was a weight.
    filled = {node.output[0] for node in nodes if node.op_type in FILLING_OPS}
    names = listed([name for name in dict.fromkeys(space.untrained) if name not in filled])
    return [f"only float32 initializers are trained, so these stay fixed: {names}"] if names else []


def _final_softmax(nodes: list[NodeProto], output: str) -> NodeProto | None:
    for node in reversed(nodes):
        if node.output[0] != output or node.domain not in STANDARD_DOMAINS:
            continue
        if node.op_type not in VALUE_KEEPING_OPS or not node.input:
            return node if node.op_type in ("Softmax", "LogSoftmax") else None
        output = node.input[0]
    return None


def _depending_on(source: str, nodes: list[NodeProto]) -> set[str]:
    names = {source}
    for node in nodes:
        if names.intersection(value_inputs(node)):
            names.update(node.output if node.op_type == "Split" else node.output[:1])
    return names


def _opset(model: ModelProto) -> int:
    versions = [item.version for item in model.opset_import if item.domain in STANDARD_DOMAINS]
    if max(versions, default=0) < OLDEST_OPSET:
        raise CkError(f"its opset must be {OLDEST_OPSET} or later")
    return int(max(versions))


def _find_input(graph: GraphProto) -> tuple[str, int | None, Shape]:
    """Its name, its batch size if that is fixed, and the shape of one sample."""
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [item for item in graph.input if item.name not in stored]
    if len(inputs) != 1:
        names = ", ".join(item.name for item in inputs) or "none"
        raise CkError(f"it must have one input, but has {names}", hint="export it with its weights")
    name, kind = inputs[0].name, inputs[0].type.tensor_type
    if kind.elem_type != TensorProto.FLOAT:
        raise CkError(f"its input '{name}' must be float32")
    sizes = [axis.dim_value for axis in kind.shape.dim]
    if not 2 <= len(sizes) <= 4 or min(sizes[1:]) < 1:
        found = format_shape([axis.dim_value or axis.dim_param or "?" for axis in kind.shape.dim])
        raise CkError(f"its input '{name}' must be a batch and 1 to 3 fixed axes, not [{found}]")
    return name, sizes[0] if sizes[0] > 0 else None, tuple(sizes[1:])


def _stored(tensor: TensorProto, is_trained: bool) -> Value:
    values = values_of(tensor)
    if is_trained or is_weight(tensor):
        return Weight(tensor.name, values, "trained" if is_trained else "frozen")
    return values


def _check_node(node: NodeProto, opset: int, values: dict[str, Value]) -> None:
    for name in node.input:
        if name and name not in values:
            raise CkError(f"its input '{name}' is not the first output of an earlier node")
    context = checker.C.CheckerContext()
    context.ir_version, context.opset_imports = IR_VERSION, {node.domain: opset}
    try:
        checker.check_node(node, context)
    except checker.ValidationError as error:
        raise CkError(str(error).splitlines()[0]) from error


def _fold(node: NodeProto, opset: int, values: dict[str, Value]) -> Array:
    """Compute a node whose result is the same in every step."""
    if node.op_type == "Constant" and "value" in attributes_of(node):
        return values_of(attributes_of(node)["value"])
    # Slow to import, and many graphs do without it.
    from onnx.reference import ReferenceEvaluator

    feeds = {name: _array_or_stand_in(values[name]) for name in node.input if name}
    try:
        results: Any = ReferenceEvaluator(node, opsets={"": opset}).run(None, feeds)
        return np.asarray(results[0])
    except Exception as error:  # whatever NumPy makes of the file's constants
        raise CkError(f"it cannot be computed: {error}") from error


def _array_or_stand_in(value: Value) -> Array:
    return value if isinstance(value, np.ndarray) else np.broadcast_to(np.float32(0), value.shape)
