"""Cross-building an engine's program for one ABI."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ck import CkError, Context, as_list, as_text
from ck_package import Plan, PlanItem, Resolver, Scope
from ck_platform import Target
from ck_program import Compilation, CompileOptions, Program, plan_compilation
from ck_scenario.making.engines import Engine

# Debugging sections are most of a download, and hold the paths of the maintainer's machine.
_STRIP = "-s"
# zig makes them unasked, which takes about 40% of its time.
_NO_DEBUGGING = "-g0"


@dataclass(frozen=True)
class Build:
    compilation: Compilation
    plan: Plan

    @classmethod
    def planned(cls, context: Context, engine: Engine, program: Program, target: Target) -> Build:
        resolver, flags = Resolver(context), _NO_DEBUGGING if target.system == "android" else ""
        options = CompileOptions(flags=flags, lflags=_STRIP, static=engine.is_static)
        compilation = plan_compilation(resolver, program, Scope(target), options)
        if compilation is None:
            raise CkError(f"{program} has nothing to compile")
        return cls(compilation, resolver.plan(compilation.deps.every))

    @property
    def abi(self) -> str:
        return self.compilation.target.abi

    def describe(self) -> list[PlanItem]:
        return [*self.plan.describe(), self.compilation.describe()]

    @contextlib.contextmanager
    def made(self) -> Iterator[None]:
        """Build what is missing, and keep ``gc`` away from it."""
        with self.plan.registry.using([self.compilation.uid]), self.plan.carried_out():
            self.compilation.build()
            yield

    def library(self, name: str) -> Path | None:
        """The shared library of that name among the program's dependencies."""
        compilation = self.compilation
        if compilation.toolchain.is_static(compilation.static):
            return None
        files = (env.library_folder / name for env in reversed(compilation.deps.linked))
        return next((file.resolve() for file in files if file.is_file()), None)

    @property
    def engine_meta(self) -> dict[str, Any]:
        meta, envs = self.compilation.program.meta, self.compilation.deps.direct
        return {
            "program_version": as_text(meta.get("program_version") or meta.get("version")),
            "target_os": self.compilation.target.name,
            "deps_versions": {
                name: {"name": env.name, "version": env.version, "tags": _tags(meta, name)}
                for name, env in envs.items()
            },
        }


def _tags(meta: dict[str, Any], dependency: str) -> str:
    """The tags that the program asks for, less its placeholders."""
    tags = as_list(meta.get("compile_deps", {}).get(dependency, {}).get("tags"))
    return ",".join(tag for tag in tags if "$#" not in tag)
