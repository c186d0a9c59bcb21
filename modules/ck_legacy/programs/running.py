"""Running a CK 2 program: calibrate its loop, process around it, and compare its output."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ck import CkError, as_list
from ck_legacy.programs.calibration import GOAL_S, calibrate
from ck_legacy.programs.compilation import Ck2Compilation
from ck_legacy.programs.invocation import Ck2Invocation
from ck_legacy.programs.keys import REPEAT, is_used
from ck_legacy.programs.processing import Processing
from ck_legacy.programs.references import output_names
from ck_legacy.programs.staging import DATASET, ENTRY, Stage
from ck_legacy.programs.validation import RunAgain, Validation
from ck_package import PlanItem
from ck_platform import Host, ProcessResult
from ck_program import Curves, Measurer, Run

Results = tuple[dict[str, Any], Curves]

_STREAM_KEYS = {"stdout": "run_cmd_out1", "stderr": "run_cmd_out2"}


@dataclass
class _Memory:
    """What the first run finds out, and a benchmark's later ones use."""

    validation: Validation | None = None
    count: int | None = None
    wall_s: float = 0
    dataset_in_place: bool = False


@dataclass(frozen=True)
class Ck2Run(Run):
    invocation: Ck2Invocation
    memory: _Memory = field(default_factory=_Memory)
    processing: Processing | None = None
    stage: Stage | None = None

    def describe(self) -> PlanItem:
        item, processing = super().describe(), Processing(self.context, self.invocation)
        lines = [*processing.lines("pre"), *item.commands, *processing.lines("post")]
        return replace(item, commands=lines)

    def execute(self) -> Results:
        """The first run is at the meta's own count, for which there is a lasting reference."""
        memory, usual = self.memory, self._usual_count
        if memory.validation is not None:
            return self._once(memory.count)
        memory.validation = Validation(self.context, self.options, usual)
        self._explain_choices()
        memory.count = self._fixed_count
        if usual is None:
            return self._once(None)
        if memory.count is None:
            return self._calibrated(usual)
        if memory.count != usual and memory.validation.applies_to(self.invocation):
            self._once(usual)
        return self._once(memory.count)

    def _calibrated(self, usual: int) -> Results:
        results: list[Results] = []

        def timed(count: int) -> float:
            results.append(self._once(count))
            return self.memory.wall_s

        timeout_s, reporter = self.options.timeout, self.context.reporter
        goal_s = min(GOAL_S, timeout_s / 2) if timeout_s else GOAL_S
        reporter.note(f"Calibrating {REPEAT} for a run of {goal_s:g} s; --repeat=N fixes it")
        self.memory.count = calibrate(usual, timed, goal_s)
        if self.memory.count is not None:
            return results[-1]
        reporter.warn(f"{REPEAT} does not lengthen {self.invocation.program}, so it stays {usual}")
        self.memory.count = usual
        return self._once(usual)

    def _once(self, count: int | None) -> Results:
        while True:
            with contextlib.suppress(RunAgain):
                return self._attempt(count)

    def _attempt(self, count: int | None) -> Results:
        call = replace(self.invocation, dataset_in_place=self.memory.dataset_in_place)
        if count is not None:
            call = replace(call, variables={**call.variables, REPEAT: str(count)})
        self._claim()
        stage = _staged(call)
        processing = Processing(self.context, call)
        call = processing.before()
        _copy_input_files(call)
        results = replace(self, invocation=call, processing=processing, stage=stage)._carry_out()
        stage.clear()
        return results

    def _measure(self, outcome: ProcessResult, measurer: Measurer) -> dict[str, Any]:
        assert self.processing
        assert self.memory.validation
        self.memory.wall_s = outcome.seconds
        if self._names_the_copied_dataset(measurer):
            self.memory.dataset_in_place = True
            raise RunAgain
        measured = measurer.measure(outcome.seconds, self.processing.after())
        count = self._count_in(self.invocation.declared_variables)
        self.memory.validation.check(self.invocation, count, outcome.seconds, self.processing)
        return {
            **measured,
            "execution_time": measured["execution_time"] / (count or 1),
            "total_execution_time": measured["execution_time"],
            "repeat": count or 1,
            "return_code": outcome.status,
            "run_success": "yes",
        }

    def _names_the_copied_dataset(self, measurer: Measurer) -> bool:
        """Then only the original gives a lasting output, and this run shows that it is safe."""
        call = self.invocation
        if call.machine.is_remote or not (
            self.stage and call.copies_dataset and output_names(call)
        ):
            return False
        files = [
            *map(measurer.stream_file, _STREAM_KEYS),
            *map(call.work.joinpath, output_names(call)),
        ]
        path = os.fsencode(call.folder / DATASET)
        is_named = any(file.is_file() and path in file.read_bytes() for file in files)
        return is_named and self.stage.is_untouched(DATASET)

    def _shows(self, stream: str) -> bool:
        file = self.invocation.run_time.get(_STREAM_KEYS[stream])
        printed = as_list(self.invocation.program.meta.get("print_files_after_run"))
        return self.options.console or not file or file in printed

    def _check_options(self) -> None:
        self._count_in(self.invocation.declared_variables)

    def _explain_choices(self) -> None:
        call, reporter = self.invocation, self.context.reporter
        if self.options.repeat not in (None, 1) and self._usual_count is None:
            reporter.warn(f"{call.program} has no {REPEAT}, so --repeat changes nothing")
        needs_device = is_used(call.run_time.get("need_compute_device"))
        if needs_device and "CK_COMPUTE_DEVICE_ID" not in call.variables:
            flags = "--env.CK_COMPUTE_PLATFORM_ID and --env.CK_COMPUTE_DEVICE_ID"
            reporter.note(f"Using the first compute device; {flags} choose")

    @property
    def _usual_count(self) -> int | None:
        return self._count_in(replace(self.invocation, variables={}).declared_variables)

    @property
    def _fixed_count(self) -> int | None:
        """An emulator's timings mean nothing, so it is not calibrated."""
        if self._usual_count is None:
            return None
        emulated = self._usual_count if self.invocation.machine.emulated else None
        return self.options.repeat or self._count_in(dict(self.options.env)) or emulated

    def _count_in(self, variables: dict[str, str]) -> int | None:
        if (text := variables.get(REPEAT)) is None:
            return None
        if not (text.isascii() and text.isdigit() and len(text) < 11 and int(text)):
            raise CkError(f"{REPEAT} must be a whole number above 0, got {text!r}")
        return int(text)


