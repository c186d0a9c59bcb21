"""A value of a graph, with NumPy's arithmetic and broadcasting.

Building a value computes nothing, unless all its inputs are constants: then it is a constant too.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Union

import numpy as np
from numpy.typing import ArrayLike

from ck import CkError
from ck_model.graph import instructions
from ck_model.graph.instructions import INSTRUCTIONS
from ck_model.graph.instructions import Array as Array
from ck_model.graph.instructions import DType as DType

Shape = tuple[int, ...]
Phase = Literal["forward", "backward", "update"]
Operand = Union["Value", float]
Gradients = Sequence[Union["Value", None]]


class Origin(NamedTuple):
    """The node of the model that a value is computed for."""

    node: str
    phase: Phase = "forward"


_origin = ContextVar("origin", default=Origin("_"))  # noqa: B039 (a tuple)
_serials = itertools.count()


@contextmanager
def origin(node: str, phase: Phase = "forward") -> Iterator[None]:
    """Book the values that the block builds to a node."""
    token = _origin.set(Origin(node, phase))
    try:
        yield
    finally:
        _origin.reset(token)


def format_shape(shape: Sequence[int | str]) -> str:
    return "x".join(map(str, shape)) or "a scalar"


class Primitive:
    """What makes a value from its inputs. Subclasses are dataclasses of their attributes."""

    def compute(self, *inputs: Array) -> Array:
        """The reference in NumPy."""
        raise NotImplementedError

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        """One for each of the output's inputs. It may still have the axes of a broadcast."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Constant(Primitive):
    array: Array

    def compute(self, *inputs: Array) -> Array:
        return self.array


@dataclass(frozen=True)
class Input(Primitive):
    """What the caller fills in before each step or prediction."""

    name: str


@dataclass(frozen=True, eq=False)
class Weight(Primitive):
    """What outlives a step. Without `values`, it starts uniformly random within `bound`."""

    name: str
    role: Literal["trained", "frozen", "statistics", "state"]
    values: ArrayLike | None = field(default=None, repr=False)
    bound: float = 0.0
    stream_position: int = 0
    """Where its part of the seed's random numbers starts."""


@dataclass(frozen=True)
class Elementwise(Primitive):
    name: str

    def compute(self, *inputs: Array) -> Array:
        return instructions.compute(self.name, *inputs)

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        rule = INSTRUCTIONS[self.name].gradient
        return rule(gradient, output, *output.inputs) if rule else [None] * len(output.inputs)


@dataclass(frozen=True, eq=False)
class Value:
    primitive: Primitive
    inputs: tuple[Value, ...] = field(repr=False)
    shape: Shape
    dtype: DType = "float"
    origin: Origin = field(default_factory=_origin.get)
    serial: int = field(default_factory=_serials.__next__)
    """Is larger than those of the inputs."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def array(self) -> Array | None:
        """The elements of a constant."""
        return self.primitive.array if isinstance(self.primitive, Constant) else None

    def is_all(self, number: float) -> bool:
        """Whether this is a constant that holds only that number."""
        return self.array is not None and bool(np.all(self.array == number))

    def apply(self, name: str, *others: Operand) -> Value:
        """An instruction's result. Integers and booleans take its `int_` twin."""
        operands = [self, *map(self._like, others)]
        if self.dtype != "float" and f"int_{name}" in INSTRUCTIONS:
            name = f"int_{name}"
        if any((item.dtype == "float") != instructions.takes_floats(name) for item in operands):
            types = " and ".join(item.dtype for item in operands)
            raise CkError(f"it cannot {name.removeprefix('int_')} values of type {types}")
        return _elementwise(name, operands)

    def where(self, yes: Operand, no: Operand) -> Value:
        """`yes` where this boolean is true, and otherwise `no`."""
        model = next((item for item in (yes, no) if isinstance(item, Value)), constant(0.0))
        first, second = model._like(yes), model._like(no)
        if self.dtype == "float" or (first.dtype == "float") != (second.dtype == "float"):
            raise CkError("it needs a boolean, and two values of one type to choose from")
        for truth, chosen in (1, first), (0, second):
            if self.is_all(truth) and chosen.shape == broadcast_shapes(self, first, second):
                return chosen
        return _elementwise("select", [self, first, second])

    def cast(self, dtype: DType) -> Value:
        if dtype == self.dtype:
            return self
        if dtype == "bool":
            return ~self.equals(0)
        if self.dtype == "bool" and dtype == "int":
            return _elementwise("int_add", [self, constant(0)])
        return self.apply(f"to_{dtype}")

    def equals(self, other: Operand) -> Value:
        return self.apply("equal", other)

    def _like(self, other: Operand) -> Value:
        return other if isinstance(other, Value) else constant(other, self.dtype)

    def _unless_neutral(self, name: str, other: Operand, neutral: int) -> Value:
        first, second = self, self._like(other)
        if first.array is not None and name in ("add", "multiply"):
            first, second = second, first
        is_same = first.dtype == second.dtype and broadcast_shapes(first, second) == first.shape
        return first if is_same and second.is_all(neutral) else first.apply(name, second)

    def __add__(self, other: Operand) -> Value:
        return self._unless_neutral("add", other, 0)

    def __sub__(self, other: Operand) -> Value:
        return self._unless_neutral("subtract", other, 0)

    def __mul__(self, other: Operand) -> Value:
        return self._unless_neutral("multiply", other, 1)

    def __truediv__(self, other: Operand) -> Value:
        divisor = self._like(other)
        if self.dtype == "float" and divisor.array is not None and self.array is None:
            inverse = 1 / divisor
            if np.all(np.abs(inverse.primitive.compute()) < 1e30):
                return self * inverse
        return self._unless_neutral("divide", divisor, 1)

    def __pow__(self, other: Operand) -> Value:
        exponent = self._like(other)
        if broadcast_shapes(self, exponent) == self.shape:
            for count in 1, 2, 3, 4:
                if exponent.is_all(count):
                    return math.prod([self] * (count - 1), start=self)
            if exponent.is_all(0.5):
                return self.apply("sqrt")
        return self.apply("power", exponent)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> Value:
        return self._like(other).apply("subtract", self)

    def __rtruediv__(self, other: float) -> Value:
        return self._like(other).apply("divide", self)

    def __neg__(self) -> Value:
        return self * -1

    def __lt__(self, other: Operand) -> Value:
        return self.apply("less", other)

    def __le__(self, other: Operand) -> Value:
        return self.apply("less_equal", other)

    def __gt__(self, other: Operand) -> Value:
        return self._like(other) < self

    def __ge__(self, other: Operand) -> Value:
        return self._like(other) <= self

    def __and__(self, other: Value) -> Value:
        return self.apply("minimum", other)

    def __or__(self, other: Value) -> Value:
        return self.apply("maximum", other)

    def __invert__(self) -> Value:
        return self.equals(0)


