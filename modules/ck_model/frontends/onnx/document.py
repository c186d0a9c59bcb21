"""Reads an ONNX file, and undoes the merging of equal weights that PyTorch's exporters do."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    checker,
    helper,
    inliner,
    numpy_helper,
)

from ck import CkError
from ck_model.graph.values import Array

SCOPES_KEY = "pkg.torch.onnx.name_scopes"
FX_NODE_KEY = "pkg.torch.onnx.fx_node"
STATISTICS_SLOTS = (3, 4)
STANDARD_DOMAINS = ("", "ai.onnx")
OLDEST_OPSET = 7
LARGE_SIZE = 2**16
MAX_NAME_LENGTH = 80
"""Leaves room for a phase and a part within the runtime's longest word."""


def read_model(path: Path) -> ModelProto:
    """Without its external data, which `load_weights` adds."""
    if not path.is_file():
        raise CkError("no such file")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        model = inliner.inline_local_functions(model) if model.functions else model
    except Exception as error:  # protobuf, onnx and the OS each have their own classes
        raise CkError(f"cannot be read as an ONNX model: {error}") from error
    if not model.graph.node or not model.graph.output:
        raise CkError("cannot be read as an ONNX model: it has no nodes or no outputs")
    return model


def external_files(model: ModelProto, path: Path) -> list[Path]:
    entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
    return sorted({path.parent / entry.value for entry in entries if entry.key == "location"})


def load_weights(model: ModelProto, path: Path, *, keep_large_outside: bool = False) -> None:
    """Reads the external data. What stays outside is read by `values_of`, given its folder."""
    outside = [
        tensor
        for tensor in filter(is_float, model.graph.initializer if keep_large_outside else ())
        if tensor.data_location == TensorProto.EXTERNAL and math.prod(tensor.dims) >= LARGE_SIZE
    ]
    for tensor in outside:
        tensor.data_location = TensorProto.DEFAULT
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except Exception as error:  # as in read_model
        raise CkError(f"cannot be read as an ONNX model: {error}") from error
    for tensor in outside:
        tensor.data_location = TensorProto.EXTERNAL


def separate_weights(graph: GraphProto, folder: Path) -> None:
    from_dynamo = any(_module_of(node) for node in graph.node)
    if from_dynamo:
        _share_aliased_statistics(graph)
    _copy_aliased_weights(graph)
    _separate_merged_weights(graph, folder, from_dynamo)


def opset_of(imports: Iterable[onnx.OperatorSetIdProto]) -> int:
    version = max((item.version for item in imports if item.domain in STANDARD_DOMAINS), default=0)
    if version < OLDEST_OPSET:
        raise CkError(f"its opset must be {OLDEST_OPSET} or later")
    return int(version)


def inputs_of(graph: GraphProto) -> list[ValueInfoProto]:
    """Old files list their initializers as inputs too."""
    stored = {tensor.name for tensor in graph.initializer}
    return [item for item in graph.input if item.name not in stored]


def name_of(node: NodeProto) -> str:
    return str(node.name or next(iter(node.output), ""))


def plain_name(name: str) -> str:
    """`/layer1/conv/Conv` becomes `layer1.conv.Conv`, since a slash separates an id's parts."""
    plain = re.sub(r"[^A-Za-z0-9_.-]+", ".", name)[-MAX_NAME_LENGTH:].strip("._-")
    return plain if plain[:1].isalpha() else f"n{plain}"


def attributes_of(node: NodeProto) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(plain, value)]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return {item.name: plain(helper.get_attribute_value(item)) for item in node.attribute}


def value_inputs(node: NodeProto) -> list[str]:
    """The inputs whose values matter, and not only their shapes or types."""
    count = {"Shape": 0, "Size": 0, "CastLike": 1}.get(node.op_type)
    return [name for name in node.input[:count] if name]


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [item.g for item in node.attribute if item.type == item.GRAPH]


def is_float(tensor: TensorProto) -> bool:
    return bool(tensor.data_type == TensorProto.FLOAT)


