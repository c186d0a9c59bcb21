"""Verdicts on two sets of points: a change must be both beyond the noise and large enough."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ck import CkError, Table
from ck_experiment.analysis.criteria import INSTRUCTIONS, Criteria
from ck_experiment.analysis.filters import require_characteristic, statuses
from ck_experiment.analysis.pairing import Pair, differences, pair_up
from ck_experiment.records.points import FILES_CHANGED, Goal, Point, label
from ck_experiment.statistics.significance import holm, shift
from ck_experiment.statistics.summaries import bounded_exp, interval_text, number_text, with_unit

Verdict = Literal["better", "worse", "same"]
REPAIR = "record it again, finish it with --resume, or remove it"
_TOO_FEW = "too few repetitions to tell"
_EXACT = "exact"
_AMPLE = 40  # with so many repetitions, a change that looks too small will hardly prove larger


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
    characteristic: str = ""
    threshold: float = 0
    subject: str = ""
    _distinct: str = ""
    _maximize: bool = False
    _points: tuple[Point, ...] = ()

    @property
    def name(self) -> str:
        return self._distinct

    @property
    def outcome(self) -> str:
        return self.verdict if self.conclusive else "unknown"

    @property
    def is_in_doubt(self) -> bool:
        """Whether more repetitions could settle if it is worse by its threshold."""
        if self.note.startswith(_TOO_FEW):
            return True
        if not (self.conclusive and self.interval) or self.test == _EXACT:
            return False
        least, most = sorted(map(self._loss, self.interval))
        if min(self.n) >= _AMPLE and self.ratio and self._loss(self.ratio) < self.threshold:
            return False
        return most > self.threshold and not (self.verdict == "worse" and least > self.threshold)

    def rank(self) -> tuple[int, float]:
        """Sort key that puts the worst first."""
        order = ("worse", "unknown", "better", "same").index(self.outcome)
        loss = math.inf if self.ratio is None else self._loss(self.ratio)
        return min(order, 2), -loss

    def _loss(self, ratio: float) -> float:
        return 1 - ratio if self._maximize else ratio - 1


@dataclass
class Unpaired:
    params: dict[str, Any]
    reason: str
    newly_failed: bool = False
    subject: str = ""
    _name: str = ""

    @property
    def name(self) -> str:
        return self._name


@dataclass
class Comparison:
    goal: Goal
    points: list[PointComparison]
    unpaired: list[Unpaired]
    differences: dict[str, dict[str, list[str]]]

    @classmethod
    def joined(cls, parts: Sequence[Comparison]) -> Comparison:
        """The comparisons of several programs as one."""
        if len(parts) == 1:
            return parts[0]
        points = [change for part in parts for change in part.points]
        unpaired = [point for part in parts for point in part.unpaired]
        for change in points:
            change._distinct = f"{change.subject.partition(':')[2]} {change.name}".strip()
        for point in unpaired:
            point._name = f"{point.subject.partition(':')[2]} {point.name}".strip()
        differences = {name: sides for part in parts for name, sides in part.differences.items()}
        return cls(parts[0].goal, points, unpaired, differences)

    @property
    def characteristics(self) -> list[str]:
        return list(dict.fromkeys(change.characteristic for change in self.points))

    def gate(self, result: object, flaws: Sequence[str] = ()) -> None:
        """Raise for ``--fail_on_regression`` if there is a regression, or one could be missed.

        ``flaws`` are those of the recordings that were compared, or that should have been.
        """
        total, reasons = len(self.points), [f"cannot judge: {flaw}" for flaw in flaws]
        if not total:
            reasons.append("no point was measured on both sides")
        for name in self.characteristics:
            judged = [change for change in self.points if change.characteristic == name]
            if worse := [change for change in judged if change.verdict == "worse"]:
                first = min(worse, key=PointComparison.rank)
                example = f", most at {first.name}" if first._points[-1].case else ""
                reasons.append(f"{name} is worse at {len(worse)} of {len(judged)} points{example}")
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
        for name in self.characteristics:
            headers = ("point", "runs", f"old {with_unit(name)}", "new", "ratio")
            rows = [_row(change) for change in self.points if change.characteristic == name]
            yield Table((*headers, "95% interval", "p", "verdict"), rows)
        for point in self.unpaired:
            yield f"not compared: {point.name or 'the point'} ({point.reason})"
        if any(change.test == "welch" for change in self.points):
            yield "With so few repetitions, a t-test stood in for the rank test. More are safer."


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
    _discount_chance([change], alpha, 1)
    return change


def compare_points(
    old: Sequence[Point],
    new: Sequence[Point],
    asked: Criteria,
    *,
    alpha: float = 0.05,
    ignore: str | None = None,
) -> Comparison:
    """Compare each pair on each goal, ignoring a choice.

    ``alpha`` bounds the risk of any false verdict. What is not ``asked`` is as the new point's
    recording says.
    """
    if not 0 < alpha < 1:
        raise CkError("--alpha must lie between 0 and 1")
    criteria = _by_recording([*old, *new], asked)
    for goal in dict.fromkeys(goal for p in new for goal in criteria[p.recording.id].goals):
        require_characteristic([*old, *new], goal.name)
    unpaired, tests = [], []
    for pair in pair_up(old, new, ignore):
        last = pair.new or pair.old
        assert last
        rules = criteria[last.recording.id]
        obstacles = [_obstacle(pair, goal) for goal in rules.goals]
        if all(obstacles):
            unpaired.append(_unpaired(pair, obstacles[0], last))
        elif pair.old and pair.new:
            goals = (goal for goal, why in zip(rules.goals, obstacles, strict=True) if not why)
            tests += [(pair.old, pair.new, pair.params, goal, rules) for goal in goals]
    if not tests:
        raise NothingToPair(old, new, unpaired)
    changes, looks = [], max(rules.looks for *_, rules in tests)
    for before, after, distinct, goal, rules in tests:
        after.check_direction(goal)
        threshold = rules.threshold(after.case, goal)
        change = _change(before, after, goal, threshold, alpha / len(tests) / looks)
        shared = {k: v for k, v in after.params.items() if before.params.get(k) == v}
        change.params, change._distinct = shared | distinct, _name(after, distinct)
        change.characteristic, change._maximize, change.threshold = (
            goal.name,
            goal.maximize,
            threshold,
        )
        change.subject, change._points = after.recording.subject, (before, after)
        changes.append(change)
    _discount_chance(changes, alpha, looks)
    return Comparison(tests[0][3], changes, unpaired, differences([test[:2] for test in tests]))


def _by_recording(points: Sequence[Point], asked: Criteria) -> dict[str, Criteria]:
    """The criteria of each recording. Without any, the goal is that of its program's latest."""
    recordings = {point.recording.id: point.recording for point in points}
    latest = {point.recording.subject: point.recording.goal or Goal() for point in points}
    known = {name for point in points for sample in point.samples[:1] for name in sample}
    return {
        name: asked.over(Criteria.recorded(each))
        .over(Criteria([latest[each.subject]]))
        .among(known)
        for name, each in recordings.items()
    }


