"""Getting a meter for the machine that a program runs on, and checking what it is asked for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ck import CkError, Context, did_you_mean, staged_file
from ck_package import Placeholders, Resolver, Scope, Toolchain, digest, file_digest, with_compiler
from ck_platform import COUNTERS, METER_SOURCE, Machine, Target, capture

_MOST_CPUS = 1024
_COMPILE_TIMEOUT_S = 600  # zig builds its C library on first use


def meter_for(
    context: Context, machine: Machine, target: Target, toolchain: Toolchain | None, is_needed: bool
) -> Path | None:
    """The meter, compiled on first use. Only if it ``is_needed`` is a compiler installed for it."""
    if machine.emulated:  # it would measure the emulator
        return None
    kind = target.key if machine.is_remote else ""
    meter = context.home.cache / "meters" / digest(file_digest(METER_SOURCE), kind)
    if meter.exists():
        return meter
    try:
        for compiler in _compilers(context, machine, target, toolchain, is_needed):
            with staged_file(meter) as staged:
                argv = [*compiler, str(METER_SOURCE), "-o", str(staged)]
                result, output = capture(argv, timeout_s=_COMPILE_TIMEOUT_S)
                if result.status:
                    raise result.failure("compiling ck's meter", output.encode())
            return meter
        cause = f"there is no C compiler for {target.name}"
    except (CkError, OSError) as error:
        cause = str(error)
    if is_needed:
        raise CkError(f"--cpus and --counters need ck's meter: {cause}")
    context.reporter.note(f"Not measuring CPU time and memory: {cause.splitlines()[0]}")
    return None


def _compilers(
    context: Context,
    machine: Machine,
    target: Target,
    toolchain: Toolchain | None,
    may_install: bool,
) -> Iterator[list[str]]:
    import shutil

    if not machine.is_remote:
        yield from ([found] for name in ("cc", "gcc", "clang") if (found := shutil.which(name)))
    # Another Linux has another C library. Android's is the same everywhere.
    static = machine.is_remote and target.system != "android"
    if not toolchain:
        resolver, scope = Resolver(context), Scope(target, is_program=True, static=static)
        deps = resolver.dependencies(
            with_compiler({}), Placeholders("", {}), scope, ("ck's meter",)
        )
        plan = resolver.plan(deps.every)
        if not may_install and any(item.action == "build" for item in plan.describe()):
            return
        with plan.carried_out():
            toolchain = deps.require_toolchain("ck's meter")
    yield [*toolchain.cc(), "-fPIE", "-s", *toolchain.program_flags(static)]


def counter_names(asked: Sequence[str]) -> list[str]:
    """The counters by ck's names for them, which are perf's with underscores."""
    names = list(dict.fromkeys(name.lower().replace("-", "_") for name in asked))
    for name in names:
        if name not in COUNTERS:
            hint = did_you_mean(name, COUNTERS) or f"there are: {', '.join(COUNTERS)}"
            raise CkError(f"unknown counter {name!r}", hint=hint)
    return names


def cpu_numbers(text: str, machine: Machine) -> list[int]:
    if text in ("big", "little"):
        return machine.describe().cluster(text)
    numbers: set[int] = set()
    for part in text.split(",") if text else ():
        found = re.fullmatch(r"\s*(\d{1,4})(?:-(\d{1,4}))?\s*", part, re.ASCII)
        if not found or not int(found[1]) <= int(found[2] or found[1]) < _MOST_CPUS:
            raise CkError(f"cannot read --cpus={text}", hint="write 0,2-3, or big or little")
        numbers.update(range(int(found[1]), int(found[2] or found[1]) + 1))
    return sorted(numbers)