def is_weight(tensor: TensorProto) -> bool:
    """Whether it counts as a weight even if it is not trained, unlike a scalar or a shape."""
    return is_float(tensor) and len(tensor.dims) > 0


def original_name(name: str) -> str:
    """The name of a weight in the file, where it may have been merged with others."""
    return re.sub(r"\.copy\d+$", "", name)


def note_of(item: ModelProto | GraphProto | NodeProto | ValueInfoProto, key: str) -> str:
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


def values_of(tensor: TensorProto, folder: Path | None = None) -> Array:
    if tensor.data_location == TensorProto.EXTERNAL:  # onnx would leave the values in it
        tensor = TensorProto.FromString(tensor.SerializeToString())
    try:
        return numpy_helper.to_array(tensor, str(folder or ""))
    except (ValueError, TypeError, KeyError, OSError, checker.ValidationError) as error:
        raise CkError(f"the tensor '{tensor.name}' is damaged: {error}") from error


@dataclass(frozen=True)
class LazyValues:
    """Read whenever NumPy asks, so that lowering holds only one large weight at a time."""

    tensor: TensorProto
    folder: Path

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(values_of(self.tensor, self.folder), dtype)


def live_nodes(graph: GraphProto, outputs: int | None = None) -> list[NodeProto]:
    """Those that lead to the first outputs, which leaves out the upkeep of running statistics."""
    needed, nodes = {output.name for output in graph.output[:outputs]}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(names_read(node))
            nodes.append(node)
    return nodes[::-1]


def names_read(node: NodeProto) -> set[str]:
    inner = (item for graph in subgraphs(node) for item in graph.node)
    return set(filter(None, node.input)).union(*map(names_read, inner))


def nodes_in_training_mode(model: ModelProto) -> list[str]:
    """Those that an engine which follows the file would not run as a test does."""
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and "value" in attributes_of(node):
            stored[node.output[0]] = attributes_of(node)["value"]
    flags = {name: item for name, item in stored.items() if item.data_type == item.BOOL}
    raised = {
        name for name, item in flags.items() if not item.external_data and values_of(item).all()
    }
    return [
        name_of(node)
        for node in live_nodes(graph)
        if uses_batch_statistics(node)
        or (node.op_type == "Dropout" and raised.intersection(node.input[2:]))
    ]


def _share_aliased_statistics(graph: GraphProto) -> None:
    """In the dynamo exporter's files, a layer's second call reads them through an Identity."""
    originals: dict[str, str] = {}
    for node in graph.node:
        if node.op_type == "Identity" and len(node.input) == len(node.output) == 1:
            originals[node.output[0]] = originals.get(node.input[0], node.input[0])
        if node.op_type == "BatchNormalization":
            node.input[3:] = [originals.get(name, name) for name in node.input[3:]]


def _copy_aliased_weights(graph: GraphProto) -> None:
    """The TorchScript exporter writes a weight that equals another as an Identity of it."""
    weights = {tensor.name: tensor for tensor in graph.initializer if is_float(tensor)}
    for node in list(graph.node):
        is_alias = node.op_type == "Identity" and len(node.input) == len(node.output) == 1
        if is_alias and node.input[0] in weights:
            weights[node.output[0]] = _add_copy(graph, weights[node.input[0]], node.output[0])
            graph.node.remove(node)


def _separate_merged_weights(graph: GraphProto, folder: Path, from_dynamo: bool) -> None:
    """The dynamo exporter gives all layers one tensor for their fresh zeros, or ones."""
    weights = {tensor.name: tensor for tensor in graph.initializer if is_weight(tensor)}
    readers = Counter(name for node in graph.node for name in node.input)
    shared = (name for name in weights if from_dynamo and readers[name] > 1)
    merged = {name for name in shared if _is_uniform(values_of(weights[name], folder))}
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


def _is_uniform(values: Array) -> bool:
    return bool(values.size and values.min() == values.max())


def _add_copy(graph: GraphProto, tensor: TensorProto, name: str) -> TensorProto:
    copy: TensorProto = graph.initializer.add()
    copy.CopyFrom(tensor)
    copy.name = name
    return copy
