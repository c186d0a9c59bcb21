"""``ck autotune``: a search, how far to trust its result, and the commands that apply it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ck import Cid, CkError, Context, Entry, Table, action
from ck_experiment.measuring.jobs import Settings
from ck_experiment.measuring.programs import Subject
from ck_experiment.measuring.recording import ActiveRecording, command_line, recording_into
from ck_experiment.measuring.rounds import QuietReporter
from ck_experiment.measuring.sweeps import (
    CASE,
    MAX_POINTS,
    Choices,
    Sweep,
    as_flags,
    option_key,
    to_options,
)
from ck_experiment.measuring.versions import Version
from ck_experiment.records.points import Goal, Point
from ck_experiment.statistics.summaries import number_text, with_unit
from ck_experiment.tuning.search import Problem, Search, check_single
from ck_package import Env, Registry, declared_options
from ck_platform import host_target
from ck_program import MEASURING_OPTIONS, LaunchOptions, Place, Program

_MAX_CROSSED = 3
_KEEP_COMMAND = "keep_winner"


@action(
    "autotune",
    module="program",
    parameters=declared_options,
    reserved=("scheduler", "workers", "precision", "time_limit", "dry_run"),
    yielding=MEASURING_OPTIONS,
    each=True,
)
def autotune(
    context: Context,
    cid: Cid,
    *,
    minimize: str = "",
    maximize: str = "",
    budget: int = 50,
    strategy: str = "bayesian",
    seed: int = 0,
    sweep: Mapping[str, Any] | None = None,
    repetitions: int = 3,
    warmups: int = 0,
    cooldown: float = 0,
    record_uoa: str = "",
    resume: bool = False,
    place: Place,
    options: LaunchOptions,
) -> Tuned:
    """Search a program's parameters for the best result, and record all that was tried.

    It searches the booleans and those with an enum or both bounds, unless a flag fixes them.

    Args:
        minimize: The result that matters, instead of execution_time.
        maximize: The same, for one of which more is better.
        budget: The most points to measure, failed ones included.
        strategy: How to search: bayesian, random, grid, optuna, or one that a plugin adds.
        seed: Seed of the search.
        cases: The one case to tune, of a program that has several.
        params: Fix a parameter that the program declares; --NAME=VALUE is short for it.
        sweep: The values of a parameter or option to search, as for ck benchmark.
        repetitions: Timed runs of each point, of which the median counts.
        warmups: Runs of each point that come first and do not count.
        cooldown: Seconds to pause before each run.
        record_uoa: The experiment to record in, as [REPO::]NAME, instead of the program's name.
        resume: Go on with the last search of the same space and goal, whose points use budget.

    Example:
        ck autotune program:gemm-bench --maximize=gflops --budget=20
    """
    if not 1 <= budget <= MAX_POINTS:
        raise CkError(f"--budget must be from 1 to {MAX_POINTS:,}")
    goal, program = Goal.chosen(minimize, maximize) or Goal(), context.store.entry(cid)
    settings = Settings(
        goal,
        repetitions,
        warmups,
        None,
        cooldown,
        options.timeout,
        counters=tuple(options.counters),
        memcheck=options.memcheck,
    )
    asked = Sweep.read(program, options, place, sweep or {})
    check_single(goal, Subject(context, program, options, asked, []).metrics)
    if options.cases:
        asked.fixed[option_key(program, CASE)] = options.cases
    elif program.checked_meta().get("results") in context.plugins.names("ck_readers"):
        raise CkError(f"{program} has cases, and a search needs one", hint="name it with --cases")
    problem = Problem(program, asked.fixed, asked.axes)
    chooser = context.plugins.find("ck_strategies", strategy, "strategy")(problem.space, seed)
    plan, effort = asked.flags(), {"budget": budget, "strategy": strategy, "seed": seed}
    details = {"has_default": problem.default is not None}
    with recording_into(
        context,
        record_uoa,
        "autotune",
        program,
        settings,
        plan=plan,
        resume=resume,
        effort=effort,
        details=details,
    ) as active:
        search = Search(problem, active, Version.current(context, program))
        search.run(chooser, budget, context.reporter)
    return _result(context, program, active, problem, search)


@dataclass(frozen=True)
class Scored:
    id: str
    params: dict[str, Any]
    value: float


@dataclass(frozen=True)
class Tuned:
    """The result of ``ck autotune``. It has no ``default`` if that failed or is out of range."""

    experiment: str
    recording: str
    best: Scored
    default: Scored | None
    evaluations: int
    failed: int
    emulated: bool
    install: list[str]
    confirm: str
    kept: bool
    _goal: Goal
    _searched: Sequence[str]

    def view(self) -> Iterator[object]:
        shown = {"Best": self.best, **({"Default": self.default} if self.default else {})}
        rows = [(name, *(s.params.get(name) for s in shown.values())) for name in self._searched]
        rows.append((with_unit(self._goal.name), *(number_text(s.value) for s in shown.values())))
        yield Table(("", *shown), rows)
        if self.default == self.best:
            yield "Nothing beat the defaults."
        elif self.default and self.default.value:
            change = (self.best.value - self.default.value) / abs(self.default.value)
            yield f"{self._goal.name} is {change:+.1%} from the defaults."
        if self.emulated:
            yield "Emulated timings say nothing of a device."
        failed = f", of which {self.failed} failed" if self.failed else ""
        yield f"Recorded {self.evaluations} evaluations in {self.experiment}{failed}"
        if self.default != self.best:
            yield f"The best of many is partly luck. Confirm it with:\n  {self.confirm}"
        if self.kept:
            yield "The winner is kept on its machine, and is the default there from now on."
        if self.install:
            yield "\n  ".join(["Install it with:", *self.install])


def _result(
    context: Context, program: Entry, active: ActiveRecording, problem: Problem, search: Search
) -> Tuned:
    def scored(point: Point) -> Scored:
        return Scored(point.id, point.params, search.value(point))

    goal, points = active.settings.goal, list(search.points.values())
    failed = [point for point in points if point.error]
    cause = failed and f"the first at {failed[0].label(problem.searched)}: {failed[0].error}"
    if (best := search.best()) is None:
        raise CkError(
            f"all {len(points)} points failed, {cause}" if failed else "nothing was tried"
        )
    default = search.ranked(problem.default)
    [choices] = (problem.choices(found) for found, point in search.points.items() if point is best)
    if failed:
        context.reporter.warn(f"{len(failed)} of {len(points)} points failed, {cause}")
    for warning in _doubts(goal, points, best, default):
        context.reporter.warn(warning)
    return Tuned(
        str(active.experiment),
        active.recording.id,
        scored(best),
        scored(default) if default else None,
        len(points),
        len(failed),
        best.emulated,
        list(_install_commands(context, best)),
        _confirm_command(
            program, problem.stated(best.params), default, active.recording.subject, goal
        ),
        best is not default and not best.emulated and _keep(context, program, choices),
        goal,
        problem.searched,
    )


def _keep(context: Context, program: Entry, choices: Choices) -> bool:
    """Run the program's command for keeping a winner, if it has one that suits this one."""
    if _KEEP_COMMAND not in program.meta.get("run_cmds", ()):
        return False
    params = to_options(program, choices).params
    if _KEEP_COMMAND not in Program.choose(context, program.cid, params).commands:
        return False
    flags = {**as_flags(program, choices), "cmd_key": _KEEP_COMMAND}
    quiet = context.reporting_to(QuietReporter(context.reporter))
    try:
        quiet.call({"action": "run", "cid": str(program.cid), **flags})
    except CkError as error:
        context.reporter.warn(f"the winner could not be kept: {error.message}")
        return False
    return True


