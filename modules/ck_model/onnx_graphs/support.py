"""Finds everything in an ONNX graph that is not supported, before any of it is lowered."""

from collections.abc import Collection, Iterator
from typing import Any

from onnx import GraphProto, NodeProto, TensorProto, helper

from ck import CkError
from ck_model.onnx_graphs.converters import CONVERTERS, Converters
from ck_model.onnx_graphs.document import blaming_node

STANDARD_DOMAINS = ("", "ai.onnx")
NAMES_SHOWN = 3

# What exporters use to work out shapes and constants. These are computed once, on the host.
_FOLDABLE_NAMES = """
    Abs Add Cast CastLike Ceil Concat Constant ConstantOfShape Div Equal Expand Flatten Floor
    Gather Identity Max Min Mod Mul Neg Not Pow Range Reciprocal ReduceProd Reshape Shape Size
    Slice Sqrt Squeeze Sub Transpose Unsqueeze Where
"""
FOLDABLE = frozenset(_FOLDABLE_NAMES.split())


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


def value_inputs(node: NodeProto) -> list[str]:
    """The inputs whose values matter, and not only their shapes or types."""
    count = {"Shape": 0, "Size": 0, "CastLike": 1}.get(node.op_type)
    return list(node.input[:count])


def check_supported(
    graph: GraphProto, nodes: list[NodeProto], converters: Converters, weight_names: Collection[str]
) -> None:
    weights = {tensor.name: tensor for tensor in graph.initializer if tensor.name in weight_names}
    # The empty name is an optional input that is left out.
    constants = {"", *(tensor.name for tensor in graph.initializer)} - set(weights)
    problems: dict[str, list[str]] = {}
    for node in nodes:
        if node.domain not in STANDARD_DOMAINS:
            found = [f"{node.domain}.{node.op_type}"]
        elif constants.issuperset(value_inputs(node)):
            found = [] if node.op_type in FOLDABLE else [f"{node.op_type} in a constant expression"]
            constants.update(node.output)
        else:
            with blaming_node(node):
                found = list(_problems_of(node, weights, constants, converters))
        for problem in found:
            problems.setdefault(problem, []).append(node.name or node.output[0])
    if problems:
        lines = "".join(f"\n  {problem}: {listed(names)}" for problem, names in problems.items())
        hint = f"the supported operations are {', '.join(sorted(converters))}"
        raise CkError(f"unsupported operations:{lines}", hint=hint)


def _problems_of(
    node: NodeProto, weights: dict[str, TensorProto], constants: set[str], converters: Converters
) -> Iterator[str]:
    op, attributes = node.op_type, attributes_of(node)
    if op not in converters:
        yield op
        return
    filters = weights.get(node.input[1]) if op == "Conv" and node.input[1:] else None
    axes = len(filters.dims) - 2 if filters else len(attributes.get("kernel_shape", (1, 1)))
    if axes != 2:
        yield f"{op} in {axes}D"
    if op.endswith("Pool") and set(attributes.get("dilations", [1])) != {1}:
        yield f"{op} with dilations"
    if op == "BatchNormalization" and attributes.get("spatial") == 0:
        yield f"{op} with spatial=0"
    if op == "Cast" and attributes.get("to") != TensorProto.FLOAT:
        yield f"{op} to a type other than float32"
    # Only training's own converter has this limit.
    if (
        op == "Transpose"
        and converters[op] is CONVERTERS[op]
        and not all(name in weights and len(weights[name].dims) == 2 for name in node.input)
    ):
        yield f"{op} of anything but a weight matrix"
    if op in ("Clip", "Div") and set(node.input[1:]).difference(constants, weights):
        yield f"{op} with a computed second operand"


def listed(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more
