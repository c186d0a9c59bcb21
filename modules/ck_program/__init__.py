"""Building and running ``program`` entries on ``dataset`` entries."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_program.actions.bundle import needs, repo_members
    from ck_program.building.compilation import Compilation, builds_folder
    from ck_program.building.planning import plan_compilation
    from ck_program.building.system import BuildRequest, BuildSystem
    from ck_program.hooks import Dialect
    from ck_program.readers.cases import Case, Reader, Selection, Unit
    from ck_program.readers.difference import first_difference
    from ck_program.readers.formats import read_results
    from ck_program.readers.metrics import Measurer
    from ck_program.readers.output import Curves, tail
    from ck_program.recipes.command import Command, as_command, requests
    from ck_program.recipes.datasets import choose_dataset
    from ck_program.recipes.meta import command_context
    from ck_program.recipes.options import (
        COMPILER_OPTIONS,
        MEASURING_OPTIONS,
        CompileOptions,
        LaunchOptions,
        Place,
        RunOptions,
    )
    from ck_program.recipes.program import Program, folder_of
    from ck_program.running.invocation import Invocation
    from ck_program.running.launch import Launch
    from ck_program.running.run import Run
    from ck_program.running.sampling import NoCaseMatches, Sampler
    from ck_program.running.shell_text import shell_command
else:
    __getattr__ = lazy_exports(
        __name__,
        moved={
            "compilation": "building.compilation",
            "dialect": "hooks",
            "invocation": "running.invocation",
            "program": "recipes.program",
        },
    )

__all__ = [
    "COMPILER_OPTIONS",
    "MEASURING_OPTIONS",
    "BuildRequest",
    "BuildSystem",
    "Case",
    "Command",
    "Compilation",
    "CompileOptions",
    "Curves",
    "Dialect",
    "Invocation",
    "Launch",
    "LaunchOptions",
    "Measurer",
    "NoCaseMatches",
    "Place",
    "Program",
    "Reader",
    "Run",
    "RunOptions",
    "Sampler",
    "Selection",
    "Unit",
    "as_command",
    "builds_folder",
    "choose_dataset",
    "command_context",
    "first_difference",
    "folder_of",
    "needs",
    "plan_compilation",
    "read_results",
    "repo_members",
    "requests",
    "shell_command",
    "tail",
]
