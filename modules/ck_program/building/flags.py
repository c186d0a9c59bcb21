"""The flags with which a program is compiled and linked."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ck import as_list
from ck_package import PLACEHOLDER, Dependencies, Env, Placeholders, split_flags

if TYPE_CHECKING:
    from ck_program.building.compilation import Compilation


@dataclass(frozen=True)
class Flags:
    build: Compilation
    deps: Dependencies
    fill: Placeholders

    @classmethod
    def current(cls, build: Compilation) -> Flags:
        """Not to be kept: an env may learn its libraries and variables only by being installed."""
        return cls._given(build, build.deps, {})

    @classmethod
    def for_identity(cls, build: Compilation) -> Flags:
        """Without what packages give, for which their UIDs stand, so no install changes these."""
        deps = build.deps
        every, included, linked = map(_unpackaged, (deps.every, deps.included, deps.linked))
        named = PLACEHOLDER.finditer(json.dumps(build.program.meta))
        unfilled = {match["variable"]: match[0] for match in named if match["variable"]}
        others = replace(deps, every=every, included=included, linked=linked)
        return cls._given(build, others, unfilled)

    @classmethod
    def _given(cls, build: Compilation, deps: Dependencies, defaults: dict[str, str]) -> Flags:
        variables = {**defaults, **deps.variables, **build.variables}
        own = build.program.placeholders.plus(**deps.values)
        return cls(build, deps, replace(own, variables=variables))

    @property
    def compiler(self) -> list[str]:
        build, meta = self.build, self.build.program.meta
        folders = ("", *as_list(meta.get("include_dirs")))
        macros = self.fill.mapping(meta.get("build_compiler_vars"))
        return [
            *(["-fPIE"] if build.toolchain.is_cross or build.target.libc else []),
            *(f"-I{build.program.entry.path / name}" for name in folders),
            *build.toolchain.include_flags(self.deps.included),
            *(f"-D{name}={value}" if value else f"-D{name}" for name, value in macros.items()),
            *self._shared,
        ]

    @property
    def linker(self) -> list[str]:
        build, meta = self.build, self.build.program.meta
        return [
            *build.toolchain.program_flags(build.static),
            *self._shared,
            *build.toolchain.library_flags(self.deps.linked),
            *self.fill.flags(meta.get("link_flags", ())),
            *split_flags(self.fill.fill(meta.get("extra_ld_vars"))),
            *split_flags(build.lflags),
            "-lm",
        ]

    @property
    def _shared(self) -> list[str]:
        """The linker needs -fopenmp, -flto and -fsanitize again."""
        build = self.build
        declared = self.fill.flags(build.program.meta.get("compile_flags", ()))
        return ["-O2", *declared, *(["-O3"] if build.speed else []), *split_flags(build.flags)]


def _unpackaged(envs: list[Env]) -> list[Env]:
    return [env for env in envs if not (env.package_uid and env.origin)]
