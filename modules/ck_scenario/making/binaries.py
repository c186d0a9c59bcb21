"""Which of a build's files a scenario ships, and whether they would load on a device."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ck import CkError
from ck_package import check_binaries, read_elves
from ck_platform import Target
from ck_scenario.making.building import Build
from ck_scenario.scenario import Item

# What any device has, and the vendors' OpenCL, which a scenario that needs it cannot bring.
_SYSTEM_LIBRARIES = frozenset(
    f"lib{name}.so"
    for name in (
        *("c", "m", "dl", "z", "log", "stdc++", "android", "jnigraphics", "neuralnetworks"),
        *("EGL", "GLESv1_CM", "GLESv2", "GLESv3", "vulkan", "OpenCL", "GLES_mali"),
    )
)
_GLIBC = re.compile(r"lib(c|m|dl|pthread|rt)\.so\.\d|ld-linux.*")


def code_items(items: list[Item], abi: str) -> list[Item]:
    return [i for i in items if i.serves(abi) and (i.flag("executable") or i.flag("library"))]


def program_name(items: list[Item], build: Build) -> str:
    """The binary's own name, unless the scenario lists it under another, as ``classification``."""
    own = build.compilation.binary.name
    listed = [item for item in code_items(items, build.abi) if not item.flag("library")]
    names = {item.name for item in listed if item.abis or item.name == own}
    if len(names) > 1 and own not in names:
        raise CkError(
            f"it has several executables for {build.abi}, and none is called {own}",
            hint=f"set the program's target_file to one of {', '.join(sorted(names))}",
        )
    return names.pop() if len(names) == 1 else own


def built_files(items: list[Item], build: Build) -> dict[str, Path]:
    """The program, the libraries that it needs, and any others listed that the build has."""
    files = {program_name(items, build): build.compilation.binary}
    wanted = [item.name for item in code_items(items, build.abi) if item.flag("library")]
    wanted += _needed(build.compilation.binary)
    for name in wanted:
        if name not in files and name not in _SYSTEM_LIBRARIES and (file := build.library(name)):
            files[name] = file
            wanted += _needed(file)
    return files


def check_shipped(build: Build, built: Mapping[str, Path], kept: Mapping[str, Path | None]) -> None:
    """Refuse binaries that would not load on a device.

    ``kept`` is the rest of the scenario's code. ``None`` is a file that is hosted elsewhere.
    """
    target, every = build.compilation.target, {**kept, **built}
    faults = [
        f"{name} {fault}"
        for name, file in every.items()
        for fault in (_faults(file, target, every) if file else ())
    ]
    if faults:
        raise CkError("\n    ".join([f"it would not work on {build.abi}:", *faults]))
    if target.system == "android":
        shipped = [*filter(None, every.values()), *build.compilation.shared_libraries]
        stubs = build.compilation.toolchain.system_libraries()
        check_binaries(built.values(), target, shipped, stubs)


def _faults(file: Path, target: Target, shipped: Mapping[str, object]) -> Iterator[str]:
    if not file.is_file():
        yield f"is missing, and the build does not make it: {file}"
        return
    with file.open("rb") as stream:
        magic = stream.read(8)
    if magic.startswith(b"#!"):
        return
    if not magic.startswith(b"\x7fELF"):
        yield "is a static archive" if magic == b"!<arch>\n" else "is not an ELF file"
        return
    (elf,) = read_elves(file)
    if elf.architecture != target.architecture:
        yield f"is for {elf.architecture}, not {target.architecture}"
    for name in elf.needed:
        is_glibc = target.system != "android" and _GLIBC.fullmatch(name)
        if not (name in shipped or name in _SYSTEM_LIBRARIES or is_glibc):
            yield f"needs {name}, which the scenario does not ship"


def _needed(file: Path) -> list[str]:
    return [name for elf in read_elves(file) for name in elf.needed]
