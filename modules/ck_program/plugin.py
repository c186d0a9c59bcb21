"""Registers the program actions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ck import CkError, Context, Entry, hookimpl
from ck_program import hooks

if TYPE_CHECKING:
    from ck_program.readers.cases import Reader


@hookimpl
def ck_hookspecs() -> list[object]:
    return [hooks]


@hookimpl
def ck_actions() -> list[Callable[..., object]]:
    from ck_program.actions import add, bundle, clean, init, run

    return [
        add.add,
        init.init,
        run.compile_program,
        run.run,
        bundle.bundle,
        clean.clean,
        clean.gc,
    ]


@hookimpl
def ck_readers() -> list[type[Reader]]:
    from ck_program.readers import formats

    tools = [formats.Criterion, formats.GoogleBenchmark, formats.Hyperfine, formats.PytestBenchmark]
    return [formats.PlainCases, *tools]


@hookimpl
def ck_problems(context: Context, entry: Entry) -> list[str]:
    if not (entry.project and entry.module.name == "program"):
        return []
    from ck_package import builder_of
    from ck_program.recipes.meta import spelled_out
    from ck_program.running.launch import reader_of

    try:
        meta = spelled_out(entry)
        builder_of(context, entry, meta.get("build", {}))
        reader_of(context, entry)
    except CkError as error:
        return [str(error)]
    return []
