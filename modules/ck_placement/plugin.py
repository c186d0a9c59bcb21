"""Registers ``ck place``, its strategies and its part of a report."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ck import hookimpl
from ck_placement import hooks

if TYPE_CHECKING:
    from ck_experiment import Point
    from ck_experiment.report.page import Section
    from ck_placement.search import Strategy


@hookimpl
def ck_actions() -> list[Callable[..., object]]:
    from ck_placement.action import place

    return [place]


@hookimpl
def ck_hookspecs() -> list[object]:
    return [hooks]


@hookimpl
def ck_placement_strategies() -> list[type[Strategy]]:
    from ck_placement.rl.strategy import Reinforce
    from ck_placement.strategies.default import Default
    from ck_placement.strategies.sampling import RandomSampling

    return [Default, Reinforce, RandomSampling]


@hookimpl
def ck_report_sections(points: list[Point]) -> list[Section]:
    from ck_placement.report.sections import sections

    return sections(points)
