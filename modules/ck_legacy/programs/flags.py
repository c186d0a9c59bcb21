"""The compiler's and the linker's flags, in CK 2's order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ck import as_flag, as_list
from ck_legacy.packages.inputs import os_id
from ck_legacy.programs.keys import compiler_variable
from ck_package import Placeholders, parse_version, split_flags
from ck_program import BuildRequest

_ONCE_WARNINGS = (
    "implicit-function-declaration",
    "implicit-int",
    "int-conversion",
    "incompatible-pointer-types",
    "incompatible-function-pointer-types",
    "return-type",
)
_FIRST_STRICT_GCC = 14


class Flags(NamedTuple):
    """A build's flags. Not to be kept, since an env's variables come with its install."""

    build: BuildRequest
    fill: Placeholders

    @property
    def before(self) -> list[str]:
        """The compiler's flags, but for the user's. As in CK 2, nothing is optimised unasked."""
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
        """The linker's flags, with the compiler's too, since -fopenmp and -fsanitize need both."""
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
    def lenience(self) -> list[str]:
        """The flags that make today's compilers accept the C that those of CK 2's time did."""
        toolchain = self.build.toolchain
        if toolchain.name == "gcc":
            is_strict = parse_version(toolchain.compiler.version) >= (_FIRST_STRICT_GCC,)
            return ["-fcommon", *(["-std=gnu17", "-fpermissive"] if is_strict else [])]
        relaxed = [f"-Wno-error={warning}" for warning in _ONCE_WARNINGS]
        # Without optimisation, zig traps on undefined behaviour.
        return ["-fcommon", "-Wno-unknown-warning-option", "-fno-sanitize=undefined", *relaxed]

    def exported(self, binary_name: str) -> dict[str, str]:
        """The variables that a compile script reads its flags from. It expands them unquoted."""
        lenient = self.lenience if compiler_variable(self._meta) == "CK_CC" else []
        words = {
            "COMPILER_FLAGS_BEFORE": [*lenient, *self.before],
            "COMPILER_FLAGS": [*lenient, *self.speed, *self.user],
            "COMPILER_VARS": self.macros,
            "LINKER_FLAGS_BEFORE": self.linker,
            "LINKER_LIBS": self.libraries,
            "TARGET_EXE": [binary_name],
        }
        return {f"CK_PROG_{name}": " ".join(value) for name, value in words.items()}

    @property
    def _meta(self) -> Mapping[str, Any]:
        return self.build.program.meta

    def _split(self, key: str) -> list[str]:
        """A key's flags, split before filling so that a path with a space stays one word."""
        return self.fill.flags(split_flags(self._meta.get(key) or ""))

    def _named(self, key: str) -> list[str]:
        values = (self.fill.variables.get(name) for name in as_list(self._meta.get(key)))
        return [value for value in values if value]
