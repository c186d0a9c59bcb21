"""Compiling a program, under ``$CK_TOOLS/builds`` and never inside its entry."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from ck import CkError, Context, dump_json, write_atomically
from ck_package import (
    PlanItem,
    choose_uid,
    digest,
    file_digest,
    is_current,
    read_record,
)
from ck_program.building.system import BUILD_RECORD, BuildRequest, BuildSystem
from ck_program.recipes.program import folder_of


def builds_folder(context: Context) -> Path:
    """The folder that holds the builds of all programs."""
    return context.home.tools / "builds"


class Compilation(BuildRequest):
    """One build of a program: its folder, whether it is up to date, and what it read."""

    @cached_property
    def system(self) -> BuildSystem:
        from ck_program.building.sources import SourceFiles

        return SourceFiles(self)

    @cached_property
    def uid(self) -> str:
        """The UID of a build that is up to date with every file that it read, or a new one."""
        return choose_uid(self.system.key, self._program_folder, BUILD_RECORD)

    @property
    def content_digest(self) -> str:
        """A digest of a finished build's key and the content of its inputs."""
        read = self.record["read"]
        return digest(self.system.key, [read[name][0] for name in self.record["own"]])

    @property
    def folder(self) -> Path:
        return self._program_folder / self.uid

    @property
    def binary(self) -> Path:
        return self.folder / self.system.binary_name

    @property
    def shared_libraries(self) -> list[Path]:
        """The files of its dependencies that must go with it to a device, once they are built."""
        return [] if self.toolchain.is_static(self.static) else self.deps.shared_libraries

    @property
    def output(self) -> Path:
        """The folder that ``$#build_path#$`` names."""
        return self.binary.parent

    @property
    def products(self) -> dict[str, Path]:
        """The files of a finished build that a device needs, by their path within ``output``."""
        files = (self.binary, *self.shared_libraries) if self.binary.exists() else ()
        return {file.name: file for file in files}

    @property
    def is_python(self) -> bool:
        """Whether ``output`` is a virtual environment, in which the program is to run."""
        return False

    @property
    def tool(self) -> str:
        """What it is built with, as a recording states it."""
        return str(self.toolchain.compiler)

    @property
    def inputs(self) -> list[Path]:
        """The files that a finished build read, but for the system's and its dependencies'."""
        return sorted({Path(name).resolve() for name in self.record.get("own", ())})

    def sources_and_headers(self) -> list[Path]:
        """The files that the preprocessor reaches, which needs a compiler but no dependency."""
        from ck_package import Tracer

        system = self.system
        tracer = Tracer(self.toolchain, self.program.entry.path, os.environ, [])
        found = self.registry.context.once(
            system.key, lambda: tracer.preprocessed(system.preprocessor_flags(), [*system.sources])
        )
        own = [file for file in found if not self._is_of_dependency(file)]
        return sorted({file.resolve() for file in (*own, *system.file_digests)})

    @property
    def is_built(self) -> bool:
        has_product = self.binary.exists() or not self.system.makes_binary
        return (self.folder / BUILD_RECORD).exists() and has_product

    def describe(self) -> PlanItem:
        origin, path = str(self.program.entry), str(self.folder)
        if self.is_built:
            return PlanItem("use", str(self.program), origin, path, [])
        steps = self.system.steps(self.folder, self.binary)
        commands = [line for step in steps for line in step.lines()]
        return PlanItem("build", f"{self.program} for {self.target.name}", origin, path, commands)

    def build(self) -> list[str]:
        """Make the binary unless it exists. Returns the sources that had to be compiled."""
        if self.is_built:
            return []
        with self.registry.building(self.uid, str(self.program)):
            if not self.is_built:
                return self._build()
        if not is_current(self.record["read"]):  # another command built it, before an edit
            raise self._edited()
        return []

    @contextlib.contextmanager
    def held(self) -> Iterator[list[str]]:
        """Build it, and keep it from being removed or changed. Gives what ``build`` returns."""
        with self.registry.using([self.uid]):
            yield self.build()

    def note_request(self) -> None:
        """Do nothing. ``ck compile`` calls it after the build, for a dialect to override."""

    def discard(self) -> None:
        """Delete the program's builds, so that not even an object file is used again."""
        for folder in self.registry.claimed(self.folder.parent):
            self.registry.remove_folder(folder, folder.name)

    def _build(self) -> list[str]:
        reporter, started = self.registry.context.reporter, time.perf_counter()
        reporter.note(
            f"Compiling {self.program} for {self.target.name} with {self.toolchain.compiler}"
        )
        self.registry.mention_limits(self.toolchain.limits())
        self.registry.claim(self.folder)
        started_ns = self.folder.stat().st_ctime_ns
        sources, inputs = self.system.make(self.folder, self.binary)
        read = inputs.fingerprints()
        inputs.own = {file for file in inputs.own if not self._is_of_dependency(file)}
        known = self.system.file_digests
        is_edited = any(file_digest(file) != sha for file, sha in known.items())
        if is_edited or inputs.edited_since(started_ns).difference(known):
            raise self._edited()
        record = {
            "compilation_time": time.perf_counter() - started,
            "envs": [env.uid for env in self.deps.every],
            "meta": compile_meta_digest(self.program.meta),
            "own": sorted(map(str, inputs.own)),
            "read": read,
        }
        write_atomically(self.folder / BUILD_RECORD, dump_json(record))
        return [os.path.relpath(source, self.program.entry.path) for source in sources]

    def _edited(self) -> CkError:
        return CkError(f"{self.program}: a source changed while compiling", hint="run it again")

    def _is_of_dependency(self, file: Path) -> bool:
        deps = self.deps
        folders = [env.path for env in deps.every if env.package_uid]
        folders += [env.include_folder for env in deps.included]
        folders += [env.library_folder for env in deps.linked if env.libraries]
        return any(map(file.is_relative_to, folders))

    @property
    def _program_folder(self) -> Path:
        return folder_of(builds_folder(self.registry.context), self.program.entry)

    @property
    def record(self) -> dict[str, Any]:
        """What a finished build has stored about itself."""
        return read_record(self.folder / BUILD_RECORD)


def compile_meta_digest(meta: dict[str, object]) -> str:
    """A digest of the keys of a program that reach the compiler."""
    keys = ("source_files", "compile_flags", "link_flags", "build_compiler_vars", "include_dirs")
    values = [meta.get(key) for key in (*keys, "extra_ld_vars", "compile_deps", "target_file")]
    return digest([*values, meta["build"]] if "build" in meta else values)
