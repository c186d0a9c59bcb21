"""``ck autotune``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ck import Cid, CkError, Context, action
from ck_experiment.measuring.recording import Version, recording_into
from ck_experiment.measuring.rounds import Settings
from ck_experiment.measuring.sweeps import MAX_POINTS, Sweep
from ck_experiment.records.points import Goal
from ck_experiment.tuning.problem import Problem
from ck_experiment.tuning.result import Tuned, make_result
from ck_experiment.tuning.search import Search
from ck_package import declared_options
from ck_program import LaunchOptions, Place


@action(
    "autotune",
    module="program",
    parameters=declared_options,
    reserved=("scheduler", "workers", "precision", "time_limit", "dry_run"),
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
    settings = Settings(goal, repetitions, warmups, None, cooldown, options.timeout)
    asked = Sweep.read(program, options, place, sweep or {})
    problem = Problem(program, asked.fixed, asked.axes)
    chooser = context.plugins.find("ck_strategies", strategy, "strategy")(problem.space, seed)
    plan, effort = asked.flags(), {"budget": budget, "strategy": strategy, "seed": seed}
    with recording_into(
        context, record_uoa, "autotune", program, settings, plan=plan, resume=resume, effort=effort
    ) as active:
        search = Search(problem, active, Version.current(context, program))
        search.run(chooser, budget, context.reporter)
    return make_result(context, active, problem, search)
