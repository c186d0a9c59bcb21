"""What the page says. Text is made anonymous again here, since records also arrive through git."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from markupsafe import Markup

from ck import as_text
from ck_experiment import Goal, Recording, number_text
from ck_experiment.report import page
from ck_experiment.report.page import Cell, Section
from ck_scenario.scenario import Scenario
from ck_scenario.server import images, plots, recordings
from ck_scenario.server.catalogue import title
from ck_scenario.server.ranking import Run, Standing, standings
from ck_scenario.server.uploads import anonymous

_DRAWN_DEVICES = 12
_SHOWN_MISPREDICTIONS = 24
_SHOWN_PREDICTION_CHARACTERS = 400
_CARD = Markup(
    '<figure style="display: flex; gap: 14px; align-items: start">{}'
    "<figcaption><b>{}</b><br><small>{}</small>{}</figcaption></figure>"
)
_ROW = Markup('<div class="blocks">{}</div>')  # a grid of their own, which two drawings fill
_PHOTO = Markup('<img src="{}" alt="{}" width="120" height="120" style="object-fit: contain">')


def overview(runs: Sequence[Run], offered: Sequence[Scenario], mispredictions: int) -> Section:
    figures = {
        "Scenarios on offer": len(offered),
        "Devices": len({run.device[:4] for run in runs if not run.emulated}),
        "Results": len(runs),
        "Mispredictions": mispredictions,
    }
    blocks: list[str] = [page.tiles({name: f"{count:,}" for name, count in figures.items()})]
    if offered:
        rows = [
            [anonymous(text) for text in (title(each), each.entry.name, ", ".join(each.abis))]
            for each in offered
        ]
        command = "ck crowdsource experiment.scenario.mobile:NAME --server=THIS_ADDRESS"
        table = page.table(["scenario", "name", "ABIs"], rows)
        blocks.append(page.folded("Take part", page.listing(command), table, is_open=not runs))
    return Section("", blocks, order=0)


def ranking(name: str, goal: Goal, runs: Sequence[Run], scenario: Scenario | None) -> Section:
    """A scenario's section. Emulated runs have their own table, with no places or drawings."""
    real = standings((run for run in runs if not run.emulated), goal, scenario)
    emulated = standings((run for run in runs if run.emulated), goal, scenario)
    axis = "execution_time (s)" if goal.name == Goal().name else anonymous(goal.name)
    drawings = Markup().join(_drawings(axis, real))
    blocks = [_ROW.format(drawings)] if drawings else []
    if real:
        rows = [[n if each.values else "", *_cells(each)] for n, each in enumerate(real, 1)]
        blocks.append(_table(["rank", *_columns(axis)], rows))
    if emulated:
        caption = "Emulated, and so not ranked"
        blocks.append(_table(_columns(axis), [_cells(each) for each in emulated], caption))
    is_live = scenario is not None and scenario.is_offered
    notes = [
        page.counted(len(runs), "result"),
        f"{'higher' if goal.maximize else 'lower'} is better",
    ]
    notes += [] if is_live else ["no longer offered"]
    heading = anonymous(title(scenario) if scenario else name)
    return Section(heading, blocks, " · ".join([anonymous(name), *notes]), 10 if is_live else 20)


def mispredictions(recordings: Sequence[Recording], folder: Path) -> Section:
    latest = recordings[::-1][:_SHOWN_MISPREDICTIONS]
    note = f"the latest {len(latest)} of {len(recordings):,}" if recordings[len(latest) :] else ""
    return Section("Mispredictions", [_card(each, folder) for each in latest], note, order=30)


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
    return ["device", axis, "results", "notes", "CPU", "GPU", "OS", "ABI", "image", "latest"]


def _cells(standing: Standing) -> list[object]:
    name, *facts = standing.device
    latest = max(run.day for run in standing.runs)
    return [name, _value(standing), len(standing.runs), _notes(standing), *facts, latest]


def _table(columns: Sequence[str], rows: Sequence[Sequence[object]], caption: str = "") -> Markup:
    kept = [n for n in range(len(columns)) if any(row[n] != "" for row in rows)]
    return page.table([columns[n] for n in kept], ([r[n] for n in kept] for r in rows), caption)


def _value(standing: Standing) -> Cell:
    if not standing.values:
        return Cell("not reported")
    summary = standing.summary
    detail = f"±{summary.uncertainty:.0%}" if summary.uncertainty < 10 else ""
    tooltip = f"95% interval: {summary.interval_text}" if summary.ci95 else ""
    return Cell(number_text(summary.median), summary.median, detail, tooltip)


def _notes(standing: Standing) -> Cell | str:
    notes = [] if standing.has_current_files else ["other files"]
    if noisy := sum(run.has_warnings for run in standing.runs):
        notes.append(f"{noisy:,} noisy")
    return Cell(", ".join(notes), tone="note") if notes else ""


def _card(recording: Recording, folder: Path) -> Markup:
    answer, prediction, image = (
        anonymous(as_text(recording.details.get(key)))
        for key in ("correct_answer", "prediction", "image")
    )
    file = folder / recordings.IMAGES / Path(image).name
    is_own = file.is_file() and file.resolve().is_relative_to(folder.resolve())
    url = images.thumbnail_url(file) if is_own else ""
    origin = [recording.subject.partition(":")[2], recording.time[:10]]
    return _CARD.format(
        _PHOTO.format(url, answer) if url else "",
        f"Should be: {answer}",
        anonymous(" · ".join(origin)),
        page.listing(prediction[:_SHOWN_PREDICTION_CHARACTERS]),
    )
