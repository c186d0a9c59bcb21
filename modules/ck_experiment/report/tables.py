"""The sections made of text: the headline, every result, what went wrong, and the provenance."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from ck_experiment.analysis.filters import statuses
from ck_experiment.records.points import Goal, flattened
from ck_experiment.report import page
from ck_experiment.report.page import Cell, Section
from ck_experiment.report.results import Lead, Result, Study, grouped, having, some_names
from ck_experiment.report.values import choice_cell, natural


def headline(study: Study) -> Section:
    """The best for each goal: in a tile if all are rivals, and else in a row for each contest."""
    figures: dict[str, object] = {}
    tables = []
    for goal in study.goals:
        title = f"{'Highest' if goal.maximize else 'Lowest'} {goal.name}"
        leads, measured = list(study.leads(goal)), having(study.current(), goal.name)
        if len(measured) == 1:
            figures[goal.name] = measured[0].cell(goal.name)
        elif leads and len(study.contests()) == 1:
            detail = f"{leads[0].best.name}, {_margin(leads[0], goal)}"
            figures[title] = Cell(leads[0].best.cell(goal.name).text, detail=detail)
        elif leads:
            rows = [(x.best.name, x.best.cell(goal.name), _margin(x, goal)) for x in leads]
            tables.append(page.table(["point", goal.name, "margin"], rows, f"{title} of each kind"))
    points = [result.point for result in study.results]
    runs = page.counted(sum(len(point.samples) for point in points), "repetition")
    figures["Points"] = Cell(f"{len(points):,}", detail=runs)
    if emulated := sum(point.emulated for point in points):
        figures["Emulated"] = Cell(f"{emulated:,}", detail="not ranked", tone="note")
    if failed := sum(bool(point.error) for point in points):
        figures["Failed"] = Cell(f"{failed:,}", tone="bad")
    return Section("", [page.tiles(figures), *tables], order=9)


def _margin(lead: Lead, goal: Goal) -> str:
    if lead.tied:
        return f"tied with {some_names(lead.tied, 2)}"
    best, second = (result.median(goal.name) for result in (lead.best, lead.next))
    gap = f"{abs(best / second - 1):,.1%}" if best * second > 0 else f"{abs(best - second):.4g}"
    doubt = "" if _is_repeated(lead, goal) else ", but one run shows no noise"
    return f"{gap} {'above' if goal.maximize else 'below'} {lead.next.name}{doubt}"


def _is_repeated(lead: Lead, goal: Goal) -> bool:
    return all(result.summaries[goal.name].ci95 for result in (lead.best, lead.next))


def _standings(study: Study) -> dict[int, str]:
    """What the first goal makes of the leading results, by their ``id``."""
    words: dict[int, str] = {}
    for goal in study.goals[:1]:
        for lead in study.leads(goal):
            word = "tie" if lead.tied else "best" if _is_repeated(lead, goal) else "ahead"
            words |= {id(result): word for result in (lead.best, *lead.tied)}
    return words


def results(study: Study) -> Section:
    """The table of results. Emulated points have their own, so that no sorting mixes them in."""
    samples = [s for r in study.results if not r.point.error for s in r.point.samples]
    goals = [goal.name for goal in study.goals]
    unchanging = _shared(samples) if len(samples) > 1 else {}  # and so in need of no column
    common = {name: value for name, value in unchanging.items() if name not in goals}
    names = [name for name in dict.fromkeys(chain(goals, *samples)) if name not in common]
    real = [result for result in study.results if not result.point.emulated]
    emulated = [result for result in study.results if result.point.emulated]
    real = study.best_first(study.by_choices(real))
    real.sort(key=lambda result: (result.superseded, [*map(natural, result.contest)]))
    captions = ((real, ""), (emulated, "Emulated: these timings say nothing of real hardware"))
    blocks = [_table(study, rows, names, caption) for rows, caption in captions if rows]
    params = study.results[0].point.params
    fixed = {name: value for name, value in params.items() if name not in study.choices} | common
    if fixed:
        blocks.append(page.folded("The same in every point", page.facts(fixed)))
    return Section("Results", blocks, "Medians, above their 95% confidence intervals", order=10)


def failures(study: Study) -> Section:
    groups = grouped((r for r in study.results if r.point.error), lambda r: r.point.cause)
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


def _shared(mappings: list[dict[str, Any]]) -> dict[str, Any]:
    return {k: v for k, v in mappings[0].items() if all(each.get(k) == v for each in mappings)}


def _table(study: Study, results: Sequence[Result], names: list[str], caption: str) -> str:
    standings = _standings(study)
    dated = len({result.point.recording.id for result in study.results}) > 1
    rows = [
        [
            *(choice_cell(result.point.params.get(name)) for name in study.choices),
            *(result.cell(name) for name in names),
            len(result.point.samples),
            *([result.point.recording.time] if dated else []),
            _status(result, standings.get(id(result), "")),
        ]
        for result in results
    ]
    columns = [*study.choices, *names, "runs", *(["recorded"] if dated else []), "status"]
    if all(row[-1] == Cell() for row in rows):
        return page.table(columns[:-1], [row[:-1] for row in rows], caption)
    return page.table(columns, rows, caption)


def _status(result: Result, standing: str) -> Cell:
    point = result.point
    words = [word for word in statuses(point) if word != "ok"]
    words = [standing] * bool(standing) + words + ["superseded"] * result.superseded
    words += ["default"] * bool(point.details.get("is_default"))
    tone = "bad" if point.error else "good" if standing == "best" else "note" if words else ""
    tooltip = point.error or "\n".join(map(page.text, point.warnings))
    return Cell(", ".join(words), tone=tone, tooltip=tooltip[:300])


def provenance(study: Study) -> Section:
    recordings = grouped(study.results, lambda result: result.point.recording.id)
    diffs: dict[str, str] = {}
    blocks = [_recording(group, diffs, len(recordings) == 1) for group in recordings.values()]
    blocks += [page.folded(title, page.listing(diff)) for diff, title in diffs.items()]
    return Section("Provenance", blocks, order=90)


def _recording(results: list[Result], diffs: dict[str, str], is_open: bool) -> str:
    """A recording's provenance: once for what its points share, and a table of the rest."""
    recording = results[0].point.recording
    known = [dict(_facts(result.point.provenance, diffs)) for result in results]
    shared = _shared(known)
    differing = list(dict.fromkeys(name for each in known for name in each if name not in shared))
    command = {"command": recording.command} if recording.command else {}
    files = {k.removeprefix("files."): shared.pop(k) for k in [*shared] if k.startswith("files.")}
    blocks = [page.facts({**command, "recording": recording.id, **shared})]
    if files:
        blocks.append(page.folded("Digests of the source files", page.facts(files)))
    if differing:
        groups = defaultdict(list)
        for result, each in zip(results, known, strict=True):
            groups[tuple(each.get(name, "") for name in differing)].append(result)
        rows = [(some_names(group), *values) for values, group in groups.items()]
        blocks.append(page.folded("What differs", page.table(["points", *differing], rows)))
    size = page.counted(len(results), "point")
    title = f"{recording.time} · {recording.kind} {recording.subject} · {size}"
    return page.folded(title, *blocks, is_open=is_open)


def _facts(provenance: Mapping[str, Any], diffs: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Dotted names and their text. A repo's diff is noted in ``diffs``, and named by its title."""
    for name, value in flattened(provenance):
        if value and (repo := re.fullmatch(r"repos\.(.*)\.diff", name)):
            title = f"Diff {len(diffs) + 1}: uncommitted changes in {repo[1]}"
            yield name, diffs.setdefault(page.text(value), title)
        elif value not in (None, "", []):
            yield name, page.text(value)
