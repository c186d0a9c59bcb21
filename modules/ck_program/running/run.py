"""One run of a program: prepare it, start it, watch it, and read its results."""

from __future__ import annotations

import contextlib
import os
import re
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ck import CkError, Context, Entry, Reporter, TimedOut, as_flag, dump_json
from ck_package import PlanItem, Registry, compile_regex
from ck_platform import Job, ProcessResult
from ck_program.readers.metrics import Measurer
from ck_program.readers.output import Curves, Watcher, read_curves, tail
from ck_program.recipes.options import RunOptions
from ck_program.recipes.program import folder_of
from ck_program.running.invocation import Invocation
from ck_program.running.preparation import Preparation

RUN_RECORD = "ck-run.json"
_TAIL_BYTES = 4000


def runs_folder(context: Context) -> Path:
    return context.home.tools / "runs"


def new_run_folder(context: Context, program: Entry) -> Path:
    """Named by the time in UTC, so that a program's runs sort by age."""
    now = time.time()
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03}"
    return folder_of(runs_folder(context), program) / f"{stamp}-{os.urandom(3).hex()}"


@dataclass(frozen=True)
class Run:
    context: Context
    invocation: Invocation
    options: RunOptions

    def describe(self) -> PlanItem:
        """This also fails on a placeholder, pattern or name that would fail the run."""
        call = self.invocation
        self._check_options()
        self._progress_pattern()
        around = Preparation(self.context, call)
        lines = [*around.lines("prepare"), call.line(), *around.lines("finish")]
        name = f"{call.program} on {call.machine.name}"
        return PlanItem("run", name, str(call.program.entry), str(call.work), lines)

    def execute(self) -> tuple[dict[str, Any], Curves]:
        """Returns the characteristics, and the curves that the program's progress lines drew."""
        self._claim()
        return self._carry_out()

    def _check_options(self) -> None:
        options, program = self.options, self.invocation.program
        if options.repeat is not None:
            hint = "ck benchmark --repetitions=N runs it several times"
            if "repeat" in program.params:
                hint = "for its own parameter, write --params.repeat"
            raise CkError(f"{program} has no loop for --repeat to set", hint=hint)
        if options.skip_output_validation or options.overwrite_reference_output:
            raise CkError(f"{program} has no recorded reference output to skip or overwrite")

    def _claim(self) -> None:
        Registry(self.context).claim(self.invocation.folder)
        self._record()

    def _carry_out(self) -> tuple[dict[str, Any], Curves]:
        call = self.invocation
        preparation = Preparation(self.context, call)
        job = call.job(preparation.run(), self.options.timeout)
        measurer = Measurer(
            call.run_time,
            call.work,
            call.program.entry.path,
            call.placeholders,
            self.context.reporter,
        )
        outcome, curves = self._watch(job, measurer)
        try:
            self._check_outcome(outcome, measurer)
            characteristics = self._measure(outcome, measurer)
        except CkError as error:
            message, hint = (
                f"{call.program} failed: {error.message}",
                f"its files are in {call.work}",
            )
            raise CkError(message, hint=error.hint or hint, code=error.code) from error
        preparation.finish()
        self._record(characteristics=characteristics)
        return characteristics, curves

    def _measure(self, outcome: ProcessResult, measurer: Measurer) -> dict[str, Any]:
        return measurer.measure(outcome.seconds)

    def _shows(self, stream: str) -> bool:
        """Whether the lines of ``stdout`` or ``stderr`` are shown as well as saved."""
        return True

    def _record(self, **results: object) -> None:
        call = self.invocation
        record = {
            "emulated": call.machine.emulated,
            "envs": [env.uid for env in call.envs],
            "machine": call.machine.name,
            "params": call.program.params,
        }
        (call.folder / RUN_RECORD).write_bytes(dump_json({**record, **results}))

    def _progress_pattern(self) -> re.Pattern[str] | None:
        pattern = self.invocation.run_time.get("progress")
        return compile_regex(pattern, self.invocation.program.entry) if pattern else None

    def _watch(self, job: Job, measurer: Measurer) -> tuple[ProcessResult, Curves]:
        reporter, pattern = self.context.reporter, self._progress_pattern()
        stdout, stderr = map(measurer.stream_file, ("stdout", "stderr"))
        for file in (stdout, stderr):
            file.parent.mkdir(parents=True, exist_ok=True)
        streams = ((stdout, "stdout"), (stderr, "stderr"))
        files = {file: file != stdout for file, name in streams if self._shows(name)}
        # A reporter that drops the lines, as a benchmark's does, leaves ck idle during the run.
        is_watched = bool(files) and type(reporter).output is not Reporter.output
        with contextlib.ExitStack() as stack:
            if is_watched:
                shown = reporter if pattern else Reporter()
                bar = stack.enter_context(shown.progress(self.invocation.program.entry.name))
                stack.enter_context(Watcher(reporter, files, pattern, bar.update).following())
            job = replace(job, is_watched=is_watched)
            outcome = self.invocation.machine.run(job, stdout, stderr)
        return outcome, read_curves(pattern, files) if pattern else {}

    def _check_outcome(self, outcome: ProcessResult, measurer: Measurer) -> None:
        if outcome.timed_out:
            raise TimedOut(f"it timed out after {self.options.timeout:g} s and was ended")
        if outcome.status and not as_flag(self.invocation.command.get("ignore_return_code")):
            raise outcome.failure("it", tail(measurer.stream_file("stderr"), _TAIL_BYTES))
