"""The facts about an ELF file, or each one in an archive, that decide whether it will load."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ck import CkError
from ck_package.toolchains.android import PAGE_BYTES
from ck_platform import Target

_ELF, _ARCHIVE = b"\x7fELF", b"!<arch>\n"
_MEMBER_HEADER_BYTES = 60
_EF_ARM_ABI_FLOAT_HARD = 0x400
_DF_TEXTREL = 0x4
_ARCHITECTURES = {
    "EM_AARCH64": "aarch64",
    "EM_ARM": "armv7a",
    "EM_X86_64": "x86_64",
    "EM_386": "i686",
}
_GLIBC = re.compile(r"lib(c|m|dl|pthread|rt|util|resolv)\.so\.\d|ld-linux.*")
# The NDK keeps this among its stubs, but it is a linker script and no device has it.
_NOT_ON_DEVICES = "libc++.so"
_SHOWN_SYMBOLS = 8


class Elf:
    """The facts of one ELF file. ``hard_float`` is ``None`` where unknown or meaningless."""

    def __init__(self, stream: IO[bytes]) -> None:
        file: Any = ELFFile(stream)
        segments = list(file.iter_segments())
        tags = [tag for s in segments if s["p_type"] == "PT_DYNAMIC" for tag in s.iter_tags()]
        values = {tag["d_tag"]: tag["d_val"] for tag in tags}
        symbols = [s for table in file.iter_sections("SHT_DYNSYM") for s in table.iter_symbols()]
        undefined = [symbol for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"]

        def texts(*kinds: str) -> list[str]:
            return [getattr(t, t["d_tag"][3:].lower()) for t in tags if t["d_tag"] in kinds]

        self.architecture = _ARCHITECTURES.get(file["e_machine"], str(file["e_machine"]))
        self.hard_float = _hard_float(file) if file["e_machine"] == "EM_ARM" else None
        self.is_position_independent: bool = file["e_type"] == "ET_DYN"
        self.has_interpreter = any(segment["p_type"] == "PT_INTERP" for segment in segments)
        self.alignments = [s["p_align"] for s in segments if s["p_type"] == "PT_LOAD"]
        is_flagged = bool(values.get("DT_FLAGS", 0) & _DF_TEXTREL)
        self.has_text_relocations = is_flagged or "DT_TEXTREL" in values
        self.needed = texts("DT_NEEDED")
        self.search_paths = texts("DT_RPATH", "DT_RUNPATH")
        self.exported = {s.name for s in symbols if s["st_shndx"] != "SHN_UNDEF"}
        self.imported = {s.name for s in undefined if s["st_info"]["bind"] == "STB_GLOBAL"}


def read_elves(path: Path) -> list[Elf]:
    """The facts of an ELF file or of each ELF member of an archive; none for other files."""
    with path.open("rb") as file:
        magic = file.read(len(_ARCHIVE))
        try:
            if magic == _ARCHIVE:
                return [Elf(io.BytesIO(data)) for data in _members(file) if data[:4] == _ELF]
            return [Elf(file)] if magic[:4] == _ELF else []
        except (ELFError, ValueError) as error:
            raise CkError(f"{path} is damaged: {error}") from error


def _members(archive: IO[bytes]) -> Iterator[bytes]:
    while header := archive.read(_MEMBER_HEADER_BYTES):
        size = int(header[48:58])
        yield archive.read(size + size % 2)


def _hard_float(file: Any) -> bool | None:
    """Whether it has the hard-float ABI, by a linked file's header or an object's attributes."""
    if file["e_type"] != "ET_REL":
        return bool(file["e_flags"] & _EF_ARM_ABI_FLOAT_HARD)
    attributes = {
        attribute.tag: attribute.value
        for section in file.iter_sections("SHT_ARM_ATTRIBUTES")
        for vendor in section.iter_subsections("aeabi")
        for group in vendor.iter_subsubsections()
        for attribute in group.iter_attributes()
    }
    if "TAG_ABI_FP_NUMBER_MODEL" not in attributes:  # assembly, which suits either
        return None
    return {0: False, 1: True}.get(attributes.get("TAG_ABI_VFP_ARGS", 0))


def check_binaries(
    files: Iterable[Path], target: Target, shipped: Iterable[Path], stubs: Path | None
) -> None:
    """Raise if ``files`` would not load, with the libraries in ``shipped`` and ``stubs``.

    ``shipped`` go to the device too, and ``stubs`` stand for the device's own.
    """
    system = [path for path in stubs.glob("*.so") if path.name != _NOT_ON_DEVICES] if stubs else []
    libraries = {path.name: path for path in (*shipped, *system)}
    faults = [
        f"{file.name} {fault}"
        for file in files
        for elf in read_elves(file)
        for fault in (*_form_faults(elf, target), *_link_faults(elf, target, libraries))
    ]
    if faults:
        lines = [f"it would not work on {target.name}:", *dict.fromkeys(faults)]
        raise CkError("\n    ".join(lines))


def _form_faults(elf: Elf, target: Target) -> Iterator[str]:
    if elf.architecture != target.architecture:
        yield f"is for {elf.architecture}, not {target.architecture}"
    wants_hard_float = target.system != "android" or target.libc == "musl"
    if elf.hard_float is not None and elf.hard_float != wants_hard_float:
        yield f"has the {'hard' if elf.hard_float else 'soft'}-float ABI, unlike its C library"
    if elf.has_text_relocations:
        yield "has text relocations; compile it with -fPIC"
    for folder in (part for path in elf.search_paths for part in path.split(":")):
        if os.path.isabs(folder):
            yield f"looks for libraries in {folder}, a folder of this machine"
    if target.system != "android":
        return
    if (alignment := min(elf.alignments, default=PAGE_BYTES)) < PAGE_BYTES:
        yield f"is aligned for pages of {alignment} bytes, not {PAGE_BYTES}"
    # It is the dynamic loader that insists, and a static executable never meets it.
    if elf.has_interpreter and not elf.is_position_independent:
        yield "is not a position-independent executable"


def _link_faults(elf: Elf, target: Target, libraries: Mapping[str, Path]) -> Iterator[str]:
    if target.libc == "musl":
        # Programs take only the archives, so a shared library built beside one is never loaded.
        if elf.has_interpreter:
            yield "needs musl's dynamic loader, which the device lacks"
        return
    lacking = [name for name in elf.needed if name not in libraries]
    if target.system != "android":
        # There are no stubs to read here: the linker has checked against zig's own.
        lacking = [name for name in lacking if not _GLIBC.fullmatch(name)]
    yield from (f"needs {name}, which the device lacks" for name in lacking)
    if target.system != "android" or lacking:
        return
    if missing := sorted(elf.imported - _exports(elf.needed, libraries)):
        more = len(missing) - _SHOWN_SYMBOLS
        names = ", ".join(missing[:_SHOWN_SYMBOLS]) + (f" and {more} more" if more > 0 else "")
        yield f"uses {names}, which none of its libraries has at API {target.api}"


def _exports(needed: Iterable[str], libraries: Mapping[str, Path]) -> set[str]:
    """The symbols of the named libraries, and of those that they need in turn."""
    names = list(needed)
    symbols: set[str] = set()
    for name in names:
        for elf in read_elves(libraries[name]):
            symbols |= elf.exported
            names += [other for other in elf.needed if other in libraries and other not in names]
    return symbols
