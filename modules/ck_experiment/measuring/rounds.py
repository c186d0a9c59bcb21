"""Measuring points on this computer and its devices: build them all, then take turns."""

from __future__ import annotations

import contextlib
import random
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ck import CkError, Reporter, did_you_mean
from ck_experiment.analysis.verdicts import compare_points, in_doubt
from ck_experiment.measuring.conditions import Monitor
from ck_experiment.measuring.jobs import PointJob, Settings, is_baseline
from ck_experiment.measuring.sweeps import VERSION
from ck_experiment.provenance.describe import ProvenanceCollector, secrets_of
from ck_experiment.provenance.isolation import check_isolated
from ck_experiment.records.points import FILES_CHANGED, INHERITED, Point, comparable, label
from ck_experiment.records.recorder import Recorder
from ck_platform import Machine, Target, machine_for
from ck_program import Case, Launch, NoCaseMatches, Place, Program, Sampler

_CURVE_POINTS = 400
_SAME_IN_A_POINT = ("source", "build", "deps", "machine", INHERITED)
_MOST_HELD = 32  # each holds a few open locks, and a process may have only so many files

Doubt = Callable[[Sequence[Point]], set[str]]
"""Gives the ids of the points that need more repetitions."""


class GoalNotReported(CkError):
    """A run succeeded, but gave no number by the goal's name."""


@dataclass(eq=False)
class _BuiltJob:
    """``held`` keeps it ready between runs. Without that, each run makes it ready again."""

    job: PointJob
    launch: Launch
    sampler: Sampler
    monitor: Monitor
    held: contextlib.ExitStack | None
    readings: list[dict[str, Any]] = field(default_factory=list)
    curves: dict[str, Any] = field(default_factory=dict)
    has_run: bool = False


