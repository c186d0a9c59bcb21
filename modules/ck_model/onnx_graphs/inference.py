"""An ONNX file as a plan that only predicts, with the operations that need no derivative then."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto

from ck import CkError
from ck_model.derivatives import elementwise, images, shapes
from ck_model.graph import format_shape
from ck_model.onnx_graphs.converters import CONVERTERS, Converters
from ck_model.onnx_graphs.document import live_nodes, read_model, uses_batch_statistics, values_of
from ck_model.onnx_graphs.exporting import scales_its_input
from ck_model.onnx_graphs.importer import lower_model
from ck_model.onnx_graphs.support import attributes_of
from ck_model.onnx_graphs.values import Array, Call, Transposed, Value, Weight
from ck_model.plan import Plan, Tensor
from ck_model.preprocessing import ImageInput, image_input
from ck_model.tape import Tape

MAX_GATHERED_ROWS = 2**24
"""A row's number is held as a float32."""


def import_classifier(path: Path, size: int | None) -> tuple[Plan, ImageInput]:
    model = read_model(path)
    image = replace(_fix_input(model.graph, size), scales_itself=scales_its_input(model))
    return lower_model(model, 1, Tape(trains=False), INFERENCE_CONVERTERS).plan, image


def nodes_in_training_mode(path: Path) -> list[str]:
    """Those that an engine which follows the file would not run as a test does."""
    try:
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    except Exception:  # the engine says what is wrong with the file, or knows another format
        return []
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and "value" in attributes_of(node):
            stored[node.output[0]] = attributes_of(node)["value"]
    flags = {name: item for name, item in stored.items() if item.data_type == item.BOOL}
    raised = {
        name for name, item in flags.items() if not item.external_data and values_of(item).all()
    }
    return [
        node.name or node.output[0]
        for node in live_nodes(graph)
        if uses_batch_statistics(node)
        or (node.op_type == "Dropout" and raised.intersection(node.input[2:]))
    ]


def _fix_input(graph: GraphProto, size: int | None) -> ImageInput:
    """Give the input's open sides a length."""
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [item for item in graph.input if item.name not in stored]
    if len(inputs) != 1:
        raise CkError(f"it must have one input, the image, but has {len(inputs)}")
    axes = inputs[0].type.tensor_type.shape.dim[1:]
    image = image_input([max(axis.dim_value, 0) for axis in axes], size)
    for axis, length in zip(axes, image.shape, strict=True):
        axis.dim_value = length
    return image


def _hard_sigmoid(call: Call, slope: float, offset: float) -> Tensor:
    sloped = elementwise.scale(call.tape, call.tensor(), slope)
    line = elementwise.add(call.tape, sloped, call.fixed(np.asarray(offset)))
    return elementwise.clip(call.tape, line, 0, 1)


def _leaky_relu(call: Call, slopes: Array) -> Tensor:
    below = elementwise.clip(call.tape, call.tensor(), -math.inf, 0)
    leak = elementwise.multiply(call.tape, below, call.fixed(slopes))
    return elementwise.add(
        call.tape, elementwise.activation(call.tape, "relu", call.tensor()), leak
    )


def _sum(call: Call) -> Tensor:
    total = call.tensor()
    for index in range(1, len(call.inputs)):
        total = elementwise.add(call.tape, total, call.tensor(index))
    return total


def _global_max_pool(call: Call) -> Tensor:
    window = images.Window(images.image_shape(call.tensor())[2:])
    return images.max_pool(call.tape, call.tensor(), window)


def _pad(call: Call) -> Tensor:
    result, pads = call.tensor(), call.integers("pads", 1)
    axes = call.integers("axes", 3, range(len(result.shape)))
    if call.attributes.get("mode", b"constant") != b"constant" or min(pads, default=0) < 0:
        raise CkError("it can only add a constant border")
    value = call.number("value", 2, 0)

    def border(axis: int, length: int) -> list[Tensor]:
        shape = list(result.shape)
        shape[axis] = length
        return [call.fixed(np.broadcast_to(value, shape))] if length else []

    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        parts = [*border(axis, before), result, *border(axis, after)]
        result = shapes.concat(call.tape, parts, axis)
    return result


def _rearranged(call: Call, move: Callable[[Array], Array], kept_axes: int) -> Tensor:
    """Does to a tensor what `move` does to an array, whose last `kept_axes` it leaves alone."""
    source = call.tensor()
    split = len(source.shape) - kept_axes
    outer, inner = source.shape[:split], source.shape[split:]
    if math.prod(outer) > MAX_GATHERED_ROWS:
        raise CkError(f"its input, {format_shape(source.shape)}, is too large to rearrange")
    numbers = np.arange(math.prod(outer), dtype=np.float32)
    rows = move(numbers.reshape(outer + (1,) * kept_axes))
    table = shapes.reshape(call.tape, source, (numbers.size, -1))
    operands = (table, call.fixed(rows.ravel()))
    gathered = call.tape.emit("gather", operands, (rows.size, table.shape[1]))
    return shapes.reshape(call.tape, gathered, rows.shape[: rows.ndim - kept_axes] + inner)


def _transpose(call: Call) -> Value:
    value = call.value(0)
    assert value is not None, "ONNX's checker requires this input"
    order = call.attributes.get("perm", range(len(value.shape))[::-1])
    if isinstance(value, Weight | Transposed):
        values = value.values if isinstance(value, Weight) else value.weight.values.T
        return values.transpose(order)
    last_moved = max((axis for axis, source in enumerate(order) if axis != source), default=-1)
    return _rearranged(call, lambda rows: rows.transpose(order), len(order) - 1 - last_moved)


def _slice(call: Call) -> Tensor:
    rank, starts = len(call.tensor().shape), call.integers("starts", 1)
    axes = [shapes.positive_axis(a, rank) for a in call.integers("axes", 3, range(len(starts)))]
    ends, steps = call.integers("ends", 2), call.integers("steps", 4, [1] * len(starts))
    ranges = dict(zip(axes, map(slice, starts, ends, steps), strict=True))
    index = tuple(ranges.get(axis, slice(None)) for axis in range(rank))
    return _rearranged(call, lambda rows: rows[index], rank - 1 - max(axes))


def _split(call: Call) -> list[Value]:
    source, count = call.tensor(), call.output_count
    axis = shapes.positive_axis(call.attributes.get("axis", 0), len(source.shape))
    total = source.shape[axis]
    share = -(-total // count)
    lengths = call.integers("split", 1, [share] * (count - 1) + [total - share * (count - 1)])
    if len(lengths) != count or sum(lengths) != total or min(lengths) < 1:
        raise CkError(f"it cannot split {total} into {count} parts of {lengths}")
    return [
        shapes.take_slice(call.tape, source, axis, sum(lengths[:index]), length)
        for index, length in enumerate(lengths)
    ]


INFERENCE_CONVERTERS: Converters = {
    **CONVERTERS,
    "GlobalMaxPool": _global_max_pool,
    "HardSigmoid": lambda call: _hard_sigmoid(
        call, call.attributes.get("alpha", 0.2), call.attributes.get("beta", 0.5)
    ),
    "HardSwish": lambda call: elementwise.multiply(
        call.tape, call.tensor(), _hard_sigmoid(call, 1 / 6, 0.5)
    ),
    "LeakyRelu": lambda call: _leaky_relu(call, np.asarray(call.attributes.get("alpha", 0.01))),
    "PRelu": lambda call: _leaky_relu(call, call.constant(1)),
    "Pad": _pad,
    "Slice": _slice,
    "Split": _split,
    "Sum": _sum,
    "Transpose": _transpose,
}
