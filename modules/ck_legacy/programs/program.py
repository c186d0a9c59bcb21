"""A CK 2 program's commands and dependencies, in the terms of ours."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ck import Cid, CkError, Context, as_flag, as_list, read_document
from ck_legacy.programs.keys import compiler_variable, passed_over
from ck_program import Program, RunOptions, builds_folder, folder_of

BUILD_OPTIONS = ("speed", "flags", "lflags", "static")
REQUEST = "ck-request.json"
"""In a build's folder: the options with which ``ck compile`` asked for it."""

_VARIABLE = re.compile(r"\$#env1#\$(\w+)\$#env2#\$")
_TAKEN = re.compile(r"\$#(ck_take_from_\{(.*?)\})#\$")
_CONSTANTS = {"$#script_ext#$": ".sh", "$#dir_sep#$": "/"}
_C_LANGUAGES = {"lang-c", "lang-cpp"}


@dataclass(frozen=True)
class Ck2Program(Program):
    @cached_property
    def meta(self) -> dict[str, Any]:
        """With the placeholders filled that are the same on every POSIX system."""
        text = _VARIABLE.sub(r"$<<\1>>$", json.dumps(self.entry.meta))
        for placeholder, value in _CONSTANTS.items():
            text = text.replace(placeholder, value)
        return dict(json.loads(text))

    @property
    def compiles(self) -> bool:
        has_recipe = self.meta.get("source_files") or self.meta.get("compile_cmds")
        return bool(has_recipe) and not as_flag(self.meta.get("no_compile"))

    @property
    def commands(self) -> dict[str, dict[str, Any]]:
        """Each knows its ``cmd_key``, by which references and dependencies are chosen."""
        return {key: {**command, "cmd_key": key} for key, command in super().commands.items()}

    def command(self, context: Context, key: str) -> dict[str, Any]:
        command = super().command(context, key)
        for name in passed_over(self.meta, command):
            context.store.warn(f"{self.entry}: going on without {name}, which is not supported")
        for name, address in _TAKEN.findall(json.dumps([command, self.meta.get("run_vars")])):
            cid = Cid.parse(address if ":" in address else f"program:{address}")
            try:
                self.derived[name] = f"{context.store.entry(cid).path}/"
            except CkError as error:
                raise CkError(f"{self.entry}: $#{name}#$: {error.message}") from error
        return command

    def options_for_run(self, context: Context, given: RunOptions) -> RunOptions:
        """CK 2's users say ``ck compile --speed``, and expect a plain ``ck run`` to use that."""
        requests = list(folder_of(builds_folder(context), self.entry).glob(f"*/{REQUEST}"))
        if not requests or any(getattr(given, name) for name in BUILD_OPTIONS):
            return given
        last = read_document(max(requests, key=lambda file: file.stat().st_mtime_ns))
        if chosen := {name: last[name] for name in BUILD_OPTIONS if last.get(name)}:
            context.reporter.note(f"Using {as_typed(chosen)}, from the last ck compile")
        return replace(given, **chosen)

    def compile_deps(self, command: Mapping[str, Any]) -> dict[str, Any]:
        deps = _for_command(super().compile_deps(command), command)
        compiler = compiler_variable(self.meta)
        if compiler == "CK_NVCC":
            deps = {name: _with_our_toolkit(request) for name, request in deps.items()}
        tags = {tag for request in deps.values() for tag in as_list(request["tags"])}
        if compiler in ("CK_CC", "CK_CXX") or tags & _C_LANGUAGES:
            return deps
        # The libraries of a CUDA, Fortran or Java program are still built with a C compiler.
        return {"cc": {"tags": "compiler,lang-c"}, **deps}

    def run_deps(self, command: Mapping[str, Any]) -> dict[str, Any]:
        """CK 2's scripts ask for their interpreter in ``compile_deps``."""
        unbuilt = {} if self.compiles_for(command) else super().compile_deps(command)
        return _for_command({**unbuilt, **super().run_deps(command)}, command)


def as_typed(options: Mapping[str, object]) -> str:
    """Those of the build options that are set, as on a command line."""
    chosen = ((name, value) for name, value in options.items() if value)
    return shlex.join(f"--{name}" if v is True else f"--{name}={v}" for name, v in chosen)


def _for_command(deps: Mapping[str, Any], command: Mapping[str, Any]) -> dict[str, Any]:
    key, updates = command.get("cmd_key"), command.get("update_deps", {})
    return {
        name: _updated(request, updates.get(name, {}))
        for name, request in deps.items()
        if key is None or key in (as_list(request.get("only_for_cmd")) or [key])
    }


def _with_our_toolkit(request: dict[str, Any]) -> dict[str, Any]:
    """The toolchain knows how to drive only the nvcc that ck's own soft finds."""
    tags = as_list(request["tags"])
    if "compiler" not in tags or not {"cuda", "lang-c-cuda"} & set(tags):
        return request
    return {**request, "tags": ["compiler", "lang-cuda"], "force_target_as_host": True}


def _updated(request: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    tags = {
        key: as_list(request.get(key)) + as_list(update.get(key)) for key in ("tags", "no_tags")
    }
    return {**request, **update, **tags}
