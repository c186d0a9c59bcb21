"""The operators that pick elements by their positions."""

import math

import numpy as np

from ck import CkError
from ck_model.graph import indexing
from ck_model.graph.movement import along, narrow, positive_axis, reshape, take
from ck_model.graph.reductions import total
from ck_model.graph.values import Value, constant
from ck_model.operators.registry import operator


@operator("Gather")
def gather(data: Value, indices: Value, *, axis: int = 0) -> Value:
    """Constant indices that are evenly spaced make a slice, which costs nothing."""
    axis = positive_axis(axis, data.rank)
    if indices.array is not None and indices.dtype == "int" and indices.size:
        length, wanted = data.shape[axis], indices.array.ravel()
        wanted = np.where(wanted < 0, wanted + length, wanted).tolist()
        step = wanted[1] - wanted[0] if wanted[1:] else 1
        spaced = range(wanted[0], wanted[-1] + 1, max(step, 1))
        if list(spaced) == wanted and 0 <= wanted[0] <= wanted[-1] < length:
            shape = data.shape[:axis] + indices.shape + data.shape[axis + 1 :]
            return reshape(take(data, along(data.shape, axis, spaced)), shape)
    return indexing.gather(data, indices, axis)


@operator("GatherElements")
def gather_elements(data: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = positive_axis(axis, data.rank)
    for other in set(range(data.rank)) - {axis}:
        if indices.shape[other] > data.shape[other]:
            raise CkError("its indices are larger than its data")
        data = narrow(data, other, 0, indices.shape[other])
    return indexing.gather_along(data, indices, axis)


@operator("GatherND")
def gather_nd(data: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    """As one gather of rows, whose numbers count over the batch's axes too."""
    end = batch_dims + indices.shape[-1]
    lengths, batch = data.shape[batch_dims:end], data.shape[:batch_dims]
    steps = constant([math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))])
    rows = total((indices < 0).where(indices + constant(lengths), indices) * steps, [-1])
    firsts = np.arange(math.prod(batch)).reshape(batch + (1,) * (rows.rank - batch_dims))
    rows = reshape(rows + constant(firsts * math.prod(lengths)), indices.shape[:-1])
    return gather(reshape(data, (-1, *data.shape[end:])), rows)


@operator("Trilu")
def triangle(x: Value, k: int = 0, *, upper: bool = True) -> Value:
    above = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    return constant(above >= k if upper else above <= k).where(x, 0)
