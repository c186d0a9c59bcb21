"""What a build is asked to do, and the interface of the build systems that do it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ck_package import Dependencies, Inputs, Registry, Step, Toolchain
    from ck_platform import Target
    from ck_program.recipes.program import Program

BUILD_RECORD = "ck-build.json"


@dataclass(frozen=True, eq=False, repr=False)
class BuildRequest:
    """A program with its tools and options. ``flags`` and ``lflags`` are the user's."""

    registry: Registry
    program: Program
    target: Target
    toolchain: Toolchain
    deps: Dependencies
    variables: dict[str, str]
    flags: str
    lflags: str
    static: bool = False
    speed: bool = False
    names_compiler: bool = field(default=False, kw_only=True)
    """Whether the user chose the compiler."""


class BuildSystem:
    """One way to make a binary. ``Compilation`` names its folder, locks it and records it."""

    key: str
    """A digest of all that is known to affect the build before the compiler has run."""
    file_digests: Mapping[Path, str]
    """Those of the files that ``key`` covers."""
    sources: Sequence[Path]
    binary_name: str
    """Relative to the build's folder."""
    makes_binary = True

    def __init__(self, request: BuildRequest) -> None:
        self.request = request

    def preprocessor_flags(self) -> list[str]:
        raise NotImplementedError

    def steps(self, folder: Path, binary: Path) -> list[Step]:
        """The commands that remain to be run."""
        raise NotImplementedError

    def make(self, folder: Path, binary: Path) -> tuple[list[Path], Inputs]:
        """Fill the empty folder. Returns the sources that had to be compiled, and all inputs."""
        raise NotImplementedError

    def run_steps(self, folder: Path, binary: Path, cwd: Path, variables: dict[str, str]) -> None:
        from ck_package import StepRunner

        owner, reporter = str(self.request.program), self.request.registry.context.reporter
        runner = StepRunner(owner, cwd, folder / "build.log", variables, reporter)
        runner.run(self.steps(folder, binary))
