"""The steps of a history: how large, at which commit, why, and whether they still stand."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy

from ck import CkError, Entry, dump_json, read_document, write_atomically
from ck_experiment.history.series import Circumstances, History, Series
from ck_experiment.provenance.revisions import how_to_fetch
from ck_experiment.records.experiments import ACCEPTED, flaws, recording_files
from ck_experiment.statistics.steps import LEAST_VALUES, Step, find_steps
from ck_package import digest

_NORMAL_975 = 1.96
_STEADY_FOR = 3


@dataclass
class Change:
    """A step. ``commit`` is the first at the new level, and the cause lies in ``since..until``.

    One for the worse is ``open`` until it is ``undone`` or ``accepted``. ``cause`` names what
    else changed there.
    """

    params: dict[str, Any]
    commit: str
    ratio: float
    interval: tuple[float, float]
    verdict: Literal["better", "worse"]
    status: Literal["", "open", "undone", "accepted"]
    since: str
    until: str
    cause: str
    characteristic: str
    subject: str
    machine: str
    _series: Series
    _place: int
    _near: range
    """The places at which more results might put it."""

    @property
    def series(self) -> Series:
        return self._series

    @property
    def place(self) -> int:
        return self._place

    def is_near(self, place: int) -> bool:
        return place in self._near

    def rank(self) -> tuple[int, float]:
        """Sort key that puts the open ones first, and the largest of them."""
        return ("open", "accepted", "undone", "").index(self.status), -abs(math.log(self.ratio))

    @property
    def is_placed(self) -> bool:
        """Whether it can be only one commit's doing."""
        return len(self._near) == 1

    @property
    def where(self) -> str:
        return self.commit[:8] if self.is_placed else f"{self.since[:8]}..{self.until[:8]}"


def find_changes(history: History, experiment: Entry) -> list[Change]:
    """The steps that reach their thresholds, worst first."""
    changes = [change for series in history.series for change in _changes_of(history, series)]
    places = {commit: place for place, commit in enumerate(history.commits)}
    for file in sorted((experiment.path / ACCEPTED).glob("*.json")):
        accepted = read_document(file)
        try:
            near = [
                c
                for c in changes
                if c.status == "open" and c.is_near(places.get(accepted["commit"], -1))
            ]
            for change in near:
                if any(_covers(step, change) for step in accepted["steps"]):
                    change.status = "accepted"
        except (LookupError, TypeError, ValueError) as error:
            raise CkError(
                f"{file} is not as ck history --accept wrote it", hint="delete it"
            ) from error
    return sorted(changes, key=Change.rank)


def accept(experiment: Entry, commit: str, changes: Sequence[Change]) -> None:
    """Write the steps to a file that is named by its content, and so merges in git."""
    experiment.repo.check_writable(str(experiment))
    steps = [{**_identity(c), "interval": [round(end, 4) for end in c.interval]} for c in changes]
    name = f"{commit}-{digest(steps)[:8]}.json"
    write_atomically(
        experiment.path / ACCEPTED / name, dump_json({"commit": commit, "steps": steps})
    )
    for change in changes:
        change.status = "accepted"


def doubts(experiment: Entry, found: History) -> Iterator[str]:
    """Why a step could have been missed."""
    yield from flaws(recording_files(experiment)[-1])
    if cause := found.failed.get(found.newest):
        yield f"the newest commit, {found.commits[found.newest][:8]}, failed: {cause}"
    if found.newest_left_out:
        yield f"the newest recording is left out, since it has points {found.newest_left_out}"
    newest = found.newest
    if not any(len(s.readings) >= LEAST_VALUES and newest in s.readings for s in found.series):
        yield "no series that reaches the newest commit has four commits or more"
    for series in found.series:
        if (
            len(values := {each.value for each in series.readings.values()}) > 1
            and min(values) <= 0
        ):
            yield f"{series.goal.name} of {series.name} has been zero or less, and so has no ratios"
    if found.unknown and (hint := how_to_fetch(found.git, "HEAD")):
        yield f"{len(found.unknown):,} recorded commits are not in the line, and {hint}"


def _identity(change: Change) -> dict[str, Any]:
    return {
        "subject": change.subject,
        "params": change.params,
        "characteristic": change.characteristic,
    }


def _covers(step: Mapping[str, Any], change: Change) -> bool:
    """Whether an accepted step is this one. More results may show it larger, but not much."""
    cost = change.series.goal.cost
    most = max(cost(math.log(end)) for end in step["interval"]) + change.series.threshold
    is_same = all(step[key] == value for key, value in _identity(change).items())
    return is_same and cost(math.log(change.ratio)) <= most


def _changes_of(history: History, series: Series) -> Iterator[Change]:
    if min(each.value for each in series.readings.values()) <= 0:
        return
    places = sorted(series.readings)
    logs = numpy.log([series.readings[place].value for place in places])
    steps = find_steps(logs, max(series.threshold / 10, 1e-9), len(history.series))
    for number, step in enumerate(steps):
        if abs(math.expm1(step.size)) < series.threshold:
            continue
        is_worse, (first, last) = series.goal.cost(step.size) > 0, (step.places[0], step.places[-1])
        is_undone = is_worse and _is_undone(series, steps[number:])
        reach = _NORMAL_975 * step.error
        yield Change(
            series.params,
            history.commits[places[step.place]],
            math.exp(step.size),
            (math.exp(step.size - reach), math.exp(step.size + reach)),
            "worse" if is_worse else "better",
            "undone" if is_undone else "open" if is_worse else "",
            history.commits[places[first - 1]],
            history.commits[places[last]],
            _cause([series.readings[place].circumstances for place in places], step),
            series.goal.name,
            series.subject,
            series.machine,
            series,
            places[step.place],
            range(places[first - 1] + 1, places[last] + 1),
        )


def _is_undone(series: Series, steps: Sequence[Step]) -> bool:
    """Whether later steps have taken the first one back, as far as can be told."""
    lost = series.goal.cost(steps[0].size)
    left, variance = lost, steps[0].error ** 2
    for step in steps[1:]:
        left, variance = left + series.goal.cost(step.size), variance + step.error**2
        if left < max(
            math.log1p(series.threshold), min(_NORMAL_975 * math.sqrt(variance), lost / 2)
        ):
            return True
    return False


def _cause(circumstances: Sequence[Circumstances], step: Step) -> str:
    """What was steadily one thing before a step and another after, as a CI host's name is not."""
    for index in (step.place, *step.places):
        before = circumstances[max(index - _STEADY_FOR, 0) : index]
        after = circumstances[index : index + _STEADY_FOR]
        if found := [
            f"{name}: {old.pop() or 'none'} -> {new.pop() or 'none'}"
            for name in {**before[-1], **after[0]}
            for old, new in [({each.get(name) for each in side} for side in (before, after))]
            if len(old) == len(new) == 1 and old != new
        ]:
            return "; ".join(found)
    return ""
