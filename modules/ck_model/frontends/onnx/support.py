"""Finds every operator of an ONNX graph that is not supported, before any of it is converted."""

from collections.abc import Iterable, Iterator, Sequence

from onnx import NodeProto, defs

from ck import CkError
from ck_model.frontends.onnx.document import STANDARD_DOMAINS, name_of, subgraphs, value_inputs
from ck_model.operators.registry import find_operator

NAMES_SHOWN = 3
NEVER_CONSTANT = ("Bernoulli", "Dropout", "If", "Multinomial", "Random")
"""How the names start of the operators whose results do not follow from their inputs alone."""


def is_constant(node: NodeProto, constants: Iterable[bool]) -> bool:
    """Whether a node is computed once, by the onnx package, given which of its inputs are."""
    return all(constants) and not node.op_type.startswith(NEVER_CONSTANT)


def function_schema(op: str, opset: int) -> defs.OpSchema | None:
    """That of an operator which ONNX defines in terms of others."""
    try:
        schema = defs.get_schema(op, opset)
    except defs.SchemaError:
        return None
    return schema if schema.has_function or schema.has_context_dependent_function else None  # type: ignore[attr-defined]


def check_supported(nodes: Sequence[NodeProto], opset: int, constants: Iterable[str]) -> None:
    problems: dict[str, list[str]] = {}
    for op, node in _unsupported(nodes, opset, set(constants)):
        problems.setdefault(op, []).append(name_of(node))
    if problems:
        lines = "".join(f"\n  {op}: {listed(names)}" for op, names in problems.items())
        raise CkError(f"unsupported operations:{lines}", hint="docs/models.md lists the others")


def _unsupported(
    nodes: Iterable[NodeProto], opset: int, constants: set[str]
) -> Iterator[tuple[str, NodeProto]]:
    for node in nodes:
        op, known = node.op_type, [name in constants for name in value_inputs(node)]
        if node.domain not in STANDARD_DOMAINS:
            yield f"{node.domain}.{op}", node
        elif op == "If" and all(known):
            for graph in subgraphs(node):
                constants.update(tensor.name for tensor in graph.initializer)
                yield from _unsupported(graph.node, opset, constants)
            if all(item.name in constants for graph in subgraphs(node) for item in graph.output):
                constants.update(node.output)
        elif is_constant(node, known) and defs.has(op):
            constants.update(node.output)
        elif not (find_operator(op, opset) or (function_schema(op, opset) and op != "Bernoulli")):
            yield op, node


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more
