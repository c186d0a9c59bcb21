"""The compiler's and the linker's flags, in CK 2's order."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ck import as_flag, as_list
from ck_legacy.packages.inputs import os_id
from ck_package import Placeholders, Toolchain, parse_version, split_flags
from ck_program import Compilation

_ONCE_WARNINGS = (
    "implicit-function-declaration",
    "implicit-int",
    "int-conversion",
    "incompatible-pointer-types",
    "incompatible-function-pointer-types",
    "return-type",
)
_FIRST_STRICT_GCC = 14


@dataclass(frozen=True)
class Flags:
    """Made afresh when needed, since an env's variables come with its install."""

    build: Compilation
    fill: Placeholders

    @property
    def before(self) -> list[str]:
        """All of the compiler's but the user's. As in CK 2, nothing is optimised unasked."""
        build, toolchain, meta = self.build, self.build.toolchain, self._meta
        folders = [""] * (not as_flag(meta.get("skip_local_include")))
        folders += self.fill.words(as_list(meta.get("include_dirs")))
        return [
            *self.speed,
            *(["-fPIE"] if toolchain.is_cross or build.target.libc else []),
            *(f"-I{build.program.entry.path / name}" for name in folders),
            *self.macros,
            *self._split("compiler_flags_as_env"),
            *toolchain.include_flags(self.build.deps.included),
            *(f"-I{folder}" for folder in self._named("compiler_add_include_as_env_from_deps")),
            *self.fill.flags(meta.get("compile_flags", ())),
        ]

    @property
    def speed(self) -> list[str]:
        if not self.build.speed:
            return ["-O0"]
        return split_flags(self.fill.variables.get("CK_OPT_SPEED", "-O3"))

    @property
    def macros(self) -> list[str]:
        macros = self.fill.mapping(self._meta.get("build_compiler_vars"))
        for role, platform in (("HOST", self.build.toolchain.host), ("TARGET", self.build.target)):
            macros[f"CK_{role}_OS_NAME_LINUX"] = "1"
            macros[f"CK_{role}_OS_NAME2_{os_id(platform).upper()}"] = "1"
        if as_flag(self._meta.get("skip_compiler_vars")):
            return []
        return [f"-D{name}={value}" if value else f"-D{name}" for name, value in macros.items()]

    @property
    def user(self) -> list[str]:
        return split_flags(self.build.flags)

    @property
    def linker(self) -> list[str]:
        """The user's compiler flags come too, since -fopenmp and -fsanitize need the linker."""
        declared = self.fill.flags(self._meta.get("compile_flags", ()))
        own = self.build.toolchain.program_flags(self.build.static)
        # With -O0 here, zig would first build a debugging C library.
        level = self.speed if self.build.speed else ["-O2"]
        return [*own, *level, *declared, *self.user, *split_flags(self.build.lflags)]

    @property
    def libraries(self) -> list[str]:
        return [
            *self._split("extra_ld_vars_first"),
            *self.build.toolchain.library_flags(self.build.deps.linked),
            *self.fill.flags(self._meta.get("link_flags", ())),
            *self._split("extra_ld_vars"),
            *(flag for text in self._named("linker_add_lib_as_env") for flag in split_flags(text)),
            "-lm",
        ]

    @property
    def _meta(self) -> Mapping[str, Any]:
        return self.build.program.meta

    def _split(self, key: str) -> list[str]:
        """Split before filling, so that a path with a space in it stays one word."""
        return self.fill.flags(split_flags(self._meta.get(key) or ""))

    def _named(self, key: str) -> list[str]:
        values = (self.fill.variables.get(name) for name in as_list(self._meta.get(key)))
        return [value for value in values if value]


def lenience(toolchain: Toolchain) -> list[str]:
    """What makes today's compilers accept the C that those of CK 2's time did."""
    if toolchain.name == "gcc":
        is_strict = parse_version(toolchain.compiler.version) >= (_FIRST_STRICT_GCC,)
        return ["-fcommon", *(["-std=gnu17", "-fpermissive"] if is_strict else [])]
    relaxed = [f"-Wno-error={warning}" for warning in _ONCE_WARNINGS]
    # Without optimisation, zig traps on undefined behaviour.
    return ["-fcommon", "-Wno-unknown-warning-option", "-fno-sanitize=undefined", *relaxed]
