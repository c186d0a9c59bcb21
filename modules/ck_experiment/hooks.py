"""What other plugins can add to this one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ck import hookspec

if TYPE_CHECKING:
    from ck import Context, Entry
    from ck_experiment.records.points import Goal, Point
    from ck_experiment.report.page import Section
    from ck_experiment.tuning.strategy import Strategy


@hookspec
def ck_points(context: Context, entry: Entry) -> Iterable[Point]:
    """Points that an experiment holds in another format. They count as older than ck's own.

    It is called only for an entry that has files outside ``.cm`` and ``results``.
    """
    return ()


@hookspec
def ck_report_sections(points: list[Point], goals: list[Goal]) -> Iterable[Section]:
    """Sections of ``ck report``. The first goal ranks the points; there may be none."""
    return ()


@hookspec
def ck_strategies() -> Iterable[type[Strategy]]:
    """Ways to search, which ``ck autotune --strategy`` chooses by name."""
    return ()
