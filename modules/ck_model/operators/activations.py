"""Activation functions."""

import math

import numpy as np

from ck import CkError
from ck_model.graph.layers import layer
from ck_model.graph.movement import positive_axis, reshape
from ck_model.graph.reductions import largest, total
from ck_model.graph.values import Gradients, Value
from ck_model.operators.registry import operator


@operator("Relu")
def relu(x: Value) -> Value:
    return layer("relu", x.apply("maximum", 0), [x])


@operator("Clip")
def clip(x: Value, min: Value | None = None, max: Value | None = None) -> Value:
    """As in PyTorch, the gradient passes at the bounds themselves, unless this is ReLU6."""
    for bound in filter(None, (min, max)):
        if bound.size != 1 or (bound.array is not None and np.isnan(bound.array).any()):
            raise CkError("each bound must be one number")
    if min is None or max is None or not (min.is_all(0) and max.is_all(6)):
        y = x if min is None else (x < min).where(min, x)
        return y if max is None else (y > max).where(max, y)
    y = x.apply("maximum", min).apply("minimum", max)
    return layer("clip", y, (x, min, max), lambda g, y, x, a, b: [((y > a) & (y < b)).where(g, 0)])


@operator("Sigmoid")
def sigmoid(x: Value) -> Value:
    return layer("sigmoid", x.apply("sigmoid"), [x])


@operator("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return (x * alpha + beta).apply("maximum", 0).apply("minimum", 1)


@operator("HardSwish")
def hard_swish(x: Value) -> Value:
    return layer("hard_swish", x * hard_sigmoid(x, alpha=1 / 6), [x])


@operator("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return layer("leaky_relu", (x > 0).where(x, x * alpha), [x], alpha=alpha)


@operator("PRelu")
def parametric_relu(x: Value, slope: Value) -> Value:
    return (x > 0).where(x, x * slope)


@operator("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return (x > 0).where(x, (x.apply("minimum", 0).apply("exp") - 1) * alpha)


@operator("Selu")
def selu(
    x: Value, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507009673118591
) -> Value:
    """ONNX's own definition would overflow in the branch that is not taken."""
    return elu(x, alpha=alpha) * gamma


@operator("Softplus")
def softplus(x: Value) -> Value:
    y = x.apply("maximum", 0) + (1 + (-x.apply("abs")).apply("exp")).apply("log")
    return layer("softplus", y, [x], lambda g, y, x: [g * sigmoid(x)])


@operator("Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    if approximate == "none":
        step = (x * math.sqrt(0.5)).apply("erf")
    elif approximate == "tanh":
        scale = math.sqrt(2 / math.pi)
        step = (x * (x * x * (0.044715 * scale) + scale)).apply("tanh")
    else:
        raise CkError(f"its approximate must be none or tanh, not {approximate}")
    return layer("gelu", x * (step * 0.5 + 0.5), [x], approximate=approximate)


@operator("Softmax", since=13)
def softmax(x: Value, *, axis: int = -1) -> Value:
    axis = positive_axis(axis, x.rank)
    powers = (x - largest(x, [axis])).apply("exp")

    def gradient(g: Value, y: Value, x: Value) -> Gradients:
        # Attention replaces the NaN of a row that is all masked, and that row has no gradient.
        y = (y > 0).where(y, 0)
        return [y * (g - total(g * y, [axis]))]

    return layer("softmax", powers * (1 / total(powers, [axis])), [x], gradient, axis=axis)


@operator("LogSoftmax", since=13)
def log_softmax(x: Value, *, axis: int = -1) -> Value:
    axis = positive_axis(axis, x.rank)
    shifted = x - largest(x, [axis])

    def gradient(g: Value, y: Value, x: Value) -> Gradients:
        return [g - y.apply("exp") * total(g, [axis])]

    y = shifted - total(shifted.apply("exp"), [axis]).apply("log")
    return layer("log_softmax", y, [x], gradient, axis=axis)


@operator("Softmax")
def old_softmax(x: Value, *, axis: int = 1) -> Value:
    return reshape(softmax(_joined_from(x, axis)), x.shape)


@operator("LogSoftmax")
def old_log_softmax(x: Value, *, axis: int = 1) -> Value:
    return reshape(log_softmax(_joined_from(x, axis)), x.shape)


def _joined_from(x: Value, axis: int) -> Value:
    """Before opset 13, an axis is taken together with all later ones."""
    return reshape(x, (*x.shape[: positive_axis(axis, x.rank)], -1))
