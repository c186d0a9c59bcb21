"""An experiment's results in git's order: a series for each point and kind of machine."""

from __future__ import annotations

import contextlib
import gc
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ck import CkError, Context, Entry, as_text
from ck_experiment.analysis.criteria import Criteria
from ck_experiment.analysis.filters import matching, require_characteristic, why_empty
from ck_experiment.measuring.sweeps import VERSION
from ck_experiment.provenance.commits import first_parents
from ck_experiment.provenance.revisions import top_of, tracking
from ck_experiment.records.experiments import recording_files
from ck_experiment.records.file_format import read_header, read_recording
from ck_experiment.records.points import INHERITED, Goal, Point, label
from ck_repo import Git

Circumstances = Mapping[str, str]


class Reading(NamedTuple):
    """A point's median at a commit, and what else that might depend on."""

    value: float
    circumstances: Circumstances
    recording: str


@dataclass(eq=False)
class Series:
    """One characteristic of a point on one kind of machine, by each commit's place in the line."""

    subject: str
    params: dict[str, Any]
    case: str
    machine: str
    goal: Goal
    threshold: float
    name: str = ""
    """What tells it from the other series."""
    readings: dict[int, Reading] = field(default_factory=dict)


@dataclass
class History:
    """``commits`` is the line of first parents. ``left_out`` counts the other points by reason."""

    git: Git
    commits: list[str]
    series: list[Series] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    failed: dict[int, str] = field(default_factory=dict)
    """By place, why a point failed that has not been measured there since."""
    unknown: set[str] = field(default_factory=set)
    """The recorded commits that are not in the line."""
    newest_left_out: str = ""
    """Why points of the newest recording are in no series, if that was not asked for."""

    @property
    def earlier_recordings(self) -> set[str]:
        """The ids of the recordings that are in a series, and at the end of none."""
        every = {each.recording for series in self.series for each in series.readings.values()}
        return every - {series.readings[max(series.readings)].recording for series in self.series}

    @property
    def newest(self) -> int:
        return max([*self.failed, *(max(series.readings) for series in self.series)])


def recorded_commits(experiment: Entry) -> tuple[set[str], set[str]]:
    """The commits that its recordings' first lines state, and the names of their repos."""
    commits, repos = set(), set()
    for path in recording_files(experiment):
        with contextlib.suppress(CkError, OSError):  # reading it whole will say what is wrong
            recording = read_header(path)
            commits.add(recording.commit)
            repos.update(recording.provenance.get("repos", ()))
    return commits - {""}, repos


def read_history(
    context: Context, experiment: Entry, asked: Criteria, where: Mapping[str, str] | None, tip: str
) -> History:
    """The series along the first parents of ``tip``. At each commit the latest recording counts."""
    if not recording_files(experiment):
        raise CkError(why_empty(experiment, None))
    git = _repository(context, experiment)
    reader = _Reader(History(git, first_parents(git, tip)), asked, is_at_head=tip == "HEAD")
    gc.disable()  # collecting would take a third of the time, and nothing here has a cycle
    try:
        for point in matching(_newest_first(context, experiment), where):
            reader.take(point)
    finally:
        gc.enable()
    history = reader.history
    for goal in asked.goals:
        require_characteristic(reader.examples, goal.name)
    if not history.series:
        reasons = [f"{count:,} {reason}" for reason, count in history.left_out.items()]
        cause = f"{experiment} has no result at a commit that leads to {tip}"
        raise CkError(cause if reasons else why_empty(experiment, where), hint="; ".join(reasons))
    _name(history.series)
    return history


def _repository(context: Context, experiment: Entry) -> Git:
    """Of the repository that we are in and the recorded repos, the one with most of the commits."""
    commits, names = recorded_commits(experiment)
    if not commits:
        hint = "keep the program in git; ck import takes --commit"
        raise CkError(f"the results of {experiment} are of no commit", hint=hint)
    here = [Git(top)] if (top := top_of(Path.cwd())) else []
    held = (tracking(repo) for repo in context.store.repos if repo.name in names)
    asked = "".join(f"{commit}\n" for commit in commits if commit.isalnum())
    counts = [
        (git.text("cat-file", "--batch-check", feed=asked).count(" commit "), git)
        for git in (*filter(None, held), *here)
    ]
    count, git = max(counts, key=lambda item: item[0], default=(0, None))
    if not (count and git):
        hint = "run this in a clone of the project that was measured, with its history fetched"
        raise CkError(f"no repository here has the commits of {experiment}", hint=hint)
    return git


