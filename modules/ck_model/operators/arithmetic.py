"""Arithmetic, comparisons and casts."""

import operator as python
from collections.abc import Callable
from functools import reduce

import numpy as np

from ck import CkError
from ck_model.graph.values import DType, Value
from ck_model.operators.registry import operator

CAST_TYPES: dict[int, DType] = {1: "float", 11: "float", 6: "int", 7: "int", 9: "bool"}
"""ONNX's numbers for float, double, int32, int64 and bool. A plan has only 32 bits for each."""


def _unary(name: str, function: Callable[[Value], Value]) -> None:
    def apply(x: Value) -> Value:
        return function(x)

    operator(name)(apply)


def _binary(name: str, function: Callable[[Value, Value], Value]) -> None:
    def apply(a: Value, b: Value) -> Value:
        return function(a, b)

    operator(name)(apply)


def _exp(x: Value) -> Value:
    return x.apply("exp")


def _abs(x: Value) -> Value:
    return x.apply("abs") if x.dtype == "float" else x.apply("maximum", -x)


for _name in "Cos", "Erf", "Exp", "Floor", "Log", "Round", "Sin", "Sqrt", "Tanh":
    _unary(_name, python.methodcaller("apply", _name.lower()))
_unary("Abs", _abs)
_unary("Ceil", lambda x: -(-x).apply("floor"))
_unary("Cosh", lambda x: (_exp(x) + _exp(-x)) / 2)
_unary("Identity", lambda x: x)
_unary("IsNaN", lambda x: ~x.equals(x))
_unary("Neg", python.neg)
_unary("Not", python.invert)
_unary("Reciprocal", lambda x: 1 / x)
_unary("Sign", lambda x: (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype))
_unary("Tan", lambda x: x.apply("sin") / x.apply("cos"))
_binary("Add", python.add)
_binary("And", python.and_)
_binary("Div", python.truediv)
_binary("Equal", Value.equals)
_binary("Greater", python.gt)
_binary("GreaterOrEqual", python.ge)
_binary("Less", python.lt)
_binary("LessOrEqual", python.le)
_binary("Mul", python.mul)
_binary("Or", python.or_)
_binary("Sub", python.sub)
_binary("Xor", lambda a, b: ~a.equals(b))


@operator("Pow")
def power(base: Value, exponent: Value) -> Value:
    if base.dtype != "float":
        raise CkError("its base must be a float")
    return base ** exponent.cast("float")


@operator("Mod")
def modulo(a: Value, b: Value, *, fmod: bool = False) -> Value:
    """With `fmod` the result has the sign of a, and otherwise that of b."""
    if a.dtype == "float":
        raise CkError("it takes only integers")
    rest = a - a / b * b
    return rest if fmod else (~rest.equals(0) & ~(rest < 0).equals(b < 0)).where(rest + b, rest)


@operator("Sum")
def add_all(*values: Value) -> Value:
    return reduce(python.add, values)


@operator("Mean")
def mean_of(*values: Value) -> Value:
    return add_all(*values) / len(values)


@operator("Max")
def maximum(*values: Value) -> Value:
    return reduce(lambda a, b: a.apply("maximum", b), values)


@operator("Min")
def minimum(*values: Value) -> Value:
    return reduce(lambda a, b: a.apply("minimum", b), values)


@operator("Where")
def where(condition: Value, yes: Value, no: Value) -> Value:
    return condition.where(yes, no)


@operator("IsInf")
def is_infinite(x: Value, *, detect_negative: bool = True, detect_positive: bool = True) -> Value:
    return x.equals(-np.inf if detect_negative else np.nan) | x.equals(
        np.inf if detect_positive else np.nan
    )


@operator("Cast")
def cast(x: Value, *, to: int, saturate: bool = True, round_mode: str = "up") -> Value:
    """The last two attributes concern only floats of 8 bits."""
    if to not in CAST_TYPES:
        raise CkError("it can cast only to float32, float64, int32, int64 and bool")
    return x.cast(CAST_TYPES[to])
