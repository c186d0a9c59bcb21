"""``ck benchmark``."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ck import Cid, CkError, Context, Entry, Table, action
from ck_experiment.analysis.verdicts import Comparison, check_min_effect, compare_points
from ck_experiment.extras import require
from ck_experiment.measuring.recording import CURRENT, ActiveRecording, Version, recording_into
from ck_experiment.measuring.rounds import PointJob, RoundRunner, Settings
from ck_experiment.measuring.sweeps import VERSION, Choices, Sweep, to_options
from ck_experiment.records.points import Goal, Point, varying
from ck_experiment.statistics.summaries import (
    Summary,
    is_routine,
    number_text,
    summaries,
    with_unit,
)
from ck_package import declared_options
from ck_program import COMPILER_OPTIONS, LaunchOptions, Place, Program

if TYPE_CHECKING:
    from ck_experiment.cluster.client import Cluster

_REPETITIONS, _MOST_FOR_PRECISION = 10, 100
_RESERVED = ("dry_run",)
_SHOWN_FAILURES = 5


@dataclass(frozen=True)
class BaselineOptions:
    """Whether to compare with another version, and how strictly.

    Args:
        against: Take turns with another version, and compare: a git revision, or program:NAME.
        min_effect: With --against, the smallest change that matters, as a fraction.
        fail_on_regression: With --against, fail if a point is worse or cannot be judged.
    """

    against: str = ""
    min_effect: float = 0.02
    fail_on_regression: bool = False

    def __post_init__(self) -> None:
        if self.fail_on_regression and not self.against:
            raise CkError("--fail_on_regression needs --against, to say what to compare with")


@dataclass(frozen=True)
class Ck2Switches:
    """CK 2's switches, which can only ask for what ck does anyway.

    Args (For CK 2):
        record: Accepted for CK 2's scripts. Results are always recorded.
        skip_freq: Accepted for CK 2's scripts. Clock frequencies are never changed.
    """

    record: bool = True
    skip_freq: bool = True

    def __post_init__(self) -> None:
        if not self.record:
            raise CkError("a benchmark is always recorded", hint="ck run keeps no record")
        if not self.skip_freq:
            raise CkError("ck does not set clock frequencies", hint="set them before the benchmark")


@action("benchmark", module="program", parameters=declared_options, reserved=_RESERVED, featured=2)
def benchmark(
    context: Context,
    cid: Cid,
    *,
    sweep: Mapping[str, Any] | None = None,
    repetitions: int | None = None,
    precision: float | None = None,
    warmups: int = 1,
    cooldown: float = 0,
    minimize: str = "",
    maximize: str = "",
    baseline: BaselineOptions,
    record_uoa: str = "",
    resume: bool = False,
    scheduler: str = "",
    workers: int | None = None,
    place: Place,
    options: LaunchOptions,
    _: Ck2Switches,
) -> Benchmarked:
    """Time a program repeatedly, over any combination of choices, and record the results.

    Args:
        sweep: The values of a parameter or option to try, as A,B or a JSON list: --sweep.size,
            --sweep.flags, --sweep.env.X, --sweep.deps.compiler, --sweep.deps.gemm.kc and
            --sweep.target are some.
        repetitions: Timed runs of each point: 10, or at most 100 with --precision.
        precision: Stop once each 95% interval is within this fraction of its median.
        warmups: Runs of each point that come first and do not count.
        cooldown: Seconds to pause before each run.
        minimize: The result that matters, instead of execution_time.
        maximize: The same, for one of which more is better.
        record_uoa: The experiment to record in, as [REPO::]NAME, instead of the program's name.
        resume: Go on with the last recording of the same sweep, and try its failed points again.
        scheduler: Send the points to the Dask cluster at this address, or in this scheduler file.
        workers: Start a Dask cluster of this many workers on this computer.

    Example:
        ck benchmark program:train-bench --steps=50 --sweep.batch_size=32,128 --minimize=step_ms
    """
    check_min_effect(baseline.min_effect, context.reporter)
    if repetitions is None:
        repetitions = _MOST_FOR_PRECISION if precision else _REPETITIONS
    goal, program = Goal.chosen(minimize, maximize) or Goal(), context.store.entry(cid)
    settings = Settings(goal, repetitions, warmups, precision, cooldown, options.timeout)
    asked = Sweep.read(program, options, place, sweep or {})
    combinations = _combinations(context, asked)
    against = baseline.against
    current = Version.current(context, program, CURRENT if against else "")
    compared = [Version.named(context, program, against), current] if against else []
    plan = {**asked.flags(), "against": against or None}
    recording = recording_into(
        context,
        record_uoa,
        "benchmark",
        program,
        settings,
        plan=plan,
        resume=resume,
        compared=compared,
        inherits=not scheduler,
    )
    with _cluster(context, scheduler, workers) as cluster, recording as active:
        groups = [active.jobs(compared or [current], choices) for choices in combinations]
        _measure(context, active, groups, cluster)
    return _result(context, active, [job.point for group in groups for job in group], baseline)


def _combinations(context: Context, sweep: Sweep) -> list[Choices]:
    allowed = sweep.combinations()
    if excluded := sweep.size - len(allowed):
        context.reporter.note(f"Leaving out {excluded} points that break the program's constraints")
    asked = [name for name in COMPILER_OPTIONS if name in sweep.axes or name in sweep.fixed]
    if asked and not any(_compiles(context, sweep.program, choices) for choices in allowed):
        message = f"{sweep.program} compiles nothing here, so --{asked[0]} would change nothing"
        raise CkError(message)
    return allowed


def _compiles(context: Context, entry: Entry, choices: Choices) -> bool:
    options = to_options(choices, None)
    try:
        program = Program.choose(context, entry.cid, options.params)
        return program.compiles_for(program.command(Context(), options.cmd_key))
    except CkError:
        return True  # so that the point fails, with the reason


def _measure(
    context: Context, active: ActiveRecording, groups: list[list[PointJob]], cluster: Cluster | None
) -> None:
    due = [[job for job in group if not job.point.complete] for group in groups]
    if kept := sum(map(len, groups)) - sum(map(len, due)):
        context.reporter.note(f"Keeping {kept} points that are already measured")
    if cluster:
        cluster.measure([group for group in due if group], active.settings, active.recorder)
        return
    with RoundRunner(active.settings, active.recorder, context.reporter) as runner:
        runner.measure([job for group in due for job in group])


def _cluster(
    context: Context, scheduler: str, workers: int | None
) -> AbstractContextManager[Cluster | None]:
    if not scheduler and workers is None:
        return nullcontext()
    require("a cluster", distributed="distributed>=2025.4")
    from ck_experiment.cluster.client import connected

    return connected(context, scheduler, workers)


@dataclass(frozen=True)
class Measured:
    id: str
    params: dict[str, Any]
    statistics: dict[str, Summary]
    machine: str
    emulated: bool
    error: str
    warnings: list[str]


@dataclass(frozen=True)
class Benchmarked:
    experiment: str
    recording: str
    points: list[Measured]
    comparison: Comparison | None
    _goal: Goal
    _varying: Sequence[str]

    def view(self) -> Iterator[object]:
        if len(self.points) > 1:
            yield self._by_point()
        elif statistics := self.points[0].statistics:
            rows = [
                (with_unit(name), *_cells(summary))
                for name, summary in statistics.items()
                if name == self._goal.name or not is_routine(name, (summary.min, summary.mean))
            ]
            yield Table(("Result", "runs", "Median", "95% interval"), rows)
        if any(point.emulated for point in self.points):
            yield "Emulated timings say nothing of a device."
        yield from self.comparison.view() if self.comparison else ()
        yield f"Recorded in {self.experiment}"

    def _by_point(self) -> Table:
        machines = ["machine"] * (len({point.machine for point in self.points} - {""}) > 1)
        rows = [
            (
                point.id,
                *(point.params.get(name) for name in self._varying),
                *(point.machine for _ in machines),
                *_cells(point.statistics.get(self._goal.name)),
                "failed" if point.error else "emulated" if point.emulated else "",
            )
            for point in self.points
        ]
        measured = "runs", f"Median {with_unit(self._goal.name)}", "95% interval"
        return Table(("Point", *self._varying, *machines, *measured, ""), rows)


def _result(
    context: Context, active: ActiveRecording, points: list[Point], baseline: BaselineOptions
) -> Benchmarked:
    goal, names = active.settings.goal, varying(points)
    comparison = None
    failed = [point for point in points if point.error]
    if baseline.against:
        old, new, min_effect = points[::2], points[1::2], baseline.min_effect
        if any(not (a.error or b.error) for a, b in zip(old, new, strict=True)):
            comparison = compare_points(old, new, goal, min_effect=min_effect, ignore=VERSION)
    measured = [
        Measured(p.id, p.params, summaries(p), p.machine, p.emulated, p.error, p.warnings)
        for p in points
    ]
    result = Benchmarked(
        str(active.experiment), active.recording.id, measured, comparison, goal, names
    )

    warnings = ((text.partition(":")[0], text, p) for p in points for text in p.warnings)
    for warning in _one_of_each_kind(warnings, names):
        context.reporter.warn(warning)
    if failed:
        causes = _one_of_each_kind(((point.cause, point.error, point) for point in failed), names)
        lines = [f"{len(failed)} of {len(points)} points failed:", *causes[:_SHOWN_FAILURES]]
        raise CkError("\n".join(lines), result=result)
    if baseline.fail_on_regression and comparison:
        comparison.gate(result)
    return result


def _cells(summary: Summary | None) -> tuple[object, ...]:
    if not summary:
        return "", "", ""
    return summary.n, number_text(summary.median), summary.interval_text


def _one_of_each_kind(
    messages: Iterable[tuple[str, str, Point]], names: Sequence[str]
) -> list[str]:
    """One line for each kind of message, saying by the choices ``names`` where it arose."""
    kinds: dict[str, list[tuple[Point, str]]] = {}
    for kind, text, point in messages:
        kinds.setdefault(kind, []).append((point, text))
    lines = []
    for (point, text), *more in kinds.values():
        where = point.label(names) + (f" (and {len(more)} more)" if more else "")
        lines.append(f"{where}: {text}" if where else text)
    return lines
