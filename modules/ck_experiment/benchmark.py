"""``ck benchmark``."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ck import Cid, CkError, Context, Entry, action
from ck_experiment.bench import Bench, Protocol, Trial
from ck_experiment.choices import Choices, Sweep, to_options
from ck_experiment.comparison import check_min_effect
from ck_experiment.conclusion import Benchmarked, conclude
from ck_experiment.extras import require
from ck_experiment.records import Goal
from ck_experiment.session import CURRENT, Session, Version, recording_into
from ck_package.parameters import declared_options
from ck_program.options import COMPILER_OPTIONS, LaunchOptions, Place
from ck_program.program import Program

if TYPE_CHECKING:
    from ck_experiment.cluster import Cluster

_REPETITIONS, _MOST_FOR_PRECISION = 10, 100
_RESERVED = ("dry_run",)


@dataclass(frozen=True)
class Rivalry:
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
    """They can only ask for what ck does anyway.

    Args:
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


@action("benchmark", module="program", parameters=declared_options, reserved=_RESERVED)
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
    rivalry: Rivalry,
    record_uoa: str = "",
    resume: bool = False,
    scheduler: str = "",
    workers: int | None = None,
    options: LaunchOptions,
    place: Place,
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
    check_min_effect(rivalry.min_effect, context.reporter)
    if repetitions is None:
        repetitions = _MOST_FOR_PRECISION if precision else _REPETITIONS
    goal, program = Goal.chosen(minimize, maximize) or Goal(), context.store.entry(cid)
    protocol = Protocol(goal, repetitions, warmups, precision, cooldown, options.timeout)
    asked = Sweep.read(program, options, place, sweep or {})
    combinations = _combinations(context, asked)
    against = rivalry.against
    current = Version.current(context, program, CURRENT if against else "")
    compared = [Version.named(context, program, against), current] if against else []
    plan = {**asked.flags(), "against": against or None}
    recording = recording_into(
        context,
        record_uoa,
        "benchmark",
        program,
        protocol,
        plan=plan,
        resume=resume,
        compared=compared,
        inherits=not scheduler,
    )
    with _cluster(context, scheduler, workers) as cluster, recording as session:
        groups = [session.rivals(compared or [current], choices) for choices in combinations]
        _measure(context, session, groups, cluster)
    points = [trial.point for group in groups for trial in group]
    min_effect = rivalry.min_effect if against else None
    return conclude(context, session, points, min_effect, rivalry.fail_on_regression)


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
    context: Context, session: Session, groups: list[list[Trial]], cluster: Cluster | None
) -> None:
    due = [[trial for trial in group if not trial.point.complete] for group in groups]
    if kept := sum(map(len, groups)) - sum(map(len, due)):
        context.reporter.note(f"Keeping {kept} points that are already measured")
    if cluster:
        cluster.measure([group for group in due if group], session.protocol, session.recorder)
        return
    with Bench(session.protocol, session.recorder, context.reporter) as bench:
        bench.measure([trial for group in due for trial in group])


def _cluster(
    context: Context, scheduler: str, workers: int | None
) -> AbstractContextManager[Cluster | None]:
    if not scheduler and workers is None:
        return nullcontext()
    require("a cluster", distributed="distributed>=2025.4")
    from ck_experiment.cluster import connected

    return connected(context, scheduler, workers)
