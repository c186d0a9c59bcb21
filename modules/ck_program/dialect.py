"""Another way to read a program's meta, which a plugin may bring."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ck_program.building.compilation import Compilation
    from ck_program.recipes.program import Program
    from ck_program.running.invocation import Invocation
    from ck_program.running.run import Run


class Dialect(NamedTuple):
    """The subclasses that read, build and run a program. They override only public members."""

    program: type[Program]
    compilation: type[Compilation]
    invocation: type[Invocation]
    run: type[Run]
