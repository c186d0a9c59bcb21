"""Registers the experiment actions, and the bundled search strategies."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ck import hookimpl
from ck_experiment import hooks

if TYPE_CHECKING:
    from ck import Entry
    from ck_experiment.tuning.strategy import Strategy


@hookimpl
def ck_hookspecs() -> list[object]:
    return [hooks]


@hookimpl
def ck_actions() -> list[Callable[..., object]]:
    from ck_experiment.actions import add, benchmark, bisect, compare, export, history, replay, show
    from ck_experiment.actions.autotune import autotune
    from ck_experiment.actions.importing import import_results
    from ck_experiment.actions.report import report

    return [
        add.add,
        benchmark.benchmark,
        autotune,
        replay.replay,
        import_results,
        show.show,
        export.export,
        compare.compare,
        history.history,
        bisect.bisect,
        report,
    ]


@hookimpl
def ck_problems(entry: Entry) -> list[str]:
    if entry.module.name != "experiment":
        return []
    from ck_experiment.records.experiments import problems

    return list(problems(entry))


@hookimpl
def ck_strategies() -> list[type[Strategy]]:
    from ck_experiment.tuning.bayesian import Bayesian
    from ck_experiment.tuning.strategies import Grid, Optuna, RandomSearch

    return [Bayesian, Grid, Optuna, RandomSearch]
