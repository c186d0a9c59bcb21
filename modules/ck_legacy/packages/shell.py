"""Converting between variables and the shell text in which CK 2 keeps an environment."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ck import CkError, as_text
from ck_platform import capture

_TIMEOUT_S = 60
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "PYTHONPATH", "PKG_CONFIG_PATH")
_EXTENDED = re.compile(r"\b(\w*PATH)=.*\$\{?\1\b")
_OF_THE_SHELL = ("_", "PWD", "OLDPWD", "SHLVL")


def bash() -> str:
    if found := shutil.which("bash"):
        return found
    raise CkError("CK 2's scripts need bash, which is not on PATH", hint="install it")


def exports(variables: Mapping[str, object]) -> str:
    """Lines that set variables as a meta writes them: the shell expands ``$NAME`` in a value."""
    lines = []
    for name, value in variables.items():
        text = re.sub(r"\$<<(\w+)>>\$", r"${\1}", as_text(value))
        if not re.fullmatch(r'"[^"]*"', text):
            text = '"' + re.sub(r'\\.|(["\\])', _escaped, text, flags=re.DOTALL) + '"'
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):  # any other key is a comment
            lines.append(f"export {name}={text}\n")
    return "".join(lines)


def _escaped(match: re.Match[str]) -> str:
    return f"\\{match[1]}" if match[1] else match[0]


def literal_exports(variables: Mapping[str, object]) -> str:
    return "".join(f"export {k}={shlex.quote(as_text(v))}\n" for k, v in variables.items())


def effect(
    owner: object, script: str, known: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The variables that sourcing ``script`` sets, and the folders that it adds to search paths."""
    searched = {*_SEARCH_PATHS, *_EXTENDED.findall(script)}
    start = {name: os.environ[name] for name in ("HOME", "USER") if name in os.environ}
    start |= {name: value for name, value in known.items() if name not in searched}
    before, after = _around(owner, script, start | {"PATH": os.defpath})
    variables, paths = {}, {}
    for name, value in after.items():
        if name in searched:
            old = ("", *before.get(name, "").split(os.pathsep))
            if added := [part for part in value.split(os.pathsep) if part not in old]:
                paths[name] = list(dict.fromkeys(added))
        elif name.isidentifier() and name not in _OF_THE_SHELL and before.get(name) != value:
            variables[name] = value
    return variables, paths


def _around(owner: object, script: str, variables: Mapping[str, str]) -> list[dict[str, str]]:
    """A shell's variables before and after it sources ``script``."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "env.sh").write_bytes(os.fsencode(f"{script}\n"))
        command = (
            'cd "$0" && "$BASH" -n env.sh && env -0 > before && '
            '{ . ./env.sh; command -p env -0 > "$0/after"; }'
        )
        argv = [bash(), "-c", command, folder]
        outcome, output = capture(argv, timeout_s=_TIMEOUT_S, variables=variables)
        if outcome.status or not Path(folder, "after").exists():
            raise outcome.failure(f"the env.sh of {owner}", output.encode())
        return [_listed(Path(folder, name)) for name in ("before", "after")]


def _listed(file: Path) -> dict[str, str]:
    items = filter(None, os.fsdecode(file.read_bytes()).split("\0"))
    return {name: value for name, _, value in (item.partition("=") for item in items)}
