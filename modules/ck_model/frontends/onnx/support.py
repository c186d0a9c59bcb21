"""Finds every operator of an ONNX graph that is not supported, before any of it is converted."""

from collections.abc import Iterable, Iterator, Sequence

from onnx import NodeProto, TensorProto, ValueInfoProto, defs

from ck import CkError
from ck_model.frontends.onnx.document import STANDARD_DOMAINS, name_of, subgraphs, value_inputs
from ck_model.operators.registry import find_operator

NAMES_SHOWN = 3
NEVER_CONSTANT = ("Bernoulli", "Dropout", "If", "Multinomial", "Random")
"""How the names start of the operators whose results do not follow from their inputs alone."""
MOVING_OPS = (
    *("Concat", "Expand", "Flatten", "Gather", "Identity", "Pad", "Reshape", "Slice", "Split"),
    *("Squeeze", "Tile", "Transpose", "Unsqueeze"),
)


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
        raise CkError(
            f"unsupported operations:{lines}", hint="docs/onnx.md lists the supported ones"
        )


def _unsupported(
    nodes: Iterable[NodeProto], opset: int, constants: set[str]
) -> Iterator[tuple[str, NodeProto]]:
    for node in nodes:
        op, known = node.op_type, [name in constants for name in value_inputs(node)]
        if node.domain not in STANDARD_DOMAINS:
            yield f"{node.domain}.{op}", node
        elif op in ("CastLike", "SequenceAt"):
            constants.update(node.output if all(known) else ())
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


def check_bytes_are_cast(nodes: Sequence[NodeProto], inputs: Iterable[ValueInfoProto]) -> None:
    """A plan's integers have 32 bits, so arithmetic on bytes would not wrap round as it should."""
    narrow = {item.name for item in inputs if item.type.tensor_type.elem_type == TensorProto.UINT8}
    for node in nodes:
        if narrow.isdisjoint(value_inputs(node)) or node.op_type in ("Cast", "CastLike"):
            continue
        if node.op_type not in MOVING_OPS:
            problem = f"node '{name_of(node)}' ({node.op_type}) computes with uint8"
            raise CkError(problem, hint="cast the input to float or int32 first")
        narrow.update(node.output)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more
