"""Verdicts on two sets of points: a change must be both beyond the noise and large enough."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ck import CkError, Reporter, Table
from ck_experiment.analysis.filters import require_characteristic, statuses
from ck_experiment.analysis.pairing import Pair, differences, pair_up
from ck_experiment.records.points import FILES_CHANGED, Goal, Point, label
from ck_experiment.statistics.significance import holm, shift
from ck_experiment.statistics.summaries import bounded_exp, interval_text, number_text, with_unit

Verdict = Literal["better", "worse", "same"]
REPAIR = "record it again, finish it with --resume, or remove it"
_TOO_FEW = "too few repetitions to tell"


@dataclass
class PointComparison:
    """One pair's medians, with ``ratio`` of new over old and its 95% ``interval``.

    A change that is not ``conclusive`` could not be tested: its ``same`` means nothing.
    """

    params: dict[str, Any] = field(default_factory=dict)
    ratio: float | None = None
    verdict: Verdict = "same"
    interval: tuple[float, float] | None = None
    p: float | None = None
    old: float | None = None
    new: float | None = None
    n: tuple[int, int] = (0, 0)
    test: str = ""
    conclusive: bool = True
    note: str = ""
    _distinct: str = ""


@dataclass
class Unpaired:
    params: dict[str, Any]
    reason: str
    newly_failed: bool = False


@dataclass
class Comparison:
    goal: Goal
    points: list[PointComparison]
    unpaired: list[Unpaired]
    differences: dict[str, dict[str, list[str]]]

    def gate(self, result: object, flaws: Sequence[str] = ()) -> None:
        """Raise for ``--fail_on_regression`` if there is a regression, or one could be missed.

        ``flaws`` are those of the recordings that were compared, or that should have been.
        """
        total, reasons = len(self.points), [f"cannot judge: {flaw}" for flaw in flaws]
        if worse := sum(change.verdict == "worse" for change in self.points):
            reasons.append(f"{self.goal.name} is worse at {worse} of {total} points")
        if failed := sum(point.newly_failed for point in self.unpaired):
            reasons.append(f"{failed} of the unpaired new points failed")
        if unknown := [change.note for change in self.points if not change.conclusive]:
            reasons.append(f"cannot judge {len(unknown)} of {total} points: {unknown[0]}")
        if reasons:
            hint = "record both sides with more --repetitions" * (_TOO_FEW in str(unknown))
            hint = REPAIR if flaws else hint
            raise CkError("\n".join(reasons), hint=hint, result=result)

    def view(self) -> Iterator[object]:
        for name, sides in self.differences.items():
            old, new = (", ".join(v or "(none)" for v in values) for values in sides.values())
            yield f"{name}: {old} -> {new}"
        headers = ("point", "runs", f"old {with_unit(self.goal.name)}", "new", "ratio")
        yield Table(
            (*headers, "95% interval", "p", "verdict"), [_row(change) for change in self.points]
        )
        for point in self.unpaired:
            yield f"not compared: {label(point.params) or 'the point'} ({point.reason})"
        if any(change.test == "welch" for change in self.points):
            yield "With so few repetitions, a t-test stood in for the rank test. More are safer."


def check_min_effect(min_effect: float, reporter: Reporter) -> None:
    """Refuse a negative ``--min_effect``, and warn of one that looks like a percentage."""
    if min_effect < 0:
        raise CkError("--min_effect must not be negative")
    if min_effect >= 1:
        meant = f"for {min_effect:g}%, write {min_effect / 100:g}"
        reporter.warn(
            f"--min_effect={min_effect:g} ignores changes under {min_effect:.0%}; {meant}"
        )


def compare_samples(
    old: Sequence[float],
    new: Sequence[float],
    goal: Goal,
    *,
    min_effect: float = 0.02,
    alpha: float = 0.05,
) -> PointComparison:
    """The verdict on one pair of series, neither of them empty."""
    change = _measure(old, new, goal, min_effect, alpha)
    _discount_chance([change], alpha)
    return change


def compare_points(
    old: Sequence[Point],
    new: Sequence[Point],
    goal: Goal,
    *,
    min_effect: float = 0.02,
    alpha: float = 0.05,
    ignore: str | None = None,
) -> Comparison:
    """Compare each pair, ignoring a choice. ``alpha`` bounds the risk of any false verdict."""
    if not 0 < alpha < 1:
        raise CkError("--alpha must lie between 0 and 1")
    require_characteristic([*old, *new], goal.name)
    pairs = pair_up(old, new, ignore)
    unpaired = [_unpaired(pair, why) for pair in pairs if (why := _obstacle(pair, goal))]
    usable = [(p.old, p.new, p.params) for p in pairs if p.old and p.new and not _obstacle(p, goal)]
    if not usable:
        raise _nothing_to_pair(old, new, unpaired)
    changes = []
    for before, after, distinct in usable:
        change = _change(before, after, goal, min_effect, alpha / len(usable))
        shared = {k: v for k, v in after.params.items() if before.params.get(k) == v}
        change.params, change._distinct = shared | distinct, label(distinct)
        changes.append(change)
    _discount_chance(changes, alpha)
    return Comparison(goal, changes, unpaired, differences([(a, b) for a, b, _ in usable]))


def _obstacle(pair: Pair, goal: Goal) -> str:
    if not (pair.old and pair.new):
        kind = "emulated, " if any(point and point.emulated for point in pair[1:]) else ""
        if any(point and point.has_hidden_sweep for point in pair[1:]):
            kind += "a swept secret, "
        return f"{kind}only in the {'old' if pair.old else 'new'}"
    if pair.old.error:
        return "failed in both" if pair.new.error else "failed in the old"
    return "" if pair.old.values(goal.name) else f"no {goal.name} in the old"


def _unpaired(pair: Pair, reason: str) -> Unpaired:
    failed = bool(pair.new and pair.new.error and not (pair.old and pair.old.error))
    return Unpaired(pair.params, f"{reason}, and failed in the new" if failed else reason, failed)


def _nothing_to_pair(old: Sequence[Point], new: Sequence[Point], left: list[Unpaired]) -> CkError:
    if old and new and not {p.emulated for p in old} & {p.emulated for p in new}:
        return CkError("one side is emulated and the other is not, so they cannot be compared")
    examples = "; ".join(f"{label(point.params)} ({point.reason})".strip() for point in left[:4])
    return CkError("no point was measured on both sides", hint=examples)


def _change(old: Point, new: Point, goal: Goal, min_effect: float, level: float) -> PointComparison:
    before, after = old.values(goal.name), new.values(goal.name)
    if after:
        change = _measure(before, after, goal, min_effect, level)
        if goal.is_time and min(*before, *after) <= 0:
            change.conclusive, change.note = False, "a time of zero or less"
        if FILES_CHANGED in (*old.warnings, *new.warnings):
            change.conclusive, change.note = False, FILES_CHANGED
        doubts = dict.fromkeys([change.note, *statuses(old), *statuses(new)])
        change.note = ", ".join(doubt for doubt in doubts if doubt not in ("", "ok"))
        return change
    change = PointComparison(old=statistics.median(before), n=(len(before), 0))
    if new.error:
        change.verdict, change.note = "worse", "failed: " + new.error.partition("\n")[0]
    else:
        change.conclusive, change.note = False, f"no {goal.name} in the new"
    return change


def _measure(
    old: Sequence[float], new: Sequence[float], goal: Goal, min_effect: float, level: float
) -> PointComparison:
    """A verdict by size alone, which ``_discount_chance`` may then withdraw."""
    base = statistics.median(old)
    change = PointComparison(old=base, new=statistics.median(new), n=(len(old), len(new)))
    positive = min(*old, *new) > 0
    scale = math.log if positive else float
    found = shift([*map(scale, old)], [*map(scale, new)], level)
    if base:
        as_ratio = bounded_exp if positive else lambda size: 1 + size / base
        change.ratio = as_ratio(found.size)
        if found.interval:
            low, high = sorted(map(as_ratio, found.interval))
            change.interval = (low, high)
    if not found.test:
        change.conclusive, change.note = False, _TOO_FEW
        return change
    change.p, change.test = found.p, found.test
    if found.size and (change.ratio is None or abs(change.ratio - 1) >= min_effect):
        change.verdict = "worse" if goal.cost(found.size) > 0 else "better"
    return change


def _discount_chance(changes: Sequence[PointComparison], alpha: float) -> None:
    tested = [(change, change.p) for change in changes if change.p is not None]
    for (change, _), p in zip(tested, holm([p for _, p in tested]), strict=True):
        change.p = p
        if p > alpha:
            change.verdict = "same"


def _row(change: PointComparison) -> list[str]:
    verdict = change.verdict if change.conclusive else "unknown"
    return [
        change._distinct or "-",
        "{}+{}".format(*change.n),
        *map(number_text, (change.old, change.new, change.ratio)),
        interval_text(change.interval),
        "-" if change.p is None else f"{change.p:.2g}",
        f"{verdict} ({change.note})" if change.note else verdict,
    ]
