"""Compatibility with scripts written for Python 2.7 to 3.8."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

_PYTHON_2_NAMES = ("unicode", "long", "xrange", "raw_input", "basestring", "execfile")


@contextlib.contextmanager
def old_imports(folder: Path) -> Iterator[None]:
    """Let a script import files from its folder, and modules that Python has removed.

    No bytecode is written.
    """
    search_path, no_bytecode, before = sys.path[:], sys.dont_write_bytecode, set(sys.modules)
    lent = {name: module for name, module in _stand_ins().items() if name not in before}
    sys.modules.update(lent)
    sys.path.append(str(folder))
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.path[:], sys.dont_write_bytecode = search_path, no_bytecode
        for name in sys.modules.keys() - before:  # another entry may have a file of that name
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            if name in lent or file.startswith(f"{folder}{os.sep}"):
                del sys.modules[name]


def advice(error: Exception) -> str:
    if isinstance(error, SyntaxError) or getattr(error, "name", "") in _PYTHON_2_NAMES:
        return "if the script was written for Python 2, it needs porting to Python 3"
    if isinstance(error, ImportError):
        if (error.name or "").partition(".")[0] in ("imp", "distutils"):
            return (
                "Python 3.12 removed imp and distutils; ck stands in for only a few of their names"
            )
        return f"scripts run in ck's own Python, so install what they import for {sys.executable}"
    if isinstance(error, EOFError):
        return "the script may be asking a question; run the command in a terminal"
    return ""


class _LooseVersion(tuple[tuple[bool, Any], ...]):
    """A stand-in for ``distutils.version.LooseVersion``, which compares digits as numbers."""

    vstring: str
    version: list[int | str]

    def __new__(cls, text: str) -> _LooseVersion:
        parts = [int(p) if p.isdigit() else p for p in re.findall(r"\d+|[^\d.]+", text)]
        self = super().__new__(cls, ((isinstance(part, int), part) for part in parts))
        self.vstring, self.version = text, parts
        return self

    def __str__(self) -> str:
        return self.vstring


def _load_source(name: str, path: str, file: object = None) -> ModuleType:
    module = ModuleType(name)
    module.__file__ = path
    exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _copy_tree(source: str, destination: str) -> None:
    shutil.copytree(source, destination, dirs_exist_ok=True)


@cache
def _stand_ins() -> dict[str, ModuleType]:
    contents: dict[str, dict[str, object]] = {
        "imp": {"load_source": _load_source, "reload": importlib.reload},
        "distutils": {"__path__": []},
        "distutils.version": {"LooseVersion": _LooseVersion, "StrictVersion": _LooseVersion},
        "distutils.spawn": {
            "find_executable": lambda name, path=None: shutil.which(name, path=path)
        },
        "distutils.dir_util": {"copy_tree": _copy_tree},
    }
    gone = [name for name in ("imp", "distutils") if not importlib.util.find_spec(name)]
    modules: dict[str, ModuleType] = {}
    for name, members in contents.items():
        package, _, child = name.partition(".")
        if package in gone:
            modules[name] = ModuleType(name)
            vars(modules[name]).update(members)
            if child:
                setattr(modules[package], child, modules[name])
    return modules
