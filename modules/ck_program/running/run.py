"""One run of a program: prepare it, start it, watch it, and read its results."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ck import CkError, Context, Entry, Reporter, TimedOut, dump_json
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
    """The path for a new run, named by the time in UTC so that runs sort by age."""
    now = time.time()
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03}"
    return folder_of(runs_folder(context), program) / f"{stamp}-{os.urandom(3).hex()}"


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """Starts a command and measures it, each time that ``execute`` is called."""

    context: Context
    invocation: Invocation
    options: RunOptions

    def describe(self) -> PlanItem:
        """The run's commands. Fails on a placeholder, pattern or name that would fail the run."""
        call = self.invocation
        self.check_options()
        _progress_pattern(call)
        around = Preparation(self.context, call)
        lines = [*around.lines("prepare"), call.line(), *around.lines("finish")]
        name = f"{call.program} on {call.machine.name}"
        return PlanItem("run", name, str(call.program.entry), str(call.work), lines)

    def execute(self) -> tuple[dict[str, Any], Curves]:
        """Run it. Returns the characteristics, and the curves that its progress lines drew."""
        Registry(self.context).claim(self.invocation.folder)
        self._record()
        with self.staged() as call:
            preparation, entry = Preparation(self.context, call), call.program.entry
            job, reporter = call.job(preparation.run(), self.options.timeout), self.context.reporter
            measurer = Measurer(call.run_time, call.work, entry.path, call.placeholders, reporter)
            outcome, curves = self._watch(call, job, measurer)
            try:
                self._check_outcome(call, outcome, measurer)
                characteristics = self.measure(call, outcome, measurer)
            except CkError as error:
                message = f"{call.program} failed: {error.message}"
                hint = error.hint or f"its files are in {call.work}"
                raise CkError(message, hint=hint, code=error.code) from error
            preparation.finish()
        self._record(characteristics=characteristics)
        return characteristics, curves

    def check_options(self) -> None:
        """Refuse the options that would have no effect on this program."""
        options, program = self.options, self.invocation.program
        if options.repeat is not None:
            hint = "ck benchmark --repetitions=N runs it several times"
            if "repeat" in program.params:
                hint = "for its own parameter, write --params.repeat"
            raise CkError(f"{program} has no loop for --repeat to set", hint=hint)
        if options.skip_output_validation or options.overwrite_reference_output:
            raise CkError(f"{program} has no recorded reference output to skip or overwrite")

    @contextlib.contextmanager
    def staged(self) -> Iterator[Invocation]:
        """Surround the run, once its folder exists and is empty. Gives the command to start."""
        yield self.invocation

    def measure(
        self, call: Invocation, outcome: ProcessResult, measurer: Measurer
    ) -> dict[str, Any]:
        """The characteristics of a run that has ended well. Raising ``CkError`` fails it."""
        return measurer.measure(outcome.seconds)

    def shown(self, characteristics: dict[str, Any]) -> dict[str, Any]:
        """The characteristics that are worth a row in the table of ``ck run``."""
        return characteristics

    def _record(self, **results: object) -> None:
        call = self.invocation
        record = {
            "emulated": call.machine.emulated,
            "envs": [env.uid for env in call.envs],
            "machine": call.machine.name,
            "params": call.program.params,
        }
        (call.folder / RUN_RECORD).write_bytes(dump_json({**record, **results}))

    def _watch(
        self, call: Invocation, job: Job, measurer: Measurer
    ) -> tuple[ProcessResult, Curves]:
        reporter, pattern = self.context.reporter, _progress_pattern(call)
        stdout, stderr = map(measurer.stream_file, ("stdout", "stderr"))
        for file in (stdout, stderr):
            file.parent.mkdir(parents=True, exist_ok=True)
        streams = ((stdout, "stdout"), (stderr, "stderr"))
        quiet = () if self.options.console else call.recipe.quiet_streams
        files = {file: file != stdout for file, name in streams if name not in quiet}
        # A reporter that drops the lines, as a benchmark's does, leaves ck idle during the run.
        is_watched = bool(files) and type(reporter).output is not Reporter.output
        with contextlib.ExitStack() as stack:
            if is_watched:
                shown = reporter if pattern else Reporter()
                bar = stack.enter_context(shown.progress(call.program.entry.name))
                stack.enter_context(Watcher(reporter, files, pattern, bar.update).following())
            outcome = call.machine.run(replace(job, is_watched=is_watched), stdout, stderr)
        return outcome, read_curves(pattern, files) if pattern else {}

    def _check_outcome(self, call: Invocation, outcome: ProcessResult, measurer: Measurer) -> None:
        if outcome.timed_out:
            raise TimedOut(f"it timed out after {self.options.timeout:g} s and was ended")
        if outcome.status and not call.recipe.ignores_status:
            raise outcome.failure("it", tail(measurer.stream_file("stderr"), _TAIL_BYTES))


def _progress_pattern(call: Invocation) -> re.Pattern[str] | None:
    pattern = call.recipe.progress
    return compile_regex(pattern, call.program.entry) if pattern else None
