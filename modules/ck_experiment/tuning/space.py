"""A search space: its dimensions, and the valid configurations, found without listing them all."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from random import Random
from typing import Any

from ck import CkError
from ck_package import holds, names_in

Configuration = tuple[Any, ...]

_WIDE_RATIO = 32
_LISTED = 32
_STEPS_OF_A_NUMBER = 1000
_MAX_INTEGER = 2**53
_BLIND_DRAWS = 30
_MAX_STEPS = 300_000


@dataclass(frozen=True)
class Dimension:
    """One choice to search. ``scale`` is ``linear`` or ``log`` for a range, and else ``list``."""

    name: str
    values: Sequence[Any]
    scale: str = "list"

    @classmethod
    def listed(cls, name: str, values: Iterable[Any]) -> Dimension:
        distinct = tuple(dict.fromkeys(values))
        return cls(name, tuple(sorted(distinct)) if _are_numbers(distinct) else distinct)

    @classmethod
    def declared(cls, name: str, schema: Mapping[str, Any]) -> Dimension | None:
        """What a parameter's schema offers, or ``None`` if it leaves the values open."""
        default = schema.get("default")
        kind = schema.get("type") or {bool: "boolean", int: "integer"}.get(type(default), "number")
        if "enum" in schema:
            return cls.listed(name, schema["enum"])
        if kind == "boolean":
            return cls(name, (False, True))
        low = max(schema.get("minimum", -math.inf), schema.get("exclusiveMinimum", -math.inf))
        high = min(schema.get("maximum", math.inf), schema.get("exclusiveMaximum", math.inf))
        if kind not in ("integer", "number") or math.inf in (-low, high):
            return None
        if kind == "integer" and max(-low, high) > _MAX_INTEGER:
            raise CkError(f"cannot search {name}: its bounds are beyond 2**53")
        values = (_integers if kind == "integer" else _numbers)(low, high, schema)
        if len(values) <= _LISTED:
            return cls.listed(name, values)
        return cls(name, values, "log" if _is_wide(values[0], values[-1]) else "linear")

    @property
    def is_ordered(self) -> bool:
        return self.scale != "list" or _are_numbers(self.values)

    def position(self, value: Any) -> float:
        """A value's position, from 0 for the first to 1 for the last."""
        if self.scale == "list":
            return self.values.index(value) / max(len(self.values) - 1, 1)
        warp = math.log if self.scale == "log" else float
        low, high = warp(self.values[0]), warp(self.values[-1])
        return (warp(value) - low) / (high - low)

    def at(self, position: float) -> Any:
        """The value at a position. Those of a list each own an equal share of 0 to 1."""
        position, last = min(max(position, 0.0), 1.0), len(self.values) - 1
        if self.scale == "list":
            return self.values[min(int(position * len(self.values)), last)]
        low, high = self.values[0], self.values[-1]
        wanted = _between(low, high, position, self.scale == "log")
        above = min(bisect.bisect_left(self.values, wanted), last)
        return min(self.values[max(above - 1, 0) : above + 1], key=lambda v: abs(v - wanted))


