"""Devices in order of merit, from the results that volunteers sent for one scenario."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ck import as_text
from ck_experiment import Goal, Point, Summary
from ck_scenario.scenario import Scenario
from ck_scenario.server.uploads import anonymous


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
    """As much of a result as the page needs, which spares memory and a second reading."""

    device: Device
    emulated: bool
    medians: Mapping[str, float]
    digests: frozenset[str]
    has_warnings: bool
    day: str

    @classmethod
    def of(cls, point: Point) -> Run:
        facts = [point.machine, *(point.params.get(name) for name in Device._fields[1:])]
        medians = {name: point.median(name) for name in point.characteristics}
        return cls(
            Device(*(anonymous(as_text(fact)) for fact in facts)),
            point.emulated,
            {name: float(median) for name, median in medians.items() if median is not None},
            frozenset(as_text(d).lower() for d in point.provenance.get("files", {}).values()),
            bool(point.warnings),
            point.recording.time[:10],
        )


@dataclass(frozen=True)
class Standing:
    """A device's row. ``values`` has each run's median, so that repetitions add no weight."""

    device: Device
    has_current_files: bool
    runs: list[Run]
    values: tuple[float, ...]

    @property
    def summary(self) -> Summary:
        return Summary.of(self.values)


def standings(runs: Iterable[Run], goal: Goal, scenario: Scenario | None) -> list[Standing]:
    """The rows, best first, and last those that did not report the goal's characteristic."""
    items = scenario.items if scenario else []
    current = {as_text(item.raw.get(key)).lower() for item in items for key in ("md5", "sha256")}
    groups = defaultdict(list)
    for run in runs:
        groups[run.device, not scenario or run.digests <= current].append(run)
    found = [
        Standing(*key, group, tuple(r.medians[goal.name] for r in group if goal.name in r.medians))
        for key, group in groups.items()
    ]
    ranked = [standing for standing in found if standing.values]
    ranked.sort(key=lambda standing: goal.cost(statistics.median(standing.values)))
    return ranked + [standing for standing in found if not standing.values]
