"""What is to be measured: the settings of a command, and a job for each of its points."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from ck import Cid, CkError, Context, to_plain
from ck_experiment.analysis.criteria import Criteria
from ck_experiment.measuring.sweeps import VERSION
from ck_experiment.provenance.revisions import Checkout
from ck_experiment.records.points import Goal, Point, point_id
from ck_experiment.statistics.summaries import Summary
from ck_program import Case, RunOptions
from ck_repo import Secrets

CURRENT = "current"
MAX_REPETITIONS = 1_000_000
_LEAST_FOR_PRECISION = 6


@dataclass(frozen=True)
class Settings:
    """How points are measured. With a ``precision``, ``repetitions`` is only an upper limit.

    A pair of versions that is in doubt by the ``criteria`` goes on, up to ``max_repetitions``.
    ``alpha`` is the share of the risk of a false verdict that these points have.
    """

    goal: Goal = field(default_factory=Goal)
    repetitions: int = 10
    warmups: int = 1
    precision: float | None = None
    cooldown_s: float = 0
    timeout_s: float | None = None
    max_repetitions: int | None = None
    cases: str = ""
    counters: tuple[str, ...] = ()
    memcheck: bool = False
    criteria: Criteria = field(default_factory=Criteria)
    alpha: float = 0.05

    def __post_init__(self) -> None:
        if not 1 <= self.repetitions <= MAX_REPETITIONS:
            raise CkError(f"--repetitions must be from 1 to {MAX_REPETITIONS:,}")
        if (
            self.max_repetitions is not None
            and not self.repetitions <= self.max_repetitions <= MAX_REPETITIONS
        ):
            raise CkError(
                f"--max_repetitions must be from {self.repetitions} to {MAX_REPETITIONS:,}"
            )
        if self.warmups < 0 or self.cooldown_s < 0:
            raise CkError("--warmups and --cooldown cannot be negative")
        if self.precision is not None and not 0 < self.precision < 1:
            raise CkError("--precision is a fraction of the median", hint="for 2%, write 0.02")
        goals = self.criteria.goals or [self.goal]
        vars(self)["criteria"] = replace(self.criteria, goals=goals, looks=len(self.stages))

    @property
    def stages(self) -> list[int]:
        """The counts of repetitions at which the points are judged: each twice the last."""
        stages = [self.repetitions]
        while stages[-1] < (most := self.max_repetitions or 0):
            stages.append(min(2 * stages[-1], most))
        return stages

    def flags(self) -> dict[str, Any]:
        """The settings that the first release had, as command-line flags."""
        return {
            "repetitions": self.repetitions,
            "warmups": self.warmups,
            "precision": self.precision,
            "cooldown": self.cooldown_s or None,
            "timeout": self.timeout_s,
        }

    def goal_flags(self) -> dict[str, str]:
        goals = self.criteria.goals
        sides = {"minimize": False, "maximize": True}
        names = {
            flag: [g.name for g in goals if g.maximize == more] for flag, more in sides.items()
        }
        return {flag: ",".join(each) for flag, each in names.items() if each}

    def measuring_flags(self) -> dict[str, Any]:
        """Those that are set of the flags that decide what is measured of each point."""
        flags = {
            "cases": self.cases,
            "counters": ",".join(self.counters),
            "memcheck": self.memcheck,
        }
        return {name: value for name, value in flags.items() if value}

    def protocol(self) -> dict[str, Any]:
        """The settings as a recording states them."""
        plain = to_plain(self)
        return {key: plain[key] for key in plain if key not in ("goal", "criteria", "cases")}

    def is_tight(self, point: Point) -> bool:
        if self.precision is None or len(point.samples) < _LEAST_FOR_PRECISION:
            return False
        values = point.values(self.goal.name)
        return not values or Summary.of(values).uncertainty <= self.precision

    def is_met(self, point: Point) -> bool:
        enough = len(point.samples) >= self.repetitions
        return point.complete and not point.error and (enough or self.is_tight(point))


@dataclass(eq=False)
class PointJob:
    """A point, with how to run it. The ``context`` decides which version of a repo is seen.

    ``options`` hold the secrets that the point hides. An earlier revision has a ``checkout``. If a
    run yields ``cases``, they take the point's place, each with its name under ``case_key``.
    """

    point: Point
    context: Context
    program: Cid
    options: RunOptions
    secrets: Secrets
    checkout: Checkout | None = None
    case_key: str = "case"
    cases: dict[str, Point] | None = None

    @property
    def points(self) -> list[Point]:
        return [self.point] if self.cases is None else list(self.cases.values())

    def point_of(self, case: Case) -> Point:
        """A new point for one of its cases."""
        name = self.secrets.hide(case.name)
        params = {**self.point.params, self.case_key: name}
        details = {**self.point.details, "of": self.point.id, **case_details(case), "case": name}
        return replace(
            self.point, id=point_id(params), params=params, details=details, samples=[], warnings=[]
        )


def case_details(case: Case) -> dict[str, Any]:
    units = {name: unit._asdict() for name, unit in case.units.items() if name in case.values}
    return {"case": case.name, **({"units": units} if units else {})}


def is_baseline(point: Point) -> bool:
    """Whether it is of the version that ``--against`` names."""
    return bool(point.params.get(VERSION, CURRENT) != CURRENT)
