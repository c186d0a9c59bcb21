"""Building a CK 2 program, with the toolchain's commands or with its own."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ck import CkError, as_flag, dump_json, write_atomically
from ck_legacy.packages.inputs import os_id
from ck_legacy.programs.flags import Flags, lenience
from ck_legacy.programs.keys import compiler_variable, unsupported_in_build
from ck_legacy.programs.program import BUILD_OPTIONS, REQUEST
from ck_legacy.programs.staging import WORK, Stage, own_files, siblings
from ck_package import (
    PLACEHOLDER,
    Inputs,
    Placeholders,
    Step,
    Tracer,
    compile_step,
    digest,
    file_digest,
    link_step,
)
from ck_program import BUILD_RECORD, Compilation

_COMPILE = "$#compiler#$ $#flags_before#$ $#source_file#$ $#flags_after#$"
_LINK = "$#linker#$ $#flags_before#$ $#obj_files#$ $#flags_after#$"
_SUFFIXES = {"CK_CC": (".c", ".s", ".S"), "CK_CXX": (".cc", ".cpp", ".cxx", ".C")}


@dataclass(frozen=True)
class Ck2Compilation(Compilation):
    """A script may read any of the entry's files, so a change to any builds all again."""

    def __post_init__(self) -> None:
        if keys := unsupported_in_build(self.program.meta):
            raise CkError(f"{self.program.entry}: CK 2's {', '.join(keys)} is not supported")

    @cached_property
    def key(self) -> str:
        choices = [self.flags, self.lflags, self.static, self.speed, self._variables_read]
        tools = [self.target.key, self.toolchain.identity, self.deps.uids]
        files = list(self._source_digests.items())
        return digest(self.program.meta, self.program.params, choices, tools, files)

    @property
    def work(self) -> Path:
        return self.folder / WORK

    @property
    def binary(self) -> Path:
        meta = self.program.meta
        ending = "" if as_flag(meta.get("skip_bin_ext")) else ".out"
        return self.work / f"{meta.get('target_file') or 'a'}{ending}"

    @property
    def is_built(self) -> bool:
        has_product = self.binary.exists() or not self._makes_binary
        return (self.folder / BUILD_RECORD).exists() and has_product

    @property
    def is_scripted(self) -> bool:
        """Whether it takes shell commands, as any compiler does that is not the toolchain's."""
        name = compiler_variable(self.program.meta)
        is_ours = name == "CK_NVCC" or all(
            source.suffix in _SUFFIXES.get(name, ()) for source in self._objects
        )
        return not is_ours or any(self._own_command(k) is not None for k in ("compile", "link"))

    def note_request(self) -> None:
        options = {name: getattr(self, name) for name in BUILD_OPTIONS}
        write_atomically(self.folder / REQUEST, dump_json(options))

    def _make(self) -> tuple[list[Path], Inputs]:
        stage = Stage(self.folder)
        stage.add_program(self.program.entry.path, self._recipe_text)
        flags = self._current_flags()
        variables = self.deps.build_variables(self.toolchain.host, self.target)
        variables |= {**flags.fill.variables, **_exported(flags)}
        tracer = Tracer(self.toolchain, self.work, variables, [self.folder])
        words = [*flags.before, *flags.linker, *flags.libraries]
        with tracer.everything(words) as (logging, inputs):
            self._run_steps(self.work, variables | logging)
        if self._makes_binary and not self.binary.exists():
            hint = f"the log is {self.folder / 'build.log'}"
            raise CkError(f"{self.program}: its commands made no {self.binary.name}", hint=hint)
        stage.clear()
        files = set(self._source_digests)
        return list(self._objects), inputs | Inputs(files, files)

    def _steps(self) -> list[Step]:
        flags = self._current_flags()
        steps = self._shell_steps(flags) if self.is_scripted else self._toolchain_steps(flags)
        checks = self.deps.checking_steps(self.binary)
        return [*steps, *(checks if self._makes_binary else ())]

    def _toolchain_steps(self, flags: Flags) -> Iterator[Step]:
        toolchain, words = self.toolchain, [*flags.before, *flags.user]
        lenient = [*lenience(toolchain), *words]
        yield compile_step(
            toolchain, self._objects, lambda s: lenient if s.suffix == ".c" else words
        )
        linking = [*flags.linker, *flags.libraries]
        yield link_step(toolchain.link_program, self._objects, self.binary, linking)

    def _shell_steps(self, flags: Flags) -> Iterator[Step]:
        """The flags are gcc's, so a command for another language gets only the user's."""
        compiler = f"${{{compiler_variable(self.program.meta)}:?no dependency sets it}}"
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
                flags_after=shlex.join(["-o", self.binary.name, *flags.libraries]),
            )
            yield _shell("link", link or _LINK, linking)

    def _current_flags(self) -> Flags:
        deps, tools = self.deps, self.toolchain.variables()
        own = self.program.placeholders.plus(**deps.values, src_path="../", up_dir="../")
        own = own.plus(src_path_local="../")
        known = replace(own, variables={**deps.variables, **tools})
        declared = known.mapping(self.program.meta.get("compile_vars"))
        variables = {**known.variables, **declared, **self.variables}
        return Flags(self, replace(known, variables=variables))

    def _own_command(self, stage: str) -> str | None:
        commands = self.program.meta.get(f"{stage}_cmds") or {}
        for key in (os_id(self.target), "linux", "default"):
            if key in commands:
                return str(commands[key].get("cmd", ""))
        return None

    @property
    def _is_one_script(self) -> bool:
        return as_flag(self.program.meta.get("use_compile_script")) or not self._objects

    @property
    def _makes_binary(self) -> bool:
        has_none = as_flag(self.program.meta.get("no_target_file"))
        return not has_none and (self._is_one_script or self._own_command("link") != "")

    @property
    def _recipe_text(self) -> str:
        return json.dumps({k: v for k, v in self.program.meta.items() if k != "run_cmds"})

    @property
    def _variables_read(self) -> Mapping[str, str]:
        """Those of ``--env`` that may reach the build."""
        text = "" if self.is_scripted else self._recipe_text
        return {name: value for name, value in self.variables.items() if not text or name in text}

    @cached_property
    def _objects(self) -> dict[Path, Path]:
        """Relative to ``work``, and numbered where two sources have one name."""
        sources = self.program.files(self.program.meta.get("source_files", ()))
        stems = [source.stem for source in sources]
        return {
            source: Path(f"{source.stem}{f'-{n}' * (stems.count(source.stem) > 1)}.o")
            for n, source in enumerate(sources)
        }

    @property
    def _header_flags(self) -> list[str]:
        flags = self._current_flags()
        return [*flags.before, *flags.user]

    @cached_property
    def _source_digests(self) -> dict[Path, str]:
        entry = self.program.entry.path
        folders = [entry, *siblings(entry, self._recipe_text)]
        files = {*self._objects, *(file for folder in folders for file in own_files(folder))}
        return {file: file_digest(file) for file in sorted(files)}

    def sources_and_headers(self) -> list[Path]:
        return sorted({*super().sources_and_headers(), *map(Path.resolve, self._source_digests)})


def _exported(flags: Flags) -> dict[str, str]:
    """What a compile script reads in place of a command line. It expands them unquoted."""
    is_c = compiler_variable(flags.build.program.meta) == "CK_CC"
    lenient = lenience(flags.build.toolchain) if is_c else []
    words = {
        "COMPILER_FLAGS_BEFORE": [*lenient, *flags.before],
        "COMPILER_FLAGS": [*lenient, *flags.speed, *flags.user],
        "COMPILER_VARS": flags.macros,
        "LINKER_FLAGS_BEFORE": flags.linker,
        "LINKER_LIBS": flags.libraries,
        "TARGET_EXE": [flags.build.binary.name],
    }
    return {f"CK_PROG_{name}": " ".join(value) for name, value in words.items()}


def _shell(name: str, template: str, fill: Placeholders) -> Step:
    """Unlike a run's, these placeholders stand for several words, and come quoted."""
    text = PLACEHOLDER.sub(
        lambda match: f"${{{match['variable']}}}" if match["variable"] else fill.fill(match[0]),
        template,
    )
    return Step(name, [["bash", "-c", text]])
