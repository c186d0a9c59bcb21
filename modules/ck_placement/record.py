"""A search's outcome, kept as an ordinary recording of an experiment."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ck import Context, Entry
from ck_experiment import Goal, Point, Recording, open_experiment, point_id, save_recording
from ck_placement.problem import Placement, Problem
from ck_placement.search import Objective
from ck_placement.simulator import Simulator
from ck_placement.throughput import loads

KIND = "placement"
PREDICTED = "predicted"
MEASURED = "step_ms"

_CURVE_STEPS = 400


@dataclass(frozen=True)
class Candidate:
    """A baseline or a find. One that breaks a rule has no placement, and an infinite prediction."""

    placement: Placement
    predicted: float
    measured_ms: Sequence[float] = ()
    is_baseline: bool = False
    error: str = ""

    @property
    def cost(self) -> float:
        """The measured time, else the predicted one. It is infinite for a wrong answer."""
        return math.inf if self.error else statistics.median(self.measured_ms or [self.predicted])

    @property
    def rank(self) -> tuple[float, int]:
        """Sort key: the cost, then the number of devices."""
        return self.cost, len(set(self.placement))


@dataclass(frozen=True)
class SearchResult:
    """A search's candidates, the name of the ``best``, and the cost of each evaluation."""

    problem: Problem
    objective: Objective
    strategy: str
    seed: int
    candidates: Mapping[str, Candidate]
    best: str
    history: Sequence[float] = ()
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def better_baseline(self) -> str | None:
        winner = min(self.candidates, key=lambda name: self.candidates[name].rank)
        return winner if self.candidates[winner].rank < self.candidates[self.best].rank else None

    @property
    def rival(self) -> str | None:
        """The best baseline that works, and is not the chosen placement again."""
        chosen = self.candidates[self.best].placement
        others = {
            name: each.rank
            for name, each in self.candidates.items()
            if each.is_baseline and not each.error and each.placement != chosen
        }
        return min(others, key=others.__getitem__, default=None)


def record(
    context: Context, name: str, outcome: SearchResult, subject: str, command: str = ""
) -> Entry:
    """Add a recording to the experiment of that name. ``subject`` is what was placed."""
    recording = Recording.new(
        KIND,
        subject,
        command=command,
        goal=Goal(MEASURED if outcome.candidates[outcome.best].measured_ms else PREDICTED),
        provenance=outcome.provenance,
        details=_details(outcome),
    )
    points = [_point(recording, outcome, each) for each in outcome.candidates]
    experiment = open_experiment(context, name)
    save_recording(experiment, recording, points)
    return experiment


def _point(recording: Recording, outcome: SearchResult, name: str) -> Point:
    candidate = outcome.candidates[name]
    search = {"objective": outcome.objective, "strategy": outcome.strategy, "seed": outcome.seed}
    params = {"placement": name, **search}
    point = Point(recording, point_id(params), params, recording.provenance, complete=True)
    point.error = candidate.error
    if not candidate.placement:
        return point
    point.details = {"baseline": candidate.is_baseline, "group_devices": list(candidate.placement)}
    point.samples = [{MEASURED: time} for time in candidate.measured_ms] or [{}]
    point.samples[0][PREDICTED] = candidate.predicted  # repeated, it would pass for a measurement
    return point


def _details(outcome: SearchResult) -> dict[str, Any]:
    """All that a report draws, so that it needs neither the graph's file nor the model."""
    problem, placement = outcome.problem, outcome.candidates[outcome.best].placement
    devices = [placement[group] for group in problem.group_of]
    return {
        "objective": outcome.objective,
        "strategy": outcome.strategy,
        "seed": outcome.seed,
        "best": outcome.best,
        "better_baseline": outcome.better_baseline,
        "devices": [device.name for device in problem.devices],
        "nodes": [
            {"id": node.id, "label": node.label, "group": group, "device": d, "time": node.times[d]}
            for node, group, d in zip(problem.nodes, problem.group_of, devices, strict=True)
        ],
        "edges": [[t.producer, consumer] for t in problem.tensors for consumer in t.consumers],
        "evaluations": len(outcome.history),
        "learning": _learning_curve(outcome.history),
        **_activity(problem, placement, outcome.objective),
        "rival": _rival(outcome),
    }


def _rival(outcome: SearchResult) -> dict[str, Any] | None:
    if (name := outcome.rival) is None:
        return None
    problem, placement = outcome.problem, outcome.candidates[name].placement
    running = [0.0] * len(problem.devices)
    for times, device in zip(problem.group_times, placement, strict=True):
        running[device] += times[device]
    return {"name": name, "running": running, **_activity(problem, placement, outcome.objective)}


def _activity(problem: Problem, placement: Placement, objective: Objective) -> dict[str, Any]:
    if objective == "throughput":
        return {"loads": loads(problem, placement)}
    return {"timeline": [span._asdict() for span in Simulator(problem).timeline(placement)]}


def _learning_curve(history: Sequence[float]) -> list[dict[str, float | None]]:
    """A learning curve: at even steps, the best cost so far and the mean of the feasible ones."""
    stride = math.ceil(len(history) / _CURVE_STEPS) or 1
    steps, best = [], math.inf
    for start in range(0, len(history), stride):
        stretch = history[start : start + stride]
        fitted = [cost for cost in stretch if cost < math.inf]
        best = min([best, *fitted])
        steps.append(
            {
                "evaluation": start + len(stretch),
                "best": best if best < math.inf else None,
                "mean": sum(fitted) / len(fitted) if fitted else None,
                "failed": len(stretch) - len(fitted),
            }
        )
    return steps
