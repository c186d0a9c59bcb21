"""The configurations that satisfy a set of constraints, found without listing them all."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from ck import CkError
from ck_experiment.tuning.dimensions import Dimension
from ck_package import holds, names_in

Configuration = tuple[Any, ...]

_BLIND_DRAWS = 30
_MAX_STEPS = 300_000


@dataclass(frozen=True)
class Constraint:
    """A condition. A name in ``text`` is the dimension ``key(name)``, or a ``fixed`` value."""

    text: str
    fixed: Mapping[str, Any] = field(default_factory=dict)
    key: Callable[[str], str] = str


class Space:
    """The valid configurations, each a tuple with one value for each dimension."""

    def __init__(
        self, dimensions: Iterable[Dimension], constraints: Iterable[Constraint] = ()
    ) -> None:
        offered = list(dimensions)
        self.names = [dimension.name for dimension in offered]
        self._checks = [_Check(constraint, self.names) for constraint in constraints]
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

    def __init__(self, constraint: Constraint, names: list[str]) -> None:
        self.text, self._fixed = constraint.text, constraint.fixed
        try:
            used = sorted(names_in(self.text))
        except (SyntaxError, ValueError, RecursionError) as error:
            raise CkError(f"cannot read the constraint {self.text!r}: {error}") from error
        self._names = [name for name in used if constraint.key(name) in names]
        self.axes = [names.index(constraint.key(name)) for name in self._names]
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