def _newest_first(context: Context, experiment: Entry) -> Iterator[Point]:
    for path in reversed(recording_files(experiment)):
        try:
            yield from read_recording(path, context.store.warn)[1]
        except CkError as error:
            context.store.warn(f"skipping {error.message}")


class _Reader:
    """Takes points one at a time, and keeps only their medians."""

    def __init__(self, history: History, asked: Criteria, is_at_head: bool) -> None:
        self._is_at_head, self._newest = is_at_head, ""
        self.history = history
        self.examples: list[Point] = []
        self._asked = asked
        self._places = {commit: place for place, commit in enumerate(history.commits)}
        self._criteria: dict[str, Criteria] = {}
        self._by_id: dict[tuple[str, str, str], list[Series]] = {}
        self._by_params: dict[object, Series] = {}
        self._measured: set[tuple[int, str]] = set()
        self._run: tuple[object, str, str, bool, Circumstances] = (None, "", "", False, {})

    def take(self, point: Point) -> None:
        if self._run[0] is not point.provenance:  # the cases of a run share all this
            facts = point.commit, point.hardware, point.is_dirty, _circumstances(point)
            self._run = point.provenance, *facts
        _, commit, hardware, is_dirty, circumstances = self._run
        place, subject = self._places.get(commit), point.recording.subject
        self._newest = self._newest or point.recording.batch
        if (
            self._is_at_head
            and (place is None or is_dirty)
            and point.recording.batch == self._newest
        ):
            self.history.newest_left_out = _reason(point, place)
        if place is None or is_dirty or point.emulated or not point.complete:
            self.history.left_out[_reason(point, place)] += 1
            self.history.unknown.update([commit] if commit and place is None else [])
        elif point.error:
            self.history.left_out["failed"] += 1
            if (place, point.id) not in self._measured:
                self.history.failed.setdefault(place, point.cause)
        else:
            self._measured.add((place, point.details.get("of", point.id)))
            if (key := (subject, point.id, hardware)) not in self._by_id:
                self._by_id[key] = list(self._series_of(point, hardware))
            for series in self._by_id[key]:
                if (
                    place not in series.readings
                    and (value := point.median(series.goal.name)) is not None
                ):
                    if not series.readings:
                        self.history.series.append(series)
                    series.readings[place] = Reading(value, circumstances, point.recording.id)

    def _series_of(self, point: Point, hardware: str) -> Iterator[Series]:
        recording = point.recording
        if recording.subject not in self._criteria:
            usual = Criteria([recording.goal or Goal()])
            criteria = self._asked.over(Criteria.recorded(recording)).over(usual)
            self._criteria[recording.subject] = criteria.among(point.characteristics)
        self.examples.append(point)
        criteria = self._criteria[recording.subject]
        params = {name: value for name, value in point.params.items() if name != VERSION}
        facts = point.provenance.get("machine", {})
        is_named = hardware == point.machine
        machine = (
            point.machine if is_named else f"{facts.get('cpu', 'host')}, {facts['cores']} cores"
        )
        for goal in criteria.goals:
            point.check_direction(goal)
            key = recording.subject, label(dict(sorted(params.items()))), hardware, goal
            threshold = criteria.threshold(point.case, goal)
            series = Series(recording.subject, params, point.case, machine, goal, threshold)
            yield self._by_params.setdefault(key, series)


def _reason(point: Point, place: int | None) -> str:
    if place is None:
        return "of commits outside this line" if point.commit else "of no commit"
    return (
        "with uncommitted changes"
        if point.is_dirty
        else "emulated"
        if point.emulated
        else "incomplete"
    )


def _circumstances(point: Point) -> Circumstances:
    provenance = point.provenance
    machine = provenance.get("machine", {})
    found = {f"machine {name}": machine.get(name) for name in ("name", "os", "governors")}
    found |= {name: provenance.get(name) for name in ("toolchain", "target_os")}
    found |= {
        f"dependency {n}": d.get("version")
        for n, d in provenance.get("deps", {}).items()
        if n != "compiler"
    }
    found |= {**provenance.get(INHERITED, {}), "counting": point.details.get("counted")}
    return {name: as_text(value) for name, value in found.items() if value}


def _name(every: list[Series]) -> None:
    first = every[0]
    keys = {
        k for s in every for k in s.params | first.params if s.params.get(k) != first.params.get(k)
    }
    subjects, machines = {s.subject for s in every}, {s.machine for s in every}
    for series in every:
        program = series.subject.partition(":")[2]
        choices = label({k: v for k, v in series.params.items() if k in keys and v != series.case})
        parts = [program * (len(subjects) > 1), series.case, choices]
        parts.append(f"on {series.machine}" * (len(machines) > 1))
        series.name = " ".join(filter(None, parts)) or program or series.subject
