"""The history section: its steps, and a chart of each series.

There may be hundreds of charts, so they are plain SVG: Matplotlib would take a minute.
"""

from __future__ import annotations

import functools
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence

from markupsafe import Markup

from ck_experiment.history.changes import Change
from ck_experiment.history.series import History, Series
from ck_experiment.provenance.commits import link_prefix, title
from ck_experiment.report import page
from ck_experiment.report.charts import BAD, COLOURS, FAINT, short
from ck_experiment.report.page import Cell, Section
from ck_experiment.statistics.units import percent, quantity

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 360, 62, 350, 22, 132
_MOST_CHARTS, _MOST_TITLES = 500, 100
_TONES = {"open": "bad", "accepted": "note", "undone": "", "": "good"}
_COLOURS = {"open": BAD, "accepted": COLOURS[5], "undone": FAINT, "": COLOURS[2]}


def history(name: str, found: History, changes: Sequence[Change], doubts: Sequence[str]) -> Section:
    prefix = link_prefix(found.git)
    by_series = defaultdict(list)
    for change in changes:
        by_series[change.series].append(change)
    ordered = list(dict.fromkeys([*by_series, *found.series]))
    blocks = [
        *(page.notice(f"Cannot judge: {doubt}") for doubt in doubts),
        _headline(found, changes, prefix),
    ]
    blocks += [_table(found, changes, prefix)] if changes else []
    blocks += [
        _chart(found, series, by_series[series], prefix) for series in ordered[:_MOST_CHARTS]
    ]
    note = "Each commit's median, along first parents. The other sections show only the newest."
    if hidden := len(ordered[_MOST_CHARTS:]):
        note += f" {hidden:,} more series are not drawn; --where chooses some."
    return Section(f"History of {name}" if name else "History", blocks, note, order=2)


def _headline(found: History, changes: Sequence[Change], prefix: str) -> str:
    standing = [change for change in changes if change.status == "open"]
    figures = {"Open regressions": Cell(f"{len(standing):,}", tone="bad" if standing else "good")}
    for worst in standing[:1]:
        detail = f"{percent(worst.ratio - 1)} in {short(worst.series.name, 40)}"
        figures["The worst came with"] = _commit(worst, prefix, detail)
    commits = len({place for series in found.series for place in series.readings})
    figures["Commits"] = Cell(f"{commits:,}", detail=f"{len(found.series):,} series")
    return page.tiles(figures)


def _commit(change: Change, prefix: str, detail: str = "") -> Cell:
    link = prefix and prefix + change.commit
    span = (
        "" if change.is_placed else f"or another after {change.since[:8]} up to {change.until[:8]}"
    )
    return Cell(change.commit[:8], detail="; ".join(filter(None, [span, detail])), link=link)


def _table(found: History, changes: Sequence[Change], prefix: str) -> str:
    title_of = functools.cache(functools.partial(title, found.git))
    is_mixed = len({change.characteristic for change in changes}) > 1
    rows = [
        [
            change.series.name + f" {change.characteristic}" * is_mixed,
            Cell(percent(change.ratio - 1), change.ratio),
            _commit(change, prefix),
            Cell(change.status.replace("open", "worse") or "better", tone=_TONES[change.status]),
            Cell(" to ".join(percent(end - 1) for end in change.interval), change.interval[0]),
            title_of(change.commit) if number < _MOST_TITLES else "",
            change.cause,
        ]
        for number, change in enumerate(changes)
    ]
    columns = ["step in", "change", "commit", "verdict", "95% interval", "message", "likely cause"]
    shown = len(columns) - (not any(change.cause for change in changes))
    return page.table(columns[:shown], [row[:shown] for row in rows])


def _chart(found: History, series: Series, changes: Sequence[Change], prefix: str) -> str:
    places = sorted(series.readings)
    values = [series.readings[place].value for place in places]
    low, high = _range(values, series.threshold)

    def x(place: float) -> float:
        return round(
            _LEFT + (place - places[0]) / (places[-1] - places[0] or 1) * (_RIGHT - _LEFT), 1
        )

    def y(value: float) -> float:
        return round(_BOTTOM - min(max((value - low) / (high - low), 0), 1) * (_BOTTOM - _TOP), 1)

    firsts = {
        change.verdict: change for change in reversed(changes)
    }  # there is room for two labels
    parts = []
    for value in (low, (low + high) / 2, high):
        parts.append(Markup('<path class="rule" d="M{} {}H{}"/>').format(_LEFT, y(value), _RIGHT))
        parts.append(
            _text(_LEFT - 5, y(value) + 3, "end", quantity(series.goal.name, float(f"{value:.3g}")))
        )
    for place, anchor in ((places[0], "start"), (places[-1], "end")):
        parts.append(
            _linked(
                prefix,
                commit := found.commits[place],
                _text(x(place), _BOTTOM + 15, anchor, commit[:8]),
            )
        )
    dots = "".join(
        f"M{x(place):g} {y(value):g}h0" for place, value in zip(places, values, strict=True)
    )
    size = 1.5 if len(places) > 300 else 2.5 if len(places) > 40 else 4
    parts.append(
        Markup('<path class="dots" stroke="{}" stroke-width="{}" d="{}"/>').format(
            COLOURS[0], size, dots
        )
    )
    parts += [_mark(change, x, prefix, is_labelled=change in firsts.values()) for change in changes]
    svg = Markup('<svg class="series" viewBox="0 0 {} {}">{}</svg>').format(
        _WIDTH, _BOTTOM + 20, Markup().join(parts)
    )
    note = f"{series.goal.name}, {'higher' if series.goal.maximize else 'lower'} is better"
    return page.figure(series.name, svg, {}, note)


def _range(values: Sequence[float], threshold: float) -> tuple[float, float]:
    """What to show: ten thresholds at least. The rare value far beyond the rest sits on an edge."""
    ordered = sorted(values)
    spare = len(ordered) // 200
    low, high = ordered[spare], ordered[-1 - spare]
    least = abs(statistics.median(ordered)) * 10 * threshold or 1e-9
    margin = max((high - low) / 10, (least - (high - low)) / 2)
    return max(low - margin, min(low, 0)), high + margin


def _mark(change: Change, x: Callable[[float], float], prefix: str, is_labelled: bool) -> Markup:
    across, colour = x(change.place - 0.5), _COLOURS[change.status]
    label = (
        f"{percent(change.ratio - 1)} {'at' if change.is_placed else 'near'} {change.commit[:8]}"
    )
    line = Markup('<path class="step" stroke="{}" d="M{} {}V{}"><title>{}</title></path>')
    anchor = "end" if across > _RIGHT - 50 else "middle"
    text = _text(across, _TOP - (13 if change.verdict == "better" else 3), anchor, label, colour)
    return _linked(
        prefix,
        change.commit,
        line.format(colour, across, _TOP, _BOTTOM, label) + text * is_labelled,
    )


def _text(x: float, y: float, anchor: str, text: str, colour: str = "var(--muted)") -> Markup:
    return Markup('<text x="{}" y="{}" text-anchor="{}" style="fill:{}">{}</text>').format(
        x, y, anchor, colour, text
    )


def _linked(prefix: str, commit: str, drawing: Markup) -> Markup:
    link = Markup('<a href="{}" rel="noreferrer">{}</a>')
    return link.format(prefix + commit, drawing) if prefix else drawing
