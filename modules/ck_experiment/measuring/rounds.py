"""Measuring points on this computer and its devices: build them all, then take turns."""

from __future__ import annotations

import contextlib
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ck import Cid, CkError, Context, Reporter, did_you_mean
from ck_experiment.measuring.conditions import Monitor
from ck_experiment.provenance.describe import ProvenanceCollector, secrets_of
from ck_experiment.provenance.isolation import check_isolated
from ck_experiment.provenance.revisions import Checkout
from ck_experiment.records.points import FILES_CHANGED, INHERITED, Goal, Point, comparable
from ck_experiment.records.recorder import Recorder
from ck_experiment.statistics.summaries import Summary
from ck_platform import Machine, Target, machine_for
from ck_program import Launch, Place, Program, RunOptions
from ck_repo import Secrets

MAX_REPETITIONS = 1_000_000
_LEAST_FOR_PRECISION = 6
_CURVE_POINTS = 400
_SAME_IN_A_POINT = ("source", "build", "deps", "machine", INHERITED)


class GoalNotReported(CkError):
    """A run succeeded, but gave no number by the goal's name."""


@dataclass(frozen=True)
class Settings:
    """How points are measured. With a ``precision``, ``repetitions`` is only an upper limit."""

    goal: Goal = field(default_factory=Goal)
    repetitions: int = 10
    warmups: int = 1
    precision: float | None = None
    cooldown_s: float = 0
    timeout_s: float | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.repetitions <= MAX_REPETITIONS:
            raise CkError(f"--repetitions must be from 1 to {MAX_REPETITIONS:,}")
        if self.warmups < 0 or self.cooldown_s < 0:
            raise CkError("--warmups and --cooldown cannot be negative")
        if self.precision is not None and not 0 < self.precision < 1:
            raise CkError("--precision is a fraction of the median", hint="for 2%, write 0.02")

    def flags(self) -> dict[str, Any]:
        """The settings as command-line flags, without the goal."""
        return {
            "repetitions": self.repetitions,
            "warmups": self.warmups,
            "precision": self.precision,
            "cooldown": self.cooldown_s or None,
            "timeout": self.timeout_s,
        }

    def is_tight(self, point: Point) -> bool:
        if self.precision is None or len(point.samples) < _LEAST_FOR_PRECISION:
            return False
        return Summary.of(point.values(self.goal.name)).uncertainty <= self.precision

    def is_met(self, point: Point) -> bool:
        enough = len(point.samples) >= self.repetitions
        return point.complete and not point.error and (enough or self.is_tight(point))


@dataclass(frozen=True)
class PointJob:
    """A point, with how to run it. The ``context`` decides which version of a repo is seen.

    ``options`` hold the secrets that the point hides. An earlier revision has a ``checkout``.
    """

    point: Point
    context: Context
    program: Cid
    options: RunOptions
    secrets: Secrets
    checkout: Checkout | None = None


