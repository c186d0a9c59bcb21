"""Android's compiler flags, and enough of a sysroot to build against without the NDK.

The headers and the runtime are in ``bionic/``. The stubs of ``libc.so`` and ``libm.so`` only tell
the linker what a device has, and are made in a build's scratch folder, never installed.
"""

from __future__ import annotations

import os
import re
import shlex
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from ck import write_atomically
from ck_package.recipes.hashing import payload_digest
from ck_package.steps import Step
from ck_platform import Target

PAGE_BYTES = 16384
"""Code aligned for smaller pages does not load on devices that have these."""

PAGE_FLAG = f"-Wl,-z,max-page-size={PAGE_BYTES}"
# A loader before API 23 reads only the older of the two hash tables.
LINK_FLAGS = (PAGE_FLAG, "-Wl,--hash-style=both", "-Wl,-z,defs")
_FILES = Path(__file__).with_name("bionic")
HEADERS = _FILES / "include"
_RUNTIME = _FILES / "runtime"
_EXTERN = re.compile(r"^extern [^(;\[]*?(\w+)([(;\[])", re.MULTILINE)


def clang_flags(target: Target, api: int) -> list[str]:
    """Flags for both compiling and linking, since build systems know only one ``$CC``."""
    is_arm = target.architecture == "armv7a"
    return [
        f"--target={target.architecture}-linux-android{'eabi' if is_arm else ''}{api}",
        *(["-mfpu=neon", "-mfloat-abi=softfp"] if is_arm else []),
        "-Qunused-arguments",
        *LINK_FLAGS,
    ]


@cache
def files_digest() -> str:
    return payload_digest(_FILES)


class Sysroot(NamedTuple):
    zig: Path
    target: Target
    folder: Path

    def driver(self) -> list[str]:
        """The command that compiles and links against it."""
        libraries = ["-nodefaultlibs", f"-L{self.folder}", "-lm", "-lc", "-lck-runtime"]
        return [*self._clang(), f"-B{self.folder}", *libraries]

    def steps(self) -> list[Step]:
        clang, folder = self._clang(), self.folder
        own = [*clang, "-O2", "-fPIC", "-fno-builtin", "-w"]
        units = {source: folder / f"{source.stem}.o" for source in sorted(_RUNTIME.glob("*.c"))}
        hidden = [*own, "-fvisibility=hidden"]
        compiles = [[*hidden, "-c", str(s), "-o", str(o)] for s, o in units.items()]
        for name in ("crtend_so.o", "crtend_android.o"):
            compiles.append([*own, "-xc", "-c", os.devnull, "-o", str(folder / name)])
        math, links = HEADERS / "math.h", []
        libc = [*sorted({*HEADERS.glob("*.h")} - {math}), _RUNTIME / "private.h"]
        for library, headers in (("libc", libc), ("libm", [math])):
            stem = folder / library
            included = [word for header in headers for word in ("-include", str(header))]
            compiles.append([*clang, "-E", "-P", *included, "-xc", os.devnull, "-o", f"{stem}.i"])
            flags = ["-shared", "-nostdlib", f"-Wl,-soname,{library}.so"]
            links.append([*own, *flags, f"{stem}.c", "-o", f"{stem}.so"])
        members = [str(unit) for unit in units.values() if not unit.name.startswith("crt")]
        links.append([str(self.zig), "ar", "rcs", str(folder / "libck-runtime.a"), *members])
        return [
            Step("sysroot", task=self._write_linker, description=f"in {folder}"),
            Step("runtime", compiles),
            Step("list", task=partial(_write_stubs, folder), description="the headers' symbols"),
            Step("stubs", links),
        ]

    def _clang(self) -> list[str]:
        """The clang inside zig, since ``zig cc`` refuses to link for Android."""
        folders = (self.zig.parent / "lib" / "include", HEADERS)
        return [
            *(str(self.zig), "clang", *clang_flags(self.target, self.target.api)),
            *(["-mno-outline-atomics"] if self.target.architecture == "aarch64" else []),
            *(f"--sysroot={self.folder}", f"--ld-path={self.folder / 'ld.lld'}", "-nostdinc"),
            *(f"-isystem{folder}" for folder in folders),
        ]

    def _write_linker(self) -> None:
        text = f'#!/bin/sh\nexec {shlex.quote(str(self.zig))} ld.lld "$@"\n'
        write_atomically(self.folder / "ld.lld", os.fsencode(text), executable=True)


def _write_stubs(folder: Path) -> None:
    """Define each name that is still declared ``extern`` after preprocessing for the API level."""
    for listing in folder.glob("*.i"):
        declared = dict(_EXTERN.findall(listing.read_text()))
        lines = [
            f"void {name}(void) {{}}\n" if following == "(" else f"void *{name} = 0;\n"
            for name, following in declared.items()
        ]
        listing.with_suffix(".c").write_text("".join(lines))
