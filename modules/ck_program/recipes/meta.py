"""A program's meta with its short forms spelled out, and a bare command as a program."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ck import CkError, Context, Entry, Project, as_flag, merged
from ck_package import PLACEHOLDER

_BESIDE_RUN = ("checks", "metrics", "run_input_files")
_PYTHON_COMMANDS = ("python", "python3", "pytest")
_PYTHON_FILES = ("pyproject.toml", "setup.py", "requirements.txt")
_FOR_COMPILER = ("compile_flags", "link_flags", "extra_ld_vars", "build_compiler_vars")
_GIVEN = ("src_path", "run_path", "python")


def spelled_out(entry: Entry) -> dict[str, Any]:
    """The meta with ``run`` as its default command, and the build that a Python project implies."""
    meta = entry.checked_meta()
    default = meta.get("run_cmds", {}).get("default", {}).get("run_time", {})
    if entry.project and entry.project.file:
        for keys, cause in _without_effect(meta, default):
            raise entry.error(keys, cause)
    if "run" not in meta or default.keys() & {"argv", "run_cmd_main"}:
        return meta
    run_time = {"argv": meta["run"], **{key: meta[key] for key in _BESIDE_RUN if key in meta}}
    meta = merged(meta, {"run_cmds": {"default": {"run_time": run_time}}})
    is_python = entry.project and meta["run"][:1] and meta["run"][0] in _PYTHON_COMMANDS
    if is_python and not meta.keys() & {"build", "source_files"}:
        has_needs = any((entry.path / name).exists() for name in _PYTHON_FILES)
        return meta | ({"build": {"system": "venv"}} if has_needs else {})
    return meta


def _without_effect(
    meta: Mapping[str, Any], default: Mapping[str, Any]
) -> Iterator[tuple[list[str], str]]:
    """The keys that nothing would read, each with the reason."""
    compiles = meta.keys() & {"build", "source_files"} and not as_flag(meta.get("no_compile"))
    is_python = meta.get("build", {}).get("system") == "venv" and "compile_deps" not in meta
    unused = {
        "source_files": "build" in meta and "build says what to compile",
        "build": not compiles and "no_compile is set",
        "include_dirs": "source_files" not in meta and "it is for source_files",
        "run": default.keys() & {"argv", "run_cmd_main"} and "run_cmds.default has a command",
        "thresholds": "results" not in meta
        and meta.get("thresholds", {}).keys() - {"*"}
        and "without results there are no cases; see min_effect",
        **dict.fromkeys(_FOR_COMPILER, (is_python or not compiles) and "nothing is compiled"),
        **dict.fromkeys(("compile_deps", "target_file"), not compiles and "nothing is compiled"),
        "run_input_files": "run" not in meta and "it belongs in a command's run_time",
    }
    yield from (
        ([k], f"{k} has no effect: {why}") for k, why in unused.items() if why and k in meta
    )
    others = json.dumps({key: value for key, value in meta.items() if key != "params"})
    conditions = " ".join(re.findall(r'"when": \{[^}]*', others))
    for name in meta.get("params", ()):
        if not (re.search(rf"\$#\??{name}#\$", others) or f'"{name}":' in conditions):
            yield ["params", name], f"the parameter {name} has no effect: nothing has $#{name}#$"


def command_context(
    context: Context, words: Sequence[str], prepare: str, values: Mapping[str, Sequence[object]]
) -> tuple[Context, Entry]:
    """A context that has a program with no command of its own, to be given ``words`` as that.

    Each placeholder becomes a parameter, whose type is that of the ``values`` it is to take.
    """
    params = {}
    for found in PLACEHOLDER.finditer(" ".join([*words, prepare])):
        if (name := found["name"]) and name not in _GIVEN:
            if name not in values or not name.isidentifier():
                hint = f"give its values with ck benchmark --sweep.{name}=A,B"
                raise CkError(f"$#{name}#$ has no value", hint=hint)
            params[name] = {"type": _type_of(values[name])}
    name = re.sub(r"[^\w+]+", "-", os.path.basename(words[0]), flags=re.ASCII).strip("-")[:100]
    meta = {"params": params, "run_cmds": {"default": {"run_time": {"argv": []}}}}
    project = Project(Path.cwd(), document={"programs": {name or "command": meta}})
    own = Context(context.reporter, project=project)
    return own, next(project.entries(own.store, own.store.module("program"), ""))


def _type_of(values: Sequence[object]) -> str:
    """Numbers only if they read back as they were typed, since the command gets them as text."""
    for name, kind in (("integer", int), ("number", float)):
        try:
            if all(
                str(kind(str(value))) == str(value) and "n" not in str(value) for value in values
            ):
                return name
        except ValueError:
            continue
    return "string"
