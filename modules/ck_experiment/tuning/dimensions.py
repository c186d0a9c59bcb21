"""One choice to search: its values in order, and where each lies between the first and last."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from ck import CkError

_WIDE_RATIO = 32
_LISTED = 32
_STEPS_OF_A_NUMBER = 1000
_MAX_INTEGER = 2**53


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
