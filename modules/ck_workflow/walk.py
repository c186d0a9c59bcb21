"""Going through a workflow's steps in order. Checking and running differ only at each command."""

from __future__ import annotations

import contextlib
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ck import Cid, CkError, Context, Entry, NotFound, as_text
from ck_workflow.commands import filled
from ck_workflow.definition import Step, Workflow
from ck_workflow.limits import Budget, OverLimit
from ck_workflow.pending import Pending
from ck_workflow.placeholders import Scope


@dataclass(frozen=True)
class Place:
    """A position in a workflow: the steps' ``labels``, outermost first, and the ``callers``."""

    labels: tuple[str, ...] = ()
    step: Step | None = None
    callers: tuple[Entry, ...] = ()

    def __str__(self) -> str:
        return "/".join(self.labels)

    def at(self, step: Step, cell: Mapping[str, Any]) -> Place:
        values = ", ".join(f"{name}={as_text(value):.60}" for name, value in cell.items())
        label = f"{step.title}[{values}]" if values else step.title
        return replace(self, labels=(*self.labels, label), step=step)


class Walk(ABC):
    """Visits each step. A called workflow counts as a group, with one record and one limit."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._budget = Budget()

    @abstractmethod
    def perform(self, place: Place, request: dict[str, Any]) -> Any:
        """Check or run one command, and return its result."""

    @abstractmethod
    def fail(self, place: Place, error: CkError) -> None:
        """Handle an error: raise to end the walk, or return to go on."""

    def called(self, entry: Entry) -> Workflow:
        return Workflow(entry)

    def enter(self, workflow: Workflow, given: Mapping[str, Any], place: Place) -> dict[str, Any]:
        """Walk a workflow, and return the results of its named steps."""
        for message in workflow.problems:
            self.fail(place, CkError(f"{workflow.entry}: {message}" if place.step else message))
        variables: dict[str, Any] = dict.fromkeys(workflow.parameter_names, Pending())
        for parameter in workflow.parameters:
            with self.catching(place):
                value = given.get(parameter.name)
                is_pending = isinstance(value, Pending)
                variables[parameter.name] = value if is_pending else parameter.value(given)
        own = {"src_path": f"{workflow.entry.path}/", **variables}
        scope = Scope(own, {}, workflow.step_names, self._budget)
        inside = replace(place, callers=(*place.callers, workflow.entry))
        return self._steps(workflow.steps, scope, inside)

    @contextlib.contextmanager
    def catching(self, place: Place) -> Iterator[None]:
        try:
            yield
        except OverLimit:
            raise
        except CkError as error:
            self.fail(place, error)

    def _steps(self, steps: Sequence[Step], scope: Scope, place: Place) -> dict[str, Any]:
        results: dict[str, Any] = {}
        for step in steps:
            result = self._step(step, scope.after(results), place)
            if step.name:
                results[step.name] = result
        return results

    def _step(self, step: Step, scope: Scope, place: Place) -> Any:
        axes: dict[str, Any] = dict.fromkeys(step.matrix, Pending())
        for name, template in step.matrix.items():
            with self.catching(place.at(step, {})):
                axes[name] = _axis(name, scope.fill(template))
        lists = [axis if isinstance(axis, list) else [axis] for axis in axes.values()]
        self._budget.take_steps(math.prod(map(len, lists)) or 1, len(place.labels) + 1)
        cells = (dict(zip(axes, values, strict=True)) for values in itertools.product(*lists))
        results = [self._cell(step, scope.plus(cell), place.at(step, cell)) for cell in cells]
        if any(isinstance(axis, Pending) for axis in axes.values()):
            return Pending(list[Any])
        return results if step.matrix else results[0]

    def _cell(self, step: Step, scope: Scope, place: Place) -> Any:
        if step.steps is not None:
            return self._steps(step.steps, scope, place)
        if step.request is None:
            return Pending()
        request: dict[str, Any] = {}
        for key, template in step.request.items():
            request[key] = [Pending() for _ in template] if key == "cids" else Pending()
            with self.catching(place):
                request[key] = filled(scope, key, template)
        return self.perform(place, request)

    def call_workflow(self, place: Place, cid: Cid, options: Mapping[str, Any]) -> Any:
        with self.catching(place):
            if options.keys() - {"params"}:
                raise CkError("--dry-run and --resume are for the outermost workflow")
            entry = self.context.store.entry(cid)
            if entry.path in (caller.path for caller in place.callers):
                chain = " -> ".join(caller.name for caller in (*place.callers, entry))
                raise CkError(f"the workflows call each other in a cycle: {chain}")
            return self.enter(self.called(entry), options.get("params", {}), place)
        return Pending()

    def is_workflow_call(self, request: Mapping[str, Any]) -> bool:
        if request["action"] != "run":
            return False
        module = request.get("module_uoa") or Cid.parse(as_text(request.get("cid"))).module
        try:
            return self.context.store.module(as_text(module)).name == "workflow"
        except NotFound:
            return False


def _axis(name: str, values: Any) -> list[Any] | Pending:
    if isinstance(values, Pending):
        return Pending(text=values.text)
    if not isinstance(values, list):
        found = "nothing" if values is None else f"{values!r:.200}"
        raise CkError(f"the matrix needs a list for {name}, got {found}", hint="write [A, B]")
    return values
