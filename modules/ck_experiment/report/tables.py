"""The sections made of text: the headline, every result, and what went wrong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ck_experiment.analysis.filters import statuses
from ck_experiment.report import page
from ck_experiment.report.page import Cell, Section
from ck_experiment.report.results import Result, Study, some_names
from ck_experiment.statistics.summaries import number_text


def headline(study: Study) -> Section:
    figures: dict[str, object] = {}
    for goal in study.goals:
        if best := study.best(goal):
            word = "Highest" if goal.maximize else "Lowest"
            name = f"{word} {goal.name}" if len(study.current()) > 1 else goal.name
            figures[name] = Cell(number_text(best.median(goal.name)), detail=best.name)
    points = [result.point for result in study.results]
    runs = page.counted(sum(len(point.samples) for point in points), "repetition")
    figures["Points"] = Cell(f"{len(points):,}", detail=runs)
    if emulated := sum(point.emulated for point in points):
        figures["Emulated"] = Cell(f"{emulated:,}", detail="not ranked", tone="note")
    if failed := sum(bool(point.error) for point in points):
        figures["Failed"] = Cell(f"{failed:,}", tone="bad")
    return Section("", [page.tiles(figures)], order=0)


def results(study: Study) -> Section:
    """The table of results. Emulated points have their own, so that no sorting mixes them in."""
    common = _common_characteristics(study)
    names = [name for name in _characteristics(study) if name not in common]
    real = [result for result in study.results if not result.point.emulated]
    emulated = [result for result in study.results if result.point.emulated]
    real = sorted(study.best_first(real), key=lambda result: result.superseded)
    captions = ((real, ""), (emulated, "Emulated: these timings say nothing of real hardware"))
    blocks = [_table(study, rows, names, caption) for rows, caption in captions if rows]
    params = study.results[0].point.params
    fixed = {name: value for name, value in params.items() if name not in study.choices} | common
    if fixed:
        blocks.append(page.folded("The same in every point", page.facts(fixed)))
    return Section("Results", blocks, "Medians, ± half the 95% confidence interval", order=10)


def failures(study: Study) -> Section:
    groups = defaultdict(list)
    for result in study.results:
        if result.point.error:
            groups[result.point.cause].append(result)
    by_first_error = {group[0].point.error: group for group in groups.values()}
    return Section("Failures", _messages("Error", by_first_error), order=70)


def warnings(study: Study) -> Section:
    groups = defaultdict(list)
    for result in study.results:
        for warning in result.point.warnings:
            groups[page.text(warning)].append(result)
    return Section("Warnings", _messages("Warning", groups), order=80)


def _messages(kind: str, groups: dict[str, list[Result]]) -> list[str]:
    rows = [(page.listing(text), len(group), some_names(group)) for text, group in groups.items()]
    return [page.table([kind, "Points", "Where"], rows)] if rows else []


def _characteristics(study: Study) -> list[str]:
    samples = (s for r in study.results if not r.point.error for s in r.point.samples)
    names = dict.fromkeys(name for sample in samples for name in sample)
    return list(dict.fromkeys([*(goal.name for goal in study.goals), *names]))


def _common_characteristics(study: Study) -> dict[str, object]:
    """The characteristics that never changed, and so need no column."""
    samples = [s for r in study.results if not r.point.error for s in r.point.samples]
    if len(samples) < 2:
        return {}
    goals = {goal.name for goal in study.goals}
    others = ((name, value) for name, value in samples[0].items() if name not in goals)
    return {name: value for name, value in others if all(s.get(name) == value for s in samples)}


def _table(study: Study, results: Sequence[Result], names: list[str], caption: str) -> str:
    ranked = study.goals and len(study.current()) > 1
    best = study.best(study.goals[0]) if ranked else None
    dated = len({result.point.recording.id for result in study.results}) > 1
    rows = [
        [
            *(result.point.params.get(name) for name in study.choices),
            *(result.cell(name) for name in names),
            len(result.point.samples),
            *([result.point.recording.time] if dated else []),
            _status(result, best),
        ]
        for result in results
    ]
    columns = [*study.choices, *names, "runs", *(["recorded"] if dated else []), "status"]
    if all(row[-1] == Cell() for row in rows):
        return page.table(columns[:-1], [row[:-1] for row in rows], caption)
    return page.table(columns, rows, caption)


def _status(result: Result, best: Result | None) -> Cell:
    point = result.point
    words = [word for word in statuses(point) if word != "ok"]
    words = ["best"] * (result is best) + words + ["superseded"] * result.superseded
    tone = "bad" if point.error else "good" if result is best else "note" if words else ""
    tooltip = point.error or "\n".join(map(page.text, point.warnings))
    return Cell(", ".join(words), tone=tone, tooltip=tooltip[:300])
