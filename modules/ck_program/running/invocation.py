"""A program's command as one machine needs it: words, variables, and the files they name."""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ck import CkError
from ck_package import Dependencies, Env, Placeholders, activated, digest, own_files, payload
from ck_platform import RUN_FOLDER, Files, Host, Job, Machine, Target
from ck_program.building.compilation import Compilation
from ck_program.recipes.command import Command
from ck_program.recipes.datasets import Dataset
from ck_program.recipes.program import Program
from ck_program.running.shell_text import checking_pipelines, shell_command

if TYPE_CHECKING:
    from typing_extensions import Self

    from ck_program.readers.cases import Reader, Selection


@dataclass(frozen=True, eq=False, repr=False)
class Invocation:
    """A command on one machine.

    ``variables`` are the user's ``--env``, and ``arguments`` the words after ``--``. A ``reader``
    adds what makes it write the results of a ``selection``, and a ``wrapper`` goes before it all.
    """

    program: Program
    command: Mapping[str, Any]
    machine: Machine
    folder: Path
    compilation: Compilation | None
    deps: Dependencies
    dataset: Dataset | None
    variables: Mapping[str, str]
    arguments: Sequence[str]
    _: KW_ONLY
    target: Target | None = None
    reader: Reader | None = None
    selection: Selection | None = None
    wrapper: Sequence[str] = ()
    prepare: str = ""

    @property
    def run_time(self) -> Mapping[str, Any]:
        return dict(self.command["run_time"])

    @cached_property
    def recipe(self) -> Command:
        command = {**self.command, "run_time": self.run_time}
        return Command.read(self.program.meta, command, self.machine.is_remote)

    @property
    def work(self) -> Path:
        """The program's working folder, which is ``folder`` or lies within it."""
        return self.folder

    @property
    def envs(self) -> list[Env]:
        built = self.compilation.deps.every if self.compilation else []
        every = [*built, *self.deps.every, *(self.dataset.envs if self.dataset else ())]
        return list({env.uid: env for env in every}.values())

    @property
    def named_deps(self) -> dict[str, Env]:
        return {**(self.compilation.deps.direct if self.compilation else {}), **self.deps.direct}

    @property
    def declared_variables(self) -> dict[str, str]:
        """The variables that the program or the user sets, without the environment around them."""
        return self._own_variables(self.placeholders)

    @cached_property
    def placeholders(self) -> Placeholders:
        known = Placeholders(str(self.program.entry), self.values(), self._env_variables())
        return replace(known, variables={**known.variables, **self._own_variables(known)})

    def refresh(self) -> None:
        """Forget what was worked out, since an env knows what it offers only once installed."""
        for name in ("recipe", "placeholders"):
            vars(self).pop(name, None)

    def on_host(self) -> Self:
        """The same command with this computer's paths, for the steps around a run."""
        is_here = not (self.machine.is_remote or self.machine.emulated)
        return self if is_here else replace(self, machine=Host())

    def line(self) -> str:
        """The command as a dry run prints it."""
        settings = [f"{name}={shlex.quote(v)}" for name, v in self.declared_variables.items()]
        return " ".join([*settings, shlex.join(self._argv())])

    def job(self, inputs: Files, timeout_s: float | None) -> Job:
        # Python would otherwise leave __pycache__ in the program's entry.
        variables = {"PYTHONDONTWRITEBYTECODE": "1", **self.placeholders.variables}
        argv, paths = self._argv(), {}
        if self.recipe.argv is None and not self.recipe.ignores_status:
            argv = checking_pipelines(argv, self.machine, self.program.entry)
        if self.reader and self.selection is not None:
            variables |= self.reader.variables(self._results_path, self.selection)
            paths = (
                {"PYTHONPATH": [os.path.dirname(self._results_path)]} if self.reader.helpers else {}
            )
        job = Job([*self.wrapper, *argv], self.work, variables, timeout_s)
        if self.prepare:
            job = replace(job, prepare=shell_command(self.prepare, self.placeholders))
        if not self.machine.is_remote:
            for name, folders in paths.items():
                variables[name] = os.pathsep.join(filter(None, [*folders, variables.get(name)]))
            return (
                replace(job, start_in=self.program.entry.path)
                if self.program.is_bare_command
                else job
            )
        for name, folders in self._search_paths().items():
            paths.setdefault(name, []).extend(folders)
        return replace(job, search_paths=paths, inputs=inputs, folders=self._folders_to_send())

    def named_files(self) -> list[str]:
        """The files of the current folder that a bare command names, which go along to a device."""
        words = self._argv() + re.split(r"[\s;&|<>()'\"]+", self.placeholders.fill(self.prepare))
        names = (os.path.normpath(n) for word in words for n in (word, word.partition("=")[2]))
        inside = (n for n in names if not (os.path.isabs(n) or n.split("/")[0] in (".", "..")))
        return [
            name for name in dict.fromkeys(inside) if os.path.exists(self.program.entry.path / name)
        ]

    def values(self) -> dict[str, object]:
        """The value of each ``$#NAME#$``."""
        locate = self.machine.locate
        values: dict[str, object] = {
            **self.program.placeholders.values,
            **{f"deps.{name}": self._prefix(env) for name, env in self.named_deps.items()},
            **{name: f"{locate(*place)}/" for name, place in self._named_folders().items()},
            "run_path": f"{locate(self.work, RUN_FOLDER)}/",
            "python": "python3" if self.machine.is_remote else sys.executable,
        }
        if self.compilation:
            folder = locate(self.compilation.output, self._label("bin"))
            values["build_path"] = values.get("build_path") or f"{folder}/"
            if (binary := self.compilation.binary) != self.compilation.output:
                values["BIN_FILE"] = self.machine.launcher(f"{folder}/{binary.name}")
            if self.compilation.is_python:
                values["python"] = f"{folder}/bin/python"
        if self.dataset:
            values["dataset_path"] = f"{locate(self.dataset.folder, _dataset_label(self.dataset))}/"
            values["dataset_chosen"] = self.dataset.is_chosen
            values["dataset_filename"] = self.dataset.file_name
        return values

    def _argv(self) -> list[str]:
        arguments = list(self.arguments)
        if self.reader and self.selection is not None:
            arguments += self.reader.arguments(self._results_path, self.selection)
        if self.program.is_bare_command:
            return self.placeholders.words(arguments)
        if self.recipe.argv is not None:
            words = [*self.placeholders.words(self.recipe.argv), *arguments]
            is_built = words and str(self.recipe.argv[0]).startswith("$#build_path#$")
            return [self.machine.launcher(words[0]), *words[1:]] if is_built else words
        _, flag, text = shell_command(self.recipe.shell_text, self.placeholders)
        if arguments and text.rstrip().endswith((";", "&", "|")):
            raise CkError(
                f"{self.program.entry}: words after -- would start a command of their own"
            )
        return [self.recipe.shell, flag, f"{text.rstrip()} {shlex.join(arguments)}".rstrip()]

    @property
    def _results_path(self) -> str:
        assert self.reader
        return f"{self.machine.locate(self.work, RUN_FOLDER)}/{self.reader.file_name}"

    def _own_variables(self, known: Placeholders) -> dict[str, str]:
        declared = dict(self.recipe.variables)
        if self.dataset:
            declared["CK_DATASET_PATH"] = "$#dataset_path#$"
            declared["CK_DATASET_FILENAME"] = "$#dataset_filename#$"
        forced = known.mapping(self.recipe.forced_variables)
        return {**known.mapping(declared), **self.variables, **forced}

    def _env_variables(self) -> dict[str, str]:
        """The inherited variables: here, ck's and every env's; elsewhere, the sent envs'."""
        if not self.machine.is_remote:
            variables = activated(self.envs, os.environ)
            if self.compilation and self.compilation.is_python:
                path = (
                    f"{self.compilation.output}/bin{os.pathsep}{variables.get('PATH', os.defpath)}"
                )
                variables |= {"VIRTUAL_ENV": str(self.compilation.output), "PATH": path}
            return variables
        return {
            name: value.replace(str(env.path), self._prefix(env))
            for env in self._sent_envs()
            for name, value in env.variables.items()
        }

    def _search_paths(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for env in reversed(self._sent_envs()):
            for name, folders in env.search_paths().items():
                moved = [folder.replace(str(env.path), self._prefix(env), 1) for folder in folders]
                paths.setdefault(name, []).extend(moved)
        if self.compilation:
            beside = self.machine.locate(self.compilation.output, self._label("bin"))
            libraries = (
                name for name in self.compilation.products if re.search(r"\.so(\.|$)", name)
            )
            folders = sorted({os.path.dirname(f"{beside}/{name}") for name in libraries})
            paths["LD_LIBRARY_PATH"] = [*folders, *paths.get("LD_LIBRARY_PATH", ())]
        return {name: folders for name, folders in paths.items() if folders}

    def _folders_to_send(self) -> dict[str, Files]:
        folders = {_env_label(env): _files(env.path) for env in self._sent_envs()}
        for name, (folder, label) in self._named_folders().items():
            if self._mentions(name):
                files = own_files(self.program.entry) if name == "src_path" else payload(folder)
                folders[label] = _files(folder, self.recipe.unsent, files)
        if self.compilation and (products := self.compilation.products):
            folders[self._label("bin")] = products
        if self.dataset:
            folders[_dataset_label(self.dataset)] = _files(self.dataset.folder)
        return folders

    def _named_folders(self) -> dict[str, tuple[Path, str]]:
        """By placeholder, each entry folder and its label on a remote machine."""
        more = self.recipe.folders.items()
        folders = {name: (folder, self._label(digest(name))) for name, folder in more}
        return {**folders, "src_path": (self.program.entry.path, self._label("src"))}

    def _sent_envs(self) -> list[Env]:
        """The installed ``run_deps``, and any other dependency whose folder the command names."""
        named = [env for name, env in self.named_deps.items() if self._mentions(f"deps.{name}")]
        return [env for env in (*self.deps.included, *named) if env.package_uid]

    def _mentions(self, placeholder: str) -> bool:
        templates = [self.command, self.recipe.variables, self.recipe.shell_text, self.prepare]
        return f"$#{placeholder}#$" in json.dumps(templates, ensure_ascii=False)

    def _prefix(self, env: Env) -> str:
        return self.machine.locate(env.path, _env_label(env))

    def _label(self, part: str) -> str:
        return f"programs/{self.program.entry.uid}/{part}"


def _env_label(env: Env) -> str:
    return f"packages/{env.package_uid}"


def _dataset_label(dataset: Dataset) -> str:
    return f"datasets/{dataset.entry.uid}"


def _files(
    folder: Path, unsent: Collection[str] = (), files: Iterable[Path] | None = None
) -> Files:
    names = (
        (file.relative_to(folder), file) for file in (payload(folder) if files is None else files)
    )
    return {name.as_posix(): file for name, file in names if name.parts[0] not in unsent}
