"""Building a CK 2 program, with the toolchain's commands or with its own."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ck import CkError, as_flag, dump_json, write_atomically
from ck_legacy.packages.inputs import os_id
from ck_legacy.programs.keys import compiler_variable, unsupported_in_build
from ck_legacy.programs.program import BUILD_OPTIONS, REQUEST
from ck_legacy.programs.staging import WORK, Stage, own_files, siblings
from ck_package import PLACEHOLDER, digest, file_digest
from ck_program import BuildRequest, BuildSystem, Compilation

if TYPE_CHECKING:
    from ck_legacy.programs.flags import Flags
    from ck_package import Inputs, Placeholders, Step

_COMPILE = "$#compiler#$ $#flags_before#$ $#source_file#$ $#flags_after#$"
_LINK = "$#linker#$ $#flags_before#$ $#obj_files#$ $#flags_after#$"
_SUFFIXES = {"CK_CC": (".c", ".s", ".S"), "CK_CXX": (".cc", ".cpp", ".cxx", ".C")}


class Ck2Compilation(Compilation):
    @cached_property
    def system(self) -> BuildSystem:
        return StagedBuild(self)

    def note_request(self) -> None:
        options = {name: getattr(self, name) for name in BUILD_OPTIONS}
        write_atomically(self.folder / REQUEST, dump_json(options))


class StagedBuild(BuildSystem):
    """Builds in the ``tmp`` of a copy of the entry.

    A script may read any of the entry's files, so a change to any builds all again.
    """

    def __init__(self, request: BuildRequest) -> None:
        super().__init__(request)
        program, meta = request.program, request.program.meta
        if keys := unsupported_in_build(meta):
            raise CkError(f"{program.entry}: CK 2's {', '.join(keys)} is not supported")
        self._meta = meta
        self._text = json.dumps({key: value for key, value in meta.items() if key != "run_cmds"})
        self.sources = program.files(meta.get("source_files", ()))
        folders = [program.entry.path, *siblings(program.entry.path, self._text)]
        files = {*self.sources, *(file for folder in folders for file in own_files(folder))}
        self.file_digests = {file: file_digest(file) for file in sorted(files)}
        ending = "" if as_flag(meta.get("skip_bin_ext")) else ".out"
        self.binary_name = f"{WORK}/{meta.get('target_file') or 'a'}{ending}"
        is_linked = self._is_one_script or self._own_command("link") != ""
        self.makes_binary = is_linked and not as_flag(meta.get("no_target_file"))
        # Only the --env that may reach the build counts.
        read = {n: v for n, v in request.variables.items() if self._is_scripted or n in self._text}
        choices = [request.flags, request.lflags, request.static, request.speed, read]
        tools = [request.target.key, request.toolchain.identity, request.deps.uids]
        self.key = digest(meta, program.params, choices, tools, list(self.file_digests.items()))

    def preprocessor_flags(self) -> list[str]:
        flags = self._flags()
        return [*flags.before, *flags.user]

    def steps(self, folder: Path, binary: Path) -> list[Step]:
        steps = self._shell_steps if self._is_scripted else self._toolchain_steps
        checks = self.request.deps.checking_steps(binary) if self.makes_binary else ()
        return [*steps(self._flags(), binary), *checks]

    def make(self, folder: Path, binary: Path) -> tuple[list[Path], Inputs]:
        from ck_package import Inputs, Tracer

        request, stage, flags = self.request, Stage(folder), self._flags()
        stage.add_program(request.program.entry.path, self._text)
        variables = request.deps.build_variables(request.toolchain.host, request.target)
        variables |= {**flags.fill.variables, **flags.exported(binary.name)}
        tracer = Tracer(request.toolchain, folder / WORK, variables, [folder])
        words = [*flags.before, *flags.linker, *flags.libraries]
        with tracer.everything(words) as (logging, inputs):
            self.run_steps(folder, binary, folder / WORK, variables | logging)
        if self.makes_binary and not binary.exists():
            hint = f"the log is {folder / 'build.log'}"
            raise CkError(f"{request.program}: its commands made no {binary.name}", hint=hint)
        stage.clear()
        files = set(self.file_digests)
        inputs |= Inputs(files, files)
        return list(self.sources), inputs

    def _toolchain_steps(self, flags: Flags, binary: Path) -> Iterator[Step]:
        from ck_package import compile_step, link_step

        toolchain, words = self.request.toolchain, [*flags.before, *flags.user]
        lenient = [*flags.lenience, *words]
        yield compile_step(
            toolchain, self._objects, lambda s: lenient if s.suffix == ".c" else words
        )
        linking = [*flags.linker, *flags.libraries]
        yield link_step(toolchain.link_program, self._objects, binary, linking)

    def _shell_steps(self, flags: Flags, binary: Path) -> Iterator[Step]:
        """The meta's own commands. One that links nothing gets no gcc flags but the user's."""
        compiler = f"${{{compiler_variable(self._meta)}:?no dependency sets it}}"
        own, link = self._own_command("compile"), self._own_command("link")
        is_native = link != ""
        before = shlex.join(["-c", *flags.before, *flags.user] if is_native else flags.user)
        fill = flags.fill.plus(compiler=compiler, linker=compiler, flags_before=before)
        if self._is_one_script:
            yield _shell("compile", own or "", fill.plus(source_file="", flags_after=""))
            return
        for source, output in self._objects.items():
            after = shlex.join(["-o", output.name]) if is_native else ""
            values = {"source_file": shlex.quote(str(source)), "flags_after": after}
            yield _shell("compile", own or _COMPILE, fill.plus(**values))
        if is_native:
            linking = fill.plus(
                flags_before=shlex.join(flags.linker),
                obj_files=shlex.join(output.name for output in self._objects.values()),
                flags_after=shlex.join(["-o", binary.name, *flags.libraries]),
            )
            yield _shell("link", link or _LINK, linking)

    def _flags(self) -> Flags:
        from ck_legacy.programs.flags import Flags

        deps, tools = self.request.deps, self.request.toolchain.variables()
        own = self.request.program.placeholders.plus(**deps.values, src_path="../", up_dir="../")
        own = own.plus(src_path_local="../")
        known = replace(own, variables={**deps.variables, **tools})
        declared = known.mapping(self._meta.get("compile_vars"))
        variables = {**known.variables, **declared, **self.request.variables}
        return Flags(self.request, replace(known, variables=variables))

    def _own_command(self, stage: str) -> str | None:
        commands = self._meta.get(f"{stage}_cmds") or {}
        for key in (os_id(self.request.target), "linux", "default"):
            if key in commands:
                return str(commands[key].get("cmd", ""))
        return None

    @property
    def _is_one_script(self) -> bool:
        return as_flag(self._meta.get("use_compile_script")) or not self.sources

    @property
    def _is_scripted(self) -> bool:
        """Whether it takes shell commands, as any compiler does that is not the toolchain's."""
        name = compiler_variable(self._meta)
        is_ours = name == "CK_NVCC" or all(
            source.suffix in _SUFFIXES.get(name, ()) for source in self.sources
        )
        return not is_ours or any(self._own_command(k) is not None for k in ("compile", "link"))

    @cached_property
    def _objects(self) -> dict[Path, Path]:
        """Each source's object file, numbered where two sources have one name."""
        stems = [source.stem for source in self.sources]
        return {
            source: Path(f"{source.stem}{f'-{n}' * (stems.count(source.stem) > 1)}.o")
            for n, source in enumerate(self.sources)
        }


def _shell(name: str, template: str, fill: Placeholders) -> Step:
    """A step in bash. Unlike a run's, its placeholders are several words, and come quoted."""
    from ck_package import Step

    text = PLACEHOLDER.sub(
        lambda match: f"${{{match['variable']}}}" if match["variable"] else fill.fill(match[0]),
        template,
    )
    return Step(name, [["bash", "-c", text]])
