"""Detecting a CK 2 soft by its ``soft_file`` and the hooks in its ``customize.py``."""

from __future__ import annotations

import glob
import os
import shlex
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ck import CkError, Context, Entry, as_flag, as_text
from ck_legacy.packages.inputs import hook_deps, os_id, os_inputs
from ck_legacy.packages.problems import unsupported_keys
from ck_legacy.packages.shell import bash
from ck_legacy.packages.softs import LAST_CHOICE, Soft, file_name, toolchain_of
from ck_package import (
    Dependencies,
    Detector,
    Env,
    Origin,
    Placeholders,
    Resolver,
    Scope,
    activated,
    check_platform,
    digest,
    file_stamp,
    with_exports,
)
from ck_platform import Target, capture

_ROOTS = ("/usr/local", "/usr", "/opt/*", "/usr/local/*")
_SUBFOLDERS = ("bin", "lib", "lib64", "lib/*-linux-*", "include")
_DEPTH = 4
_NOT_STARTED = (126, 127)
_UNDER_WAY: ContextVar[tuple[str, ...]] = ContextVar("softs being set up", default=())


class SoftFileDetector(Detector):
    def __init__(self, context: Context, soft: Entry, host: Target, target: Target) -> None:
        super().__init__(context, soft, host)
        self._target = target
        self._customize: dict[str, Any] = soft.meta.get("customize", {})

    def everywhere(self, search_dirs: Sequence[str] = ()) -> Iterator[Path]:
        try:
            check_platform(self.soft, self._customize, self.host, self._target)
            files = self._search(search_dirs) if self._patterns else []
            if files:
                inputs = self._inputs() | {"list": files, "soft_name": self._patterns[0]}
                files = self._hooked.hooks.call("limit", inputs).get("list", files)
        except CkError as error:
            self.rejections.append(error.message)
            return
        yield from map(Path, files)

    def rounds(self) -> Iterator[list[Env]]:
        """Yield the envs of each candidate file in turn.

        A pattern such as ``python*`` matches dozens of files, each slow to check.
        """
        for file in self._usual_files:
            yield self.detect([file])

    def account(self) -> str:
        places = f"$CK_DIRS, $PATH, {', '.join(_ROOTS)}"
        looked = f"looked for {self._patterns[0]} in {places}" if self._patterns else ""
        hint = f"names no file to look for: ck detect soft:{self.soft.name} --full_path=FILE"
        return "; ".join([looked or hint, *dict.fromkeys(self.rejections)])

    def probe(self, file: Path) -> Env | None:
        under_way = _UNDER_WAY.get()
        if self.soft.uid in under_way:
            return None
        token = _UNDER_WAY.set((*under_way, self.soft.uid))
        try:
            return self._env(file)
        except (CkError, OSError) as error:
            self.rejections.append(f"{file}: {getattr(error, 'message', error)}")
            return None
        finally:
            _UNDER_WAY.reset(token)

    @cached_property
    def _usual_files(self) -> list[Path]:
        return list(self.everywhere())

    @cached_property
    def _hooked(self) -> Soft:
        return Soft(self.context, self.soft, self.host, self._target)

    @cached_property
    def _patterns(self) -> list[str]:
        from_host = as_flag(self._customize.get("soft_file_from_host_os"))
        system = self.host if from_host else self._target
        by_system = self._customize.get("soft_file", {})
        template = by_system.get(os_id(system)) or by_system.get("linux")
        name = file_name(
            self.context, self.soft, template or self._customize.get("soft_file_universal"), system
        )
        numbered = as_flag(self._customize.get("search_numeric_ext_on_linux"))
        return [name, *([f"{name}-[0-9]*"] if numbered else [])] if name else []

    def _inputs(self) -> dict[str, Any]:
        inputs = os_inputs(self.context, self.host, self._target)
        return inputs | {"cfg": self.soft.meta, "customize": dict(self._customize)}

    def _search(self, search_dirs: Sequence[str]) -> list[str]:
        """Find candidate files.

        Folders that the user or the soft names are searched deeply, and others only at the top.
        """
        named = [*search_dirs, *os.environ.get("CK_DIRS", "").split(os.pathsep)]
        named += [str(self.soft.path)] if as_flag(self._customize.get("detect_in_soft_dir")) else []
        inputs = self._inputs() | {"dirs": [os.path.expanduser(d) for d in named if d]}
        roots = self._hooked.hooks.call("dirs", inputs).get("dirs") or inputs["dirs"]
        depth = int(self._customize.get("limit_recursion_dir_search", {}).get("linux", _DEPTH))
        folders = [
            glob.escape(os.path.abspath(root)) + "/*" * level
            for root in roots
            for level in range(depth + 1)
        ]
        usual = [*os.get_exec_path(), sysconfig.get_path("purelib")]
        folders += [glob.escape(folder) for folder in usual if os.path.isabs(folder)]
        folders += [f"{root}/{subfolder}" for root in _ROOTS for subfolder in _SUBFOLDERS]
        counts = (
            os.path.exists if as_flag(self._customize.get("soft_can_be_dir")) else os.path.isfile
        )
        patterns = (f"{folder}/{pattern}" for folder in folders for pattern in self._patterns)
        return list(dict.fromkeys(f for p in patterns for f in sorted(glob.glob(p)) if counts(f)))

    def _env(self, file: Path) -> Env:
        if not file.exists():
            raise CkError("no such file")
        for problem in unsupported_keys(self.soft):
            self.context.store.warn(f"{self.soft}: {problem}")
        deps, stamp = self._deps, file_stamp(file)
        version = self._asked_version(file, deps)
        if not version and as_flag(self._customize.get("add_only_with_version")):
            raise CkError("it gave no version")
        env = Env(
            uid=digest(self.soft.uid, self._hooked.identity, stamp, self._target.key, deps.uids),
            name=self.soft.name,
            version=version,
            tags=self.soft.tags,
            path=file.parent,
            origin=Origin(self._target.key, stamp),
            soft_uid=self.soft.uid,
            full_path=str(file),
        )
        meta, blanks = {"customize": self._customize}, Placeholders(str(self.soft), {})
        env = with_exports(env, meta, blanks, self.host, self._target)
        resolved = hook_deps(deps.direct, self.context, deps.toolchain)
        env = self._hooked.set_up(env, {}, {}, resolved, deps.variables)
        if self._target == self.host and (toolchain := toolchain_of(env.tags)):
            env = replace(env, toolchain=toolchain, priority=LAST_CHOICE)
        home = env.variables.get(self._customize.get("env_prefix", ""))
        return _including(replace(env, path=Path(home or env.path)), deps.every)

    @cached_property
    def _deps(self) -> Dependencies:
        """The soft's dependencies, which must be there already: detection installs nothing."""
        resolver, owner = Resolver(self.context), str(self.soft)
        requests = self.soft.meta.get("deps", {})
        deps = resolver.dependencies(
            requests, Placeholders(owner, {}), Scope(self._target), (owner,)
        )
        for env in deps.every:
            if env.package_uid and not resolver.registry.usable(env.uid):
                raise CkError(f"it needs {env}: ck install package:{env.name}")
        return deps

    def _asked_version(self, file: Path, deps: Dependencies) -> str:
        if as_flag(self._customize.get("skip_version")):
            return ""
        hooks = self._hooked.hooks
        arguments = self._customize.get("soft_version_cmd", {}).get("linux", "")
        inputs = self._inputs() | {"full_path": str(file), "cmd": arguments}
        inputs["deps"] = hook_deps(deps.direct, self.context, deps.toolchain)
        answer = hooks.call("version_cmd", inputs, variables=deps.variables)
        if answer.get("version"):
            return as_text(answer["version"])
        command = answer.get("cmd") or (arguments and f"{shlex.quote(str(file))} {arguments}")
        if not (command and hooks.has("parse_version")):
            return as_text(self._customize.get("version") or self.soft.meta.get("version"))
        inputs["output"] = _output_of(command, activated(deps.every, os.environ)).splitlines()
        return as_text(hooks.call("parse_version", inputs).get("version")).strip()


def _output_of(command: str, variables: dict[str, str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        text = f"cd {shlex.quote(folder)}\n{command.replace('$#filename#$', 'version.txt')}"
        variables = {**variables, "LC_ALL": "C"}
        outcome, output = capture(
            [bash(), "-c", text], timeout_s=Detector.timeout_s, variables=variables
        )
        if outcome.timed_out:
            raise CkError(f"gave no version within {Detector.timeout_s} s")
        if outcome.status in _NOT_STARTED:
            raise CkError("it does not run")
        written = Path(folder, "version.txt")
        return written.read_text(errors="replace") if written.exists() else output


def _including(env: Env, deps: Sequence[Env]) -> Env:
    """``env`` with the variables and paths of its dependencies, which are not registered."""
    variables: dict[str, str] = {}
    paths: dict[str, list[str]] = {}
    for each in (*(dep for dep in deps if not dep.toolchain), env):
        variables |= each.variables
        paths |= {name: found + paths.get(name, []) for name, found in each.search_paths().items()}
    return replace(env, variables=variables, paths=paths)
