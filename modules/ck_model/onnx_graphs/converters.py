"""Each supported ONNX operation in terms of the functions that have derivatives."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ck import CkError
from ck_model.derivatives import elementwise, images, products, shapes
from ck_model.graph import format_shape
from ck_model.onnx_graphs.values import Call, Transposed, Value, Weight
from ck_model.plan import Tensor

Converters = Mapping[str, Callable[[Call], Value | list[Value]]]
"""One that returns a list gives a value to each of the node's outputs."""

PAD_MODES = (b"NOTSET", b"VALID", b"SAME_UPPER", b"SAME_LOWER")
FIRST_OPSET_WITH_DROPOUT_MODE = 12


def _matmul(call: Call) -> Tensor:
    (left, flip_left), (right, flip_right) = call.matrix(0), call.matrix(1)
    flip_left ^= bool(call.attributes.get("transA"))
    flip_right ^= bool(call.attributes.get("transB"))
    return products.matmul(call.tape, left, right, flip_left, flip_right)


def _gemm(call: Call) -> Tensor:
    product = elementwise.scale(call.tape, _matmul(call), call.attributes.get("alpha", 1))
    if call.value(2) is None:
        return product
    bias = elementwise.scale(call.tape, call.tensor(2), call.attributes.get("beta", 1))
    return elementwise.add(call.tape, product, bias)


def _transpose(call: Call) -> Value:
    weight = call.value(0)
    assert isinstance(weight, Weight), "check_supported refuses any other"
    return weight if call.attributes.get("perm") == [0, 1] else Transposed(weight)


