"""A CK 2 program's commands and dependencies, in the terms of ours."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from ck import Cid, CkError, Context, as_flag, as_list, read_document
from ck_legacy.programs.keys import compiler_variable, passed_over
from ck_program import Program, RunOptions, builds_folder, folder_of

BUILD_OPTIONS = ("speed", "flags", "lflags", "static")
REQUEST = "ck-request.json"
"""In a build's folder: the options with which ``ck compile`` asked for it."""

_VARIABLE = r"\$#env1#\$(\w+)\$#env2#\$"
_TAKEN = r"\$#(ck_take_from_\{(.*?)\})#\$"
_CONSTANTS = {"$#script_ext#$": ".sh", "$#dir_sep#$": "/"}
_C_LANGUAGES = {"lang-c", "lang-cpp"}


class Ck2Program(Program):
    @cached_property
    def meta(self) -> dict[str, Any]:
        """The meta, with the placeholders filled that are the same on every POSIX system."""
        text = json.dumps(super().meta)
        if "$#env1#$" in text:
            text = re.sub(_VARIABLE, r"$<<\1>>$", text)
        for placeholder, value in _CONSTANTS.items():
            text = text.replace(placeholder, value)
        return dict(json.loads(text))

    @property
    def compiles(self) -> bool:
        has_recipe = self.meta.get("source_files") or self.meta.get("compile_cmds")
        return bool(has_recipe) and not as_flag(self.meta.get("no_compile"))

    @property
    def commands(self) -> dict[str, dict[str, Any]]:
        """The commands, each with its ``cmd_key``, which chooses references and dependencies."""
        return {key: {**command, "cmd_key": key} for key, command in super().commands.items()}

    def command(self, context: Context, key: str) -> dict[str, Any]:
        command = super().command(context, key)
        for name in passed_over(self.meta, command):
            context.store.warn(f"{self.entry}: going on without {name}, which is not supported")
        text = json.dumps([command, self.meta.get("run_vars")])
        for name, address in re.findall(_TAKEN, text) if "ck_take_from_" in text else ():
            cid = Cid.parse(address if ":" in address else f"program:{address}")
            try:
                self.derived[name] = f"{context.store.entry(cid).path}/"
            except CkError as error:
                raise CkError(f"{self.entry}: $#{name}#$: {error.message}") from error
        return command

    def options_for_run(self, context: Context, given: RunOptions) -> RunOptions:
        """The options, with those of the last ``ck compile`` if none of them is given."""
        requests = list(folder_of(builds_folder(context), self.entry).glob(f"*/{REQUEST}"))
        if not requests or given.compiler_options:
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
        """The ``run_deps``, and a script's ``compile_deps``, which name its interpreter."""
        unbuilt = {} if self.compiles_for(command) else super().compile_deps(command)
        return _for_command({**unbuilt, **super().run_deps(command)}, command)


def as_typed(options: Mapping[str, object]) -> str:
    """The build options that are set, as on a command line."""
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
    """Ask for the nvcc that ck's own soft finds, the only one that the toolchain can drive."""
    tags = as_list(request["tags"])
    if "compiler" not in tags or not {"cuda", "lang-c-cuda"} & set(tags):
        return request
    return {**request, "tags": ["compiler", "lang-cuda"], "force_target_as_host": True}


def _updated(request: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    tags = {
        key: as_list(request.get(key)) + as_list(update.get(key)) for key in ("tags", "no_tags")
    }
    return {**request, **update, **tags}
