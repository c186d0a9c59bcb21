"""Measuring points on this computer and its devices: build them all, then take turns."""

from __future__ import annotations

import contextlib
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ck import Cid, CkError, Context, Reporter, did_you_mean
from ck_experiment.measuring.conditions import Monitor, heat_warnings, noise_warnings
from ck_experiment.provenance.describe import Describer, secrets_of
from ck_experiment.provenance.isolation import check_isolated
from ck_experiment.provenance.revisions import Checkout
from ck_experiment.records.points import FILES_CHANGED, INHERITED, Goal, Point, comparable
from ck_experiment.records.recorder import Recorder
from ck_experiment.statistics.summaries import summarize
from ck_platform import Machine, Target, machine_for
from ck_program import Launch, Place, Program, RunOptions
from ck_repo.secrets import Secrets

MAX_REPETITIONS = 1_000_000
_LEAST_FOR_PRECISION = 6
_CURVE_POINTS = 400
_SAME_IN_A_POINT = ("source", "build", "deps", "machine", INHERITED)


class GoalNotReported(CkError):
    """A run succeeded, but gave no number by the goal's name."""


@dataclass(frozen=True)
class Protocol:
    """With a ``precision``, ``repetitions`` is only the most that a point may get."""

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
        """Those that say how hard to try, which leaves out the goal."""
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
        return summarize(point.values(self.goal.name)).uncertainty <= self.precision

    def is_met(self, point: Point) -> bool:
        enough = len(point.samples) >= self.repetitions
        return point.complete and not point.error and (enough or self.is_tight(point))


@dataclass(frozen=True)
class Trial:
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
class _Runner:
    point: Point
    launch: Launch
    monitor: Monitor
    secrets: Secrets
    readings: list[dict[str, Any]] = field(default_factory=list)
    curves: dict[str, Any] = field(default_factory=dict)


class QuietReporter(Reporter):
    """For runs that repeat: no output, no bar, and each remark only once."""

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


class Bench(contextlib.ExitStack):
    """Keeps one connection to each machine until it is closed.

    ``failures`` holds, by id, why each point has failed.
    """

    def __init__(self, protocol: Protocol, recorder: Recorder, reporter: Reporter) -> None:
        super().__init__()
        self._protocol = protocol
        self._recorder = recorder
        self._reporter = reporter
        self._describer = Describer()
        self._places: dict[Place, tuple[Machine, Target, Monitor]] = {}
        self.failures: dict[str, CkError] = {}

    def measure(self, trials: Sequence[Trial]) -> None:
        self.time(self.build(trials))

    def build(self, trials: Sequence[Trial]) -> list[_Runner]:
        """Nothing is built once timing has begun. A point that cannot be built has failed."""
        runners = []
        broken: dict[tuple[str, ...], CkError] = {}
        for trial in trials:
            try:
                runners.append(self._runner(trial, broken))
            except CkError as error:
                self.failures[trial.point.id] = error
                cause = trial.secrets.hide(str(error))
                vars(trial.point).update(samples=[], error=cause, complete=True)
            self._recorder.start(trial.point)
        return runners

    def time(self, runners: list[_Runner]) -> None:
        """Each round runs every point once, in a new order, so that drift favours none."""
        protocol = self._protocol
        for runner in runners:
            runner.readings.append(runner.monitor.reading())
        total = sum(protocol.warmups + protocol.repetitions - len(r.point.samples) for r in runners)
        with self._reporter.progress("Measuring") as bar:
            for done, (runner, counts) in enumerate(self._turns(runners), 1):
                self._run(runner, counts)
                bar.update(done, total)
        for monitor in {runner.monitor for runner in runners}:
            monitor.reading(max_age_s=1)
        for runner in runners:
            if not runner.point.error:
                self._finish(runner)

    def _runner(self, trial: Trial, broken: dict[tuple[str, ...], CkError]) -> _Runner:
        context, options, point = trial.context, trial.options, trial.point
        program = Program.choose(context, trial.program, options.params)
        if (place := Place.of(point.params)) not in self._places:
            machine, target = self.enter_context(machine_for(context, *place))
            self._places[place] = machine, target, Monitor(machine)
        machine, target, monitor = self._places[place]
        launch = Launch.planned(context, program, options, machine, target)
        point.emulated, earlier = machine.emulated, point.provenance
        point.provenance = {**earlier, "machine": monitor.facts}
        _build(launch, broken)
        if trial.checkout:
            check_isolated(launch, trial.checkout)
        point.provenance = {**self._describer.describe(launch), "machine": monitor.facts}
        if program.entry.repo.read_only and "repos" in earlier:  # git knows nothing of an overlay
            point.provenance["repos"] = {**point.provenance.get("repos", {}), **earlier["repos"]}
        before, now = comparable(earlier, point.provenance)
        if any(before.get(key) != now.get(key) for key in _SAME_IN_A_POINT):
            point.samples = []
        return _Runner(point, launch, monitor, secrets_of(launch))

    def _turns(self, runners: list[_Runner]) -> Iterator[tuple[_Runner, bool]]:
        """Points that are already tight go on with the rest, lest they sample a calmer time."""
        protocol = self._protocol
        for round_number in range(protocol.warmups + protocol.repetitions):
            alive = [runner for runner in runners if not runner.point.error]
            due = [runner for runner in alive if len(runner.point.samples) < protocol.repetitions]
            if all(protocol.is_tight(runner.point) for runner in due):
                return
            yield from ((r, round_number >= protocol.warmups) for r in random.sample(due, len(due)))

    def _run(self, runner: _Runner, counts: bool) -> None:
        if self._protocol.cooldown_s:
            time.sleep(self._protocol.cooldown_s)
        try:
            with runner.launch.ready():
                characteristics, runner.curves = runner.launch.run.execute()
            _check_goal(self._protocol.goal, characteristics)
        except CkError as error:
            self.failures[runner.point.id] = error
            cause = runner.secrets.hide(str(error))
            self._recorder.update(runner.point, error=cause, complete=True)
            return
        if counts:
            self._recorder.sample(runner.point, runner.secrets.hide(characteristics))
        if (reading := runner.monitor.reading()) is not runner.readings[-1]:
            runner.readings.append(reading)

    def _finish(self, runner: _Runner) -> None:
        point, readings = runner.point, [*runner.readings, runner.monitor.reading()]
        self._recorder.update(
            point,
            curves={name: _thinned(curve) for name, curve in runner.curves.items()},
            details={**point.details, "before": readings[0], "after": readings[-1]},
            warnings=list(self._warnings(runner, readings)),
            complete=True,
        )

    def _warnings(self, runner: _Runner, readings: list[dict[str, Any]]) -> Iterator[str]:
        point, protocol = runner.point, self._protocol
        if self._describer.has_changed(runner.launch.run.invocation.program.entry):
            yield FILES_CHANGED
        if point.emulated:
            return
        yield from heat_warnings(readings)
        yield from noise_warnings(protocol.goal.name, point.values(protocol.goal.name))
        if protocol.precision and not protocol.is_tight(point):
            yield f"--precision was not reached: {len(point.samples)} repetitions were too few"


def _build(launch: Launch, broken: dict[tuple[str, ...], CkError]) -> None:
    """Equal builds are tried once, also when they fail."""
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
