"""The matrix product."""

import math
from dataclasses import dataclass

import numpy as np

from ck import CkError
from ck_model.graph.movement import Transpose, expand, move_axis, reshape
from ck_model.graph.values import (
    Array,
    Gradients,
    Primitive,
    Value,
    broadcast_shapes,
    build,
    format_shape,
)


@dataclass(frozen=True)
class MatMul(Primitive):
    """Of the last two axes. The other axes of its inputs are equal."""

    def compute(self, *inputs: Array) -> Array:
        return np.asarray(inputs[0] @ inputs[1])

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        a, b = output.inputs
        to_a = matmul(gradient, flip(b))
        # So that it comes out laid as b is in memory.
        if isinstance(b.primitive, Transpose) and b.primitive.order[-1] != b.rank - 1:
            return to_a, flip(matmul(flip(gradient), a))
        return to_a, matmul(flip(a), gradient)


def flip(matrices: Value) -> Value:
    return move_axis(matrices, -1, -2)


def matmul(a: Value, b: Value) -> Value:
    """As in NumPy."""
    if not a.rank or not b.rank or a.shape[-1] != b.shape[-min(b.rank, 2)]:
        raise CkError(f"it cannot multiply {format_shape(a.shape)} by {format_shape(b.shape)}")
    if a.dtype != "float" or b.dtype != "float":
        raise CkError("it multiplies only matrices of floats")
    if b.rank == 1:
        return reshape(matmul(a, reshape(b, (-1, 1))), a.shape[:-1])
    if b.rank == 2 and a.rank != 2:
        rows = reshape(a, (math.prod(a.shape[:-1]), a.shape[-1]))
        return reshape(matmul(rows, b), (*a.shape[:-1], b.shape[1]))
    if a.rank == 1:
        return reshape(matmul(reshape(a, (1, -1)), b), (*b.shape[:-2], b.shape[-1]))
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    operands = [expand(item, batch + item.shape[-2:]) for item in (a, b)]
    return build(MatMul(), operands, (*batch, a.shape[-2], b.shape[-1]))
