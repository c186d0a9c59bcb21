"""Compiling a program, under ``$CK_TOOLS/builds`` and never inside its entry."""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ck import CkError, Context, dump_json, write_atomically
from ck_package import (
    Dependencies,
    Inputs,
    PlanItem,
    Registry,
    Resolver,
    Scope,
    Step,
    StepRunner,
    Toolchain,
    Tracer,
    check_platform,
    check_variable_names,
    choose_uid,
    compile_step,
    digest,
    file_digest,
    is_current,
    link_step,
    read_record,
    with_compiler,
)
from ck_platform import Target
from ck_program.building.flags import Flags
from ck_program.recipes.options import CompileOptions
from ck_program.recipes.program import Program, folder_of

BUILD_RECORD = "ck-build.json"


def builds_folder(context: Context) -> Path:
    return context.home.tools / "builds"


@dataclass(frozen=True)
class Compilation:
    """``flags`` and ``lflags`` are the user's, and come last so that they win."""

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

    @cached_property
    def uid(self) -> str:
        """That of a build which is up to date with every file that it read, or else a new one."""
        return choose_uid(self.key, self._program_folder, BUILD_RECORD)

    @cached_property
    def key(self) -> str:
        """A digest of all that is known to affect the build before the compiler has run."""
        objects = list(self._object_names.values())
        return digest(objects, self._stable_flags.linker, self._binary_name)

    @property
    def content_digest(self) -> str:
        """Once it is built: changes with its key, and with the content of any of its inputs."""
        read = self._record["read"]
        return digest(self.key, [read[name][0] for name in self._record["own"]])

    @property
    def folder(self) -> Path:
        return self._program_folder / self.uid

    @property
    def binary(self) -> Path:
        return self.folder / self._binary_name

    @property
    def shared_libraries(self) -> list[Path]:
        """The files of its dependencies that must go with it to a device, once they are built."""
        return [] if self.toolchain.is_static(self.static) else self.deps.shared_libraries

    @property
    def inputs(self) -> list[Path]:
        """Once it is built: the files that it read, but for the system's and its dependencies'."""
        return sorted({Path(name).resolve() for name in self._record.get("own", ())})

    def sources_and_headers(self) -> list[Path]:
        """The files that the preprocessor reaches, which needs a compiler but no dependency."""
        flags, sources = self._header_flags, list(self._objects)
        tracer = Tracer(self.toolchain, self.program.entry.path, os.environ, [])
        found = self.registry.context.once(self.key, lambda: tracer.preprocessed(flags, sources))
        return sorted(file.resolve() for file in found if not self._is_of_dependency(file))

    @property
    def is_built(self) -> bool:
        return (self.folder / BUILD_RECORD).exists() and self.binary.exists()

    def describe(self) -> PlanItem:
        origin, path = str(self.program.entry), str(self.folder)
        if self.is_built:
            return PlanItem("use", str(self.program), origin, path, [])
        commands = [line for step in self._steps() for line in step.lines()]
        return PlanItem("build", f"{self.program} for {self.target.name}", origin, path, commands)

    def build(self) -> list[str]:
        """Make the binary unless it exists. Returns the sources that had to be compiled."""
        if self.is_built:
            return []
        with self.registry.building(self.uid, str(self.program)):
            if not self.is_built:
                return self._build()
        if not is_current(self._record["read"]):  # another command built it, before an edit
            raise self._edited()
        return []

    def note_request(self) -> None:
        """Called once ``ck compile`` has it built, for a dialect to remember."""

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
        sources, inputs = self._make()
        read = inputs.fingerprints()
        inputs.own = {file for file in inputs.own if not self._is_of_dependency(file)}
        known = self._source_digests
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

    def _make(self) -> tuple[list[Path], Inputs]:
        """Fill the empty folder. Returns the sources that had to be compiled, and all inputs."""
        (self.folder / "objects").mkdir()
        self._borrow_objects()
        missing, entry = self._missing_objects(), self.program.entry.path
        variables = self.deps.build_variables(self.toolchain.host, self.target)
        self._run_steps(entry, variables)
        tracer, flags = Tracer(self.toolchain, entry, variables, [self.folder]), Flags.current(self)
        for source, output in missing.items():
            found = tracer.compiled(flags.compiler, source, output)
            paths = {name: sorted(map(str, files)) for name, files in vars(found).items()}
            _inputs_file(output).write_bytes(dump_json(paths))
        inputs = tracer.linked(flags.linker, self._objects, self.binary)
        for paths in map(read_record, map(_inputs_file, self._objects.values())):
            inputs |= Inputs(**{name: set(map(Path, files)) for name, files in paths.items()})
        return list(missing), inputs

    def _run_steps(self, folder: Path, variables: dict[str, str]) -> None:
        log, reporter = self.folder / "build.log", self.registry.context.reporter
        StepRunner(str(self.program), folder, log, variables, reporter).run(self._steps())

    def _steps(self) -> list[Step]:
        toolchain, flags, missing = self.toolchain, Flags.current(self), self._missing_objects()
        return [
            *([compile_step(toolchain, missing, lambda _: flags.compiler)] if missing else []),
            link_step(toolchain.link_program, self._objects, self.binary, flags.linker),
            *self.deps.checking_steps(self.binary),
        ]

    def _borrow_objects(self) -> None:
        """Any finished build of the program can lend an object whose inputs are as they were."""
        for record in self._program_folder.glob(f"*/{BUILD_RECORD}"):
            for output in self._missing_objects().values():
                lent = record.with_name("objects") / output.name
                with contextlib.suppress(OSError, KeyError):
                    read, paths = read_record(record)["read"], read_record(_inputs_file(lent))
                    if is_current({path: read[path] for path in paths["watched"]}):
                        shutil.copyfile(_inputs_file(lent), _inputs_file(output))
                        os.link(lent, output)

    def _missing_objects(self) -> dict[Path, Path]:
        return {source: output for source, output in self._objects.items() if not output.exists()}

    @property
    def _objects(self) -> dict[Path, Path]:
        return {source: self.folder / "objects" / n for source, n in self._object_names.items()}

    @cached_property
    def _object_names(self) -> dict[Path, str]:
        flags = self._stable_flags.compiler
        shared = [flags, self.target.key, self.toolchain.identity, self.deps.uids]
        sources = self._source_digests.items()
        return {source: f"{source.stem}-{digest(shared, source, sha)}.o" for source, sha in sources}

    @cached_property
    def _source_digests(self) -> dict[Path, str]:
        sources = self.program.files(self.program.meta["source_files"])
        return {source: file_digest(source) for source in sources}

    @property
    def _header_flags(self) -> list[str]:
        return self._stable_flags.compiler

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
    def _record(self) -> dict[str, Any]:
        return read_record(self.folder / BUILD_RECORD)

    @property
    def _binary_name(self) -> str:
        return str(self.program.meta.get("target_file") or "a.out")

    @cached_property
    def _stable_flags(self) -> Flags:
        return Flags.for_identity(self)


