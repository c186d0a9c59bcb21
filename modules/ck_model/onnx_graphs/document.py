"""Reads an ONNX file, and undoes the merging of equal weights that PyTorch's exporters do."""

import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, numpy_helper

from ck import CkError
from ck_model.onnx_graphs.values import Array

SCOPES_KEY = "pkg.torch.onnx.name_scopes"
FX_NODE_KEY = "pkg.torch.onnx.fx_node"
STATISTICS_SLOTS = (3, 4)


def read_model(path: Path) -> ModelProto:
    if not path.is_file():
        raise CkError("no such file")
    try:
        model = onnx.load(path, format="protobuf")
    except Exception as error:  # protobuf, onnx and the OS each have their own classes
        raise CkError(f"cannot be read as an ONNX model: {error}") from error
    if not model.graph.node:
        raise CkError("cannot be read as an ONNX model: it has no nodes")
    _copy_aliased_weights(model.graph)
    _separate_merged_weights(model.graph)
    return model


def is_float(tensor: TensorProto) -> bool:
    return bool(tensor.data_type == TensorProto.FLOAT)


def is_weight(tensor: TensorProto) -> bool:
    """Whether it counts as a weight even if it is not trained, unlike a scalar or a shape."""
    return is_float(tensor) and len(tensor.dims) > 0


def original_name(name: str) -> str:
    """The name of a weight in the file, where it may have been merged with others."""
    return re.sub(r"\.copy\d+$", "", name)


def note_of(item: ModelProto | NodeProto | ValueInfoProto, key: str) -> str:
    notes = getattr(item, "metadata_props", ())  # only a model has them before onnx 1.16
    return next((note.value for note in notes if note.key == key), "")


def uses_batch_statistics(node: NodeProto) -> bool:
    """Whether ONNX runs a BatchNormalization in training mode. Old opsets go by its outputs."""
    modes = [item.i for item in node.attribute if item.name == "training_mode"]
    return node.op_type == "BatchNormalization" and bool(
        modes[0] if modes else any(node.output[1:])
    )


def exported_for_training(node: NodeProto) -> bool:
    """The dynamo exporter writes training_mode=0 in either mode, but notes what PyTorch called."""
    called = note_of(node, FX_NODE_KEY)
    return uses_batch_statistics(node) or bool(re.search(r"batch_norm.*, True, ", called))


def values_of(tensor: TensorProto) -> Array:
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise CkError(f"the tensor '{tensor.name}' is damaged: {error}") from error


@contextmanager
def blaming_node(node: NodeProto, hint: str = "") -> Iterator[None]:
    """Names the node in any error, including what NumPy or onnx make of a malformed value."""
    label = f"node '{node.name or node.output[0]}' ({node.op_type})"
    try:
        yield
    except CkError as error:
        raise CkError(f"{label}: {error.message}", hint=error.hint or hint) from error
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise CkError(f"{label}: a constant or attribute is malformed: {error}") from error


def live_nodes(graph: GraphProto) -> list[NodeProto]:
    """Those that lead to an output, which leaves out the upkeep of running statistics."""
    needed, nodes = {output.name for output in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            nodes.append(node)
    return nodes[::-1]


def _copy_aliased_weights(graph: GraphProto) -> None:
    """The TorchScript exporter writes a weight that equals another as an Identity of it."""
    weights = {tensor.name: tensor for tensor in graph.initializer if is_float(tensor)}
    for node in list(graph.node):
        is_alias = node.op_type == "Identity" and len(node.input) == len(node.output) == 1
        if is_alias and node.input[0] in weights:
            weights[node.output[0]] = _add_copy(graph, weights[node.input[0]], node.output[0])
            graph.node.remove(node)


def _separate_merged_weights(graph: GraphProto) -> None:
    """The dynamo exporter gives all layers one tensor for their fresh zeros, or ones."""
    weights = {tensor.name: tensor for tensor in graph.initializer if is_weight(tensor)}
    from_dynamo = any(_module_of(node) for node in graph.node)
    merged = {name for name, tensor in weights.items() if from_dynamo and _is_uniform(tensor)}
    copies: dict[str, dict[Hashable, str]] = {name: {} for name in weights}
    for node in live_nodes(graph):
        for slot, name in enumerate(node.input):
            if name not in weights or node.op_type == "Shape":
                continue
            owner: Hashable = None
            if node.op_type == "BatchNormalization" and slot in STATISTICS_SLOTS:
                owner = (node.input[1], slot)
            elif name in merged:
                owner = (_module_of(node) or node.output[0], slot)
            known = copies[name]
            if known and owner not in known:
                known[owner] = _add_copy(graph, weights[name], f"{name}.copy{len(known)}").name
            node.input[slot] = known.setdefault(owner, name)


def _module_of(node: NodeProto) -> str:
    """The PyTorch module that a node comes from: its scopes without the last, the operator."""
    return note_of(node, SCOPES_KEY).rpartition(",")[0]


def _is_uniform(tensor: TensorProto) -> bool:
    values = values_of(tensor).ravel()
    return bool(np.all(values == values[:1]))


def _add_copy(graph: GraphProto, tensor: TensorProto, name: str) -> TensorProto:
    copy: TensorProto = graph.initializer.add()
    copy.CopyFrom(tensor)
    copy.name = name
    return copy
