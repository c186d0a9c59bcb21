"""A program's command as one machine needs it: words, variables, and the files they name."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ck import CkError, as_flag
from ck_package import Dependencies, Env, Placeholders, activated, payload
from ck_platform import RUN_FOLDER, Files, Job, Machine
from ck_program.building.compilation import Compilation
from ck_program.recipes.datasets import Dataset
from ck_program.recipes.program import Program
from ck_program.running.shell_text import checking_pipelines, shell_command


@dataclass(frozen=True)
class Invocation:
    """``variables`` are the user's ``--env``, and ``arguments`` the words after ``--``.

    Nothing is cached, since what an env offers is known only once it is installed.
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
        """Those that the program or the user sets, without the environment around them."""
        return self._own(self.placeholders)

    @property
    def placeholders(self) -> Placeholders:
        known = Placeholders(str(self.program.entry), self._values(), self._env_variables())
        return Placeholders(known.owner, known.values, {**known.variables, **self._own(known)})

    def line(self) -> str:
        """The command as a dry run prints it."""
        settings = [f"{name}={shlex.quote(v)}" for name, v in self.declared_variables.items()]
        return " ".join([*settings, shlex.join(self._argv())])

    def job(self, inputs: Files, timeout_s: float | None) -> Job:
        # Python would otherwise leave __pycache__ in the program's entry.
        variables = {"PYTHONDONTWRITEBYTECODE": "1", **self.placeholders.variables}
        argv = self._argv()
        if self._shell_text and not as_flag(self.command.get("ignore_return_code")):
            argv = checking_pipelines(argv, self.machine, self.program.entry)
        if not self.machine.is_remote:
            return Job(argv, self.work, variables, timeout_s)
        return Job(
            argv,
            self.work,
            variables,
            timeout_s,
            self._search_paths(),
            inputs,
            self._folders_to_send(),
        )

    @property
    def _shell_text(self) -> str:
        """The command, unless it is a list of arguments."""
        remote_text = self.run_time.get("run_cmd_main_remote") if self.machine.is_remote else None
        return remote_text or ("" if "argv" in self.run_time else self.run_time["run_cmd_main"])

    def _argv(self) -> list[str]:
        if "argv" in self.run_time and not self._shell_text:
            return [*self.placeholders.words(self.run_time["argv"]), *self.arguments]
        *shell, text = shell_command(self._shell_text, self.placeholders)
        if self.arguments and text.rstrip().endswith((";", "&", "|")):
            raise CkError(
                f"{self.program.entry}: words after -- would start a command of their own"
            )
        return [*shell, f"{text.rstrip()} {shlex.join(self.arguments)}".rstrip()]

    def _own(self, known: Placeholders) -> dict[str, str]:
        declared = {**self.program.meta.get("run_vars", {}), **self.command.get("run_vars", {})}
        if self.dataset:
            declared["CK_DATASET_PATH"] = "$#dataset_path#$"
            declared["CK_DATASET_FILENAME"] = "$#dataset_filename#$"
        return {**known.mapping(declared), **self.variables}

    def _values(self) -> dict[str, object]:
        locate, entry = self.machine.locate, self.program.entry
        values: dict[str, object] = {
            **self.program.placeholders.values,
            **{f"deps.{name}": self._prefix(env) for name, env in self.named_deps.items()},
            "src_path": f"{locate(entry.path, self._label('src'))}/",
            "run_path": f"{locate(self.work, RUN_FOLDER)}/",
            "python": "python3" if self.machine.is_remote else sys.executable,
        }
        if self.compilation:
            folder = locate(self.compilation.folder, self._label("bin"))
            values["BIN_FILE"] = self.machine.launcher(f"{folder}/{self.compilation.binary.name}")
        if self.dataset:
            values["dataset_path"] = f"{locate(self.dataset.folder, _dataset_label(self.dataset))}/"
            values["dataset_chosen"] = self.dataset.is_chosen
            values["dataset_filename"] = self.dataset.file_name
        return values

    def _env_variables(self) -> dict[str, str]:
        """Here, ck's own environment and every env's. Elsewhere, only those of what is sent."""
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
        if self._mentions("src_path"):
            folders[self._label("src")] = _files(self.program.entry.path)
        if self.compilation:
            files = (self.compilation.binary, *self.compilation.shared_libraries)
            folders[self._label("bin")] = {file.name: file for file in files}
        if self.dataset:
            folders[_dataset_label(self.dataset)] = _files(self.dataset.folder)
        return folders

    def _sent_envs(self) -> list[Env]:
        """The installed ``run_deps``, and any other dependency whose folder the command names."""
        named = [env for name, env in self.named_deps.items() if self._mentions(f"deps.{name}")]
        return [env for env in (*self.deps.included, *named) if env.package_uid]

    def _mentions(self, placeholder: str) -> bool:
        templates = json.dumps(
            [self.command, self.program.meta.get("run_vars")], ensure_ascii=False
        )
        return f"$#{placeholder}#$" in templates

    def _prefix(self, env: Env) -> str:
        return self.machine.locate(env.path, _env_label(env))

    def _label(self, part: str) -> str:
        return f"programs/{self.program.entry.uid}/{part}"


def _env_label(env: Env) -> str:
    return f"packages/{env.package_uid}"


def _dataset_label(dataset: Dataset) -> str:
    return f"datasets/{dataset.entry.uid}"


def _files(folder: Path) -> Files:
    return {file.relative_to(folder).as_posix(): file for file in payload(folder)}
