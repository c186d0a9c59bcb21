"""Running a workflow's steps."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, NoReturn

from ck import CkError, Context, to_plain
from ck_workflow.commands import command_line
from ck_workflow.results import StepReport, WorkflowResult
from ck_workflow.state import State
from ck_workflow.walk import Place, Walk

_RESUME = "add --resume to the same command to go on from this step"


class StepFailed(CkError):
    """An error that names its step already, so the enclosing steps pass it on as it is."""


class Run(Walk):
    def __init__(self, context: Context, state: State) -> None:
        super().__init__(context)
        self.steps: list[StepReport] = []
        self._state = state

    def fail(self, place: Place, error: CkError) -> NoReturn:
        if isinstance(error, StepFailed):
            raise error
        raise StepFailed(
            f"step {place} failed: {error.message}",
            hint=f"{error.hint}\n      {_RESUME}" if error.hint else _RESUME,
            code=error.code,
            result=WorkflowResult(self.steps),
        ) from error

    def perform(self, place: Place, request: dict[str, Any]) -> Any:
        request = {key: value for key, value in request.items() if value is not None}
        with self.catching(place):
            if self.is_workflow_call(request):
                call = self.context.check(request)
                return self.call_workflow(place, call.cid, call.options)
            record = self._state.recall(request)
            if record and "result" in record:
                kept = StepReport(str(place), command_line(request), "kept", None, record["result"])
                self.steps.append(kept)
                return kept.result
            # Only the interrupted command resumes: a later one would take up an older run's work.
            resumes = record and "resume" in self.context.check(request).spec.options
            called = {**request, "resume": True} if resumes else request
            with self._state.running(request):
                result = self._call_action(place, called)
            self._state.finish(request, result)
            return result

    def _call_action(self, place: Place, request: Mapping[str, Any]) -> Any:
        command, started = command_line(request), time.monotonic()
        self.context.reporter.note(f"Step {place}: {command}")
        result, failure = None, None
        try:
            result = self.context.call(request)
        except CkError as error:
            result, failure = error.result, error
        except OSError as error:
            failure = CkError(str(error))
        except KeyboardInterrupt:
            self.context.reporter.note(f"Stopped in step {place}; {_RESUME}")
            raise
        seconds, plain = round(time.monotonic() - started, 2), to_plain(result)
        view = list(result.view()) if result is not None and hasattr(result, "view") else []
        self.steps.append(
            StepReport(str(place), command, "failed" if failure else "done", seconds, plain, view)
        )
        if failure:
            raise failure
        return plain