def _inputs_file(object_file: Path) -> Path:
    return object_file.with_suffix(".json")


def compile_meta_digest(meta: dict[str, object]) -> str:
    """Changes with the keys of a program that reach the compiler."""
    keys = ("source_files", "compile_flags", "link_flags", "build_compiler_vars", "include_dirs")
    return digest(
        [meta.get(key) for key in (*keys, "extra_ld_vars", "compile_deps", "target_file")]
    )


def plan_compilation(
    resolver: Resolver,
    program: Program,
    scope: Scope,
    options: CompileOptions,
    command: Mapping[str, Any] | None = None,
) -> Compilation | None:
    """``None`` for a program with nothing to compile. Settles the libc of ``scope.target``."""
    check_variable_names(options.env)
    check_platform(program.entry, program.meta, resolver.host, scope.target)
    if not program.compiles_for(command or {}):
        return None
    scope.is_program, scope.static = True, options.static
    requests = with_compiler(program.compile_deps(command or {}))
    deps = resolver.dependencies(requests, program.placeholders, scope, (str(program.entry),))
    return (program.dialect.compilation if program.dialect else Compilation)(
        resolver.registry,
        program,
        scope.target,
        deps.require_toolchain(program.entry),
        deps,
        dict(options.env),
        options.flags,
        options.lflags,
        options.static,
        options.speed,
    )
