"""What a comparison judges, and how large a change must be to matter."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from ck import CkError, Reporter, as_list, to_plain
from ck_experiment.analysis.filters import rejoined
from ck_experiment.records.points import Goal, Recording

INSTRUCTIONS = "instructions"
MIN_EFFECT, MIN_EFFECT_OF_COUNTS = 0.02, 0.005


@dataclass(frozen=True)
class Criteria:
    """The goals, and by pattern of cases the thresholds: fractions, perhaps by characteristic.

    ``looks`` is how often the results could be tested as they came in.
    """

    goals: Sequence[Goal] = ()
    min_effect: float | None = None
    thresholds: Mapping[str, Any] = field(default_factory=dict)
    looks: int = 1
    of_counts: float | None = None
    """The ``min_effect`` for instructions, where they are the sole goal."""

    @classmethod
    def asked(
        cls,
        minimize: Any,
        maximize: Any,
        min_effect: float | None,
        thresholds: Mapping[str, Any] | None,
        reporter: Reporter,
    ) -> Criteria:
        """The criteria in a command's options, or in the keys of the same names of a program."""
        less, more = as_list(minimize), as_list(maximize)
        if both := [name for name in less if name in more]:
            raise CkError(f"cannot both minimize and maximize {both[0]}")
        goals = [Goal(name, name in more) for name in dict.fromkeys([*less, *more])]
        limits = {pattern: _number(pattern, v) for pattern, v in (thresholds or {}).items()}
        if min_effect is not None:
            check_min_effect(min_effect, reporter)
        for pattern, limit in limits.items():
            if max(limit.values() if isinstance(limit, Mapping) else [limit], default=0) >= 1:
                reporter.warn(f"the threshold of {pattern} is 100% or more; for 10%, write 0.1")
        return cls(goals, min_effect, limits, of_counts=min_effect)

    @classmethod
    def recorded(cls, recording: Recording) -> Criteria:
        stated = recording.details.get("criteria", {})
        try:
            goals = [Goal(**goal) for goal in stated.get("goals", ())]
            limits = {k: _number(k, v) for k, v in stated.get("thresholds", {}).items()}
            looks, of_counts = int(stated.get("looks", 1)), stated.get("of_counts")
            return cls(goals, stated.get("min_effect"), limits, looks, of_counts)
        except (TypeError, ValueError, AttributeError) as error:
            raise CkError(f"recording {recording.id} has criteria that cannot be read") from error

    def over(self, others: Criteria) -> Criteria:
        """These criteria, with those of ``others`` where they say nothing."""
        min_effect = others.min_effect if self.min_effect is None else self.min_effect
        kept = {k: v for k, v in others.thresholds.items() if k not in self.thresholds}
        limits = {**kept, **self.thresholds}
        of_counts = others.of_counts if self.of_counts is None else self.of_counts
        looks = max(self.looks, others.looks)
        return Criteria(self.goals or others.goals, min_effect, limits, looks, of_counts)

    def among(self, known: Collection[str]) -> Criteria:
        """The criteria, where a ``known`` name with commas in it was taken for several goals."""
        sides = ([goal.name for goal in self.goals if goal.maximize == more] for more in (0, 1))
        less, more = (rejoined(names, known) for names in sides)
        return replace(self, goals=[*map(Goal, less), *(Goal(name, True) for name in more)])

    def threshold(self, case: str, goal: Goal) -> float:
        """The last that is given for a case, else the general one."""
        for pattern, limit in reversed(list(self.thresholds.items())):
            found = limit.get(goal.name) if isinstance(limit, Mapping) else limit
            if found is not None and _matches(case, pattern):
                return float(found)
        if goal.name == INSTRUCTIONS:
            is_meant = self.of_counts is not None and len(self.goals) == 1
            return self.of_counts or 0 if is_meant else MIN_EFFECT_OF_COUNTS
        return MIN_EFFECT if self.min_effect is None else self.min_effect

    def unused_patterns(self, cases: Collection[str]) -> Iterator[str]:
        return (p for p in self.thresholds if not any(_matches(case, p) for case in cases))

    @property
    def limited(self) -> set[str]:
        """The characteristics that its thresholds name."""
        return {
            name for each in self.thresholds.values() if isinstance(each, Mapping) for name in each
        }

    def details(self) -> dict[str, Any]:
        """What a recording keeps of them, unless its goal says it all."""
        is_plain = self == Criteria(self.goals[:1])
        return {} if is_plain else {"criteria": to_plain(self)}


def check_min_effect(min_effect: float, reporter: Reporter) -> None:
    """Refuse a negative ``--min_effect``, and warn of one that looks like a percentage."""
    if min_effect < 0:
        raise CkError("--min_effect must not be negative")
    if min_effect >= 1:
        meant = f"for {min_effect:g}%, write {min_effect / 100:g}"
        reporter.warn(
            f"--min_effect={min_effect:g} ignores changes under {min_effect:.0%}; {meant}"
        )


def _matches(case: str, pattern: str) -> bool:
    return fnmatchcase(case, pattern.replace("[", "[[]"))


def _number(pattern: str, limit: Any) -> Any:
    if isinstance(limit, Mapping):
        return {name: _number(pattern, value) for name, value in limit.items()}
    try:
        if 0 <= float(limit) < float("inf"):
            return float(limit)
    except ValueError:
        pass
    raise CkError(f"the threshold of {pattern} is {limit!r}", hint="for 20%, write 0.2")
