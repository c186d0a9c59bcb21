"""``ck benchmark``."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ck import Cid, CkError, Context, action
from ck_experiment.actions.batch import Batch
from ck_experiment.actions.measured import Benchmarked
from ck_experiment.analysis.criteria import Criteria
from ck_experiment.analysis.verdicts import (
    PointComparison,
    Unpaired,
)
from ck_experiment.extras import require
from ck_experiment.history.backfill import PastOptions
from ck_experiment.measuring.effort import Effort
from ck_experiment.measuring.jobs import CURRENT
from ck_experiment.measuring.programs import Subject, subjects
from ck_experiment.measuring.versions import NotAtRevision, Version
from ck_experiment.report.ci import CiFiles
from ck_package import declared_options
from ck_program import MEASURING_OPTIONS, LaunchOptions, Place

if TYPE_CHECKING:
    from ck_experiment.cluster.client import Cluster

_RESERVED = ("dry_run",)
_YIELDING = (
    *MEASURING_OPTIONS,
    "max_repetitions",
    "thresholds",
    "markdown",
    "junit",
    "commits",
    "every",
)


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
    past: PastOptions,
    files: CiFiles,
    place: Place,
    options: LaunchOptions,
    _: Ck2Switches,
) -> Benchmarked:
    """Time programs or a command, over any choices, and record the results.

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
        ck benchmark --sweep.n=1..3 -- sleep '0.0$#n#$'
    """
    try:
        limits = baseline.min_effect, baseline.thresholds
        asked = Criteria.asked(minimize, maximize, *limits, context.reporter)
        chosen = subjects(context, cid, options, place, sweep or {})
        most, against = baseline.max_repetitions, baseline.against
        settings = [
            effort.settings(each, asked.over(each.criteria), most, len(chosen), bool(against))
            for each in chosen
        ]
        if past.commits and (against or files.markdown or files.junit):
            raise CkError("--commits compares nothing", hint="ck history then finds the steps")
        with ExitStack() as stack:
            versions = [_versions(each, against, stack, len(chosen)) for each in chosen]
            removed = _removed(cid, chosen, versions)
            cluster = stack.enter_context(_cluster(context, scheduler, workers))
            batch = Batch(record_uoa, resume, against, cluster, not scheduler)
            if past.commits:
                return batch.fill_in(context, past, list(zip(chosen, settings, strict=True)))
            for each in zip(chosen, settings, versions, strict=True):
                batch.record(*each)
        comparison = batch.compare() if baseline.against else None
        if comparison:
            comparison.unpaired += removed
        result = Benchmarked.of(batch.recorded, comparison)
    except CkError as error:
        files.write_failure(error)
        raise
    failures = batch.failures(context)
    points = [point for each in batch.recorded for point in each.points]
    files.write(comparison, points, failures if comparison else ())
    if comparison and (
        unsure := [c for c in comparison.points if c.verdict == "same" and c.is_in_doubt]
    ):
        worst = min(unsure, key=PointComparison.rank)
        if worst.ratio and abs(worst.ratio - 1) >= worst.threshold:
            change = f"{worst.name or worst.subject} at {worst.ratio - 1:+.1%}"
            context.reporter.warn(f"the noise leaves {len(unsure)} in doubt, most of all {change}")
    if failures:
        raise CkError(
            "\n".join(failures),
            result=result if comparison and comparison.points else replace(result, comparison=None),
        )
    if comparison and (baseline.fail_on_regression or not comparison.points):
        comparison.gate(result)
    return result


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


def _removed(cid: Cid, chosen: list[Subject], versions: list[list[Version]]) -> list[Unpaired]:
    """The programs that a project had at the earlier revision, if all of today's were asked for."""
    earlier = next((each[0] for each in versions if each[0].checkout), None)
    if cid.entry or not (earlier and earlier.program.project):
        return []
    now = {entry.name for entry in chosen[0].context.store.meant(cid)}
    gone = (entry for entry in earlier.context.store.meant(cid) if entry.name not in now)
    return [Unpaired({}, "only in the old", False, str(entry), entry.name) for entry in gone]


def _cluster(
    context: Context, scheduler: str, workers: int | None
) -> AbstractContextManager[Cluster | None]:
    if not scheduler and workers is None:
        return nullcontext()
    require("a cluster", distributed="distributed>=2025.4")
    from ck_experiment.cluster.client import connected

    return connected(context, scheduler, workers)
