"""The ops of a model entry that declare their own weights, or that leave out the batch axis.

Each takes the function that declares a weight, its inputs, and its attributes by name.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from ck import CkError
from ck_model.graph import movement
from ck_model.graph.indexing import gather
from ck_model.graph.movement import narrow, positive_axis, reshape, transpose
from ck_model.graph.products import flip, matmul
from ck_model.graph.values import Input, Shape, Value, constant, format_shape
from ck_model.operators import normalization, windows
from ck_model.operators.activations import clip, softmax
from ck_model.operators.dropout import dropout
from ck_model.operators.recurrent import lstm_cell, unroll
from ck_model.operators.registry import Ints

RUNNING = "running.mean", "running.variance"


class Declare(Protocol):
    def __call__(self, name: str, shape: Shape, *, fan_in: int = 0, value: float = 0) -> Value:
        """A weight of the node, which starts random if it has a `fan_in`."""


def _misfit(x: Value, wanted: str, hint: str = "") -> CkError:
    return CkError(
        f"it needs {wanted}, but its input has shape {format_shape(x.shape[1:])}", hint=hint
    )


def gemm(declare: Declare, x: Value, *, out_features: int, bias: bool = True) -> Value:
    if x.rank > 3:
        raise _misfit(x, "[features] or [time, features]", hint="put a Flatten node before it")
    y = matmul(x, declare("weight", (x.shape[-1], out_features), fan_in=x.shape[-1]))
    return y + declare("bias", (out_features,)) if bias else y


def conv(
    declare: Declare,
    x: Value,
    *,
    out_channels: int,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    group: int = 1,
    bias: bool = True,
) -> Value:
    if x.rank != 4:
        raise _misfit(x, "[channels, height, width]")
    shape = (max(x.shape[1] // group, 1), *kernel_shape)
    filters = declare("weight", (out_channels, *shape), fan_in=math.prod(shape))
    offsets = declare("bias", (out_channels,)) if bias else None
    return windows.conv(
        x, filters, offsets, pads=pads, strides=strides, dilations=dilations, group=group
    )


def batch_norm(
    declare: Declare, x: Value, *, epsilon: float = 1e-5, momentum: float = 0.9
) -> Value:
    starts = {"scale": 1, "bias": 0, RUNNING[0]: 0, RUNNING[1]: 1}
    vectors = [declare(name, x.shape[1:2], value=value) for name, value in starts.items()]
    return normalization.batch_normalization(
        x, *vectors, epsilon=epsilon, momentum=momentum, training_mode=True
    )


def layer_norm(declare: Declare, x: Value, *, epsilon: float = 1e-5) -> Value:
    scale, bias = declare("scale", x.shape[-1:], value=1), declare("bias", x.shape[-1:])
    return normalization.layer_normalization(x, scale, bias, epsilon=epsilon)[0]


def embedding(declare: Declare, x: Value, *, vocabulary: int, out_features: int) -> Value:
    if not isinstance(x.primitive, Input) or x.rank != 2:
        raise CkError("it must read the model's input, whose shape must be [time]")
    return gather(declare("weight", (vocabulary, out_features), fan_in=1), x)


def position_embedding(declare: Declare, x: Value) -> Value:
    return x + declare("weight", x.shape[1:], fan_in=1)


def attention(declare: Declare, x: Value, *, heads: int, causal: bool = False) -> Value:
    """Its input has the queries, the keys and the values side by side."""
    if x.rank != 3 or x.shape[2] % (3 * heads):
        raise _misfit(x, f"[time, a multiple of {3 * heads}]")
    samples, length, _ = x.shape
    by_head = transpose(reshape(x, (samples, length, 3 * heads, -1)), (0, 2, 1, 3))
    queries, keys, values = (narrow(by_head, 1, part * heads, heads) for part in range(3))
    scores = matmul(queries, flip(keys)) / math.sqrt(keys.shape[-1])
    if causal:
        scores += constant(np.where(np.tri(length), 0, -np.inf))
    return reshape(transpose(matmul(softmax(scores), values), (0, 2, 1, 3)), (samples, length, -1))


def lstm(declare: Declare, x: Value, *, hidden_size: int) -> Value:
    if x.rank != 3:
        raise _misfit(x, "[time, features]")
    weight = declare("weight", (x.shape[2], 4 * hidden_size), fan_in=x.shape[2])
    recurrent = declare("recurrent_weight", (hidden_size, 4 * hidden_size), fan_in=hidden_size)
    gates = matmul(x, weight) + declare("bias", (4 * hidden_size,))
    return unroll(lstm_cell(recurrent, "ifco"), gates, [constant(0.0)] * 2, axis=1)[0]


def bounded(declare: Declare, x: Value, *, min: float = -math.inf, max: float = math.inf) -> Value:
    if min > max:
        raise CkError(f"its min, {min:g}, is above its max, {max:g}")
    return clip(x, constant(min, "float"), constant(max, "float"))


def drop(declare: Declare, x: Value, *, ratio: float) -> Value:
    return dropout(x, ratio, training_mode=True)


def normalized(declare: Declare, x: Value, *, axis: int | None = None) -> Value:
    """By default over the last axis that has a choice, so that [classes, 1, 1] works."""
    last = max((at for at in range(1, x.rank) if x.shape[at] > 1), default=-1)
    return softmax(x, axis=last if axis is None else axis)


def concat(declare: Declare, *values: Value, axis: int = 1) -> Value:
    if positive_axis(axis, values[0].rank) == 0:
        raise CkError("axis 0 is the batch, which cannot be joined")
    return movement.concat(values, axis)


def reshape_sample(declare: Declare, x: Value, *, shape: Ints) -> Value:
    return reshape(x, (x.shape[0], *shape))


def product(declare: Declare, a: Value, b: Value) -> Value:
    if min(a.rank, b.rank) < 3 or a.rank != b.rank:
        raise CkError("each input must hold a matrix for each sample", hint="use Gemm or Reshape")
    return matmul(a, b)


LAYERS: dict[str, Callable[..., Value]] = {
    "Attention": attention,
    "BatchNormalization": batch_norm,
    "Clip": bounded,
    "Concat": concat,
    "Conv": conv,
    "Dropout": drop,
    "Embedding": embedding,
    "Gemm": gemm,
    "LSTM": lstm,
    "LayerNormalization": layer_norm,
    "MatMul": product,
    "PositionEmbedding": position_embedding,
    "Reshape": reshape_sample,
    "Softmax": normalized,
}
