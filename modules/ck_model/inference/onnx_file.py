"""What an ONNX file says of itself and computes, even if the compiler lacks its operators."""

from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto

from ck import CkError
from ck_model.engines.ports import Array, Port
from ck_model.frontends.onnx.document import nodes_in_training_mode, opset_of
from ck_model.frontends.onnx.network import numpy_type

KEEPING_VALUES = {"Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze"}
KEEPING_VALUES |= {"Transpose", "Unsqueeze"}
COARSE_TYPES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
COARSE_OPS = ("Quantize", "QLinear", "Integer", "NBits")
NO_NAMES = ("?", "None")
REFERENCE_OPSET = 19
"""onnx.reference lacks older versions of some operators, and gets others wrong."""


def port_of(item: ValueInfoProto) -> Port:
    dtype, tensor = numpy_type(item), item.type.tensor_type
    if dtype.kind not in "biuf" or not tensor.HasField("shape"):
        raise CkError(f"its input '{item.name}' must be a tensor of numbers, of a declared rank")
    axes = (
        axis.dim_value if axis.dim_value > 0 else axis.dim_param * (axis.dim_param not in NO_NAMES)
        for axis in tensor.shape.dim
    )
    return Port(item.name, dtype, tuple(axes))


def check_eval_mode(model: ModelProto, hint: str) -> None:
    if names := nodes_in_training_mode(model):
        problem = f"node '{names[0]}' is in training mode, and ONNX Runtime would run it so"
        raise CkError(problem, hint=hint)


def run_reference(file: Path, feeds: dict[str, Array]) -> list[Array]:
    # Slow to import, and seldom needed.
    from onnx.reference import ReferenceEvaluator

    model = onnx.load(file, format="protobuf")
    if opset_of(model.opset_import) < REFERENCE_OPSET:
        model = onnx.version_converter.convert_version(model, REFERENCE_OPSET)
    return [*map(np.asarray, ReferenceEvaluator(model).run(None, feeds))]


def vocabularies(graph: GraphProto) -> dict[str, int]:
    """For each input whose values pick rows of a stored table, how many rows there are."""
    rows = {tensor.name: tensor.dims[0] for tensor in graph.initializer if tensor.dims}
    sources = {item.name: item.name for item in graph.input}
    found: dict[str, int] = {}
    for node in graph.node:
        if node.op_type in KEEPING_VALUES and node.input and node.input[0] in sources:
            sources |= dict.fromkeys(node.output, sources[node.input[0]])
        elif node.op_type == "Gather" and len(node.input) == 2:
            table, indices = node.input
            if table in rows and indices in sources and not any(a.i for a in node.attribute):
                found[sources[indices]] = min(rows[table], found.get(sources[indices], rows[table]))
    return found


def is_coarse(graph: GraphProto) -> bool:
    types = {tensor.data_type for tensor in graph.initializer}
    types |= {item.type.tensor_type.elem_type for item in graph.input}
    is_quantised = any(part in node.op_type for node in graph.node for part in COARSE_OPS)
    return is_quantised or not types.isdisjoint(COARSE_TYPES)


def threshold(graph: GraphProto) -> float:
    """A half if the first output is a sigmoid's probability, and otherwise 0, as for a logit."""
    name = graph.output[0].name
    for node in reversed(graph.node):
        if name in node.output:
            if node.op_type not in KEEPING_VALUES:
                return 0.5 if node.op_type in ("Sigmoid", "HardSigmoid") else 0.0
            name = node.input[0]
    return 0.0