@dataclass
class _BuiltJob:
    point: Point
    launch: Launch
    monitor: Monitor
    secrets: Secrets
    readings: list[dict[str, Any]] = field(default_factory=list)
    curves: dict[str, Any] = field(default_factory=dict)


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
            self._recorder.start(job.point)
        return built_jobs

    def time(self, built_jobs: list[_BuiltJob]) -> None:
        """Run every point once a round, in a new order each time, so that drift favours none."""
        settings = self._settings
        for built in built_jobs:
            built.readings.append(built.monitor.reading())
        total = sum(
            settings.warmups + settings.repetitions - len(r.point.samples) for r in built_jobs
        )
        with self._reporter.progress("Measuring") as bar:
            for done, (built, counts) in enumerate(self._turns(built_jobs), 1):
                self._run(built, counts)
                bar.update(done, total)
        for monitor in {built.monitor for built in built_jobs}:
            monitor.reading(max_age_s=1)
        for built in built_jobs:
            if not built.point.error:
                self._finish(built)

    def _built(self, job: PointJob, broken: dict[tuple[str, ...], CkError]) -> _BuiltJob:
        context, options, point = job.context, job.options, job.point
        program = Program.choose(context, job.program, options.params)
        if (place := Place.of(point.params)) not in self._places:
            machine, target = self.enter_context(machine_for(context, *place))
            self._places[place] = machine, target, Monitor(machine)
        machine, target, monitor = self._places[place]
        launch = Launch.planned(context, program, options, machine, target)
        point.emulated, earlier = machine.emulated, point.provenance
        point.provenance = {**earlier, "machine": monitor.facts}
        _build(launch, broken)
        if job.checkout:
            check_isolated(launch, job.checkout)
        point.provenance = {**self._provenance.describe(launch), "machine": monitor.facts}
        if program.entry.repo.read_only and "repos" in earlier:  # git knows nothing of an overlay
            point.provenance["repos"] = {**point.provenance.get("repos", {}), **earlier["repos"]}
        before, now = comparable(earlier, point.provenance)
        if any(before.get(key) != now.get(key) for key in _SAME_IN_A_POINT):
            point.samples = []
        return _BuiltJob(point, launch, monitor, secrets_of(launch))

    def _turns(self, built_jobs: list[_BuiltJob]) -> Iterator[tuple[_BuiltJob, bool]]:
        """Each run to make, and whether it counts.

        Points that are already tight go on with the rest, lest they sample a calmer time.
        """
        settings = self._settings
        for round_number in range(settings.warmups + settings.repetitions):
            alive = [built for built in built_jobs if not built.point.error]
            due = [built for built in alive if len(built.point.samples) < settings.repetitions]
            if all(settings.is_tight(built.point) for built in due):
                return
            yield from ((r, round_number >= settings.warmups) for r in random.sample(due, len(due)))

    def _run(self, built: _BuiltJob, counts: bool) -> None:
        if self._settings.cooldown_s:
            time.sleep(self._settings.cooldown_s)
        try:
            with built.launch.ready():
                characteristics, built.curves = built.launch.run.execute()
            _check_goal(self._settings.goal, characteristics)
        except CkError as error:
            self.failures[built.point.id] = error
            cause = built.secrets.hide(str(error))
            self._recorder.update(built.point, error=cause, complete=True)
            return
        if counts:
            self._recorder.sample(built.point, built.secrets.hide(characteristics))
        if (reading := built.monitor.reading()) is not built.readings[-1]:
            built.readings.append(reading)

    def _finish(self, built: _BuiltJob) -> None:
        point, readings = built.point, [*built.readings, built.monitor.reading()]
        self._recorder.update(
            point,
            curves={name: _thinned(curve) for name, curve in built.curves.items()},
            details={**point.details, "before": readings[0], "after": readings[-1]},
            warnings=list(self._warnings(built, readings)),
            complete=True,
        )

    def _warnings(self, built: _BuiltJob, readings: list[dict[str, Any]]) -> Iterator[str]:
        point, settings = built.point, self._settings
        if self._provenance.has_changed(built.launch.run.invocation.program.entry):
            yield FILES_CHANGED
        if point.emulated:
            return
        yield from Monitor.warnings(readings, settings.goal.name, point.values(settings.goal.name))
        if settings.precision and not settings.is_tight(point):
            yield f"--precision was not reached: {len(point.samples)} repetitions were too few"


def _build(launch: Launch, broken: dict[tuple[str, ...], CkError]) -> None:
    """Build a launch. Equal builds are tried once, also when they fail."""
    call = launch.run.invocation
    identity = (call.compilation.uid if call.compilation else "", *(env.uid for env in call.envs))
    if identity in broken:
        raise broken[identity]
    try:
        with launch.ready():
            pass
    except CkError as error:
        broken[identity] = error
        raise


def _check_goal(goal: Goal, characteristics: dict[str, Any]) -> None:
    numbers = [name for name, value in characteristics.items() if type(value) in (int, float)]
    if goal.name not in numbers:
        hint = did_you_mean(goal.name, numbers) or f"it reported {', '.join(numbers)}"
        raise GoalNotReported(f"the program reported no number named {goal.name}", hint=hint)
    if goal.is_time and (value := characteristics[goal.name]) <= 0:
        hint = "give it more work, or print more digits"
        raise CkError(f"{goal.name} is {value:g}, and a time must be above zero", hint=hint)


def _thinned(curve: Sequence[tuple[float, float]]) -> list[list[float]]:
    stride = -(-len(curve) // _CURVE_POINTS)
    return [list(pair) for pair in curve[::-stride][::-1]]