class QuietReporter(Reporter):
    """A reporter for runs that repeat: no output, no bar, and each remark only once."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._said: set[str] = set()

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._reporter.note(text)

    def warn(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._reporter.warn(text)


class RoundRunner(contextlib.ExitStack):
    """Builds jobs and times them in rounds, keeping one connection to each machine.

    ``failures`` holds, by id, why each point has failed.
    """

    def __init__(self, settings: Settings, recorder: Recorder, reporter: Reporter) -> None:
        super().__init__()
        self._settings = settings
        self._recorder = recorder
        self._reporter = reporter
        self._provenance = ProvenanceCollector()
        self._places: dict[Place, tuple[Machine, Target, Monitor]] = {}
        self._iterations: dict[str, dict[str, int]] = {}
        self._held_count = 0
        self.failures: dict[str, CkError] = {}

    def measure(self, jobs: Sequence[PointJob]) -> None:
        self.time(self.build(jobs))

    def build(self, jobs: Sequence[PointJob]) -> list[_BuiltJob]:
        """Build every job before any timing. A point that cannot be built has failed."""
        built_jobs = []
        broken: dict[tuple[str, ...], CkError] = {}
        for job in jobs:
            try:
                built_jobs.append(self._built(job, broken))
            except CkError as error:
                self.failures[job.point.id] = error
                cause = job.secrets.hide(str(error))
                vars(job.point).update(samples=[], error=cause, complete=True)
            if job.point.error or not _has_cases(built_jobs[-1]):
                self._recorder.start(job.point)
        return built_jobs

    def time(self, built_jobs: list[_BuiltJob], doubt: Doubt | None = None) -> None:
        """Run every point once a round, in a new order each time, so that drift favours none.

        After each stage go on only those in ``doubt``: by default, those that the gate doubts.
        """
        for built in built_jobs:
            built.readings.append(built.monitor.reading())
        first, *further = self._settings.stages
        self._rounds(built_jobs, first, None)
        doubtful: set[str] | None = None
        for count in further:
            found = (doubt or self._in_doubt)([p for built in built_jobs for p in built.job.points])
            if not (doubtful := found if doubtful is None else found & doubtful):
                break
            if not doubt:
                self._reporter.note(f"{len(doubtful) // 2} in doubt go on to {count} repetitions")
            self._rounds(built_jobs, count, doubtful)
        for monitor in {built.monitor for built in built_jobs}:
            monitor.reading(max_age_s=1)
        for built in built_jobs:
            self._finish(built)

    def _built(self, job: PointJob, broken: dict[tuple[str, ...], CkError]) -> _BuiltJob:
        context, options, point = job.context, job.options, job.point
        program = Program.choose(context, job.program, options.params, options)
        if (place := Place.of(point.params)) not in self._places:
            machine, target = self.enter_context(machine_for(context, *place))
            self._places[place] = machine, target, Monitor(machine)
        machine, target, monitor = self._places[place]
        launch = Launch.planned(context, program, options, machine, target)
        if point.case and not launch.run.invocation.reader:
            raise CkError(f"{program} has no cases")
        point.emulated, earlier = machine.emulated, point.provenance
        point.provenance = {**earlier, "machine": monitor.facts}
        held = self.enter_context(_ready(launch, broken))
        if not (is_held := self._held_count < _MOST_HELD):
            held.close()
        self._held_count += is_held
        if job.checkout:
            check_isolated(launch, job.checkout)
        point.provenance = {**self._provenance.describe(launch), "machine": monitor.facts}
        if program.entry.repo.read_only and "repos" in earlier:  # git knows nothing of an overlay
            point.provenance["repos"] = {**point.provenance.get("repos", {}), **earlier["repos"]}
        before, now = comparable(earlier, point.provenance)
        if any(before.get(key) != now.get(key) for key in _SAME_IN_A_POINT):
            point.samples = []
        job.secrets = secrets_of(launch)
        choices = label({key: value for key, value in point.params.items() if key != VERSION})
        needed = [goal.name for goal in self._settings.criteria.goals]
        sampler = Sampler(launch, needed, self._iterations.setdefault(choices, {}))
        return _BuiltJob(job, launch, sampler, monitor, held if is_held else None)

    def _rounds(
        self, built_jobs: list[_BuiltJob], count: int, only: Collection[str] | None
    ) -> None:
        """Bring every point, or ``only`` those of these ids, to ``count`` samples.

        Points that are already tight go on with the rest, lest they sample a calmer time.
        """
        settings = self._settings
        warmups = settings.warmups if only is None else 0

        def due_now() -> list[tuple[_BuiltJob, list[Point]]]:
            wanted = (
                (
                    built,
                    [
                        p
                        for p in built.job.points
                        if len(p.samples) < count and not p.error and (only is None or p.id in only)
                    ],
                )
                for built in built_jobs
            )
            return [(built, points) for built, points in wanted if points]

        done, total = 0, sum(warmups + count - len(points[0].samples) for _, points in due_now())
        with self._reporter.progress("Measuring") as bar:
            for number in range(warmups + count):
                due = due_now()
                if only is None and all(settings.is_tight(p) for _, points in due for p in points):
                    return
                random.shuffle(due)
                for built, points in due:
                    self._run(built, points, number >= warmups)
                    bar.update(done := done + 1, total)

    def _in_doubt(self, points: Sequence[Point]) -> set[str]:
        old, new = ([p for p in points if is_baseline(p) == side] for side in (True, False))
        try:
            criteria, alpha = self._settings.criteria, self._settings.alpha
            comparison = compare_points(old, new, criteria, alpha=alpha, ignore=VERSION)
        except CkError:  # which the verdict will give again
            return set()
        return {p.id for p in in_doubt(comparison)}

    def _run(self, built: _BuiltJob, due: list[Point], counts: bool) -> None:
        if self._settings.cooldown_s:
            time.sleep(self._settings.cooldown_s)
        job = built.job
        if job.cases is None:
            names = [job.point.case] if job.point.case else []
        else:
            ids = {point.id for point in due}
            names = [name for name, point in job.cases.items() if point.id in ids]
        try:
            with contextlib.nullcontext() if built.held else built.launch.ready():
                is_all = job.cases is not None and len(names) == len(job.cases)
                characteristics, built.curves, cases = built.sampler.sample([] if is_all else names)
            if not built.has_run:
                self._check_goals(
                    [case.values for case in cases if not case.error]
                    if cases or names
                    else [characteristics]
                )
            if not (cases or names):
                self._take(built, job.point, characteristics, counts)
        except NoCaseMatches as error:
            self.failures[job.point.id], job.cases = error, {}
            return
        except CkError as error:
            if job.cases is None and _has_cases(built):
                self._recorder.start(job.point)
            for point in due:
                self._fail(built, point, error)
            return
        built.has_run = True
        if cases or names:
            self._take_cases(built, cases, names, counts)
        if (reading := built.monitor.reading()) is not built.readings[-1]:
            built.readings.append(reading)

    def _take_cases(
        self, built: _BuiltJob, cases: list[Case], names: list[str], counts: bool
    ) -> None:
        job, found = built.job, {case.name: case for case in cases}
        if not names:
            job.cases, names = {case.name: job.point_of(case) for case in cases}, list(found)
            for point in job.points:
                self._recorder.start(point)
        for name in names:
            point = job.cases[name] if job.cases else job.point
            try:
                if name not in found:
                    raise CkError(f"a run did not report the case {name}")
                if found[name].error:
                    raise CkError(found[name].error)
                self._take(built, point, dict(found[name].values), counts, name)
            except CkError as error:
                self._fail(built, point, error)

    def _take(
        self, built: _BuiltJob, point: Point, values: dict[str, Any], counts: bool, case: str = ""
    ) -> None:
        for goal in self._settings.criteria.goals:
            point.check_direction(goal)
            if type(value := values.get(goal.name, "")) not in (int, float):
                if not case or (point.samples and goal.name in point.samples[0]):
                    self._check_goals([values])
            elif value <= 0 and goal.is_time:
                hint = "give it more work, or print more digits"
                raise CkError(f"{goal.name} is {value:g}, and a time must be above zero", hint=hint)
        if method := built.sampler.methods.get(case):
            point.details = {**point.details, "counted": method}
        if counts:
            self._recorder.sample(point, built.job.secrets.hide(values))

    def _check_goals(self, results: Sequence[Any]) -> None:
        """Raise unless each goal is a number in some result of a run."""
        numbers = list(
            dict.fromkeys(k for each in results for k, v in each.items() if type(v) in (int, float))
        )
        for goal in self._settings.criteria.among(numbers).goals if results else ():
            if goal.name not in numbers:
                hint = did_you_mean(goal.name, numbers) or f"it reported {', '.join(numbers)}"
                raise GoalNotReported(
                    f"the program reported no number named {goal.name}", hint=hint
                )

    def _fail(self, built: _BuiltJob, point: Point, error: CkError) -> None:
        self.failures[point.id] = error
        self._recorder.update(point, error=built.job.secrets.hide(str(error)), complete=True)

    def _finish(self, built: _BuiltJob) -> None:
        readings = [*built.readings, built.monitor.reading()]
        points = [point for point in built.job.points if not point.error]
        has_changed = points and self._provenance.has_changed(
            built.launch.run.invocation.program.entry
        )
        for point in points:
            self._recorder.update(
                point,
                curves={name: _thinned(curve) for name, curve in built.curves.items()},
                details={**point.details, "before": readings[0], "after": readings[-1]},
                warnings=[
                    *([FILES_CHANGED] if has_changed else []),
                    *self._warnings(point, readings),
                ],
                complete=True,
            )
        if built.held:
            built.held.close()
            self._held_count -= 1

    def _warnings(self, point: Point, readings: list[dict[str, Any]]) -> Iterator[str]:
        settings = self._settings
        if point.emulated:
            return
        yield from Monitor.warnings(readings, settings.goal.name, point.values(settings.goal.name))
        if settings.precision and not settings.is_tight(point):
            yield f"--precision was not reached: {len(point.samples)} repetitions were too few"


def _has_cases(built: _BuiltJob) -> bool:
    """Whether its point is to give way to one for each case."""
    return bool(built.launch.run.invocation.reader) and not built.job.point.case


def _ready(launch: Launch, broken: dict[tuple[str, ...], CkError]) -> contextlib.ExitStack:
    """Build a launch, and keep it ready until closed. Equal builds that fail are tried once."""
    call, stack = launch.run.invocation, contextlib.ExitStack()
    identity = (call.compilation.uid if call.compilation else "", *(env.uid for env in call.envs))
    if identity in broken:
        raise broken[identity]
    try:
        stack.enter_context(launch.ready())
    except CkError as error:
        broken[identity] = error
        raise
    return stack


def _thinned(curve: Sequence[tuple[float, float]]) -> list[list[float]]:
    stride = -(-len(curve) // _CURVE_POINTS)
    return [list(pair) for pair in curve[::-stride][::-1]]
