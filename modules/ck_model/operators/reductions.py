"""Reductions over axes."""

from collections.abc import Callable, Sequence

import numpy as np

from ck import CkError
from ck_model.graph.movement import move_axis, positive_axis, reshape
from ck_model.graph.reductions import largest, mean, total
from ck_model.graph.values import Value, constant
from ck_model.operators.registry import Ints, operator
from ck_model.operators.shapes import squeeze


def _reduction(name: str, function: Callable[[Value, Ints], Value]) -> None:
    def apply(
        x: Value, axes: Ints = (), *, keepdims: bool = True, noop_with_empty_axes: bool = False
    ) -> Value:
        axes = axes or (() if noop_with_empty_axes else range(x.rank))
        result = function(x, axes)
        return result if keepdims else squeeze(result, axes)

    operator(name)(apply)


def _smallest(x: Value, axes: Ints) -> Value:
    return ~largest(~x, axes) if x.dtype == "bool" else -largest(-x, axes)


def _log_sum_exp(x: Value, axes: Ints) -> Value:
    top = largest(x, axes)
    top = (top.apply("abs") < np.inf).where(top, 0)
    return total((x - top).apply("exp"), axes).apply("log") + top


def _norm(x: Value, axes: Sequence[int]) -> Value:
    """The Euclidean one. As in PyTorch, its gradient at zero is zero."""
    squares = total(x * x, axes)
    is_zero = squares.equals(0)
    return is_zero.where(0, is_zero.where(1, squares).apply("sqrt"))


_reduction("ReduceL1", lambda x, axes: total(x.apply("abs"), axes))
_reduction("ReduceL2", _norm)
_reduction("ReduceLogSum", lambda x, axes: total(x, axes).apply("log"))
_reduction("ReduceLogSumExp", _log_sum_exp)
_reduction("ReduceMax", largest)
_reduction("ReduceMean", mean)
_reduction("ReduceMin", _smallest)
_reduction("ReduceSum", total)
_reduction("ReduceSumSquare", lambda x, axes: total(x * x, axes))


@operator("ArgMax")
def arg_max(
    x: Value, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False
) -> Value:
    axis, sign = positive_axis(axis, x.rank), 1 if select_last_index else -1
    ranks = constant(sign * np.arange(x.shape[axis]).reshape(-1, *[1] * (x.rank - 1 - axis)))
    best = largest(x.equals(largest(x, [axis])).where(ranks, -x.shape[axis]), [axis]) * sign
    return best if keepdims else squeeze(best, [axis])


@operator("ArgMin")
def arg_min(
    x: Value, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False
) -> Value:
    return arg_max(-x, axis=axis, keepdims=keepdims, select_last_index=select_last_index)


@operator("CumSum")
def cumulative_sum(x: Value, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Value:
    """Each sum is a row of a triangle, so the work grows with the square of the length."""
    length = x.shape[positive_axis(axis, x.rank)]
    if length > 4096:
        raise CkError(f"its axis is {length} long, and the limit is 4096")
    triangle = np.tri(length, k=-int(exclusive), dtype=bool)
    terms = move_axis(x, axis, -1)
    chosen = constant(triangle.T if reverse else triangle).where(reshape(terms, (-1, 1, length)), 0)
    return move_axis(reshape(total(chosen, [-1]), terms.shape), -1, axis)
