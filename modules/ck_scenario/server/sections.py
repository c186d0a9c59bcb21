"""What the page says. Text is made anonymous again here, since records also arrive through git."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from markupsafe import Markup

from ck import as_text
from ck_experiment import Goal, Recording, number_text
from ck_experiment.report import page
from ck_experiment.report.page import Cell, Section
from ck_scenario.scenario import MODULE, Scenario
from ck_scenario.server import images, plots
from ck_scenario.server.catalogue import Catalogue
from ck_scenario.server.photos import Photo
from ck_scenario.server.privacy import anonymous
from ck_scenario.server.ranking import Run, Standing, standings

_DRAWN_DEVICES = 12
_SHOWN_PREDICTION_CHARACTERS = 400
_STYLE = Markup("<style>{}</style>").format(
    Markup(Path(__file__).with_name("style.css").read_text("utf-8"))
)
_CARD = Markup(
    '<figure class="correction">{}'
    "<figcaption><b>{}</b><br><small>{}</small>{}</figcaption></figure>"
)
_ROW = Markup('<div class="blocks drawings">{}</div>')  # their own grid, which two drawings fill
_PHOTO = Markup('<img src="{}" alt="{}" width="120" height="120">')
_JOIN = Markup('<div class="join"><b>{}</b> <small>{}</small><pre>{}</pre></div>')
_WORD = Markup("<span>{}</span>")
_DEVICES = Markup('<div class="devices {}">{}</div>')


def figures(runs: Sequence[Run], offered: int, mispredictions: int) -> Markup:
    counts = {
        "Scenarios on offer": offered,
        "Devices": len({run.device[:4] for run in runs if not run.emulated}),
        "Results": len(runs),
        "Mispredictions": mispredictions,
    }
    return _STYLE + page.tiles({name: f"{count:,}" for name, count in counts.items()})


def invitation(
    catalogue: Catalogue, address: str, needs_token: bool, *, is_open: bool
) -> Iterator[Markup]:
    """The command that runs each scenario, ready to paste."""
    advice = "Run one of these. Add --device_name=NAME to choose the name that is ranked."
    if needs_token:
        advice += " Uploads need a token: ask this server's owner, and set CK_CROWD_TOKEN to it."
    offered = catalogue.offered
    names, blocks = [each.entry.name for each in offered], []
    for each, name in zip(offered, names, strict=True):
        entry = name if names.count(name) == 1 else each.entry.uid
        words = ["ck", "crowdsource", f"{MODULE}:{entry}", f"--server={address}"]
        command = Markup(" ").join(_WORD.format(shlex.quote(word)) for word in words)
        title, abis = anonymous(catalogue.title(each)), anonymous(", ".join(each.abis))
        blocks.append(_JOIN.format(title, abis, command))
    if blocks:
        yield page.folded("Take part", Markup("<p>{}</p>").format(advice), *blocks, is_open=is_open)


def ranking(
    title: str, name: str, goal: Goal, runs: Sequence[Run], scenario: Scenario | None
) -> Section:
    """A scenario's section. Emulated runs have their own table, with no places or drawings."""
    real = standings((run for run in runs if not run.emulated), goal, scenario)
    emulated = standings((run for run in runs if run.emulated), goal, scenario)
    axis = "execution_time (s)" if goal.name == Goal().name else anonymous(goal.name)
    drawings = Markup().join(_drawings(axis, real))
    blocks = [_ROW.format(drawings)] if drawings else []
    if real:
        rows = [[each.rank or "", *_cells(each)] for each in real]
        blocks.append(_DEVICES.format("ranked", _table(["rank", *_columns(axis)], rows)))
    if emulated:
        caption = "Emulated, and so not ranked"
        table = _table(_columns(axis), [_cells(each) for each in emulated], caption)
        blocks.append(_DEVICES.format("", table))
    is_live = scenario is not None and scenario.is_offered
    notes = [
        page.counted(len(runs), "result"),
        f"{sum(each.rank > 0 for each in real):,} ranked",
        f"{'higher' if goal.maximize else 'lower'} is better",
    ]
    notes += [] if is_live else ["no longer offered"]
    heading = anonymous(title)
    return Section(heading, blocks, " · ".join([anonymous(name), *notes]), 10 if is_live else 20)


def mispredictions(latest: Sequence[tuple[Recording, Photo]], total: int) -> Section:
    note = f"the latest {len(latest)} of {total:,}" if total > len(latest) else ""
    return Section("Mispredictions", [_card(*each) for each in latest], note, order=30)


def _drawings(axis: str, found: Sequence[Standing]) -> Iterator[Markup]:
    if ranked := [standing for standing in found if standing.values]:
        best = tuple((each.device.name, each.values) for each in ranked[:_DRAWN_DEVICES])
        yield plots.leaders("The best devices", axis, best)
        medians = tuple(standing.summary.median for standing in ranked)
        if len(ranked) > _DRAWN_DEVICES and medians[0] != medians[-1]:
            yield plots.spread("All devices", axis, medians)


def _columns(axis: str) -> list[str]:
    """The table's columns.

    The notes qualify the value, so they stay in view when a wide table scrolls.
    """
    return ["device", axis, "notes", "results", "CPU", "GPU", "OS", "ABI", "image", "latest"]


def _cells(standing: Standing) -> list[object]:
    name, *facts = standing.device
    latest = max(run.day for run in standing.runs)
    return [name, _value(standing), _notes(standing), len(standing.runs), *facts, latest]


def _table(columns: Sequence[str], rows: Sequence[Sequence[object]], caption: str = "") -> Markup:
    kept = [n for n in range(len(columns)) if any(row[n] != "" for row in rows)]
    return page.table([columns[n] for n in kept], ([r[n] for n in kept] for r in rows), caption)


def _value(standing: Standing) -> Cell:
    if not standing.values:
        return Cell("invalid" if standing.invalid else "not reported")
    summary = standing.summary
    detail = f"±{summary.uncertainty:.0%}" if summary.uncertainty < 10 else ""
    tooltip = f"95% interval: {summary.interval_text}" if summary.ci95 else ""
    return Cell(number_text(summary.median), summary.median, detail, tooltip)


def _notes(standing: Standing) -> Cell | str:
    notes = [] if standing.has_current_files else ["other files"]
    if standing.invalid:
        notes.append(f"{standing.invalid:,} invalid")
    if noisy := sum(run.has_warnings for run in standing.runs):
        notes.append(f"{noisy:,} noisy")
    return Cell(", ".join(notes), tone="note") if notes else ""


def _card(recording: Recording, photo: Photo) -> Markup:
    answer, prediction = (
        anonymous(as_text(recording.details.get(key))) for key in ("correct_answer", "prediction")
    )
    approved = photo.approved_bytes()
    url = images.thumbnail_url(approved) if approved else ""
    origin = [recording.subject.partition(":")[2], recording.time[:10]]
    origin += ["photo awaits approval"] if photo.exists and not approved else []
    return _CARD.format(
        _PHOTO.format(url, answer) if url else "",
        f"Should be: {answer}",
        anonymous(" · ".join(origin)),
        page.listing(prediction[:_SHOWN_PREDICTION_CHARACTERS]),
    )
