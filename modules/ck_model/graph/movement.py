"""The primitives that only move elements. All but Assemble cost nothing in a plan."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ck import CkError
from ck_model.graph.values import (
    Array,
    Gradients,
    Primitive,
    Shape,
    Value,
    broadcast_shapes,
    build,
    format_shape,
)

Region = tuple[range, ...]
"""The positions that are taken along each axis."""


def positive_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise CkError(f"it has no axis {axis} among {rank}")
    return axis % rank


def slices_of(region: Region) -> tuple[slice, ...]:
    return tuple(slice(at.start, None if at.stop < 0 else at.stop, at.step) for at in region)


@dataclass(frozen=True)
class Reshape(Primitive):
    shape: Shape

    def compute(self, *inputs: Array) -> Array:
        return inputs[0].reshape(self.shape)

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        return [reshape(gradient, output.inputs[0].shape)]


def reshape(value: Value, lengths: Iterable[int]) -> Value:
    """One length may be -1."""
    shape = asked = tuple(lengths)
    if asked.count(-1) == 1 and (known := -math.prod(asked)) > 0:
        shape = tuple(value.size // known if length == -1 else length for length in asked)
    if math.prod(shape) != value.size or min(shape, default=0) < 0:
        raise CkError(f"it cannot reshape {format_shape(value.shape)} to {format_shape(asked)}")
    if shape != value.shape and isinstance(value.primitive, Reshape):
        value = value.inputs[0]
    return value if shape == value.shape else build(Reshape(shape), [value], shape)


@dataclass(frozen=True)
class Transpose(Primitive):
    order: tuple[int, ...]

    def compute(self, *inputs: Array) -> Array:
        return inputs[0].transpose(self.order)

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        return [transpose(gradient, map(self.order.index, range(gradient.rank)))]


def transpose(value: Value, axes: Iterable[int]) -> Value:
    order, same = tuple(axes), tuple(range(value.rank))
    if tuple(sorted(order)) != same:
        raise CkError(f"{list(order)} is not an order of {value.rank} axes")
    if order != same and isinstance(value.primitive, Transpose):
        order, value = tuple(value.primitive.order[axis] for axis in order), value.inputs[0]
    shape = (value.shape[axis] for axis in order)
    return value if order == same else build(Transpose(order), [value], shape)


def move_axis(value: Value, source: int, target: int) -> Value:
    order = list(range(value.rank))
    order.insert(positive_axis(target, value.rank), order.pop(positive_axis(source, value.rank)))
    return transpose(value, order)


@dataclass(frozen=True)
class Expand(Primitive):
    shape: Shape

    def compute(self, *inputs: Array) -> Array:
        return np.broadcast_to(inputs[0], self.shape)

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        return [gradient]


def expand(value: Value, lengths: Iterable[int]) -> Value:
    shape = broadcast_shapes(value, tuple(lengths))
    return value if shape == value.shape else build(Expand(shape), [value], shape)


@dataclass(frozen=True)
class Slice(Primitive):
    region: Region

    def compute(self, *inputs: Array) -> Array:
        return inputs[0][slices_of(self.region)]

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        return [assemble(output.inputs[0].shape, [(self.region, gradient)])]


def whole(shape: Shape) -> Region:
    return tuple(map(range, shape))


def take(value: Value, region: Region) -> Value:
    if region == whole(value.shape):
        return value
    if isinstance(value.primitive, Assemble) and region in value.primitive.regions:
        return value.inputs[value.primitive.regions.index(region)]
    return build(Slice(region), [value], map(len, region))


def along(shape: Shape, axis: int, positions: range) -> Region:
    axis = positive_axis(axis, len(shape))
    return (*whole(shape[:axis]), positions, *whole(shape[axis + 1 :]))


def narrow(value: Value, axis: int, start: int, length: int = 1) -> Value:
    return take(value, along(value.shape, axis, range(start, start + length)))


@dataclass(frozen=True)
class Assemble(Primitive):
    """Puts each input in its region, none of which overlap, and `fill` everywhere else."""

    shape: Shape
    regions: tuple[Region, ...]
    fill: float = 0

    def compute(self, *inputs: Array) -> Array:
        result = np.full(self.shape, self.fill, np.result_type(*inputs))
        for region, part in zip(self.regions, inputs, strict=True):
            result[slices_of(region)] = part
        return result

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        return [take(gradient, region) for region in self.regions]


def assemble(shape: Shape, parts: Sequence[tuple[Region, Value]], fill: float = 0) -> Value:
    regions, values = zip(*([part for part in parts if part[1].size] or parts), strict=True)
    if regions == (whole(shape),):
        return next(value for region, value in parts if region == regions[0])
    return build(Assemble(shape, regions, fill), values, shape)


def concat(values: Sequence[Value], axis: int) -> Value:
    first = values[0]
    axis = positive_axis(axis, first.rank)
    kinds = {(v.shape[:axis], v.shape[axis + 1 :], v.rank, v.dtype == "float") for v in values}
    if len(kinds) > 1:
        shapes = " and ".join(format_shape(value.shape) for value in values)
        raise CkError(f"it cannot join {shapes} along axis {axis}")
    parts, end = [], 0
    for value in values:
        start, end = end, end + value.shape[axis]
        parts.append((along(first.shape, axis, range(start, end)), value))
    return assemble((*first.shape[:axis], end, *first.shape[axis + 1 :]), parts)
