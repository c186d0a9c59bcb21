"""Chooses the initializers to train. ONNX itself does not say which are parameters."""

from collections import defaultdict
from collections.abc import Sequence

from onnx import GraphProto, NodeProto, TensorProto

from ck_model.frontends.onnx.document import (
    STATISTICS_SLOTS,
    is_float,
    note_of,
    original_name,
    value_inputs,
)
from ck_model.frontends.selection import matches
from ck_model.operators.registry import find_operator

KIND_KEY = "pkg.torch.export.graph_signature.InputSpec.kind"
"""Where PyTorch's dynamo exporter notes PARAMETER, BUFFER or CONSTANT_TENSOR."""

LITERAL_USES = {("Clip", 1), ("Clip", 2), ("Div", 1), ("Pow", 1)}
"""A bound, a divisor or an exponent is trained only if it is asked for."""

Use = tuple[str, int]
"""The operation that reads a tensor, and as which of its inputs."""


def choose_trained(graph: GraphProto, nodes: list[NodeProto], patterns: Sequence[str]) -> set[str]:
    uses: dict[str, list[Use]] = defaultdict(list)
    for node in nodes:
        for slot, name in enumerate(node.input):
            if name in value_inputs(node):
                uses[name].append((node.op_type, slot))
    kinds = {item.name: note_of(item, KIND_KEY) for item in (*graph.value_info, *graph.input)}
    chosen = set()
    for tensor in filter(is_float, graph.initializer):
        name = tensor.name
        if any(_has_no_gradient(*use) for use in uses[name]):
            continue
        kind = kinds.get(original_name(name), "")
        if matches(name, patterns) if patterns else _is_parameter(tensor, kind, uses[name]):
            chosen.add(name)
    return chosen


def _has_no_gradient(op: str, slot: int) -> bool:
    operator = find_operator(op)
    is_statistic = op == "BatchNormalization" and slot in STATISTICS_SLOTS
    return is_statistic or (operator is not None and operator.is_setting(slot))


def _is_parameter(tensor: TensorProto, kind: str, uses: list[Use]) -> bool:
    if LITERAL_USES.intersection(uses):
        return False
    if kind:
        # That exporter's optimiser merges a scalar with every literal of the same value.
        return kind == "PARAMETER" and (len(tensor.dims) > 0 or len(uses) == 1)
    # As a rule a scalar is a literal, and what is subtracted is the mean of the inputs.
    return len(tensor.dims) > 0 and set(uses) != {("Sub", 1)}
