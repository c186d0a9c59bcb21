"""The arithmetic of a map: each instruction's types, its NumPy reference and its gradient.

lib-plan's src/format/instructions.h has the same list in C.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = Literal["float", "int", "bool"]


@dataclass(frozen=True)
class Instruction:
    compute: Callable[..., Any]
    gradient: Callable[..., tuple[Any, ...]] | None = None
    """From the result's gradient g, the result y and the operands, to the operands' gradients."""
    result: DType | None = None
    """By default the type of the last operand."""


def _unsigned(values: Array) -> Array:
    return np.asarray(values, np.int32).view(np.uint32)


def _to_int(values: Array) -> Array:
    return np.where(np.abs(values) < 2**31, values, 0).astype(np.int32)


def _int_divide(a: Array, b: Array) -> Array:
    return np.where(b == 0, 0, np.trunc(a / np.where(b == 0, 1, b))).astype(np.int64).astype("i4")


def _erf(values: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(values), values.dtype)


def _choice(first_wins: Any, gradient: Any) -> tuple[Any, Any]:
    return first_wins.where(gradient, 0), first_wins.where(0, gradient)


def _power_gradient(g: Any, y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return g * b * a ** (b - 1), (a > 0).where(g * y * a.apply("log"), 0)


INSTRUCTIONS = {
    "add": Instruction(np.add, lambda g, y, a, b: (g, g)),
    "subtract": Instruction(np.subtract, lambda g, y, a, b: (g, -g)),
    "multiply": Instruction(np.multiply, lambda g, y, a, b: (g * b, g * a)),
    "divide": Instruction(np.divide, lambda g, y, a, b: (g / b, -(g * y) / b)),
    "multiply_add": Instruction(lambda a, b, c: a * b + c),
    # These two look at the result, so that a ReLU keeps only its output for the way back.
    "maximum": Instruction(np.maximum, lambda g, y, a, b: _choice(y > b, g)),
    "minimum": Instruction(np.minimum, lambda g, y, a, b: _choice(y < b, g)),
    "power": Instruction(np.power, _power_gradient),
    "abs": Instruction(np.abs, lambda g, y, a: ((a > 0).where(g, (a < 0).where(-g, 0)),)),
    "floor": Instruction(np.floor),
    "round": Instruction(np.rint),
    "sqrt": Instruction(np.sqrt, lambda g, y, a: (g * 0.5 / y,)),
    "exp": Instruction(np.exp, lambda g, y, a: (g * y,)),
    "sigmoid": Instruction(lambda a: 1 / (1 + np.exp(-a)), lambda g, y, a: (g * (y - y * y),)),
    "log": Instruction(np.log, lambda g, y, a: (g / a,)),
    "tanh": Instruction(np.tanh, lambda g, y, a: (g * (1 - y * y),)),
    "erf": Instruction(_erf, lambda g, y, a: (g * (-a * a).apply("exp") * (2 / math.pi**0.5),)),
    "sin": Instruction(np.sin, lambda g, y, a: (g * a.apply("cos"),)),
    "cos": Instruction(np.cos, lambda g, y, a: (-g * a.apply("sin"),)),
    "less": Instruction(np.less, result="bool"),
    "less_equal": Instruction(np.less_equal, result="bool"),
    "equal": Instruction(np.equal, result="bool"),
    "to_int": Instruction(_to_int, result="int"),
    "to_float": Instruction(np.float32, result="float"),
    "select": Instruction(np.where, lambda g, y, a, b, c: (None, *_choice(a, g))),
    "int_add": Instruction(np.add, result="int"),
    "int_subtract": Instruction(np.subtract, result="int"),
    "int_multiply": Instruction(np.multiply, result="int"),
    "int_divide": Instruction(_int_divide, result="int"),
    "int_maximum": Instruction(np.maximum),
    "int_minimum": Instruction(np.minimum),
    "int_less": Instruction(np.less, result="bool"),
    "int_less_equal": Instruction(np.less_equal, result="bool"),
    "int_equal": Instruction(np.equal, result="bool"),
    "xor_shift": Instruction(lambda a, b: a ^ (_unsigned(a) >> _unsigned(b & 31)).view(np.int32)),
    "fraction": Instruction(lambda a: np.float32((_unsigned(a) >> 8) / 2**24), result="float"),
}


def takes_floats(name: str) -> bool:
    return not name.startswith("int_") and name not in ("to_float", "xor_shift", "fraction")


def compute(name: str, *operands: Array) -> Array:
    """Run an instruction on arrays of floats or int32, in which a boolean is 0 or 1."""
    with np.errstate(all="ignore"):
        result = np.asarray(INSTRUCTIONS[name].compute(*operands))
    return result.astype(np.int32) if result.dtype == bool else result
