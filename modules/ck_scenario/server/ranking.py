"""Devices in order of merit, from the results that volunteers sent for one scenario."""

from __future__ import annotations

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ck import as_text
from ck_experiment import Goal, Point, Summary, number_text
from ck_package import digest
from ck_scenario.scenario import Scenario
from ck_scenario.server.privacy import MASK, anonymous, tagged

_TIME_OR_RATE = re.compile(
    r"time|latency|duration|elapsed|seconds|throughput|flops|(^|[\W_])(fps|s|secs?|second|[mun]s)\W?$",
    re.IGNORECASE,
)


class Device(NamedTuple):
    """The facts in which results must agree to share a row."""

    name: str
    cpu: str
    gpu: str
    os: str
    abi: str
    image: str


@dataclass(frozen=True)
class Run:
    """As much of a result as the page needs, which spares memory and a second reading.

    ``positive`` names the characteristics that are above 0 in every sample.
    """

    device: Device
    emulated: bool
    medians: Mapping[str, float]
    positive: frozenset[str]
    digests: frozenset[str]
    has_warnings: bool
    day: str

    @classmethod
    def of(cls, point: Point, secret: bytes) -> Run:
        facts = [point.machine, *(point.params.get(name) for name in Device._fields[1:])]
        medians = {name: point.median(name) for name in point.characteristics}
        # Under a bare mask nothing says which results are of one device, so none are pooled.
        unknown = tagged(digest(point.recording.id))
        return cls(
            Device(*(anonymous(as_text(fact), secret).replace(MASK, unknown) for fact in facts)),
            point.emulated,
            {name: float(median) for name, median in medians.items() if median is not None},
            frozenset(n for n in medians if all(0 < v < math.inf for v in point.values(n))),
            frozenset(as_text(d).lower() for d in point.provenance.get("files", {}).values()),
            bool(point.warnings),
            point.recording.time[:10],
        )

    def is_invalid(self, goal: Goal) -> bool:
        return goal.name in self.medians.keys() - self.positive and must_be_positive(goal)


@dataclass(frozen=True)
class Standing:
    """A device's row. ``values`` has each run's median, so that repetitions add no weight.

    ``invalid`` counts the runs that are left out of them. A ``rank`` of 0 is none.
    """

    device: Device
    has_current_files: bool
    runs: list[Run]
    values: tuple[float, ...]
    invalid: int
    rank: int = 0

    @property
    def summary(self) -> Summary:
        return Summary.of(self.values)


def must_be_positive(goal: Goal) -> bool:
    """Whether it is named like a time or a rate. A loss or a count of errors may well be 0."""
    return goal.is_time or bool(_TIME_OR_RATE.search(goal.name))


def standings(runs: Iterable[Run], goal: Goal, scenario: Scenario | None) -> list[Standing]:
    """The rows, best first, and last those with no valid value of the goal's characteristic."""
    items = scenario.items if scenario else []
    current = {as_text(item.raw.get(key)).lower() for item in items for key in ("md5", "sha256")}
    groups = defaultdict(list)
    for run in runs:
        groups[run.device, not scenario or run.digests <= current].append(run)
    found = []
    for key, group in groups.items():
        valid = [run for run in group if not run.is_invalid(goal)]
        values = tuple(run.medians[goal.name] for run in valid if goal.name in run.medians)
        found.append(Standing(*key, group, values, len(group) - len(valid)))
    ranked = _ranked([standing for standing in found if standing.values], goal)
    return ranked + [standing for standing in found if not standing.values]


def _ranked(found: Iterable[Standing], goal: Goal) -> list[Standing]:
    """Values that read the same on the page share a rank, as in 1, 1, 3."""
    ordered = sorted(found, key=lambda each: goal.cost(statistics.median(each.values)))
    ranks: dict[str, int] = {}
    return [
        replace(each, rank=ranks.setdefault(number_text(statistics.median(each.values)), place))
        for place, each in enumerate(ordered, 1)
    ]
