"""Names the initializers, and chooses those to train. ONNX does not say which are parameters."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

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

# The notes of PyTorch's dynamo exporter.
KIND_KEY = "pkg.torch.export.graph_signature.InputSpec.kind"
SIGNATURE_KEY = "pkg.torch.export.ExportedProgram.graph_signature"
FOLDED_KEY = "pkg.onnxscript.optimizer.folded_from"

PRODUCT_OPS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
LITERAL_USES = {("Clip", 1), ("Clip", 2), ("Div", 1), ("Pow", 1)}
"""A bound, a divisor or an exponent is trained only if it is asked for."""

Use = tuple[str, int]
"""The operation that reads a tensor, and as which of its inputs."""


def weight_names(graph: GraphProto) -> dict[str, str]:
    """By initializer. One that an exporter has computed and numbered gets PyTorch's name back."""
    names = {tensor.name: tensor.name for tensor in graph.initializer}
    better = {name: "+".join(sources) for name, sources in _folded(graph).items() if sources}
    for node in graph.node:
        if node.op_type in PRODUCT_OPS and (module := _traced_module(node)):
            for name, part in zip(node.input[1:], ("weight", "bias"), strict=False):
                if name.startswith("onnx::"):
                    better.setdefault(name, f"{module}.{part}")
    taken = {*names, *(item.name for item in graph.input)}
    for old, new in better.items():
        if old in names:
            names[old] = f"{new}.{old}" if new in taken else new
            taken.add(new)
    return names


def choose_trained(graph: GraphProto, nodes: list[NodeProto], patterns: Sequence[str]) -> set[str]:
    uses: dict[str, list[Use]] = defaultdict(list)
    for node in nodes:
        for slot, name in enumerate(node.input):
            if name in value_inputs(node):
                uses[name].append((node.op_type, slot))
    kinds = {name: "PARAMETER" if used else "CONSTANT" for name, used in _folded(graph).items()}
    noted = (item for item in (*graph.value_info, *graph.input) if note_of(item, KIND_KEY))
    kinds |= {item.name: note_of(item, KIND_KEY) for item in noted}
    chosen, names = set(), weight_names(graph)
    for tensor in filter(is_float, graph.initializer):
        name = tensor.name
        if any(_has_no_gradient(*use) for use in uses[name]):
            continue
        kind = kinds.get(original_name(name), "")
        if matches(names[name], patterns) if patterns else _is_parameter(tensor, kind, uses[name]):
            chosen.add(name)
    return chosen


def _folded(graph: GraphProto) -> dict[str, list[str]]:
    """What the dynamo exporter has computed ahead, each with the parameters that went into it."""
    parameters = set(re.findall(r"PARAMETER target='(.*?)'", note_of(graph, SIGNATURE_KEY)))
    return {
        item.name: [name for name in re.findall("'(.*?)'", sources) if name in parameters]
        for item in graph.value_info
        if parameters and (sources := note_of(item, FOLDED_KEY))
    }


def _traced_module(node: NodeProto) -> str:
    """TorchScript calls a node of the module `body.0.fc` `/body/body.0/fc/MatMul`."""
    scopes = node.name.split("/")[1:]
    return ".".join(outer for outer, inner in pairwise(scopes) if not inner.startswith(f"{outer}."))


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
