"""A program's command as one machine needs it: words, variables, and the files they name."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ck import CkError
from ck_package import Dependencies, Env, Placeholders, activated, digest, payload
from ck_platform import RUN_FOLDER, Files, Host, Job, Machine
from ck_program.building.compilation import Compilation
from ck_program.recipes.command import Command
from ck_program.recipes.datasets import Dataset
from ck_program.recipes.program import Program
from ck_program.running.shell_text import checking_pipelines, shell_command

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True, eq=False, repr=False)
class Invocation:
    """A command on one machine.

    ``variables`` are the user's ``--env``, and ``arguments`` the words after ``--``.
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
        argv = self._argv()
        if self.recipe.argv is None and not self.recipe.ignores_status:
            argv = checking_pipelines(argv, self.machine, self.program.entry)
        if not self.machine.is_remote:
            return Job(argv, self.work, variables, timeout_s)
        paths, folders = self._search_paths(), self._folders_to_send()
        return Job(argv, self.work, variables, timeout_s, paths, inputs, folders)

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
            folder = locate(self.compilation.binary.parent, self._label("bin"))
            values["BIN_FILE"] = self.machine.launcher(f"{folder}/{self.compilation.binary.name}")
        if self.dataset:
            values["dataset_path"] = f"{locate(self.dataset.folder, _dataset_label(self.dataset))}/"
            values["dataset_chosen"] = self.dataset.is_chosen
            values["dataset_filename"] = self.dataset.file_name
        return values

    def _argv(self) -> list[str]:
        if self.recipe.argv is not None:
            return [*self.placeholders.words(self.recipe.argv), *self.arguments]
        _, flag, text = shell_command(self.recipe.shell_text, self.placeholders)
        if self.arguments and text.rstrip().endswith((";", "&", "|")):
            raise CkError(
                f"{self.program.entry}: words after -- would start a command of their own"
            )
        return [self.recipe.shell, flag, f"{text.rstrip()} {shlex.join(self.arguments)}".rstrip()]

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
            return activated(self.envs, os.environ)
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
        if self.compilation and self.compilation.shared_libraries:
            beside = self.machine.locate(self.compilation.folder, self._label("bin"))
            paths.setdefault("LD_LIBRARY_PATH", []).insert(0, beside)
        return {name: folders for name, folders in paths.items() if folders}

    def _folders_to_send(self) -> dict[str, Files]:
        folders = {_env_label(env): _files(env.path) for env in self._sent_envs()}
        for name, (folder, label) in self._named_folders().items():
            if self._mentions(name):
                folders[label] = _files(folder, self.recipe.unsent)
        if self.compilation and self.compilation.binary.exists():
            files = (self.compilation.binary, *self.compilation.shared_libraries)
            folders[self._label("bin")] = {file.name: file for file in files}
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
        templates = [self.command, self.recipe.variables, self.recipe.shell_text]
        return f"$#{placeholder}#$" in json.dumps(templates, ensure_ascii=False)

    def _prefix(self, env: Env) -> str:
        return self.machine.locate(env.path, _env_label(env))

    def _label(self, part: str) -> str:
        return f"programs/{self.program.entry.uid}/{part}"


def _env_label(env: Env) -> str:
    return f"packages/{env.package_uid}"


def _dataset_label(dataset: Dataset) -> str:
    return f"datasets/{dataset.entry.uid}"


def _files(folder: Path, unsent: Collection[str] = ()) -> Files:
    names = ((file.relative_to(folder), file) for file in payload(folder))
    return {name.as_posix(): file for name, file in names if name.parts[0] not in unsent}
