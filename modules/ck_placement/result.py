"""The result of ``ck place``, and its table."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ck import Table
from ck_placement.record import Candidate, SearchResult


@dataclass(frozen=True)
class Compared:
    """A candidate: ``predicted`` unless it breaks a rule, and the ``measured`` median in ms."""

    predicted: float | None
    measured: float | None
    devices: list[str]
    error: str


@dataclass(frozen=True)
class Placed:
    """The result of ``ck place``. Its costs are measured where possible, and else predicted."""

    placement: dict[str, str]
    cost: float
    baselines: dict[str, float]
    objective: str
    best: str
    candidates: dict[str, Compared]
    evaluations: int
    experiment: str
    file: Path | None
    report: Path | None
    _verdict: str
    _usage: str

    @classmethod
    def of(
        cls,
        outcome: SearchResult,
        experiment: str,
        file: Path | None,
        report: Path | None,
        usage: str,
    ) -> Placed:
        """Summarise a search. ``usage`` is a command that applies the placement, if any."""
        every, best = outcome.candidates, outcome.candidates[outcome.best]
        return cls(
            outcome.problem.named(best.placement),
            best.cost,
            {name: c.cost for name, c in every.items() if c.is_baseline and not c.error},
            outcome.objective,
            outcome.best,
            {name: _compared(outcome, candidate) for name, candidate in every.items()},
            len(outcome.history),
            experiment,
            file,
            report,
            _verdict(outcome),
            usage,
        )

    def view(self) -> Iterator[str | Table]:
        yield self._table()
        yield self._verdict
        if len(counts := Counter(self.placement.values())) > 1:
            shares = (f"{count:,} on {device}" for device, count in sorted(counts.items()))
            yield f"Operations: {', '.join(shares)}"
        yield f"Evaluations: {self.evaluations:,}, recorded in {self.experiment}"
        yield from (f"Wrote {path}" for path in (self.file, self.report) if path)
        if self._usage:
            yield f"To train with it: {self._usage}"

    def _table(self) -> Table:
        every = self.candidates.values()
        is_measured = self.candidates[self.best].measured is not None
        cost = "Largest load" if self.objective == "throughput" else "Step time"
        columns = {
            "Placement": [f"{n} (chosen)" if n == self.best else n for n in self.candidates],
            "Devices": [str(len(one.devices) or "") for one in every],
            "Predicted ms" if is_measured else cost: [_figure(one.predicted) for one in every],
            "Measured ms": [_figure(one.measured) for one in every],
            "Ruled out because": [one.error for one in every],
        }
        shown = {header: cells for header, cells in columns.items() if any(cells)}
        return Table(list(shown), list(zip(*shown.values(), strict=True)))


def _compared(outcome: SearchResult, candidate: Candidate) -> Compared:
    return Compared(
        candidate.predicted if candidate.predicted < math.inf else None,
        candidate.cost if candidate.measured_ms else None,
        [outcome.problem.devices[index].name for index in sorted(set(candidate.placement))],
        candidate.error,
    )


def _verdict(outcome: SearchResult) -> str:
    if outcome.better_baseline is None:
        return _win(outcome, outcome.candidates[outcome.best])
    chosen, better = outcome.candidates[outcome.best], outcome.candidates[outcome.better_baseline]
    alone = ", on one device" if len(set(better.placement)) == 1 else ""
    return (
        f"{outcome.strategy} reached {_cost_text(chosen)}. "
        f"The baseline {outcome.better_baseline} is better{alone}, at {_cost_text(better)}."
    )


def _win(outcome: SearchResult, best: Candidate) -> str:
    if len(devices := _compared(outcome, best).devices) == 1:
        return f"One device is best: run everything on {devices[0]}, at {_cost_text(best)}."
    verdict = f"A split over {len(devices)} devices is best, at {_cost_text(best)}"
    alone = [c for c in outcome.candidates.values() if len({*c.placement}) == 1 and not c.error]
    if not alone:
        return f"{verdict}."
    rival = min(alone, key=lambda candidate: candidate.cost)
    verdict += (
        f": {1 - best.cost / rival.cost:.1%} less than {_compared(outcome, rival).devices[0]}"
    )
    if best.measured_ms and max(best.measured_ms) >= min(rival.measured_ms):
        return f"{verdict} alone, but their times overlap, so this may be noise."
    return f"{verdict} alone."


def _cost_text(candidate: Candidate) -> str:
    return _figure(candidate.cost) + (" ms a step" if candidate.measured_ms else "")


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.2f}" if value >= 1 else f"{value:.3g}"
