"""Normalisation to a mean of 0 and a variance of 1, followed by a scale and a bias."""

import math
from collections.abc import Sequence

from ck import CkError
from ck_model.graph.graph import is_training, update_after_step
from ck_model.graph.layers import layer
from ck_model.graph.movement import narrow, positive_axis, reshape, take
from ck_model.graph.reductions import mean, total
from ck_model.graph.values import Gradients, Value, Weight, constant, format_shape, origin
from ck_model.operators.arithmetic import add_all
from ck_model.operators.registry import operator
from ck_model.operators.shapes import pad


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """The mean and the variance.

    A whole batch is too large for the cache, so it is read only once. Its sums are of the distance
    from the mean of a few samples' central values, which keeps them from cancelling.
    """
    if 0 not in axes:
        centre = mean(x, axes)
        return centre, mean((x - centre) ** 2, axes)
    few = [
        range(n // 2, n // 2 + 1) if axis in axes else range(n) for axis, n in enumerate(x.shape)
    ]
    first = mean(take(x, (range(min(x.shape[0], 32)), *few[1:])), [0])
    offsets = x - first
    offset, squares = mean(offsets, axes), mean(offsets**2, axes)
    return first + offset, (squares - offset**2).apply("maximum", 0)


def _normalize(
    x: Value, scale: Value, bias: Value, axes: Sequence[int], epsilon: float
) -> tuple[Value, Value, Value]:
    """The result, the mean and the variance."""
    centre, variance = _moments(x, axes)
    gain, count = 1 / (variance + epsilon).apply("sqrt"), x.size // centre.size
    sides = (1,) * (x.rank - scale.rank) + scale.shape
    is_by_group = all(sides[axis] == 1 for axis in axes)

    def gradient(
        g: Value, y: Value, x: Value, scale: Value, _: Value, centre: Value, gain: Value
    ) -> Gradients:
        if is_by_group:
            to_bias, to_scale = total(g, axes), total(g * (x - centre), axes) * gain
            factor = scale * gain
            slope = factor * gain * to_scale * (-1 / count)
            offset = factor * to_bias * (-1 / count) - centre * slope
            return g * factor + (x * slope + offset), to_scale, to_bias
        unit, scaled = (x - centre) * gain, g * scale
        return (scaled - mean(scaled, axes) - unit * mean(scaled * unit, axes)) * gain, g * unit, g

    if is_by_group and 0 in axes:
        y = x * (factor := scale * gain) + (bias - centre * factor)
    else:
        y = (x - centre) * gain * scale + bias
    return layer("normalize", y, (x, scale, bias, centre, gain), gradient), centre, variance


def _by_channel(x: Value, *vectors: Value) -> list[Value]:
    if any(vector.shape != x.shape[1:2] for vector in vectors) or x.rank < 2:
        sizes = " and ".join(dict.fromkeys(format_shape(vector.shape) for vector in vectors))
        raise CkError(f"it cannot normalise {format_shape(x.shape)} as {sizes} channels")
    return [reshape(vector, (-1, *[1] * (x.rank - 2))) for vector in vectors]


@operator("BatchNormalization")
def batch_normalization(
    x: Value,
    scale: Value,
    bias: Value,
    running_mean: Value,
    running_variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: bool = False,
    spatial: bool = True,
) -> Value:
    """`momentum` is the share of the old statistics. As in PyTorch, their variance is unbiased."""
    if not (epsilon >= 0 and 0 <= momentum <= 1 and spatial):
        raise CkError("its epsilon must be at least 0, its momentum from 0 to 1, and spatial 1")
    arguments = x, scale, bias, running_mean, running_variance
    scale, bias, centre, variance = _by_channel(*arguments)
    trains, count = bool(training_mode) and is_training(), x.size // x.shape[1]
    if not trains:
        known = _stored(running_variance)
        if known is not None and not (known + epsilon > 0).is_all(1):
            raise CkError("its variance must be above 0")
        factor = scale / (variance + epsilon).apply("sqrt")
        y = x * factor + (bias - centre * factor)
    elif count == 1:
        raise CkError("it needs more than one value for each channel", hint="raise --batch_size")
    else:
        y, centre, variance = _normalize(x, scale, bias, [0, *range(2, x.rank)], epsilon)
        with origin(y.origin.node, "update"):
            batch = {running_mean: centre, running_variance: variance * (count / (count - 1))}
            update_after_step(
                {
                    old: old * momentum + reshape(new, old.shape) * (1 - momentum)
                    for old, new in batch.items()
                }
            )
    return layer("batch_norm", y, arguments, epsilon=epsilon, momentum=momentum, training=trains)


def _stored(value: Value) -> Value | None:
    """A constant, or the initial values of a weight."""
    if isinstance(value.primitive, Weight) and value.primitive.values is not None:
        return constant(value.primitive.values, "float")
    return None if value.array is None else value


@operator("LayerNormalization")
def layer_normalization(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    axis, bias = positive_axis(axis, x.rank), constant(0.0) if bias is None else bias
    y, centre, variance = _normalize(x, scale, bias, range(axis, x.rank), epsilon)
    y = layer("layer_norm", y, (x, scale, bias), axis=axis, epsilon=epsilon)
    return [y, centre, 1 / (variance + epsilon).apply("sqrt")]


@operator("InstanceNormalization")
def instance_normalization(x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    return group_normalization(x, scale, bias, num_groups=scale.size, epsilon=epsilon)


@operator("GroupNormalization", since=21)
def group_normalization(
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    _by_channel(x, scale, bias)
    grouped = reshape(x, (x.shape[0], num_groups, -1, math.prod(x.shape[2:])))
    factors = (reshape(vector, (num_groups, -1, 1)) for vector in (scale, bias))
    y, _, _ = _normalize(grouped, next(factors), next(factors), (2, 3), epsilon)
    return layer(
        "group_norm", reshape(y, x.shape), (x, scale, bias), groups=num_groups, epsilon=epsilon
    )


@operator("LRN")
def local_response_normalization(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    squares = pad(x * x, [(size - 1) // 2, size // 2], axes=[1])
    sums = add_all(*(narrow(squares, 1, first, x.shape[1]) for first in range(size)))
    return x * (sums * (alpha / size) + bias) ** -beta


@operator("LpNormalization")
def lp_normalization(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    if p not in (1, 2):
        raise CkError(f"its p must be 1 or 2, not {p}")
    sums = total(x.apply("abs") ** p, [axis])
    return x / sums.equals(0).where(1.0, sums) ** (1 / p)
