"""What happens on the host before and after a run, wherever the run itself does."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

from ck import CkError, Context
from ck_platform import Files
from ck_program.recipes.command import Request, as_command, requests
from ck_program.running.invocation import Invocation


class Preparation:
    def __init__(self, context: Context, invocation: Invocation) -> None:
        self._context = context
        self._here = invocation.on_host()
        self._sends_named_files = (
            invocation.program.is_bare_command and invocation.machine.is_remote
        )
        self._stamps: dict[Path, object] = {}

    def lines(self, stage: str) -> list[str]:
        """The ``prepare`` or ``finish`` steps as commands. Each entry that they name must exist."""
        self._here.program.prepared_from(self._context, self._here.command)
        return [as_command(request) for request in self._requests(stage)]

    def run(self) -> Files:
        """Copy the input files and run the ``prepare`` steps. Returns the files that they made."""
        folder, own = self._here.work, set(self._here.folder.iterdir())
        if self._here.dataset:
            self._here.dataset.check_files()
        self._copy_input_files()
        for request in self._requests("prepare"):
            self._context.call(request)
        files = [path for path in sorted(folder.rglob("*")) if path not in own and path.is_file()]
        self._stamps = {path: _stamp(path) for path in files}
        return {path.relative_to(folder).as_posix(): path for path in files}

    @property
    def does_nothing(self) -> bool:
        call = self._here
        return not (
            self._stamps or any(call.program.steps(s, call.command) for s in ("prepare", "finish"))
        )

    def finish(self) -> None:
        """Run the ``finish`` steps, and delete the unchanged inputs, which may be large."""
        for request in self._requests("finish"):
            self._context.call(request)
        for path, stamp in self._stamps.items():
            if _stamp(path) == stamp:
                path.unlink()

    def _copy_input_files(self) -> None:
        call, program = self._here, self._here.program
        for helper in call.reader.helpers if call.reader else ():
            shutil.copy(helper, call.work)
        names = call.named_files() if self._sends_named_files else call.recipe.input_files
        for file in program.files(names):
            inside = os.path.relpath(file, program.entry.path)
            target = self._here.work / (file.name if inside.startswith("..") else inside)
            if target.exists() and self._sends_named_files:  # within a folder that is named too
                continue
            if target.exists():
                raise CkError(f"{program.entry}: two run_input_files are named {file.name}")
            target.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if file.is_dir() else shutil.copy)(file, target)

    def _requests(self, stage: str) -> list[Request]:
        call = self._here
        steps = call.program.steps(stage, call.command)
        return requests(steps, call.placeholders) if steps else []


def _stamp(path: Path) -> object:
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None
