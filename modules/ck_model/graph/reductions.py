"""Sums and maxima over axes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ck import CkError
from ck_model.graph.movement import expand, positive_axis, reshape
from ck_model.graph.values import Array, Gradients, Primitive, Shape, Value, build


@dataclass(frozen=True)
class Reduce(Primitive):
    """The result keeps the axes, with a length of 1."""

    kind: Literal["add", "maximum"]
    axes: tuple[int, ...]

    def compute(self, *inputs: Array) -> Array:
        function = np.add if self.kind == "add" else np.maximum
        return np.asarray(function.reduce(inputs[0], self.axes, inputs[0].dtype, keepdims=True))

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        (source,) = output.inputs
        if self.kind == "add":
            return [expand(gradient, source.shape)]
        winners = source.equals(output).cast("float")
        return [winners * (gradient / total(winners, self.axes))]


def _reduce(kind: Literal["add", "maximum"], value: Value, axes: Iterable[int]) -> Value:
    chosen = {positive_axis(axis, value.rank) for axis in axes}
    shape = tuple(1 if axis in chosen else length for axis, length in enumerate(value.shape))
    if kind == "maximum" and value.size < math.prod(shape):
        raise CkError("it has no values to take the largest of")
    primitive = Reduce(kind, tuple(sorted(chosen)))
    return value if shape == value.shape else build(primitive, [value], shape)


def total(value: Value, axes: Iterable[int] | None = None) -> Value:
    value = value.cast("int") if value.dtype == "bool" else value
    return _reduce("add", value, range(value.rank) if axes is None else axes)


def largest(value: Value, axes: Iterable[int]) -> Value:
    return _reduce("maximum", value, axes)


def mean(value: Value, axes: Iterable[int]) -> Value:
    sums = total(value, axes)
    return sums / (value.size // max(sums.size, 1))


def sum_to(value: Value, shape: Shape) -> Value:
    """Undo a broadcast on the way back."""
    padded = (1,) * (value.rank - len(shape)) + shape
    return reshape(total(value, (axis for axis, n in enumerate(padded) if n == 1)), shape)