def _staged(call: Ck2Invocation) -> Stage:
    stage, text = Stage(call.folder), json.dumps(call.command)
    stage.add_program(call.program.entry.path, text)
    if call.dataset and call.copies_dataset:
        stage.add(call.dataset.folder, DATASET)
    build = call.compilation
    if isinstance(build, Ck2Compilation) and (
        call.names_binary_alone or build.binary.name in text or "BIN_FILE" not in text
    ):
        _copy_products(call, build)
    return stage


def _copy_products(call: Ck2Invocation, build: Ck2Compilation) -> None:
    """For a command that finds ``./a.out``, or Java's classes, in its working folder."""
    shutil.copytree(
        build.work,
        call.work,
        ignore=shutil.ignore_patterns("*.o", "*.o.d", "*-link.d"),
        dirs_exist_ok=True,
    )
    if call.machine.emulated:
        (call.work / build.binary.name).unlink(missing_ok=True)
        (call.work / build.binary.name).symlink_to(call.machine.launcher(str(build.binary)))


def _copy_input_files(call: Ck2Invocation) -> None:
    """A device gets them all, side by side. Here, only the entry's own are worth a copy."""
    entry = call.folder / ENTRY
    fill = replace(call, machine=Host()).placeholders
    for name in filter(None, fill.words(call.command["run_time"].get("run_input_files", ()))):
        file = entry / name
        if call.machine.is_remote and not file.exists():
            raise CkError(f"{call.program}: {name}, one of its run_input_files, is missing")
        is_wanted = call.machine.is_remote or not Path(name).is_absolute()
        if is_wanted and file.exists() and not (target := call.work / file.name).exists():
            (shutil.copytree if file.is_dir() else shutil.copy)(file, target)
