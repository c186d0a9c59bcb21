"""Registers the program actions."""

from __future__ import annotations

from collections.abc import Callable

from ck import hookimpl
from ck_program import hooks


@hookimpl
def ck_hookspecs() -> list[object]:
    return [hooks]


@hookimpl
def ck_actions() -> list[Callable[..., object]]:
    from ck_program.actions import add, bundle, clean, run

    return [
        add.add,
        run.compile_program,
        run.run,
        bundle.bundle,
        clean.clean,
        clean.gc,
    ]
