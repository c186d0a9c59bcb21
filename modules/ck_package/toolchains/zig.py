"""Zig as a C compiler, for machines that have none: it brings its own clang, linker and libc."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ck_package.recipes.versions import parse_version
from ck_package.steps import Step
from ck_package.toolchains import zig_flags
from ck_package.toolchains.android import PAGE_FLAG, Sysroot, files_digest
from ck_package.toolchains.toolchain import Toolchain
from ck_platform import PROCESSORS

_NEWEST_GLIBC = "2.34"  # a host may have a newer one than zig knows
_OTHER_MACHINES_GLIBC = "2.28"
_ARCHITECTURES = {"armv7a": "arm", "i686": "x86"}
_NDK_HINT = "For an NDK: ck install package:android-ndk"


class Zig(Toolchain):
    name = "zig"

    def objection(self) -> str:
        is_known = self.target.system in ("linux", "android")
        if self.is_cross and not (is_known and self.target.architecture in PROCESSORS):
            return "it cross-builds only for Linux and Android, on ARM and x86"
        return ""

    def for_program(self, static: bool) -> Toolchain:
        """Use musl where needed: zig has no bionic, and cannot link glibc statically."""
        if self.is_cross or (static and self.target.system == "linux"):
            return replace(self, target=replace(self.target, libc="musl"))
        return self

    def limits(self) -> str:
        if self.target.system != "android":
            return ""
        if self._uses_bionic:
            cannot = "has only a small set of C headers, no C++ library and no system libraries"
        else:
            cannot = (
                "links programs statically with musl, not bionic: "
                "no dlopen, and no system libraries such as OpenCL"
            )
        return f"Without an NDK, zig {cannot}. {_NDK_HINT}"

    @property
    def identity(self) -> list[str]:
        return [*super().identity, *([files_digest()] if self._uses_bionic else [])]

    def preparation(self) -> list[Step]:
        return self._sysroot.steps() if self._uses_bionic else []

    def system_libraries(self) -> Path | None:
        return self._sysroot.folder if self._uses_bionic else None

    def cc(self) -> list[str]:
        if self._uses_bionic:
            return self._sysroot.driver()
        return [self.compiler.full_path, "cc", *self._target_flags()]

    def cxx(self) -> list[str]:
        if self._uses_bionic:
            return [*self.cc(), "--driver-mode=g++", "-fno-exceptions", "-fno-rtti"]
        return [self.compiler.full_path, "c++", *self._target_flags()]

    def binutil(self, name: str) -> list[str]:
        return [self.compiler.full_path, name]

    def compile(self, source: Path, output: Path, flags: Sequence[str]) -> list[str]:
        return self._translated(super().compile(source, output, flags))

    def link_program(self, objects: dict[Path, Path], output: Path, flags: list[str]) -> list[str]:
        return self._translated(super().link_program(objects, output, flags))

    def is_static(self, asked: bool) -> bool:
        return asked or self.target.libc == "musl"

    def program_flags(self, static: bool) -> list[str]:
        if self.target.libc == "musl":
            return ["-static", "-fPIE", "-pie"]
        return super().program_flags(static)

    def tools(self) -> dict[str, list[str]]:
        tools = super().tools()
        if self._translates and self.is_cross:
            for name in ("CC", "CXX"):
                tools[name] = [sys.executable, "-I", zig_flags.__file__, *tools[name]]
        return tools

    @property
    def _uses_bionic(self) -> bool:
        return self.target.system == "android" and not self.target.libc

    @property
    def _sysroot(self) -> Sysroot:
        return Sysroot(Path(self.compiler.full_path), self.target, self.work / "sysroot")

    @property
    def _translates(self) -> bool:
        return self.target.architecture in ("aarch64", "armv7a") and not self._uses_bionic

    def _translated(self, argv: list[str]) -> list[str]:
        return zig_flags.translated(argv) if self._translates else argv

    def _target_flags(self) -> list[str]:
        """Flags that name the target, lest zig tune for this CPU and ask cc for headers."""
        target = self.target
        architecture = _ARCHITECTURES.get(target.architecture, target.architecture)
        if target.system not in ("linux", "android"):
            return ["-target", f"{architecture}-{target.system}"]
        return [
            *("-target", f"{architecture}-linux-{self._libc()}"),
            *(["-mcpu=generic+v7a+neon"] if architecture == "arm" else []),
            *([PAGE_FLAG] if target.system == "android" else []),
        ]

    def _libc(self) -> str:
        import platform

        floats = "eabihf" if self.target.architecture == "armv7a" else ""
        libc, version = ("glibc", _OTHER_MACHINES_GLIBC) if self.is_cross else platform.libc_ver()
        if self.target.libc == "musl" or libc != "glibc":
            return f"musl{floats}"
        return f"gnu{floats}.{min(version, _NEWEST_GLIBC, key=parse_version)}"
