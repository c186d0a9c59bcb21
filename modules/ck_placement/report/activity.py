"""What each device does under the chosen placement, and under the best baseline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from ck_experiment import number_text
from ck_experiment.report.charts import FAINT, Legend, chart, fit_axis, is_narrow, short
from ck_placement.report.palette import colour

_FINEST_GAP = 1 / 2000
_COPIES = {"copies to and from main memory": FAINT}


@dataclass(frozen=True)
class _Activity:
    """A placement's ``timeline`` over a step, or else its ``loads``, with its ``running`` times."""

    name: str
    devices: Sequence[str]
    running: Sequence[float]
    loads: Sequence[float]
    timeline: Sequence[Mapping[str, Any]]

    @property
    def end(self) -> float:
        return max(self.loads or [span["end"] for span in self.timeline])

    def explanation(self, unit: str) -> str:
        """What sets the cost."""
        loads = self.loads or self.running
        busiest = max(range(len(loads)), key=loads.__getitem__)
        name, running = self.devices[busiest], self.running[busiest]
        if self.loads:
            return (
                f"The busiest device, {name}, sets the pace: it runs for {number_text(running)} "
                f"and copies for {number_text(round(self.end - running, 9))} {unit} of each sample."
            )
        runs = [span for span in self.timeline if span["kind"] == "run"]
        waiting = self.end - sum(stop - start for start, stop in _stretches(runs, 0))
        return (
            f"Predicted: {number_text(self.end)} {unit}. The operations add up to "
            f"{number_text(sum(self.running))}, of which {number_text(running)} on {name}, "
            f"and all devices wait for {number_text(round(waiting, 9))}."
        )


def activities(details: Mapping[str, Any], unit: str) -> Iterator[str]:
    """A chart for each placement, on one scale. Recordings by the first release have no rival."""
    running = [0.0] * len(details["devices"])
    for node in details["nodes"]:
        running[node["device"]] += node["time"]
    chosen = {**details, "name": details["best"], "running": running}
    shown = [
        _Activity(
            each["name"],
            details["devices"],
            each["running"],
            each.get("loads", ()),
            each.get("timeline", ()),
        )
        for each in filter(None, (chosen, details.get("rival")))
    ]
    end, height = max(each.end for each in shown), min(0.7 + 0.24 * len(running), 12)
    for each in shown:
        title = f"{'Device loads' if each.loads else 'Timeline'}: {each.name}"
        draw = partial(_loads if each.loads else _timeline, each, end, unit)
        yield chart(title, draw, each.explanation(unit), height=height, wide=True)


def _loads(activity: _Activity, end: float, unit: str, axes: Axes) -> Legend:
    rows = range(len(activity.loads))
    axes.bar_label(axes.barh(rows, activity.loads, 0.6, color=FAINT), fmt="%.4g", padding=4)
    axes.barh(rows, activity.running, 0.6, color=[colour(device) for device in rows])
    _frame(axes, activity, f"{unit} for each sample", end * (1.15 if is_narrow(axes) else 1.02))
    return _COPIES


def _timeline(activity: _Activity, end: float, unit: str, axes: Axes) -> Legend:
    rows = defaultdict(list)
    for span in activity.timeline:
        rows[span["device"], span["kind"] == "run"].append(span)
    for (device, is_run), spans in rows.items():
        band, shade = ((-0.35, 0.5), colour(device)) if is_run else ((0.18, 0.22), FAINT)
        bars = [(start, stop - start) for start, stop in _stretches(spans, _FINEST_GAP * end)]
        axes.broken_barh(bars, (device + band[0], band[1]), color=shade, lw=0.3)
    axes.axvline(activity.end, color=FAINT, lw=1, ls="--")
    _frame(axes, activity, f"{unit} from the start of a step", end)
    return _COPIES if not all(is_run for _, is_run in rows) else {}


def _stretches(spans: Sequence[Mapping[str, Any]], gap: float) -> list[list[float]]:
    """The times that spans cover, joined across any ``gap``. They come in order of their starts."""
    joined: list[list[float]] = []
    for span in spans:
        if joined and span["start"] - joined[-1][1] <= gap:
            joined[-1][1] = max(joined[-1][1], span["end"])
        else:
            joined.append([span["start"], span["end"]])
    return joined


def _frame(axes: Axes, activity: _Activity, name: str, end: float) -> None:
    names = [short(device, 14) for device in activity.devices]
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.5, -0.5), xlim=(0, 1.03 * end or 1))
    axes.grid(False, axis="y")
    fit_axis(axes, "x", name, [0, end])
