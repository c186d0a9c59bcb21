"""``ck benchmark``."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ck import Cid, CkError, Context, action
from ck_experiment.actions.measured import Benchmarked, Recorded
from ck_experiment.analysis.criteria import INSTRUCTIONS, Criteria
from ck_experiment.analysis.verdicts import Comparison, NothingToPair, compare_points
from ck_experiment.extras import require
from ck_experiment.measuring.jobs import CURRENT, PointJob, Settings, is_baseline
from ck_experiment.measuring.programs import Subject, subjects
from ck_experiment.measuring.recording import ActiveRecording, recording_into
from ck_experiment.measuring.rounds import RoundRunner
from ck_experiment.measuring.sweeps import VERSION
from ck_experiment.measuring.versions import NotAtRevision, Version
from ck_experiment.records.points import Goal
from ck_experiment.report.ci import CiFiles
from ck_package import declared_options
from ck_program import MEASURING_OPTIONS, LaunchOptions, NoCaseMatches, Place

if TYPE_CHECKING:
    from ck_experiment.cluster.client import Cluster

_REPETITIONS, _OF_COUNTS, _MOST_FOR_PRECISION, _FURTHER = 10, 3, 100, 16
_ALPHA = 0.05
_RESERVED = ("dry_run",)
_YIELDING = (*MEASURING_OPTIONS, "max_repetitions", "thresholds", "markdown", "junit")


@dataclass(frozen=True)
class Effort:
    """How often each point is run.

    Args (Repeating):
        repetitions: Timed runs of each point: 10, at most 100 with --precision, or 3 if only
            instructions matter.
        precision: Stop once each 95% interval is within this fraction of its median.
        warmups: Runs of each point that come first and do not count: 1, or 0 for instructions.
        cooldown: Seconds to pause before each run.
    """

    repetitions: int | None = None
    precision: float | None = None
    warmups: int | None = None
    cooldown: float = 0


@dataclass(frozen=True)
class BaselineOptions:
    """Whether to compare with another version, and how strictly.

    Args (Comparing):
        against: Take turns with another version, and compare: a git revision, or program:NAME.
        min_effect: The smallest change that matters, as a fraction: 0.02, or 0.005 for
            instructions.
        thresholds: The same for the cases that a pattern matches: '--thresholds.BM_sort*=0.2'.
        max_repetitions: How far a point that is still in doubt goes on. By default 160, or no
            further if --repetitions is given.
        fail_on_regression: With --against, fail if a point is worse or cannot be judged.
    """

    against: str = ""
    min_effect: float | None = None
    thresholds: Mapping[str, str] | None = None
    max_repetitions: int | None = None
    fail_on_regression: bool = False

    def __post_init__(self) -> None:
        for name in ("fail_on_regression", "max_repetitions"):
            if vars(self)[name] and not self.against:
                raise CkError(f"--{name} needs --against, to say what to compare with")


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


@action(
    "benchmark",
    module="program",
    parameters=declared_options,
    reserved=_RESERVED,
    yielding=_YIELDING,
    featured=2,
)
def benchmark(
    context: Context,
    cid: Cid,
    *,
    sweep: Mapping[str, Any] | None = None,
    minimize: str = "",
    maximize: str = "",
    record_uoa: str = "",
    resume: bool = False,
    scheduler: str = "",
    workers: int | None = None,
    effort: Effort,
    baseline: BaselineOptions,
    files: CiFiles,
    place: Place,
    options: LaunchOptions,
    _: Ck2Switches,
) -> Benchmarked:
    """Time programs or a command repeatedly, over any combination of choices, and record that.

    Without an address it measures every program of the project's ck.yaml, or the command after --.

    Args:
        sweep: The values of a parameter or option to try, as A,B or 1..9 or a JSON list:
            --sweep.size, --sweep.flags, --sweep.env.X, --sweep.deps.compiler,
            --sweep.deps.gemm.kc and --sweep.target are some.
        minimize: The results that matter, as A,B, instead of execution_time.
        maximize: The same, for those of which more is better.
        record_uoa: The experiment to record in, as [REPO::]NAME, instead of the program's name.
        resume: Go on with the last recording of the same sweep, and try its failed points again.
        scheduler: Send the points to the Dask cluster at this address, or in this scheduler file.
        workers: Start a Dask cluster of this many workers on this computer.

    Example:
        ck benchmark program:train-bench --steps=50 --sweep.batch_size=32,128 --minimize=step_ms
        ck benchmark --sweep.level=1..3 -- sh -c 'seq 100000 | gzip -$#level#$'
    """
    try:
        limits = baseline.min_effect, baseline.thresholds
        asked = Criteria.asked(minimize, maximize, *limits, context.reporter)
        chosen = subjects(context, cid, options, place, sweep or {})
        settings = [_settings(each, asked, effort, baseline, len(chosen)) for each in chosen]
        with ExitStack() as stack:
            versions = [_versions(each, baseline.against, stack, len(chosen)) for each in chosen]
            cluster = stack.enter_context(_cluster(context, scheduler, workers))
            batch = _Batch(record_uoa, resume, baseline.against, cluster, not scheduler)
            for each in zip(chosen, settings, versions, strict=True):
                batch.record(*each)
        comparison = batch.compare() if baseline.against else None
        result = Benchmarked.of(batch.recorded, comparison)
    except CkError as error:
        files.write_failure(error)
        raise
    failures = batch.failures(context)
    points = [point for each in batch.recorded for point in each.points]
    files.write(comparison, points, failures if comparison else ())
    if failures:
        raise CkError(
            "\n".join(failures),
            result=result if comparison and comparison.points else replace(result, comparison=None),
        )
    if comparison and (baseline.fail_on_regression or not comparison.points):
        comparison.gate(result)
    return result


def _settings(
    subject: Subject, asked: Criteria, effort: Effort, baseline: BaselineOptions, count: int
) -> Settings:
    """The settings for one of ``count`` programs, which share the risk of a false verdict."""
    meta, options = subject.program.checked_meta(), subject.options
    goals, limits = (
        (meta.get("minimize"), meta.get("maximize")),
        (meta.get("min_effect"), meta.get("thresholds")),
    )
    own = Criteria.asked(*goals, *limits, subject.context.reporter)
    criteria = asked.over(own).over(Criteria([Goal()])).among(subject.metrics)
    is_exact = [goal.name for goal in criteria.goals] == [INSTRUCTIONS]
    repetitions, most = effort.repetitions, baseline.max_repetitions
    if repetitions is None and effort.precision:
        repetitions = _MOST_FOR_PRECISION
    elif repetitions is None:
        repetitions = min(_OF_COUNTS if is_exact else _REPETITIONS, most or _REPETITIONS)
        most = most or (_FURTHER * repetitions if baseline.against else None)
    return Settings(
        criteria.goals[0],
        repetitions,
        int(not is_exact) if effort.warmups is None else effort.warmups,
        effort.precision,
        effort.cooldown,
        options.timeout,
        most,
        options.cases,
        tuple(options.counters),
        options.memcheck,
        criteria,
        _ALPHA / count,
    )


def _versions(subject: Subject, against: str, scratch: ExitStack, count: int) -> list[Version]:
    """The versions that take turns. One of several programs may be new, and have no other."""
    context, program = subject.context, subject.program
    current = Version.current(context, program, CURRENT if against else "")
    try:
        return (
            [Version.named(context, program, against, scratch), current] if against else [current]
        )
    except NotAtRevision:
        if count == 1:
            raise
        return [current]


class _Batch:
    """Measures a command's programs one after the other, each into a recording of its own."""

    def __init__(
        self, record_uoa: str, resume: bool, against: str, cluster: Cluster | None, inherits: bool
    ) -> None:
        self._record_uoa, self._resume, self._against = record_uoa, resume, against
        self._cluster, self._inherits = cluster, inherits
        self._settings: list[Settings] = []
        self._no_cases: CkError = NoCaseMatches("no case matches --cases")
        self._done: list[Recorded] = []

    @property
    def recorded(self) -> list[Recorded]:
        if not self._done:
            raise self._no_cases
        return self._done

    def record(self, subject: Subject, settings: Settings, versions: list[Version]) -> None:
        recording = recording_into(
            subject.context,
            self._record_uoa,
            "benchmark",
            subject.program,
            settings,
            plan={**subject.sweep.flags(), "against": self._against or None},
            resume=self._resume,
            compared=versions if self._against else (),
            inherits=self._inherits,
            details={"batch": self._done[0].points[0].recording.batch} if self._done else {},
        )
        with recording as active:
            groups = [active.jobs(versions, choices) for choices in subject.combinations]
            self._measure(subject.context, active, groups)
        if not (points := [point for group in groups for job in group for point in job.points]):
            return
        goals = settings.criteria.among({n for p in points[:1] for n in p.characteristics}).goals
        self._done.append(Recorded(str(active.experiment), active.recording.id, goals, points))
        self._settings.append(settings)

    def compare(self) -> Comparison:
        parts = []
        for recorded, settings in zip(self.recorded, self._settings, strict=True):
            old, new = ([p for p in recorded.points if is_baseline(p) == s] for s in (True, False))
            criteria, alpha = settings.criteria, settings.alpha
            try:
                parts.append(compare_points(old, new, criteria, alpha=alpha, ignore=VERSION))
            except NothingToPair as error:
                parts.append(Comparison(settings.goal, [], error.unpaired, {}))
        return Comparison.joined(parts)

    def failures(self, context: Context) -> list[str]:
        """Warn of what is in doubt, and say what has failed."""
        found, matched = [], set()
        for recorded, settings in zip(self.recorded, self._settings, strict=True):
            recorded.warn(context.reporter)
            # A case that this change has mended is no failure of it.
            if failed := [
                p for p in recorded.points if p.error and not (p.case and is_baseline(p))
            ]:
                found.append(recorded.failure(failed))
            unused = settings.criteria.unused_patterns({point.case for point in recorded.points})
            matched |= settings.criteria.thresholds.keys() - set(unused)
        if not found and not any(settings.cases for settings in self._settings):
            patterns = (p for each in self._settings for p in each.criteria.thresholds)
            found += [
                f"the threshold of {p} matches no case"
                for p in dict.fromkeys(patterns)
                if p not in matched
            ]
        return found

    def _measure(
        self, context: Context, active: ActiveRecording, groups: list[list[PointJob]]
    ) -> None:
        due = [[job for job in group if not job.point.complete] for group in groups]
        if kept := sum(len(job.points) for group in groups for job in group if job.point.complete):
            context.reporter.note(f"Keeping {kept} points that are already measured")
        if self._cluster:
            self._cluster.measure(list(filter(None, due)), active.settings, active.recorder)
            return
        with RoundRunner(active.settings, active.recorder, context.reporter) as runner:
            runner.measure([job for group in due for job in group])
        for error in runner.failures.values():
            self._no_cases = error if isinstance(error, NoCaseMatches) else self._no_cases


def _cluster(
    context: Context, scheduler: str, workers: int | None
) -> AbstractContextManager[Cluster | None]:
    if not scheduler and workers is None:
        return nullcontext()
    require("a cluster", distributed="distributed>=2025.4")
    from ck_experiment.cluster.client import connected

    return connected(context, scheduler, workers)