def in_doubt(comparison: Comparison) -> Iterable[Point]:
    """The points of the pairs that more repetitions could settle."""
    return (point for change in comparison.points if change.is_in_doubt for point in change._points)


def _name(point: Point, distinct: dict[str, Any]) -> str:
    """A case by its name, and any other choice with its key."""
    others = {key: value for key, value in distinct.items() if value != point.case or not value}
    return f"{point.case} {label(others)}".strip()


def _obstacle(pair: Pair, goal: Goal) -> str:
    if not (pair.old and pair.new):
        kind = "emulated, " if any(point and point.emulated for point in pair[1:]) else ""
        if any(point and point.has_hidden_sweep for point in pair[1:]):
            kind += "a swept secret, "
        return f"{kind}only in the {'old' if pair.old else 'new'}"
    if pair.old.error:
        return "failed in both" if pair.new.error else "failed in the old"
    return "" if pair.old.values(goal.name) else f"no {goal.name} in the old"


def _unpaired(pair: Pair, reason: str, last: Point) -> Unpaired:
    failed = bool(pair.new and pair.new.error and not (pair.old and pair.old.error))
    reason = f"{reason}, and failed in the new" if failed else reason
    return Unpaired(pair.params, reason, failed, last.recording.subject, _name(last, pair.params))


class NothingToPair(CkError):
    def __init__(self, old: Sequence[Point], new: Sequence[Point], left: list[Unpaired]) -> None:
        self.unpaired = left
        if old and new and not {p.emulated for p in old} & {p.emulated for p in new}:
            super().__init__(
                "one side is emulated and the other is not, so they cannot be compared"
            )
        else:
            examples = "; ".join(f"{point.name} ({point.reason})".strip() for point in left[:4])
            super().__init__("no point was measured on both sides", hint=examples)


def _change(old: Point, new: Point, goal: Goal, min_effect: float, level: float) -> PointComparison:
    before, after = old.values(goal.name), new.values(goal.name)
    if after:
        methods = {point.details.get("counted") for point in (old, new)}
        is_count = goal.name == INSTRUCTIONS and methods != {None}
        exact = _exactly(before, after, goal, min_effect) if is_count else None
        change = exact or _measure(before, after, goal, min_effect, level)
        if is_count and len(methods) > 1:
            change.conclusive, change.note = False, "the two were counted in different ways"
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


def _exactly(
    old: Sequence[float], new: Sequence[float], goal: Goal, min_effect: float
) -> PointComparison | None:
    """The verdict on counts, if they vary too little for that to matter."""
    if min(*old, *new) <= 0:
        return None
    low, high = min(new) / max(old), max(new) / min(old)
    if high / low - 1 > min_effect / 2:
        return None
    before, after = statistics.median(old), statistics.median(new)
    change = PointComparison({}, after / before, "same", (low, high), None, before, after)
    change.n, change.test = (len(old), len(new)), _EXACT
    if after != before and abs(after / before - 1) >= min_effect:
        change.verdict = "worse" if goal.cost(after - before) > 0 else "better"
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


def _discount_chance(changes: Sequence[PointComparison], alpha: float, looks: int) -> None:
    """Each look at growing results is one more chance of a false verdict, as each pair is."""
    tested = [(change, change.p * looks) for change in changes if change.p is not None]
    for (change, _), p in zip(tested, holm([p for _, p in tested]), strict=True):
        change.p = p
        if p > alpha:
            change.verdict = "same"


def _row(change: PointComparison) -> list[str]:
    verdict = change.outcome
    return [
        change.name or "-",
        "{}+{}".format(*change.n),
        *map(number_text, (change.old, change.new, change.ratio)),
        interval_text(change.interval),
        "-" if change.p is None else f"{change.p:.2g}",
        f"{verdict} ({change.note})" if change.note else verdict,
    ]
