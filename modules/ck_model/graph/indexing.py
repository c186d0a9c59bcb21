"""Gather and scatter, along the middle of three axes."""

import math
from dataclasses import dataclass

import numpy as np

from ck import CkError
from ck_model.graph.movement import expand, positive_axis, reshape
from ck_model.graph.values import Array, Gradients, Primitive, Value, build


def _positions(indices: Array, length: int) -> tuple[tuple[Array, ...], Array]:
    """An index into the table for each pick, and whether it lies inside."""
    inside = (indices >= -length) & (indices < length)
    outer, inner = np.arange(indices.shape[0])[:, None, None], np.arange(indices.shape[-1])
    return (outer, np.where(inside, indices, 0), inner), inside


@dataclass(frozen=True)
class Gather(Primitive):
    """`y[i, j, k] = table[i, indices[i, j, k], k]`, or 0 for an index outside the table."""

    def compute(self, *inputs: Array) -> Array:
        table, indices = inputs
        positions, inside = _positions(indices, table.shape[1])
        return np.where(inside, table[positions], 0).astype(table.dtype)

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        table, indices = output.inputs
        return build(Scatter(table.shape[1]), (gradient, indices), table.shape), None


@dataclass(frozen=True)
class Scatter(Primitive):
    """The transpose of Gather, which adds each pick to a table of zeros."""

    length: int

    def compute(self, *inputs: Array) -> Array:
        picks, indices = inputs
        positions, inside = _positions(indices, self.length)
        table = np.zeros((picks.shape[0], self.length, picks.shape[2]), picks.dtype)
        np.add.at(table, positions, np.where(inside, picks, 0))
        return table


def _gather(table: Value, indices: Value, axis: int) -> Value:
    if indices.dtype != "int":
        raise CkError("its indices must be integers")
    outer, length = math.prod(table.shape[:axis]), table.shape[axis]
    if indices.array is not None and not _positions(indices.array, length)[1].all():
        raise CkError(f"it has an index outside an axis of {length}")
    shape = (outer, indices.shape[1], math.prod(table.shape[axis + 1 :]))
    rows = reshape(table, (outer, length, shape[2]))
    return build(Gather(), (rows, expand(indices, shape)), shape)


def gather(table: Value, indices: Value, axis: int = 0) -> Value:
    """As numpy.take."""
    axis = positive_axis(axis, table.rank)
    picks = _gather(table, reshape(indices, (1, indices.size, 1)), axis)
    return reshape(picks, table.shape[:axis] + indices.shape + table.shape[axis + 1 :])


def gather_along(table: Value, indices: Value, axis: int) -> Value:
    """As numpy.take_along_axis."""
    axis = positive_axis(axis, table.rank)
    rows = reshape(indices, (math.prod(table.shape[:axis]), indices.shape[axis], -1))
    return reshape(_gather(table, rows, axis), indices.shape)
