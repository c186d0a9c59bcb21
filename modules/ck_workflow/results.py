"""What ``ck run workflow`` returns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ck import Table


@dataclass(frozen=True)
class StepReport:
    """One command of a run. It is ``kept`` if --resume reused its earlier result."""

    step: str
    command: str
    status: Literal["planned", "done", "kept", "failed"]
    seconds: float | None = None
    result: Any = None
    _view: Sequence[object] = ()


@dataclass(frozen=True)
class WorkflowResult:
    """Every command in order, and the ``results`` that ``$#steps.NAME#$`` stands for."""

    steps: list[StepReport] = field(default_factory=list)
    results: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def view(self) -> Iterator[object]:
        if any(step.status == "planned" for step in self.steps):
            yield Table(("Step", "Command"), [(step.step, step.command) for step in self.steps])
        elif self.steps:
            for step in self.steps:
                if step._view:
                    yield from (f"== {step.step}", *step._view, "")
            rows = [(step.step, step.status, step.seconds) for step in self.steps]
            yield Table(("Step", "Status", "Seconds"), rows)
