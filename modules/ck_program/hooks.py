"""What other plugins can add to this one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from ck import hookspec

if TYPE_CHECKING:
    from ck import Entry
    from ck_program.building.compilation import Compilation
    from ck_program.readers.cases import Reader
    from ck_program.recipes.program import Program
    from ck_program.running.invocation import Invocation
    from ck_program.running.run import Run


class Dialect(NamedTuple):
    """The subclasses that read, build and run a program. They override only public members."""

    program: type[Program]
    compilation: type[Compilation]
    invocation: type[Invocation]
    run: type[Run]


@hookspec
def ck_program_dialects(entry: Entry) -> Iterable[Dialect]:
    """The dialect that a program's meta is written in, if the plugin knows it."""
    return ()


@hookspec
def ck_readers() -> Iterable[type[Reader]]:
    """Readers of benchmarking tools' results, which a program chooses by name in ``results``."""
    return ()
