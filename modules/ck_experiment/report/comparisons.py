"""Old against new: the verdicts of ``ck compare`` and ``ck benchmark --against``, worst first."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from matplotlib import ticker
from matplotlib.axes import Axes

from ck import CkError, Entry
from ck_experiment.analysis.criteria import Criteria
from ck_experiment.analysis.filters import flaws_behind
from ck_experiment.analysis.pairing import pair_up
from ck_experiment.analysis.verdicts import (
    Comparison,
    NothingToPair,
    PointComparison,
    Unpaired,
    compare_points,
)
from ck_experiment.measuring.jobs import CURRENT, is_baseline
from ck_experiment.measuring.sweeps import VERSION
from ck_experiment.records.points import Goal, Point
from ck_experiment.report import page
from ck_experiment.report.charts import BAD, COLOURS, FAINT, INK, Legend, chart, is_narrow, short
from ck_experiment.report.page import Cell, Section
from ck_experiment.report.results import unit_of, version_of
from ck_experiment.statistics.units import percent, quantity

_ALPHA = 0.05
_MOST_DRAWN = 24
_TONES = {"worse": "bad", "unknown": "note", "better": "good", "same": ""}
_COLOURS = {"worse": BAD, "unknown": COLOURS[5], "better": COLOURS[2], "same": FAINT}


@dataclass(frozen=True)
class Source:
    """An experiment, with all its points and those ``chosen`` by ``--where``."""

    name: str
    entry: Entry
    points: list[Point]
    chosen: list[Point]


def between(old: Source, new: Source, goals: Sequence[Goal], where: Mapping[str, str]) -> Section:
    """What ``ck compare`` says of two experiments. It raises as that does."""
    comparison = compare_points(old.chosen, new.chosen, Criteria(goals), alpha=_ALPHA)
    pairs = [(p.old, p.new) for p in pair_up(old.chosen, new.chosen) if p.old and p.new]
    flaws = flaws_behind(old.entry, [point for point, _ in pairs], where)
    flaws += flaws_behind(new.entry, [point for _, point in pairs], where)
    return _section(f"{new.name} against {old.name}", comparison, new.chosen, flaws)


def refusal(error: CkError) -> Section:
    return Section("Not compared", [page.listing(str(error))], order=1)


def against(sources: Sequence[Source], goals: Sequence[Goal]) -> Section:
    """What the latest ``ck benchmark --against`` said of the chosen points."""
    chosen = [point for source in sources for point in source.chosen]
    every = (point for source in sources for point in source.points)
    sides = {(point.recording.batch, is_baseline(point)) for point in every if version_of(point)}
    batches = {point.recording.batch for point in chosen}
    batch = max((b for b in batches if {(b, True), (b, False)} <= sides), default="")
    shown = [point for point in chosen if point.recording.batch == batch]
    if not shown:
        return Section("", [])
    recordings, flaws = defaultdict(list), []
    for source in sources:
        used = [point for point in source.points if point.recording.batch == batch]
        flaws += flaws_behind(source.entry, used, {}, or_later=False) if used else []
        for point in used:
            recordings[point.recording.id].append(point)
    # The points that --where leaves out shared the risk too, so they are judged and then dropped.
    try:
        whole = Comparison.joined([_judged(each, goals) for each in recordings.values()])
    except CkError as error:
        return refusal(error)
    is_whole = len(shown) == sum(map(len, recordings.values()))
    comparison = replace(
        whole,
        points=[each for each in whole.points if is_whole or _is_among(each, shown)],
        unpaired=[each for each in whole.unpaired if is_whole or _is_among(each, shown)],
    )
    baselines = (version_of(p) for each in recordings.values() for p in each if is_baseline(p))
    title = f"{CURRENT.title()} against {next(baselines, 'the baseline')}"
    section = _section(title, comparison, shown, flaws)
    is_latest = batch == max(batches)
    note = f"{shown[0].recording.time}. {section.note}"
    return replace(section, note=note, order=section.order if is_latest else 12)


def _judged(points: list[Point], goals: Sequence[Goal]) -> Comparison:
    alpha = points[0].recording.details.get("protocol", {}).get("alpha", _ALPHA)
    old, new = ([p for p in points if is_baseline(p) == side] for side in (True, False))
    try:
        return compare_points(old, new, Criteria(goals), alpha=alpha, ignore=VERSION)
    except NothingToPair as error:
        return Comparison(Goal(), [], error.unpaired, {})


def _is_among(row: PointComparison | Unpaired, points: Sequence[Point]) -> bool:
    return any(
        point.recording.subject == row.subject
        and all(point.params.get(name, value) == value for name, value in row.params.items())
        for point in points
    )


def _section(
    title: str, comparison: Comparison, points: Sequence[Point], flaws: Sequence[str]
) -> Section:
    changes = sorted(comparison.points, key=PointComparison.rank)
    blocks: list[str] = [page.notice(f"Cannot judge: {flaw}") for flaw in dict.fromkeys(flaws)]
    if any(point.emulated for point in points):
        blocks.append(page.notice("Emulated timings say nothing of a device."))
    blocks += [_headline(changes, comparison.unpaired), _table(comparison, changes, points)]
    for name in comparison.characteristics:
        rated = [c for c in changes if c.characteristic == name and c.ratio and c.ratio > 0]
        if len(drawn := rated[:_MOST_DRAWN]) > 1:
            note = f"the first {len(drawn)} of {len(rated):,}" if len(rated) > len(drawn) else ""
            height, draw = 0.8 + 0.22 * len(drawn), partial(_changes, drawn)
            blocks.append(chart(f"Change in {name}", draw, note, height=height, wide=True))
    if comparison.differences:
        facts = {
            name: " → ".join(", ".join(v or "(none)" for v in side) for side in sides.values())
            for name, sides in comparison.differences.items()
        }
        blocks.append(
            page.folded(f"What differs: {short(', '.join(facts), 80)}", page.facts(facts))
        )
    note = "Worst first. A change counts if it is beyond the noise and reaches its threshold."
    return Section(title, blocks, note, order=1)


def _headline(changes: Sequence[PointComparison], unpaired: Sequence[Unpaired]) -> str:
    counts = Counter(change.outcome for change in changes)
    tone = "bad" if counts["worse"] else "note" if counts["unknown"] or not changes else "good"
    worst = f"most at {changes[0].name}" if counts["worse"] and changes[0].name else ""
    figures = {"Worse": Cell(f"{counts['worse']:,} of {len(changes):,}", detail=worst, tone=tone)}
    failed = sum(point.newly_failed for point in unpaired)
    others = {
        "Newly failed": (failed, "bad"),
        "Cannot be judged": (counts["unknown"], "note"),
        "Better": (counts["better"], "good"),
        "Same": (counts["same"], ""),
        "Not compared": (len(unpaired) - failed, ""),
    }
    figures |= {name: Cell(f"{n:,}", tone=tone) for name, (n, tone) in others.items() if n}
    return page.tiles(figures)


def _table(
    comparison: Comparison, changes: Sequence[PointComparison], points: Sequence[Point]
) -> str:
    """The pairs that are worse or unknown, the points without a pair, and then the rest."""
    by_case = {(point.recording.subject, point.case): point for point in points}
    rows = [_row(change, by_case) for change in changes]
    notable = sum(change.outcome in ("worse", "unknown") for change in changes)
    rows[notable:notable] = [
        {
            "point": Cell(point.name or point.subject),
            "verdict": Cell("failed", detail=point.reason, tone="bad")
            if point.newly_failed
            else Cell("not compared", detail=point.reason),
        }
        for point in comparison.unpaired
    ]
    is_single = len(comparison.characteristics) == 1
    columns = ["point", *["result"] * (not is_single), "verdict", "change", "95% interval"]
    columns += ["old", "new", "ratio", "threshold", "runs"]
    columns = [name for name in columns if any(row.get(name, Cell()).text for row in rows)]
    caption = comparison.characteristics[0] if is_single else ""
    return page.table(columns, [[row.get(name) for name in columns] for row in rows], caption)


def _row(change: PointComparison, by_case: Mapping[tuple[str, str], Point]) -> dict[str, Cell]:
    name, ratio = change.characteristic, change.ratio
    cases = (by_case.get((change.subject, str(v))) for v in chain(change.params.values(), [""]))
    unit = next((unit_of(point, name) for point in cases if point), "")
    row = {
        "point": Cell(change.name or change.subject),
        "result": Cell(name),
        "verdict": Cell(
            change.outcome, detail=short(change.note, 120), tone=_TONES[change.outcome]
        ),
        "threshold": Cell(f"{100 * change.threshold:g}%", change.threshold),
        "runs": Cell("{}+{}".format(*change.n), sum(change.n)),
    }
    for side, value in (("old", change.old), ("new", change.new)):
        row[side] = Cell() if value is None else Cell(quantity(name, value, unit), value)
    if ratio is not None:
        row |= {
            "change": Cell(percent(ratio - 1), ratio),
            "ratio": Cell(quantity("", ratio), ratio),
        }
    if change.interval:
        ends = (percent(end - 1) for end in change.interval)
        row["95% interval"] = Cell(" to ".join(ends), change.interval[0])
    return row


def _changes(changes: Sequence[PointComparison], axes: Axes) -> Legend:
    """Each ratio with its interval, on a scale where twice and half are equally far."""
    ratios = [change.ratio or 1 for change in changes]
    for row, (change, ratio) in enumerate(zip(changes, ratios, strict=True)):
        ends = change.interval if change.interval and change.interval[0] > 0 else ()
        axes.plot(ends, [row] * len(ends), "|-", color=_COLOURS[change.outcome], lw=1.2)
        axes.plot(ratio, row, "o", color=_COLOURS[change.outcome])
    axes.axvline(1, color=INK, lw=0.8)
    limit = 18 if is_narrow(axes) else 48
    axes.set_yticks(range(len(changes)), [short(change.name, limit) for change in changes])
    axes.set(ylim=(len(changes) - 0.5, -0.5), xlabel="new / old, with its 95% interval")
    low, high = axes.dataLim.intervalx
    if high > 5 * low:
        axes.set_xscale("log")
        is_roomy = high < (30 if is_narrow(axes) else 1000) * low
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if is_roomy else (1,)))
        axes.minorticks_off()
    else:
        axes.locator_params("x", nbins=4 if is_narrow(axes) else 8)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:.6g}")
    return {change.outcome: _COLOURS[change.outcome] for change in changes}
