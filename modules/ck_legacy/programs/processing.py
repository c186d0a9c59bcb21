"""What a CK 2 program does on this machine before and after a run: commands and Python hooks."""

from __future__ import annotations

import copy
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ck import Cid, CkError, Context, as_flag, as_text
from ck_legacy.packages.inputs import hook_deps, os_inputs
from ck_legacy.programs.invocation import Ck2Invocation
from ck_legacy.programs.staging import ENTRY
from ck_package import Step, StepRunner
from ck_platform import host_target
from ck_program import shell_command

if TYPE_CHECKING:
    from ck_legacy.scripts import Script

_LOG = "processing.log"


class Processing:
    """Runs the ``pre`` and ``post`` stages. Hooks may change ``run_time``, for later ones too."""

    def __init__(self, context: Context, call: Ck2Invocation) -> None:
        self._context = context
        self._call = call
        self._run_time = copy.deepcopy(call.command["run_time"])
        self._checkers: list[Script] = []

    def lines(self, stage: str) -> Iterator[str]:
        if hook := self._named_hook(stage):
            yield f"ck_{stage}process in {hook}"
        yield from (shlex.join(self._argv(text)) for text in self._commands(stage))

    def before(self) -> Ck2Invocation:
        """Run the ``pre`` stage. Returns the invocation as its hook leaves it."""
        if path := self._named_hook("pre"):
            inputs = self._inputs()
            given = dict(inputs["env"])
            self._take(
                self._invoke(self._load(path), "ck_preprocess", inputs), given, inputs["env"]
            )
        for text in self._commands("pre"):
            self._run("pre_process_cmds", text)
        return self._call

    def after(self) -> dict[str, Any]:
        """Run the ``post`` stage. Returns the characteristics that its hooks report."""
        characteristics: dict[str, Any] = {}
        if path := self._named_hook("post"):
            characteristics |= self._postprocess(path)
        via = self._run_time.get("post_process_via_ck")
        for text in self._commands("post"):
            if not isinstance(via, dict) and as_flag(via) and (path := self._script_of(text)):
                characteristics |= self._postprocess(path)
            else:
                self._run("post_process_cmds", text)
        return characteristics

    @property
    def judges_output(self) -> bool:
        return bool(self._checkers)

    def judge(self, output: Path, reference: Path) -> str:
        """How ``ck_check_output`` finds them to differ, if it does."""
        inputs = {**self._inputs(), "file1": str(output), "file2": str(reference)}
        result = self._invoke(self._checkers[0], "ck_check_output", inputs)
        if not as_flag(result.get("failed")):
            return ""
        return as_text(result.get("fail_reason") or "says ck_check_output")

    @property
    def _here(self) -> Ck2Invocation:
        return self._call.on_host()

    def _take(
        self, result: Mapping[str, Any], given: Mapping[str, Any], env: Mapping[str, Any]
    ) -> None:
        for key in ("run_input_files", "run_output_files"):
            self._run_time[key] = [*self._run_time.get(key, ()), *result.get(key, ())]
        changed = {name: value for name, value in env.items() if given.get(name) != value}
        added = {n: as_text(v) for n, v in {**changed, **result.get("new_env", {})}.items()}
        self._call = replace(
            self._call,
            command={**self._call.command, "run_time": self._run_time},
            variables={**self._call.variables, **added},
            preamble=as_text(result.get("bat")),
        )

    def _postprocess(self, path: Path) -> dict[str, Any]:
        script = self._load(path)
        if script.has("ck_check_output"):
            self._checkers.append(script)
            if not script.has("ck_postprocess"):
                return {}
        result = self._invoke(script, "ck_postprocess", self._inputs())
        return dict(result.get("characteristics") or {})

    def _commands(self, stage: str) -> list[str]:
        several = self._run_time.get(f"{stage}_process_cmds") or []
        return list(filter(None, [*several, self._run_time.get(f"{stage}_process_cmd")]))

    def _named_hook(self, stage: str) -> Path | None:
        via = self._run_time.get(f"{stage}_process_via_ck")
        if not isinstance(via, dict) or (stage == "post" and not via):
            return None
        entry = self._call.program.entry
        if via.get("data_uoa"):
            cid = Cid(module=via.get("module_uoa") or "program", entry=via["data_uoa"])
            entry = self._context.store.entry(cid)
        path = entry.path / f"{via.get('script_name') or f'{stage}process'}.py"
        if via and not path.is_file():
            raise CkError(f"{self._call.program.entry}: {stage}_process_via_ck: no file {path}")
        return path if path.is_file() else None

    def _load(self, path: Path) -> Script:
        """Load a hook from the run's copy of the entry, as it may write beside its file."""
        from ck_legacy import kernel
        from ck_legacy.scripts import load_script

        entry = self._call.program.entry.path
        if path.is_relative_to(entry):
            path = self._call.folder / ENTRY / path.relative_to(entry)
        return load_script(self._context, path, kernel)

    def _script_of(self, text: str) -> Path | None:
        program, _, file = text.strip().partition(" ")
        if not (program.startswith("python") and file.endswith(".py")):
            return None
        return self._call.work / self._here.placeholders.fill(file.strip())

    def _argv(self, text: str) -> list[str]:
        *_, filled = shell_command(text, self._here.placeholders)
        if "python" in filled and not shutil.which("python"):
            filled = f'python() {{ {shlex.quote(sys.executable)} "$@"; }}; {filled}'
        return ["bash", "-c", filled]

    def _run(self, name: str, text: str) -> None:
        call = self._here
        variables = {"PYTHONDONTWRITEBYTECODE": "1", **call.placeholders.variables}
        log, reporter = call.folder / _LOG, self._context.reporter
        runner = StepRunner(str(call.program), call.work, log, variables, reporter)
        runner.run([Step(name, [self._argv(text)])])

    def _invoke(self, script: Script, name: str, inputs: dict[str, Any]) -> dict[str, Any]:
        variables = self._here.placeholders.variables
        return script.call(name, inputs, folder=self._call.work, variables=variables)

    def _inputs(self) -> dict[str, Any]:
        call, host = self._here, host_target(self._context)
        toolchain = call.compilation.toolchain if call.compilation else None
        dataset, values = call.dataset, call.placeholders.values
        return {
            "meta": copy.deepcopy(call.program.entry.meta),
            "env": call.declared_variables,
            "deps": hook_deps(call.named_deps, self._context, toolchain),
            "run_time": self._run_time,
            "params": self._run_time.get("params", {}),
            "misc": {
                "cmd_key": call.command["cmd_key"],
                "data_uid": call.program.entry.uid,
                "data_uoa": call.program.entry.name,
                "path": str(call.folder / ENTRY),
                "tmp_dir": call.work.name,
            },
            "dataset_uoa": dataset.entry.name if dataset else "",
            "dataset_file": dataset.file_name if dataset else "",
            "dataset_path": values.get("dataset_path", ""),
            "dataset_meta": copy.deepcopy(dataset.entry.meta) if dataset else {},
            **os_inputs(self._context, host, toolchain.target if toolchain else host),
        }
