"""Comparing a run's output with the reference, whatever count the run repeats at."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from io import BytesIO
from pathlib import Path

from ck import CkError, Context, as_flag
from ck_legacy.programs.invocation import Ck2Invocation
from ck_legacy.programs.keys import REPEAT
from ck_legacy.programs.references import Outputs, Reference, read_outputs
from ck_program import RunOptions, first_difference

Judge = Callable[[Path, Path], str]
"""Says how an output differs from its reference, in place of comparing their bytes."""

_REMEDIES = (
    "--skip_output_validation runs it unchecked, "
    "and --overwrite_reference_output makes this output the reference"
)
_BUILD_CAUSES = "That can change rounding, or expose undefined behaviour in the program"
_LONGEST_REPEATED_S = 10


class Validation:
    """Checks each run of one command.

    Only the ``usual`` count, the meta's own, gets a reference on disk.
    A run at another count is compared with one that CK 2 recorded for that count, with the usual
    one if the meta says that the count does not matter, and else with this command's earlier runs.
    """

    def __init__(self, context: Context, options: RunOptions, usual: int | None) -> None:
        self._context = context
        self._options = options
        self._usual = usual
        self._recorded: set[int | None] = set()
        self._trial: Outputs | None = None
        self._steady: set[str] = set()
        self._last: tuple[int | None, Outputs] = (0, {})

    def check(
        self, call: Ck2Invocation, count: int | None, seconds: float, judge: Judge | None
    ) -> bool:
        """Compare or record the output. Returns false if it must be run again to confirm it."""
        outputs = read_outputs(call)
        if self._usual and as_flag(call.run_time.get("output_invariant_of_repeat")):
            count = self._usual
            call = replace(call, variables={**call.variables, REPEAT: str(count)})
        reference = Reference(self._context, call)
        folder, is_usual = reference.folder, self._usual in (None, count)
        is_due = self._options.overwrite_reference_output if folder else is_usual
        if is_due and count not in self._recorded:
            is_tried = seconds <= _LONGEST_REPEATED_S and not judge
            if (steady := self._confirmed(outputs) if is_tried else outputs) is None:
                return False
            self._record(call, reference, steady)
            self._recorded.add(count)
        elif folder:
            self._compare_with(reference, folder, call, outputs, judge)
        elif self._last[0] == count and not judge:
            for name in self._steady & self._last[1].keys():
                if difference := _difference(self._last[1][name], outputs.get(name)):
                    raise _mismatch(call.work / name, "the last run's", difference)
        self._last = count, outputs
        return True

    def _confirmed(self, outputs: Outputs) -> Outputs | None:
        """The outputs that two runs agree on, after the second. Some metas list a timed log."""
        trial, self._trial = self._trial, None
        if trial is None:
            self._trial = outputs
            return None
        if unsteady := [name for name in outputs if outputs[name] != trial.get(name)]:
            names = ", ".join(unsteady)
            self._context.reporter.warn(f"{names} changes from run to run, so is not compared")
        return {name: content for name, content in outputs.items() if name not in unsteady}

    def _record(self, call: Ck2Invocation, reference: Reference, outputs: Outputs) -> None:
        reporter = self._context.reporter
        if missing := [name for name in call.output_names() if not (call.work / name).is_file()]:
            reporter.warn(f"{call.program} wrote no {', '.join(missing)} to compare")
        if outputs or reference.folder:
            reporter.note(f"Recorded the reference output in {reference.record(outputs)}")
        self._steady = set(outputs)

    def _compare_with(
        self,
        reference: Reference,
        folder: Path,
        call: Ck2Invocation,
        outputs: Outputs,
        judge: Judge | None,
    ) -> None:
        self._steady = {name for name in call.output_names() if (folder / name).is_file()}
        if absent := [name for name in outputs if name not in self._steady]:
            names = ", ".join(absent)
            self._context.store.warn(f"{names} is not compared, as the reference has none")
        for name in sorted(self._steady):
            if name in outputs and judge:
                difference = judge(call.work / name, folder / name)
            else:
                difference = _difference((folder / name).read_bytes(), outputs.get(name))
            if difference:
                source, builds = f"the reference in {folder}", reference.build_difference()
                raise _mismatch(call.work / name, source, difference, builds)


def _difference(expected: bytes, actual: bytes | None) -> str:
    if actual is None:
        return "it was not written"
    if actual == expected:
        return ""
    return first_difference(BytesIO(expected), BytesIO(actual)) or "in its line endings"


def _mismatch(file: Path, source: str, difference: str, builds: str = "") -> CkError:
    hint = f"{builds}. {_BUILD_CAUSES}. {_REMEDIES}" if builds else _REMEDIES
    return CkError(f"{file} differs from {source}: {difference}", hint=hint)
