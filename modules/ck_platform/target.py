"""Targets: the operating system and processor that something is built for."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import NamedTuple

from ck import Cid, CkError, Context, Entry, NotFound, as_list, did_you_mean


class Processor(NamedTuple):
    """The names of one architecture: in an Android target's name, to Android, and to CK 2."""

    ending: str
    abi: str
    ck_name: str
    bits: int
    first_api: int


# By the name that compilers use.
PROCESSORS = {
    "aarch64": Processor("arm64", "arm64-v8a", "arm64", 64, 21),
    "armv7a": Processor("arm-v7a", "armeabi-v7a", "arm", 32, 16),
    "x86_64": Processor("x86_64", "x86_64", "x64", 64, 21),
    "i686": Processor("x86", "x86", "x86", 32, 16),
}
_UNAME = {"arm64": "aarch64", "armv7l": "armv7a", "armv8l": "armv7a", "amd64": "x86_64"}
_ANDROID_NAME = re.compile(r"android([1-9][0-9]?)-(.+)")


@dataclass(frozen=True)
class Target:
    """An operating system and processor to build for. ``api`` is Android's level, or 0.

    ``libc`` is empty for the system's own C library. A toolchain that must bring another one says
    so here, because nothing built for the one links with the other.
    """

    name: str
    uid: str
    system: str
    architecture: str
    bits: int
    tags: tuple[str, ...]
    api: int = 0
    libc: str = ""

    @property
    def key(self) -> str:
        """Its name and libc. Code links together only if it was built for the same key."""
        return f"{self.name}-{self.libc}" if self.libc else self.name

    @property
    def abi(self) -> str:
        """Android's name for the architecture."""
        return PROCESSORS[self.architecture].abi

    def has_any_tag(self, tags: object) -> bool:
        """Whether it has one of ``tags``, or they are empty, as ``only_for_*_os_tags`` asks."""
        return not as_list(tags) or not set(self.tags).isdisjoint(as_list(tags))


def architecture_of(uname_machine: str) -> str:
    return _UNAME.get(uname_machine, uname_machine)


def native_target(context: Context, system: str, architecture: str) -> Target:
    """The target of a machine that is not Android, from what ``uname`` says of it."""
    system = {"darwin": "macos"}.get(system.lower(), system.lower())
    ending = PROCESSORS[architecture].ending if architecture in PROCESSORS else architecture
    name = f"{system}-{'64' if architecture == 'x86_64' else ending}"
    for entry in context.store.entries(Cid("default", "os", name)):
        return _from_entry(entry)
    return Target(name, name, system, architecture, 64 if "64" in architecture else 32, (system,))


def host_target(context: Context) -> Target:
    """The target that is this computer."""
    machine = os.uname()
    system, architecture = machine.sysname, architecture_of(machine.machine)
    return context.once(host_target, lambda: native_target(context, system, architecture))


def find_target(context: Context, name: str) -> Target:
    """The target that ``--target_os`` names, or the host's if it is empty."""
    if not name:
        return host_target(context)
    cid = Cid(module="os", entry=name)
    if (match := _ANDROID_NAME.fullmatch(name)) and not any(context.store.entries(cid)):
        return _android(name, int(match[1]), match[2])
    for architecture, processor in PROCESSORS.items():
        if name == f"linux-{processor.ending}":
            return native_target(context, "linux", architecture)
    entry = context.store.entry(cid)
    entry.checked_meta()
    return _from_entry(entry)


def _android(name: str, api: int, ending: str) -> Target:
    """The target ``android<API>-<arch>``, which needs no entry of its own."""
    endings = {processor.ending: key for key, processor in PROCESSORS.items()}
    if ending not in endings:
        names = [f"android{api}-{known}" for known in endings]
        hint = did_you_mean(name, names) or f"choose one of {', '.join(names)}"
        raise NotFound(f"{name}: unknown architecture {ending!r}", hint=hint)
    tags = ("os", "remote", "android", "android-with-arch", f"android-{api}", ending)
    bits = PROCESSORS[endings[ending]].bits
    return _checked(Target(name, name, "android", endings[ending], bits, tags, api))


def _from_entry(entry: Entry) -> Target:
    meta, system = entry.meta, entry.meta["ck_name2"]
    by_abi = {p.abi: key for key, p in PROCESSORS.items()}
    by_name = {p.ck_name: key for key, p in PROCESSORS.items()}
    kind = meta.get("abi") or meta["processor"]
    if not (architecture := by_abi.get(kind) or by_name.get(kind)):
        raise CkError(f"{entry}: ck cannot build for {kind}")
    level = str(meta.get("android_ndk_platform", "")).removeprefix("android-")
    api = int(level) if level.isdecimal() else 0
    tags, bits = tuple(entry.tags), int(meta["bits"])
    return _checked(Target(entry.name, entry.uid, system, architecture, bits, tags, api))


def _checked(target: Target) -> Target:
    processor = PROCESSORS[target.architecture]
    if target.system == "android" and target.api < processor.first_api:
        since = "Android has had 64-bit code" if target.bits == 64 else "today's toolchains build"
        raise CkError(
            f"there is no {target.name}: {since} only from API {processor.first_api}",
            hint=f"use android{processor.first_api}-{processor.ending}",
        )
    return target
