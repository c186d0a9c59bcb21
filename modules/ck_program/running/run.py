"""One run of a program: prepare it, start it, watch it, and read its results."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ck import CkError, Context, Entry, Reporter, TimedOut, dump_json, to_plain
from ck_package import PlanItem, Registry, compile_regex
from ck_platform import Job, ProcessResult
from ck_program.readers.metrics import Measurer
from ck_program.readers.output import Curves, Watcher, read_curves, tail
from ck_program.recipes.options import RunOptions
from ck_program.recipes.program import folder_of
from ck_program.running.invocation import Invocation
from ck_program.running.metering import counter_names, cpu_numbers, meter_for
from ck_program.running.preparation import Preparation

if TYPE_CHECKING:
    from ck_program.readers.cases import Case

CASES = "cases"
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
        """Run it. Returns the characteristics, and the curves that its progress lines drew.

        With a reader, the characteristic ``cases`` is a list of ``Case``.
        """
        if (last := self._last) and self._cleared(last[0]):
            return self._measured(last[0])
        last.clear()
        Registry(self.context).claim(self.invocation.folder)
        self._record()
        own = set(os.listdir(self.invocation.folder))
        with self.staged() as call:
            preparation, entry = Preparation(self.context, call), call.program.entry
            job = self._metered(call.job(preparation.run(), self.options.timeout))
            reporter = self.context.reporter
            measurer = Measurer(call.run_time, call.work, entry.path, call.placeholders, reporter)
            streams = measurer.stream_file("stdout"), measurer.stream_file("stderr")
            for file in streams:
                file.parent.mkdir(parents=True, exist_ok=True)
            start = _Start(call, replace(job, is_watched=self._shows(call)), measurer, streams, own)
            characteristics, curves = self._measured(start)
            preparation.finish()
        self._record(characteristics=to_plain(characteristics))
        if preparation.does_nothing and type(self).staged is Run.staged:
            last.append(start)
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

    @cached_property
    def _last(self) -> list[_Start]:
        """How the last run was started, if the next can be started in the same way."""
        return []

    def _cleared(self, start: _Start) -> bool:
        """Delete the last run's output if that is all it left: far quicker than a new folder."""
        try:
            made = set(os.listdir(start.call.folder)) - start.own
            if made != {file.name for file in start.streams}:
                return False
            for file in start.streams:
                if os.path.exists(file) and os.path.getsize(file):
                    os.unlink(file)
        except OSError:
            return False
        return True

    def _metered(self, job: Job) -> Job:
        call, options = self.invocation, self.options
        toolchain = call.compilation.toolchain if call.compilation else None
        target, is_needed = call.target, bool(options.cpus or options.counters)
        meter = self.context.once(
            ("meter", call.machine.name, target and target.key, is_needed),
            lambda: (
                meter_for(self.context, call.machine, target, toolchain, is_needed)
                if target
                else None
            ),
        )
        cpus = self.context.once(
            ("cpus", call.machine.name, options.cpus),
            lambda: cpu_numbers(options.cpus, call.machine),
        )
        return replace(job, meter=meter, cpus=cpus, counters=counter_names(options.counters))

    def _shows(self, call: Invocation) -> bool:
        """Whether output is shown as it comes. A benchmark's is not, which leaves ck idle."""
        is_quiet = {"stdout", "stderr"} <= set(
            call.recipe.quiet_streams
        ) and not self.options.console
        return not is_quiet and type(self.context.reporter).output is not Reporter.output

    def _measured(self, start: _Start) -> tuple[dict[str, Any], Curves]:
        call, job, measurer, streams, _ = start
        if job.is_watched or call.recipe.progress:
            outcome, curves = self._watch(call, job, *streams)
        else:
            outcome, curves = call.machine.run(job, *streams), {}
        try:
            cases = self._check_outcome(call, outcome, streams)
            characteristics = self.measure(call, outcome, measurer._replace(usage=outcome.usage))
        except CkError as error:
            message = f"{call.program} failed: {error.message}"
            hint = error.hint or f"its files are in {call.work}"
            raise CkError(message, hint=hint, code=error.code) from error
        return characteristics | ({CASES: cases} if call.reader else {}), curves

    def _watch(
        self, call: Invocation, job: Job, stdout: Path, stderr: Path
    ) -> tuple[ProcessResult, Curves]:
        reporter, pattern = self.context.reporter, _progress_pattern(call)
        streams = ((stdout, "stdout"), (stderr, "stderr"))
        quiet = () if self.options.console else call.recipe.quiet_streams
        files = {file: file != stdout for file, name in streams if name not in quiet}
        with contextlib.ExitStack() as stack:
            if job.is_watched:
                shown = reporter if pattern else Reporter()
                bar = stack.enter_context(shown.progress(call.program.entry.name))
                stack.enter_context(Watcher(reporter, files, pattern, bar.update).following())
            outcome = call.machine.run(job, stdout, stderr)
        return outcome, read_curves(pattern, files) if pattern else {}

    def _check_outcome(
        self, call: Invocation, outcome: ProcessResult, streams: tuple[Path, Path]
    ) -> list[Case]:
        """Raise unless the run ended well, or only some of its cases failed. Returns the cases."""
        if outcome.timed_out:
            raise TimedOut(f"it timed out after {self.options.timeout:g} s and was ended")
        reader, has_failed = call.reader, outcome.status and not call.recipe.ignores_status
        is_filtered = call.selection and call.selection.regex
        if reader and is_filtered and outcome.status == reader.status_of_none:
            return []
        if reader and outcome.status in reader.failure_statuses:
            with contextlib.suppress(CkError):
                cases = reader.read(call.work / reader.file_name)[0]
                if any(case.error for case in cases):
                    return cases
        if has_failed:
            said = tail(streams[1], _TAIL_BYTES)
            if reader and (reader.failure_statuses or not said):  # pytest explains itself there
                said = tail(streams[0], _TAIL_BYTES) + said
            raise outcome.failure("it", said)
        if not reader:
            return []
        path = call.work / reader.file_name
        if is_filtered and not (path.exists() and path.stat().st_size):
            return []  # which is all that some tools write if nothing matches
        if not path.exists():
            raise CkError(
                f"it did not write {reader.file_name}, so it has no {reader.name} results"
            )
        return reader.read(path)[0]


class _Start(NamedTuple):
    call: Invocation
    job: Job
    measurer: Measurer
    streams: tuple[Path, Path]
    own: set[str]
    """The names of ck's own files in the run's folder."""


def _progress_pattern(call: Invocation) -> re.Pattern[str] | None:
    pattern = call.recipe.progress
    return compile_regex(pattern, call.program.entry) if pattern else None
