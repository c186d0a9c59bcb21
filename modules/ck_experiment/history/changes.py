"""The steps of a history: how large, at which commit, why, and whether they still stand."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy

from ck import Entry, dump_json, write_atomically
from ck_experiment.history.series import Circumstances, History, Series
from ck_experiment.provenance.revisions import how_to_fetch
from ck_experiment.records.experiments import ACCEPTED, flaws, recording_files
from ck_experiment.statistics.steps import LEAST_VALUES, Step, find_steps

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

    def where(self, history: History) -> str:
        """The commit, or the range if it could be one of several."""
        if history.commits[self._place - 1] == self.since and self.until == self.commit:
            return self.commit[:8]
        return f"{self.since[:8]}..{self.until[:8]}"


def find_changes(history: History, accepted: Collection[str]) -> list[Change]:
    """The steps that reach their thresholds, worst first."""
    changes = [change for series in history.series for change in _changes_of(history, series)]
    places = [place for place, commit in enumerate(history.commits) if commit in accepted]
    for change in changes:
        if change.status == "open" and any(map(change.is_near, places)):
            change.status = "accepted"
    return sorted(changes, key=Change.rank)


def is_judged(series: Series) -> bool:
    """Whether its steps can be sought, which takes some values and ratios between them."""
    return len(series.readings) >= LEAST_VALUES and all(
        each.value > 0 for each in series.readings.values()
    )


def doubts(experiment: Entry, found: History) -> Iterator[str]:
    """Why a step could have been missed."""
    yield from flaws(recording_files(experiment)[-1])
    if cause := found.failed.get(found.newest):
        yield f"the newest commit, {found.commits[found.newest][:8]}, failed: {cause}"
    if not any(map(is_judged, found.series)):
        yield "no series has four commits or more, with values above zero"
    if found.unknown and (hint := how_to_fetch(found.git, "HEAD")):
        yield f"{len(found.unknown):,} recorded commits are not in the line, and {hint}"


def accepted_commits(experiment: Entry) -> set[str]:
    folder = experiment.path / ACCEPTED
    return {name.removesuffix(".json") for name in (os.listdir(folder) if folder.is_dir() else ())}


def accept(experiment: Entry, commit: str) -> None:
    """Write a file that is the same whoever writes it, and so merges in git."""
    experiment.repo.check_writable(str(experiment))
    write_atomically(experiment.path / ACCEPTED / f"{commit}.json", dump_json({"commit": commit}))


def _changes_of(history: History, series: Series) -> Iterator[Change]:
    if not is_judged(series):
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
