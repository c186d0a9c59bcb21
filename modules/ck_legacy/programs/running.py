"""Running a CK 2 program: calibrate its loop, process around it, and compare its output."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ck import CkError
from ck_legacy.programs.invocation import STREAM_KEYS, Ck2Invocation
from ck_legacy.programs.keys import REPEAT, is_used
from ck_legacy.programs.staging import DATASET, ENTRY, Stage
from ck_program import Run

if TYPE_CHECKING:
    from ck_legacy.programs.processing import Processing
    from ck_legacy.programs.validation import Validation
    from ck_package import PlanItem
    from ck_platform import ProcessResult
    from ck_program import Curves, Invocation, Measurer

    Results = tuple[dict[str, Any], Curves]

_PLAIN_RESULTS = {"repeat": 1, "return_code": 0, "run_success": "yes"}


class _RunAgain(Exception):
    """This run showed something, and it is the next that counts."""


class _State:
    """What the first run finds out for a benchmark's later ones, and what one run has set up."""

    has_run = False
    count: int | None = None
    wall_s = 0.0
    dataset_in_place = False
    stage: Stage
    processing: Processing | None


class Ck2Run(Run):
    """Wraps a plain run, which it repeats to calibrate and to confirm a reference."""

    invocation: Ck2Invocation

    def describe(self) -> PlanItem:
        item = super().describe()
        if processing := self._processing(self.invocation):
            lines = [*processing.lines("pre"), *item.commands, *processing.lines("post")]
            return replace(item, commands=lines)
        return item

    def check_options(self) -> None:
        _count_in(self.invocation.declared_variables)

    def execute(self) -> Results:
        """Run it. The first run is at the meta's own count, which has a lasting reference."""
        state, usual = self._state, self._usual_count
        if state.has_run:
            return self._once(state.count)
        state.has_run = True
        self._explain_choices()
        if usual is None:
            return self._once(None)
        # An emulator's timings mean nothing, so it is not calibrated.
        emulated = usual if self.invocation.machine.emulated else None
        count = self.options.repeat or _count_in(dict(self.options.env)) or emulated
        if count is None:
            return self._calibrated(usual)
        if count != usual and self._is_validated(self.invocation):
            self._once(usual)
        return self._once(count)

    @contextlib.contextmanager
    def staged(self) -> Iterator[Invocation]:
        call, state = self.invocation, self._state
        if state.dataset_in_place:
            call = replace(call, dataset_in_place=True)
        if state.count is not None:
            call = replace(call, variables={**call.variables, REPEAT: str(state.count)})
        state.stage, state.processing = _copy_entries(call), self._processing(call)
        if state.processing:
            call = state.processing.before()
        _copy_input_files(call)
        yield call
        state.stage.clear()

    def measure(
        self, call: Invocation, outcome: ProcessResult, measurer: Measurer
    ) -> dict[str, Any]:
        assert isinstance(call, Ck2Invocation)
        state, processing = self._state, self._state.processing
        state.wall_s = outcome.seconds
        if _names_copied_dataset(call, measurer) and state.stage.is_untouched(DATASET):
            # Only the original gives a lasting output, and this run shows that it is safe.
            state.dataset_in_place = True
            raise _RunAgain
        measured = measurer.measure(outcome.seconds, processing.after() if processing else None)
        count = _count_in(call.declared_variables)
        if self._is_validated(call):
            judge = processing.judge if processing and processing.judges_output else None
            if not self._validation.check(call, count, outcome.seconds, judge):
                raise _RunAgain
        return {
            **measured,
            "execution_time": measured["execution_time"] / (count or 1),
            "total_execution_time": measured["execution_time"],
            "repeat": count or 1,
            "return_code": outcome.status,
            "run_success": "yes",
        }

    def shown(self, characteristics: dict[str, Any]) -> dict[str, Any]:
        plain = {**_PLAIN_RESULTS, "total_execution_time": characteristics["execution_time"]}
        return {n: v for n, v in characteristics.items() if n not in plain or v != plain[n]}

    def _calibrated(self, usual: int) -> Results:
        from ck_legacy.programs.calibration import GOAL_S, calibrate

        results: list[Results] = []

        def timed(count: int) -> float:
            results.append(self._once(count))
            return self._state.wall_s

        timeout_s, reporter = self.options.timeout, self.context.reporter
        goal_s = min(GOAL_S, timeout_s / 2) if timeout_s else GOAL_S
        reporter.note(f"Calibrating {REPEAT} for a run of {goal_s:g} s; --repeat=N fixes it")
        if calibrate(usual, timed, goal_s) is not None:
            return results[-1]
        reporter.warn(f"{REPEAT} does not lengthen {self.invocation.program}, so it stays {usual}")
        return self._once(usual)

    def _once(self, count: int | None) -> Results:
        self._state.count = count
        while True:
            with contextlib.suppress(_RunAgain):
                return super().execute()

    def _processing(self, call: Ck2Invocation) -> Processing | None:
        if not any(key.startswith(("pre_process_", "post_process_")) for key in call.run_time):
            return None
        from ck_legacy.programs.processing import Processing

        return Processing(self.context, call)

    def _is_validated(self, call: Ck2Invocation) -> bool:
        return bool(call.output_names()) and not self.options.skip_output_validation

    def _explain_choices(self) -> None:
        call, reporter = self.invocation, self.context.reporter
        if self.options.repeat not in (None, 1) and self._usual_count is None:
            reporter.warn(f"{call.program} has no {REPEAT}, so --repeat changes nothing")
        needs_device = is_used(call.run_time.get("need_compute_device"))
        if needs_device and "CK_COMPUTE_DEVICE_ID" not in call.variables:
            flags = "--env.CK_COMPUTE_PLATFORM_ID and --env.CK_COMPUTE_DEVICE_ID"
            reporter.note(f"Using the first compute device; {flags} choose")

    @cached_property
    def _state(self) -> _State:
        return _State()

    @cached_property
    def _validation(self) -> Validation:
        from ck_legacy.programs.validation import Validation

        return Validation(self.context, self.options, self._usual_count)

    @cached_property
    def _usual_count(self) -> int | None:
        """The meta's own count, whatever ``--env`` says."""
        call = self.invocation
        call = replace(call, variables={}) if REPEAT in call.variables else call
        return _count_in(call.declared_variables)


