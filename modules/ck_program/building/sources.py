"""The build system of ``source_files``: compile each that has changed, then link."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ck import as_list, dump_json
from ck_package import PLACEHOLDER, digest, file_digest, is_current, read_record, split_flags
from ck_program.building.system import BUILD_RECORD, BuildRequest, BuildSystem

if TYPE_CHECKING:
    from ck_package import Dependencies, Env, Inputs, Step


class SourceFiles(BuildSystem):
    def __init__(self, request: BuildRequest) -> None:
        super().__init__(request)
        program = request.program
        self.sources = program.files(program.meta["source_files"])
        self.file_digests = {source: file_digest(source) for source in self.sources}
        self.binary_name = program.meta.get("target_file") or "a.out"
        self._compiler_flags, linker_flags = _identity_flags(request)
        tools = [request.target.key, request.toolchain.identity, request.deps.uids]
        self._object_names = {
            source: f"{source.stem}-{digest([self._compiler_flags, *tools], source, sha)}.o"
            for source, sha in self.file_digests.items()
        }
        self.key = digest(list(self._object_names.values()), linker_flags, self.binary_name)

    def preprocessor_flags(self) -> list[str]:
        return self._compiler_flags

    def steps(self, folder: Path, binary: Path) -> list[Step]:
        from ck_package import compile_step, link_step

        toolchain, deps, missing = self.request.toolchain, self.request.deps, self._missing(folder)
        compiler_flags, linker_flags = _flags(self.request, deps, {})
        return [
            *([compile_step(toolchain, missing, lambda _: compiler_flags)] if missing else []),
            link_step(toolchain.link_program, self._objects(folder), binary, linker_flags),
            *deps.checking_steps(binary),
        ]

    def make(self, folder: Path, binary: Path) -> tuple[list[Path], Inputs]:
        from ck_package import Inputs, Tracer

        request, entry = self.request, self.request.program.entry.path
        (folder / "objects").mkdir()
        self._borrow_objects(folder)
        objects, missing = self._objects(folder), self._missing(folder)
        variables = request.deps.build_variables(request.toolchain.host, request.target)
        self.run_steps(folder, binary, entry, variables)
        tracer = Tracer(request.toolchain, entry, variables, [folder])
        compiler_flags, linker_flags = _flags(request, request.deps, {})
        for source, output in missing.items():
            found = tracer.compiled(compiler_flags, source, output)
            paths = {name: sorted(map(str, files)) for name, files in vars(found).items()}
            _inputs_file(output).write_bytes(dump_json(paths))
        inputs = tracer.linked(linker_flags, objects, binary)
        for paths in map(read_record, map(_inputs_file, objects.values())):
            inputs |= Inputs(**{name: set(map(Path, files)) for name, files in paths.items()})
        return list(missing), inputs

    def _borrow_objects(self, folder: Path) -> None:
        """Take from the program's finished builds each object whose inputs are unchanged."""
        for record in folder.parent.glob(f"*/{BUILD_RECORD}"):
            for output in self._missing(folder).values():
                lent = record.with_name("objects") / output.name
                with contextlib.suppress(OSError, KeyError):
                    read, paths = read_record(record)["read"], read_record(_inputs_file(lent))
                    if is_current({path: read[path] for path in paths["watched"]}):
                        _inputs_file(output).write_bytes(dump_json(paths))
                        os.link(lent, output)

    def _objects(self, folder: Path) -> dict[Path, Path]:
        return {source: folder / "objects" / name for source, name in self._object_names.items()}

    def _missing(self, folder: Path) -> dict[Path, Path]:
        return {source: file for source, file in self._objects(folder).items() if not file.exists()}


def _flags(
    request: BuildRequest, deps: Dependencies, defaults: dict[str, str]
) -> tuple[list[str], list[str]]:
    """The compiler's flags and the linker's. The user's come last, so that they win.

    They are not to be kept: an env may learn its libraries and variables only by being installed.
    """
    program, toolchain, meta = request.program, request.toolchain, request.program.meta
    variables = {**defaults, **deps.variables, **request.variables}
    fill = replace(program.placeholders.plus(**deps.values), variables=variables)
    macros = fill.mapping(meta.get("build_compiler_vars"))
    # The linker needs -fopenmp, -flto and -fsanitize again.
    shared = ["-O2", *fill.flags(meta.get("compile_flags", ()))]
    shared += [*(["-O3"] if request.speed else []), *split_flags(request.flags)]
    compiler = [
        *(["-fPIE"] if toolchain.is_cross or request.target.libc else []),
        *(f"-I{program.entry.path / name}" for name in ("", *as_list(meta.get("include_dirs")))),
        *toolchain.include_flags(deps.included),
        *(f"-D{name}={value}" if value else f"-D{name}" for name, value in macros.items()),
        *shared,
    ]
    linker = [
        *toolchain.program_flags(request.static),
        *shared,
        *toolchain.library_flags(deps.linked),
        *fill.flags(meta.get("link_flags", ())),
        *split_flags(fill.fill(meta.get("extra_ld_vars"))),
        *split_flags(request.lflags),
        "-lm",
    ]
    return compiler, linker


def _identity_flags(request: BuildRequest) -> tuple[list[str], list[str]]:
    """The flags without what packages give. Their UIDs stand for that, and outlast an install."""
    deps = request.deps
    every, included, linked = map(_unpackaged, (deps.every, deps.included, deps.linked))
    named = PLACEHOLDER.finditer(json.dumps(request.program.meta))
    unfilled = {match["variable"]: match[0] for match in named if match["variable"]}
    return _flags(request, replace(deps, every=every, included=included, linked=linked), unfilled)


def _unpackaged(envs: list[Env]) -> list[Env]:
    return [env for env in envs if not (env.package_uid and env.origin)]


def _inputs_file(object_file: Path) -> Path:
    return object_file.with_suffix(".json")
