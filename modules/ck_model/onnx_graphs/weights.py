"""Chooses the initializers to train. ONNX itself does not say which are parameters."""

from collections import defaultdict
from collections.abc import Sequence

from onnx import GraphProto, NodeProto, TensorProto

from ck_model.onnx_graphs.document import is_float, note_of, original_name
from ck_model.onnx_graphs.support import value_inputs
from ck_model.selection import matches

KIND_KEY = "pkg.torch.export.graph_signature.InputSpec.kind"
"""Where PyTorch's dynamo exporter notes PARAMETER, BUFFER or CONSTANT_TENSOR."""

FIRST_SETTING_SLOT = {"BatchNormalization": 3, "Clip": 1, "Div": 1, "Dropout": 1}
"""These operations have no derivative for their inputs from this one on."""

Use = tuple[str, int]
"""The operation that reads a tensor, and as which of its inputs."""


def choose_trained(graph: GraphProto, nodes: list[NodeProto], patterns: Sequence[str]) -> set[str]:
    uses: dict[str, list[Use]] = defaultdict(list)
    for node in nodes:
        for slot, name in enumerate(value_inputs(node)):
            uses[name].append((node.op_type, slot))
    kinds = {item.name: note_of(item, KIND_KEY) for item in (*graph.value_info, *graph.input)}
    chosen = set()
    for tensor in filter(is_float, graph.initializer):
        name = tensor.name
        if any(slot >= FIRST_SETTING_SLOT.get(op, slot + 1) for op, slot in uses[name]):
            continue
        kind = kinds.get(original_name(name), "")
        if matches(name, patterns) if patterns else _is_parameter(tensor, kind, uses[name]):
            chosen.add(name)
    return chosen


def _is_parameter(tensor: TensorProto, kind: str, uses: list[Use]) -> bool:
    if kind:
        # That exporter's optimiser merges a scalar with every literal of the same value.
        return kind == "PARAMETER" and (len(tensor.dims) > 0 or len(uses) == 1)
    # As a rule a scalar is a literal, and what is subtracted is the mean of the inputs.
    return len(tensor.dims) > 0 and set(uses) != {("Sub", 1)}