def _doubts(goal: Goal, points: list[Point], best: Point, default: Point | None) -> Iterator[str]:
    yield from best.warnings
    if not best.emulated and any(point.emulated for point in points):
        yield "emulated points are not ranked with real ones"
    if default and default is not best:
        winner, usual = (map(goal.cost, point.values(goal.name)) for point in (best, default))
        if max(winner) > min(usual):
            yield "the winner's runs overlap those of the defaults, so its lead may be noise"


def _install_commands(context: Context, winner: Point) -> Iterator[str]:
    """A ``ck install`` for each package that the winner was given options for."""
    envs = Registry(context).envs
    target_os = winner.provenance.get("target_os")
    target_os = None if target_os == host_target(context).name else target_os
    for dependency in winner.provenance.get("deps", {}).values():
        env = envs.get(dependency["uid"])
        if not env and dependency["options"]:
            options = ", ".join(dependency["options"])
            removed = ", now removed" if dependency["uid"] else ""  # else its options are secret
            context.reporter.note(f"The winner used {dependency['name']} ({options}){removed}")
        elif env and env.package_uid and (flags := _options(env)):
            chosen = {f"deps.{name}": winner.params.get(f"deps.{name}") for name in env.deps}
            flags |= {"target_os": None if env.toolchain else target_os, **chosen}
            yield command_line("install", f"package:{env.name}", flags)


def _options(env: Env) -> dict[str, Any]:
    if not env.origin or not (env.origin.params or env.origin.variables):
        return {}
    return {
        "tags": ",".join(env.origin.variations) or None,
        **{f"params.{name}": value for name, value in env.origin.params.items()},
        **{f"env.{name}": value for name, value in env.origin.variables.items()},
    }


def _confirm_command(
    program: Entry, winner: Choices, default: Point | None, cid: str, goal: Goal
) -> str:
    """A ``ck benchmark`` of the winner, against the defaults if few choices differ."""
    usual = default.params if default else {}
    changed = {k: [usual[k], v] for k, v in winner.items() if usual.get(k, v) != v}
    crossed = changed if len(changed) <= _MAX_CROSSED else {}
    kept = {key: value for key, value in winner.items() if key not in crossed}
    sweeps = {f"sweep.{key}": values for key, values in crossed.items()}
    return command_line("benchmark", cid, {**as_flags(program, kept), **sweeps, **goal.flag()})
