"""``ck init``: a ck.yaml for the benchmarks that a checkout has."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ck import CkError, Context, Project, action, write_atomically
from ck_repo import is_clone


@dataclass(frozen=True)
class Initialized:
    path: Path
    programs: list[str]
    _text: str

    def view(self) -> Iterator[str]:
        yield f"Wrote {self.path}:\n"
        yield from self._text.splitlines()
        yield "\nNext: ck benchmark"


@action("init", featured=4)
def init(context: Context) -> Initialized:
    """Write a ck.yaml for the benchmarks of the project that you are in.

    It asks CMake, Meson or Cargo for their targets, which configures the project in a scratch
    folder, and it looks through a Makefile and through pytest's files.

    Example:
        ck init
    """
    from ck_program.building.discovery import discover

    here = Path.cwd()
    folder = next((parent for parent in (here, *here.parents) if is_clone(parent)), here)
    if (path := folder / Project.FILE).exists():
        raise CkError(f"{path} exists", hint="edit it, or delete it first", code=16)
    programs = discover(context, folder)
    if not programs:
        hint = "write ck.yaml by hand, or time any command with: ck benchmark -- COMMAND"
        raise CkError(f"found no benchmark in {folder}", hint=hint)
    lines = ["programs:"]
    for name, meta in programs.items():
        lines += [f"  {_flow(name)}:", *(f"    {key}: {_flow(v)}" for key, v in meta.items())]
    write_atomically(path, (text := "\n".join(lines) + "\n").encode())
    return Initialized(path, list(programs), text)


def _flow(value: Any) -> str:
    """A value as YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    is_plain = re.fullmatch(r"-*[A-Za-z_][\w./=-]*", value) and value.lower() not in (
        "true",
        "false",
        "null",
    )
    return value if is_plain else json.dumps(value, ensure_ascii=False)