def _window(call: Call, size: tuple[int, ...]) -> images.Window:
    get, image = call.attributes.get, images.image_shape(call.tensor())[2:]
    pads, strides = tuple(get("pads", images.NO_PADS)), tuple(get("strides", (1, 1)))
    window = images.Window(size, strides, pads, tuple(get("dilations", (1, 1))))
    spacing = size + strides + window.dilations
    if len(spacing) != 6 or min(spacing) < 1 or len(pads) != 4 or min(pads) < 0:
        raise CkError("its kernel_shape, strides, dilations or pads are not those of a 2D window")
    mode = get("auto_pad", b"NOTSET")
    if mode not in PAD_MODES:
        raise CkError(f"its auto_pad must be one of {b', '.join(PAD_MODES).decode()}")
    if mode not in (b"SAME_UPPER", b"SAME_LOWER"):
        return window
    last_starts = [(image[axis] - 1) // strides[axis] * strides[axis] for axis in (0, 1)]
    totals = [max(last_starts[axis] + window.span(axis) - image[axis], 0) for axis in (0, 1)]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return replace(window, pads=tuple(less + more if mode == b"SAME_UPPER" else more + less))


def _conv(call: Call) -> Tensor:
    weights = tuple(call.tensor(index) for index in (1, 2) if call.value(index) is not None)
    window = _window(call, weights[0].shape[2:])
    if tuple(call.attributes.get("kernel_shape", window.size)) != window.size:
        raise CkError(f"its kernel_shape is not that of its {format_shape(window.size)} filters")
    return images.conv(call.tape, call.tensor(), weights, window, call.attributes.get("group", 1))


def _pooling_windows(call: Call) -> tuple[images.Window, images.Window]:
    """The window as written, and with the extra padding that has the effect of ceil_mode."""
    window = _window(call, tuple(call.attributes["kernel_shape"]))
    pads = list(window.pads)
    for axis in (0, 1) if call.attributes.get("ceil_mode") else ():
        end, stride = pads[axis] + call.tensor().shape[2 + axis], window.strides[axis]
        room = end + pads[axis + 2] - window.size[axis]
        # A window that would start beyond the image is dropped.
        if room + -room % stride < end:
            pads[axis + 2] += -room % stride
    return window, replace(window, pads=tuple(pads))


def _average_pool(call: Call) -> Tensor:
    written, window = _pooling_windows(call)
    count_pads = bool(call.attributes.get("count_include_pad")) and any(written.pads)
    if count_pads and window != written:
        raise CkError("ceil_mode cannot be combined with pads that are counted")
    return images.average_pool(call.tape, call.tensor(), window, count_pads)


def _reduce_mean(call: Call) -> Tensor:
    source, listed = call.tensor(), call.integers("axes", 1)
    if not listed and call.attributes.get("noop_with_empty_axes"):
        return source
    axes = sorted({shapes.positive_axis(axis, len(source.shape)) for axis in listed})
    if not axes or axes[0] == 0 or axes[-1] - axes[0] >= len(axes):
        raise CkError(f"its axes must be adjacent and leave out the batch, unlike {listed}")
    before, after = source.shape[: axes[0]], source.shape[axes[-1] + 1 :]
    rows = shapes.reshape(
        call.tape, source, (before[0], math.prod(before[1:]), -1, math.prod(after))
    )
    means = images.average_pool(call.tape, rows, images.Window((rows.shape[2], 1)))
    kept = (1,) * len(axes) if call.attributes.get("keepdims", 1) else ()
    return shapes.reshape(call.tape, means, before + kept + after)


def _batch_norm(call: Call) -> Tensor:
    # The file's batch may be one sample, too few to have statistics.
    if call.space.shapes_only:
        return call.tensor()
    source, scale, statistics = call.tensor(), call.tensor(1), [call.constant(3), call.constant(4)]
    if any(row.shape != scale.shape for row in statistics):
        raise CkError("its mean and variance must have the shape of its scale")
    epsilon, momentum = call.attributes.get("epsilon", 1e-5), call.attributes.get("momentum", 0.9)
    if not (epsilon >= 0 and 0 <= momentum <= 1):
        raise CkError("its epsilon must be at least 0, and its momentum from 0 to 1")
    # A plan that only predicts reads the stored statistics anyway, in one operation.
    if call.tape.trains and not call.in_training_mode:
        return _normalise_as_stored(call, epsilon)
    running = call.space.parameter(tuple(call.names[3:5]), np.stack(statistics), "statistics")
    shape = (*source.shape, 1) if len(source.shape) == 3 else source.shape
    values, state = shapes.reshape(call.tape, source, shape), (scale, call.tensor(2), running)
    output = images.batch_norm(call.tape, values, state, epsilon, momentum)
    return shapes.reshape(call.tape, output, source.shape)


def _normalise_as_stored(call: Call, epsilon: float) -> Tensor:
    """In eval mode the statistics are constants, and the layer is a gain and an offset."""
    tape, source, mean, variance = call.tape, call.tensor(), call.constant(3), call.constant(4)
    if not source.shape[1:2] == mean.shape == call.tensor(2).shape:
        raise CkError(f"it cannot normalise {format_shape(source.shape)} as {mean.size} channels")
    if not np.all(variance + epsilon > 0):
        raise CkError("its variance must be above 0")
    gain = elementwise.multiply(tape, call.tensor(1), call.fixed(1 / np.sqrt(variance + epsilon)))
    offset = elementwise.add(
        tape, call.tensor(2), elementwise.multiply(tape, gain, call.fixed(-mean))
    )
    shape = (mean.size, *(1 for _ in source.shape[2:]))
    scaled = elementwise.multiply(tape, source, shapes.reshape(tape, gain, shape))
    return elementwise.add(tape, scaled, shapes.reshape(tape, offset, shape))


def _clip(call: Call) -> Tensor:
    low, high = call.number("min", 1, -math.inf), call.number("max", 2, math.inf)
    return elementwise.clip(call.tape, call.tensor(), low, high)


def _dropout(call: Call) -> Tensor:
    """Old opsets leave the mode to whatever runs the graph, and here that is training."""
    has_mode = call.space.opset >= FIRST_OPSET_WITH_DROPOUT_MODE
    if has_mode and not call.number("training_mode", 2, 0):
        return call.tensor()
    return elementwise.dropout(call.tape, call.tensor(), call.number("ratio", 1, 0.5))


def softmax_axis(call: Call) -> int:
    default = 1 if call.space.opset < 13 else -1
    return shapes.positive_axis(call.attributes.get("axis", default), len(call.tensor().shape))


def _softmax_length(call: Call) -> int:
    """How many values sum to one. Old opsets take the axis together with all later ones."""
    source, axis = call.tensor(), softmax_axis(call)
    length = math.prod(source.shape[axis:])
    if call.space.opset >= 13 and length != source.shape[axis]:
        raise CkError(
            f"it works on the last axis, not on axis {axis} of {format_shape(source.shape)}"
        )
    return length


def final_softmax(call: Call, op: str) -> Tensor:
    """One that is over all the scores of a sample is left to the loss, which has its own."""
    source, length = call.tensor(), _softmax_length(call)
    if length * call.space.batch_size == source.size:
        return source
    if op == "LogSoftmax" or length == 1:
        raise CkError(f"its axis must be that of the classes in {format_shape(source.shape)}")
    return _softmax(call)


def _softmax(call: Call) -> Tensor:
    source = call.tensor()
    rows = shapes.reshape(call.tape, source, (-1, _softmax_length(call)))
    return shapes.reshape(
        call.tape, elementwise.activation(call.tape, "softmax", rows), source.shape
    )


def _subtract(call: Call) -> Tensor:
    value = call.value(1)
    if isinstance(value, Tensor) or (isinstance(value, Weight) and value.role == "trained"):
        negated = elementwise.scale(call.tape, call.tensor(1), -1)
    else:
        negated = call.fixed(-call.constant(1))
    return elementwise.add(call.tape, call.tensor(), negated)


def _divide(call: Call) -> Tensor:
    if not call.constant(1).all():
        raise CkError("it divides by zero")
    return elementwise.multiply(call.tape, call.tensor(), call.fixed(1 / call.constant(1)))


def _concat(call: Call) -> Tensor:
    parts = [call.tensor(index) for index in range(len(call.inputs))]
    return shapes.concat(call.tape, parts, call.attributes["axis"])


def _flatten(call: Call) -> Tensor:
    source, axis = call.tensor(), call.attributes.get("axis", 1)
    if abs(axis) > len(source.shape):
        raise CkError(f"there is no axis {axis} among {len(source.shape)}")
    return shapes.reshape(call.tape, source, (math.prod(source.shape[:axis]), -1))


def _reshape(call: Call) -> Tensor:
    source, sizes = call.tensor(), call.integers("shape", 1)
    if not call.attributes.get("allowzero"):
        sizes[: len(source.shape)] = [
            new or old for new, old in zip(sizes, source.shape, strict=False)
        ]
    return shapes.reshape(call.tape, source, tuple(sizes))


def _squeeze(call: Call) -> Tensor:
    source = call.tensor()
    ones = [axis for axis, size in enumerate(source.shape) if size == 1 and axis > 0]
    axes = {
        shapes.positive_axis(axis, len(source.shape)) for axis in call.integers("axes", 1, ones)
    }
    shape = tuple(size for axis, size in enumerate(source.shape) if axis not in axes)
    return shapes.reshape(call.tape, source, shape)


def _unsqueeze(call: Call) -> Tensor:
    shape, axes = list(call.tensor().shape), call.integers("axes", 1)
    for axis in sorted(shapes.positive_axis(axis, len(shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return shapes.reshape(call.tape, call.tensor(), tuple(shape))


def _same(call: Call) -> Value:
    value = call.value(0)
    assert value is not None, "ONNX's checker requires this input"
    return value


def _cast_like(call: Call) -> Value:
    """Only a constant can have a type other than float32."""
    like = call.value(1)
    if isinstance(like, np.ndarray) and like.dtype != np.float32:
        raise CkError(f"it casts to {like.dtype}, but only float32 is supported")
    return _same(call)


CONVERTERS: Converters = {
    "Add": lambda call: elementwise.add(call.tape, call.tensor(0), call.tensor(1)),
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Cast": _same,
    "CastLike": _cast_like,
    "Clip": _clip,
    "Concat": _concat,
    "Conv": _conv,
    "Div": _divide,
    "Dropout": _dropout,
    "Flatten": _flatten,
    "Gemm": _gemm,
    "GlobalAveragePool": lambda call: images.global_average_pool(call.tape, call.tensor()),
    "Identity": _same,
    "MatMul": _matmul,
    "MaxPool": lambda call: images.max_pool(call.tape, call.tensor(), _pooling_windows(call)[1]),
    "Mul": lambda call: elementwise.multiply(call.tape, call.tensor(0), call.tensor(1)),
    "ReduceMean": _reduce_mean,
    "Relu": lambda call: elementwise.activation(call.tape, "relu", call.tensor()),
    "Reshape": _reshape,
    "Sigmoid": lambda call: elementwise.activation(call.tape, "sigmoid", call.tensor()),
    "Softmax": _softmax,
    "Squeeze": _squeeze,
    "Sub": _subtract,
    "Tanh": lambda call: elementwise.activation(call.tape, "tanh", call.tensor()),
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