def _count_in(variables: dict[str, str]) -> int | None:
    if (text := variables.get(REPEAT)) is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 11 and int(text)):
        raise CkError(f"{REPEAT} must be a whole number above 0, got {text!r}")
    return int(text)


def _names_copied_dataset(call: Ck2Invocation, measurer: Measurer) -> bool:
    """Whether the output of a checked program has the path of the dataset's copy in it."""
    if call.machine.is_remote or not (call.copies_dataset and call.output_names()):
        return False
    files = [*map(measurer.stream_file, STREAM_KEYS), *map(call.work.joinpath, call.output_names())]
    path = os.fsencode(call.folder / DATASET)
    return any(file.is_file() and path in file.read_bytes() for file in files)


def _copy_entries(call: Ck2Invocation) -> Stage:
    stage, text = Stage(call.folder), json.dumps(call.command)
    stage.add_program(call.program.entry.path, text)
    if call.dataset and call.copies_dataset:
        stage.add(call.dataset.folder, DATASET)
    binary = call.compilation.binary if call.compilation else None
    if binary and (call.names_binary_alone or binary.name in text or "BIN_FILE" not in text):
        _copy_products(call, binary)
    return stage


def _copy_products(call: Ck2Invocation, binary: Path) -> None:
    """Copy the build, for a command that finds ``./a.out`` or Java's classes where it works."""
    ignored = shutil.ignore_patterns("*.o", "*.o.d", "*-link.d")
    shutil.copytree(binary.parent, call.work, ignore=ignored, dirs_exist_ok=True)
    if call.machine.emulated:
        (call.work / binary.name).unlink(missing_ok=True)
        (call.work / binary.name).symlink_to(call.machine.launcher(str(binary)))


def _copy_input_files(call: Ck2Invocation) -> None:
    """Copy the ``run_input_files``: for a device all of them, and here only the entry's own."""
    entry, fill = call.folder / ENTRY, call.on_host().placeholders
    for name in filter(None, fill.words(call.run_time.get("run_input_files", ()))):
        file = entry / name
        if call.machine.is_remote and not file.exists():
            raise CkError(f"{call.program}: {name}, one of its run_input_files, is missing")
        is_wanted = call.machine.is_remote or not Path(name).is_absolute()
        if is_wanted and file.exists() and not (target := call.work / file.name).exists():
            (shutil.copytree if file.is_dir() else shutil.copy)(file, target)
