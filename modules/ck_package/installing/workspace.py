"""Building a program with a package's builder, in a folder that is kept to be brought up to date.

The builder sees only a copy of the sources, so that none can write into the checkout.
"""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ck import CkError, dump_json, remove_tree, write_atomically
from ck_package.builders.builder import Build
from ck_package.envs.fingerprints import LISTED_SUFFIXES, is_current, read_record
from ck_package.installing.installer import build_steps, step_variables
from ck_package.recipes.placeholders import Placeholders, split_flags
from ck_package.steps import StepRunner
from ck_package.toolchains.toolchain import COMPILER_WAS_USED, AddedFlags
from ck_package.toolchains.tracing import Inputs, Tracer

_STATE = "ck-tree.json"
_CODE = (*LISTED_SUFFIXES, ".c", ".cc", ".cpp", ".cxx", ".cu", ".s", ".S", ".rs")
_FIRST_ERROR = re.compile(r"(?im)^.*(: (fatal )?error\b|^error\b|undefined reference|Error at).*")


@dataclass(frozen=True, eq=False, repr=False)
class Workspace(Build):
    """A program's build in ``folder``. Its flags are templates until the dependencies exist."""

    folder: Path
    build_settings: Mapping[str, Any]
    values: Placeholders
    compile_flags: list[str]
    link_flags: list[str]
    static: bool

    installs: ClassVar[bool] = False

    @property
    def work(self) -> Path:
        return self.folder

    @property
    def prefix(self) -> Path:
        return self.folder / "prefix"

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.build_settings

    @property
    def placeholders(self) -> Placeholders:
        own = self.values.plus(src_path=f"{self.sources}/", source=self.sources, prefix=self.prefix)
        variables = {**self.deps.variables, **own.variables}
        return Placeholders(own.owner, {**own.values, **self.deps.values}, variables)

    @property
    def is_static(self) -> bool:
        return bool(self.deps.toolchain and self.deps.toolchain.is_static(self.static))

    @property
    def flags(self) -> AddedFlags:
        toolchain, found = self.deps.require_toolchain(self.recipe.entry), self.search_flags
        meta, fill = self.recipe.entry.meta, self.placeholders
        own = [*fill.flags(meta.get("compile_flags", ())), *self.compile_flags]
        macros = fill.mapping(meta.get("build_compiler_vars"))
        compiling = [
            *(["-fPIC"] if toolchain.is_cross or self.target.libc else []),
            *found.compiling,
            *(f"-D{name}={value}" if value else f"-D{name}" for name, value in macros.items()),
            *own,
        ]
        linking = [*found.linking, *fill.flags(meta.get("link_flags", ()))]
        linking += [*split_flags(fill.fill(meta.get("extra_ld_vars"))), *self.link_flags]
        return AddedFlags(compiling, linking, toolchain.program_flags(self.static), own)

    @property
    def used_compiler(self) -> bool:
        """Whether the build system has called the compiler that it was given."""
        return self.toolchain.has_cmake_file or (self.folder / COMPILER_WAS_USED).exists()

    def lines(self) -> list[str]:
        """The commands, as a dry run prints them."""
        copying = f"copy the changed files of {self.recipe.entry.path} to {self.sources}"
        return [copying, *(line for step in build_steps(self) for line in step.lines())]

    def update(self, files: Mapping[str, str]) -> dict[str, Any]:
        """Build from these files, given by name with a digest of each.

        Returns what else was ``read``, which of that is the user's ``own``, and what ``changed``.
        """
        state = read_record(self.folder / _STATE)
        before = state.get("files", {})
        changed = {name for name in files if files[name] != before.get(name)}
        if not self._can_update(state, changed, files):
            self.registry.claim(self.folder)
            state, changed = {}, set(files)
        (self.folder / _STATE).unlink(missing_ok=True)
        self._copy(changed, bool(state))
        tracer, inputs, failure = self._run_steps()
        if state and not (failure or self.builder.knows_headers):
            compiled = set(map(os.path.basename, changed)).intersection(state["named"])
            if compiled - tracer.named:  # its rules do not lead from that source to the result
                return self.update(files)
        state = {
            "files": files,
            "read": {**inputs.fingerprints(), **state.get("read", {})},
            "own": sorted({*map(str, inputs.own), *state.get("own", ())}),
            "included": sorted({*tracer.included, *state.get("included", ())}),
            "named": sorted({*tracer.named, *state.get("named", ())}),
        }
        # A failed build is worth keeping only if compiling is all that went wrong.
        if not failure or (self.builder.knows_headers and "step build" in failure.message):
            write_atomically(self.folder / _STATE, dump_json(state))
        if failure:
            raise self._explained(failure)
        return {"read": state["read"], "own": state["own"], "changed": sorted(changed)}

    def _can_update(
        self, state: dict[str, Any], changed: set[str], files: Mapping[str, str]
    ) -> bool:
        if not state or state["files"].keys() - files.keys() or not is_current(state["read"]):
            return False
        # A new header may hide an old one, which no build system notices.
        if any(name.endswith(LISTED_SUFFIXES) for name in changed - state["files"].keys()):
            return False
        if any(_is_compiled(self.recipe.entry.path / name) for name in changed):
            return False
        # Rules often fail to name a script or a table that they read, and a new build hides that.
        others = (name for name in changed & state["files"].keys() if not name.endswith(_CODE))
        if self.builder.needs_compiler and any(self._may_have_read(n, state) for n in others):
            return False
        is_included = not set(map(os.path.basename, changed)).isdisjoint(state["included"])
        return self.builder.can_update(changed) and (self.builder.knows_headers or not is_included)

    def _may_have_read(self, name: str, state: dict[str, Any]) -> bool:
        """Whether a build has read a file, or else the disk keeps no times of access."""

        def was_read(name: str) -> bool:
            return not (copy := self.sources / name).exists() or copy.stat().st_atime > 0

        return was_read(name) or not any(map(was_read, state["files"]))

    def _copy(self, names: set[str], is_update: bool) -> None:
        """Copy files. What an earlier make left among them is dated so that it is made again."""
        now = time.time()
        self.sources.mkdir(exist_ok=True)
        for name in names:
            (copy := self.sources / name).parent.mkdir(parents=True, exist_ok=True)
            remove_tree(copy)
            shutil.copy2(self.recipe.entry.path / name, copy)
            copy.chmod((status := copy.stat()).st_mode | 0o200)
            dated = now if is_update else 1 if _is_compiled(copy) else min(status.st_mtime, now)
            os.utime(copy, (0, dated))  # the kernel then notes that the build has read it
        time.sleep(0.02)  # the kernel dates files by a clock that lags by a tick

    def _run_steps(self) -> tuple[Tracer, Inputs, CkError | None]:
        self.prefix.mkdir(exist_ok=True)
        (log := self.folder / "build.log").unlink(missing_ok=True)
        variables = step_variables(self) | {"GIT_CEILING_DIRECTORIES": str(self.folder)}
        owner, reporter = f"program:{self.recipe.entry.name}", self.registry.context.reporter
        toolchain = self.deps.toolchain and self.toolchain
        tracer = Tracer(toolchain, self.sources, variables, [self.folder])
        added = toolchain.added if toolchain else None
        failure = None
        with tracer.everything([*added.compiling, *added.linking] if added else []) as traced:
            runner = StepRunner(owner, self.sources, log, variables | traced[0], reporter)
            try:
                runner.run(build_steps(self))
            except CkError as error:
                failure = error
        return tracer, traced[1], failure

    def _explained(self, failure: CkError) -> CkError:
        """A failure with its first error, which later output may bury, and the user's own paths."""
        message, log = failure.message, self.folder / "build.log"
        first = _FIRST_ERROR.search(log.read_text(errors="replace")) if log.exists() else None
        if first and first[0].strip() not in message:
            heading, _, rest = message.partition("\n")
            message = f"{heading}\n    {first[0].strip()}\n    ...\n{rest}"
        message = message.replace(str(self.sources), str(self.recipe.entry.path))
        return CkError(message, hint=failure.hint)


def _is_compiled(file: Path) -> bool:
    """Whether it is an executable, an object or an archive."""
    with file.open("rb") as stream:
        return stream.read(4) in (b"\x7fELF", b"!<ar", b"!<th", b"BC\xc0\xde", b"\xcf\xfa\xed\xfe")