def _are_numbers(values: Iterable[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _is_wide(low: float, high: float) -> bool:
    return low > 0 and high >= _WIDE_RATIO * low


def _between(low: float, high: float, position: float, logarithmic: bool) -> float:
    if logarithmic:
        return math.exp(_between(math.log(low), math.log(high), position, False))
    return low * (1 - position) + high * position


def _integers(low: float, high: float, schema: Mapping[str, Any]) -> range:
    first = math.ceil(low) + (math.ceil(low) == schema.get("exclusiveMinimum"))
    last = math.floor(high) - (math.floor(high) == schema.get("exclusiveMaximum"))
    step = Fraction(str(schema.get("multipleOf", 1))).numerator
    return range(first + -first % step, last + 1, step)


def _numbers(low: float, high: float, schema: Mapping[str, Any]) -> tuple[float, ...]:
    """A range of numbers in steps finer than a measurement tells apart, and easy to retype."""
    positions = (step / _STEPS_OF_A_NUMBER for step in range(_STEPS_OF_A_NUMBER + 1))
    values = {_between(low, high, position, _is_wide(low, high)) for position in positions}
    if unit := Fraction(str(schema.get("multipleOf", 0))):  # as written: 0.1 is no binary float
        values = {float(round(Fraction(value) / unit) * unit) for value in values}
    elif low < high:
        digits = 4 + max(0, round(math.log10(max(-low, high) / (high - low))))
        values = {float(f"{value:.{digits}g}") for value in values} | {low, high}
    if isinstance(default := schema.get("default"), (int, float)):
        values = values - {default} | {default}
    values -= {schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum")}
    return tuple(sorted(value for value in values if low <= value <= high))


class Space:
    """The valid configurations, each a tuple with one value for each dimension.

    A name in a constraint is the dimension ``key(name)``, or a ``fixed`` value.
    """

    def __init__(
        self,
        dimensions: Iterable[Dimension],
        constraints: Iterable[str] = (),
        fixed: Mapping[str, Any] | None = None,
        key: Callable[[str], str] = str,
    ) -> None:
        offered = list(dimensions)
        self.names = [dimension.name for dimension in offered]
        self._checks = [_Check(text, fixed or {}, key, self.names) for text in constraints]
        self.dimensions = tuple(self._narrowed(*pair) for pair in enumerate(offered))
        for dimension in self.dimensions:
            if not dimension.values:
                raise CkError(f"nothing to search: {dimension.name} has no possible value")
        # Constrained dimensions come first, so that a dead end shows before the free ones multiply.
        by_size = sorted(self._checks, key=lambda check: len(check.axes))
        constrained = (axis for check in by_size for axis in check.axes)
        self._order = list(dict.fromkeys([*constrained, *range(len(self.dimensions))]))
        self._due: dict[int, list[_Check]] = {axis: [] for axis in self._order}
        for check in self._checks:
            self._due[max(check.axes, key=self._order.index, default=self._order[0])].append(check)

    def __contains__(self, configuration: Configuration) -> bool:
        return (
            len(configuration) == len(self.dimensions)
            and all(
                (type(value) is int or not isinstance(d.values, range)) and value in d.values
                for d, value in zip(self.dimensions, configuration, strict=True)
            )
            and self.allows(configuration)
        )

    def allows(self, configuration: Sequence[Any]) -> bool:
        """Whether the constraints hold, for values known to be the dimensions' own."""
        return all(check(configuration) for check in self._checks)

    def params(self, configuration: Configuration) -> dict[str, Any]:
        return dict(zip(self.names, configuration, strict=True))

    def draw(self, random: Random) -> Configuration:
        """A random configuration, which may break a constraint."""
        return tuple(dimension.at(random.random()) for dimension in self.dimensions)

    def sample(self, random: Random, taken: Container[Configuration] = ()) -> Configuration | None:
        """A random valid configuration that is not taken, or ``None`` if none can be found."""
        for _ in range(_BLIND_DRAWS):
            if (drawn := self.draw(random)) not in taken and self.allows(drawn):
                return drawn
        # An early choice can doom all that follow, so short searches go before longer ones.
        for cutoff in _restart_lengths(_MAX_STEPS):
            steps = self._steps(lambda dimension: _shuffled(dimension, random))
            for count, found in enumerate(steps):
                if found is not None and found not in taken:
                    return found
                if count == cutoff:
                    break
            else:
                return None
        return None

    def walk(self, values: Callable[[Dimension], Iterable[Any]]) -> Iterator[Configuration]:
        """The valid combinations of some of each dimension's values, until they get too rare."""
        misses = 0
        for found in self._steps(values):
            misses = 0 if found else misses + 1
            if found:
                yield found
            elif misses > _MAX_STEPS:
                return

    def check_not_empty(self) -> None:
        if self.sample(Random(0)) is None:
            listed = "; ".join(check.text for check in self._checks)
            raise CkError(
                f"found no configuration that satisfies the constraints: {listed}",
                hint="loosen them, or list values that satisfy them with --sweep.NAME=A,B",
            )

    def _narrowed(self, axis: int, dimension: Dimension) -> Dimension:
        """The dimension without the listed values that a constraint rules out on their own."""
        own = [check for check in self._checks if check.axes == [axis]]
        if not own or dimension.scale != "list":
            return dimension
        kept = [value for value in dimension.values if all(check.holds(value) for check in own)]
        return Dimension.listed(dimension.name, kept) if kept else dimension

    def _steps(
        self, values: Callable[[Dimension], Iterable[Any]]
    ) -> Iterator[Configuration | None]:
        """Backtracking, which yields ``None`` at each dead end so that callers can give up."""
        chosen: list[Any] = [None] * len(self.dimensions)

        def extend(depth: int) -> Iterator[Configuration | None]:
            if depth == len(chosen):
                yield tuple(chosen)
                return
            axis = self._order[depth]
            for value in values(self.dimensions[axis]):
                chosen[axis] = value
                if all(check(chosen) for check in self._due[axis]):
                    yield from extend(depth + 1)
                else:
                    yield None

        return extend(0)


class _Check:
    """A constraint tied to a space's axes. It remembers its answers, as few axes decide each."""

    def __init__(
        self, text: str, fixed: Mapping[str, Any], key: Callable[[str], str], names: list[str]
    ) -> None:
        self.text, self._fixed = text, fixed
        try:
            used = sorted(names_in(self.text))
        except (SyntaxError, ValueError, RecursionError) as error:
            raise CkError(f"cannot read the constraint {self.text!r}: {error}") from error
        self._names = [name for name in used if key(name) in names]
        self.axes = [names.index(key(name)) for name in self._names]
        self.holds = functools.lru_cache(maxsize=1 << 16)(self._evaluate)

    def __call__(self, configuration: Sequence[Any]) -> bool:
        return self.holds(*[configuration[axis] for axis in self.axes])

    def _evaluate(self, *values: Any) -> bool:
        try:
            return holds(self.text, {**self._fixed, **dict(zip(self._names, values, strict=True))})
        except (ValueError, TypeError, RecursionError) as error:
            raise CkError(f"cannot evaluate the constraint {self.text!r}: {error}") from error


def _restart_lengths(total: int) -> Iterator[int]:
    """1, 2, 1, 4, 1, 2, 1, 8, ... hundreds of steps, then one search of the whole allowance."""
    spent = 0
    for number in itertools.count(1):
        spent += (length := 100 * (number & -number))
        if spent > total:
            break
        yield length
    yield total


def _shuffled(dimension: Dimension, random: Random) -> Iterator[Any]:
    """Every value once, from a random one onwards by a random stride: a range is never listed."""
    values, count = dimension.values, len(dimension.values)
    start = values.index(dimension.at(random.random()))
    while math.gcd(stride := random.randint(1, count), count) != 1:
        pass
    return (values[(start + step * stride) % count] for step in range(count))
