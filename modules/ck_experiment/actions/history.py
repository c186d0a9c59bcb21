"""``ck history``: an experiment's results over commits, and the steps in them."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from ck import Cid, CkError, Context, Table, action
from ck_experiment.analysis.criteria import Criteria
from ck_experiment.history.series import History, Series, read_history
from ck_experiment.provenance.commits import title
from ck_experiment.provenance.revisions import resolved
from ck_experiment.records.experiments import MODULE
from ck_experiment.statistics.summaries import interval_text, number_text, with_unit

if TYPE_CHECKING:
    from ck_experiment.history.changes import Change

_BARS = "▁▂▃▄▅▆▇█"
_WIDTH, _SHOWN, _TITLE_WIDTH = 48, 40, 40


@dataclass(frozen=True)
class Traced:
    """The result of ``ck history``. ``left_out`` counts the points in no series, by reason."""

    steps: list[Any]
    series: list[dict[str, Any]]
    left_out: dict[str, int]
    _history: History

    def view(self) -> Iterator[object]:
        history = self._history
        stepping = dict.fromkeys(change.series for change in self.steps)
        shown = list(stepping | dict.fromkeys(history.series))[:_SHOWN]
        start = min(min(series.readings) for series in history.series)
        span = f"{history.commits[start][:8]} to {history.commits[history.newest][:8]}"
        for goal in dict.fromkeys(series.goal for series in shown):
            rows = [_drawn(s, start, history.newest + 1) for s in shown if s.goal == goal]
            yield Table(("", span, "commits", f"first {with_unit(goal.name)}", "last"), rows)
        if hidden := len(history.series) - len(shown):
            yield f"{hidden:,} more series are not drawn; --where chooses some."
        if self.steps:
            headers = ("step in", "at", "ratio", "95% interval", "verdict", "")
            yield Table(headers, [self._row(change) for change in self.steps[: 2 * _SHOWN]])
        if not self.steps or self.steps[2 * _SHOWN :]:
            yield (
                f"{len(self.steps):,} steps in all; --out=json has them."
                if self.steps
                else "No steps."
            )
        if self.left_out:
            yield "Points left out: " + ", ".join(
                f"{n:,} {why}" for why, n in self.left_out.items()
            )

    def _row(self, change: Change) -> list[str]:
        is_mixed = len({series.goal for series in self._history.series}) > 1
        said = f"likely cause: {change.cause}" if change.cause else ""
        return [
            change.series.name + f" {change.characteristic}" * is_mixed,
            change.where,
            number_text(change.ratio),
            interval_text(change.interval),
            change.verdict + f", {change.status}" * (change.status not in ("", "open")),
            said or title(self._history.git, change.commit)[:_TITLE_WIDTH],
        ]


@action("history", module=MODULE)
def history(
    context: Context,
    cid: Cid,
    *,
    minimize: str = "",
    maximize: str = "",
    min_effect: float | None = None,
    where: Mapping[str, str] | None = None,
    revision: str = "HEAD",
    accept: str = "",
    fail_on_regression: bool = False,
) -> Traced:
    """Draw an experiment's results in git's order, and list the commits at which they step.

    Args:
        minimize: The results, as A,B, of which less is better, instead of the recorded goals.
        maximize: Those of which more is better.
        min_effect: The smallest step that matters, as a fraction, instead of the recorded one.
        where: Conditions on the points, as for ck show experiment.
        revision: The commit whose first parents are followed.
        accept: Accept the steps for the worse at this commit, in a file of the experiment's.
        fail_on_regression: Fail on a step for the worse that is neither undone nor accepted.

    Example:
        ck history experiment:nightly --fail_on_regression
    """
    from ck_experiment.history import changes

    experiment = context.store.entry(cid)
    asked = Criteria.asked(minimize, maximize, min_effect, None, context.reporter)
    found = read_history(context, experiment, asked, where, revision)
    steps = changes.find_changes(found, experiment)
    if commit := accept and resolved(found.git, accept):
        place = found.commits.index(commit) if commit in found.commits else -1
        if not (
            near := [step for step in steps if step.verdict == "worse" and step.is_near(place)]
        ):
            others = dict.fromkeys(step.commit[:8] for step in steps if step.status == "open")
            hint = f"there is one at {', '.join(others)}" if others else ""
            raise CkError(f"there is no step for the worse at {accept}", hint=hint)
        changes.accept(experiment, commit, near)
    listed = [
        {"params": s.params, "characteristic": s.goal.name, "subject": s.subject}
        | {"machine": s.machine, "commits": len(s.readings)}
        for s in found.series
    ]
    result = Traced(steps, listed, dict(found.left_out), found)
    doubts = list(changes.doubts(experiment, found))
    standing = [step for step in steps if step.status == "open"]
    if fail_on_regression and (standing or doubts):
        reasons = [f"cannot judge: {doubt}" for doubt in doubts]
        reasons += [
            f"{step.characteristic} of {step.series.name} is worse by {abs(step.ratio - 1):.1%}"
            f" since {step.where}"
            for step in standing[:5]
        ]
        hint = f"undo it, or accept it with --accept={standing[0].commit[:12]}" if standing else ""
        raise CkError("\n".join(reasons), hint=hint, result=result)
    for doubt in doubts:
        context.reporter.warn(doubt)
    return result


def _drawn(series: Series, start: int, end: int) -> list[object]:
    """A row with a bar for each stretch of commits. A full bar is ten thresholds or more."""
    width = min(_WIDTH, end - start)
    edges = pairwise(start + (end - start) * column // width for column in range(width + 1))
    stretches = (
        [series.readings[p].value for p in range(a, b) if p in series.readings] for a, b in edges
    )
    heights = [statistics.median(values) if values else None for values in stretches]
    known = [height for height in heights if height is not None]
    low = min(known)
    scale = max(max(known) - low, abs(low) * 10 * series.threshold) or 1
    bars = "".join("·" if h is None else _BARS[round((h - low) / scale * 7)] for h in heights)
    ends = (series.readings[pick(series.readings)].value for pick in (min, max))
    return [series.name, bars, len(series.readings), *map(number_text, ends)]
