"""Building and running ``program`` entries on ``dataset`` entries."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_program.actions.bundle import needs, repo_members
    from ck_program.building.compilation import Compilation, builds_folder, plan_compilation
    from ck_program.building.system import BuildRequest, BuildSystem
    from ck_program.hooks import Dialect
    from ck_program.readers.difference import first_difference
    from ck_program.readers.metrics import Measurer
    from ck_program.readers.output import Curves, tail
    from ck_program.recipes.command import Command, as_command, requests
    from ck_program.recipes.datasets import choose_dataset
    from ck_program.recipes.options import (
        COMPILER_OPTIONS,
        CompileOptions,
        LaunchOptions,
        Place,
        RunOptions,
    )
    from ck_program.recipes.program import Program, folder_of
    from ck_program.running.invocation import Invocation
    from ck_program.running.launch import Launch
    from ck_program.running.run import Run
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
    "BuildRequest",
    "BuildSystem",
    "Command",
    "Compilation",
    "CompileOptions",
    "Curves",
    "Dialect",
    "Invocation",
    "Launch",
    "LaunchOptions",
    "Measurer",
    "Place",
    "Program",
    "Run",
    "RunOptions",
    "as_command",
    "builds_folder",
    "choose_dataset",
    "first_difference",
    "folder_of",
    "needs",
    "plan_compilation",
    "repo_members",
    "requests",
    "shell_command",
    "tail",
]
