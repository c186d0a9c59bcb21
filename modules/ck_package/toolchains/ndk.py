"""Google's Android NDK, from r19 on, when it gained one LLVM toolchain with one sysroot."""

from __future__ import annotations

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from ck_package.recipes.versions import parse_version
from ck_package.toolchains.android import PAGE_FLAG, clang_flags
from ck_package.toolchains.toolchain import Toolchain

_OLDEST_RELEASE = 19
_SYSROOT_TRIPLES = {"armv7a": "arm-linux-androideabi"}


class Ndk(Toolchain):
    """The NDK's clang. Its env's main file is ``source.properties``, at the top of the NDK."""

    name = "ndk"
    made_for = "android"
    has_cmake_file = True

    def objection(self) -> str:
        if self.target.system != "android" or self.target.libc:
            return "it builds only for Android"
        if parse_version(self.compiler.version) < (_OLDEST_RELEASE,):
            return f"ck needs NDK r{_OLDEST_RELEASE} or later"
        if not Path(self._clang).is_file():
            return f"{self._clang} is missing"
        if not self._platforms:
            return f"{self._root / 'meta/platforms.json'} gives no range of API levels"
        lowest, highest = self._platforms["min"], self._platforms["max"]
        if not lowest <= self.target.api <= highest:
            return f"it supports API {lowest} to {highest}, not {self.target.api}"
        if not self.system_libraries().is_dir():
            return f"{self.system_libraries()} is missing"
        return ""

    @property
    def _clang(self) -> str:
        return str(self._llvm / "bin" / "clang")

    def cc(self) -> list[str]:
        return [self._clang, *clang_flags(self.target, self._api)]

    def cxx(self) -> list[str]:
        """The C++ driver, with a static runtime since a device has no ``libc++_shared.so``."""
        return [*self.cc(), "--driver-mode=g++", "-static-libstdc++"]

    def binutil(self, name: str) -> list[str]:
        """Use ``llvm-ar`` for both: r23 dropped the GNU tools, and r19 has no ``llvm-ranlib``."""
        return [str(self._llvm / "bin" / "llvm-ar"), *(["s"] if name == "ranlib" else [])]

    def program_flags(self, static: bool) -> list[str]:
        return ["-static"] if static else ["-fPIE", "-pie"]

    def system_libraries(self) -> Path:
        architecture = self.target.architecture
        triple = _SYSROOT_TRIPLES.get(architecture, f"{architecture}-linux-android")
        return self._llvm / "sysroot" / "usr" / "lib" / triple / str(self._api)

    def cmake_options(self) -> list[str]:
        return [
            f"-DCMAKE_TOOLCHAIN_FILE={self._root / 'build/cmake/android.toolchain.cmake'}",
            f"-DANDROID_ABI={self.target.abi}",
            f"-DANDROID_PLATFORM=android-{self._api}",
            "-DANDROID_STL=c++_static",
            *(f"-DCMAKE_{kind}_LINKER_FLAGS={PAGE_FLAG}" for kind in ("EXE", "SHARED", "MODULE")),
        ]

    @property
    def _root(self) -> Path:
        return Path(self.compiler.full_path).parent

    @property
    def _llvm(self) -> Path:
        """The LLVM folder, whose name says x86_64 on an ARM Mac too."""
        system = "darwin" if self.host.system == "macos" else self.host.system
        return self._root / "toolchains" / "llvm" / "prebuilt" / f"{system}-x86_64"

    @property
    def _api(self) -> int:
        """The API level to link for. One with no native news, such as 25, means an earlier one."""
        alias = self._platforms.get("aliases", {}).get(str(self.target.api), self.target.api)
        return min(int(alias), self.target.api)

    @cached_property
    def _platforms(self) -> dict[str, Any]:
        try:
            found = json.loads((self._root / "meta" / "platforms.json").read_bytes())
            return {**found, "min": int(found["min"]), "max": int(found["max"])}
        except (OSError, ValueError, KeyError, TypeError):
            return {}