_KINDS: dict[str, DType] = {"b": "bool", "i": "int", "u": "int"}


def constant(values: ArrayLike, dtype: DType | None = None) -> Value:
    array = np.asarray(values)
    if array.dtype.kind in "OSUc":
        raise CkError("it has a constant that does not hold real numbers")
    dtype = dtype or _KINDS.get(array.dtype.kind, "float")
    with np.errstate(over="ignore"):
        stored = array.astype(np.float32 if dtype == "float" else np.int32, copy=False)
    if dtype != "float" and not np.array_equal(stored, array):
        raise CkError("it has a constant that does not fit in an integer of 32 bits")
    return Value(Constant(stored), (), stored.shape, dtype)


def build(
    primitive: Primitive, inputs: Sequence[Value], shape: Iterable[int], dtype: DType | None = None
) -> Value:
    """A primitive's result, which by default has the type of its first input."""
    shape, dtype = tuple(map(int, shape)), dtype or inputs[0].dtype
    if 0 in shape:
        return constant(np.zeros(shape), dtype)
    arrays = [item.array for item in inputs if item.array is not None]
    if len(arrays) == len(inputs):
        return constant(primitive.compute(*arrays), dtype)
    return Value(primitive, tuple(inputs), shape, dtype)


def _elementwise(name: str, operands: Sequence[Value]) -> Value:
    dtype = INSTRUCTIONS[name].result or operands[-1].dtype
    return build(Elementwise(name), operands, broadcast_shapes(*operands), dtype)


def broadcast_shapes(*items: Value | Shape) -> Shape:
    shapes = [item.shape if isinstance(item, Value) else item for item in items]
    lengths = [
        set(axis) - {1} for axis in itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    ]
    if any(len(axis) > 1 for axis in lengths):
        listed = " and ".join(map(format_shape, shapes))
        raise CkError(f"the shapes {listed} cannot be broadcast together")
    return tuple(max(axis, default=1) for axis in reversed(lengths))


def in_order(
    outputs: Iterable[Value], inputs_of: Callable[[Value], Sequence[Value]] = lambda v: v.inputs
) -> list[Value]:
    """The outputs and all that they are computed from, in the order in which they were built."""
    pending = list(outputs)
    found = set(pending)
    while pending:
        new = set(inputs_of(pending.pop())) - found
        found |= new
        pending += new
    return sorted(found, key=lambda value: value.serial)


def evaluate(outputs: Sequence[Value], feeds: Mapping[Value, Array]) -> list[Array]:
    """Compute values in NumPy, from the arrays of their inputs and weights."""
    values = in_order(outputs)
    last_readers = {item: value for value in values for item in value.inputs}
    arrays = dict(feeds)
    for value in values:
        if value not in arrays:
            arrays[value] = value.primitive.compute(*(arrays[item] for item in value.inputs))
        for item in set(value.inputs).difference(outputs):
            if last_readers[item] is value:
                del arrays[item]
    return [arrays[output] for output in outputs]
