"""A plugin's `__all__` is all that other plugins use of it, and the manual lists it."""

import ast
import importlib
import inspect
import re

import pytest

from support import ROOT

PLUGINS = sorted(folder.name for folder in (ROOT / "modules").glob("ck_*"))
# The manual shows these two as modules.
PUBLIC_MODULES = ("ck_experiment.report.charts", "ck_experiment.report.page")


def exported(package):
    return getattr(importlib.import_module(package), "__all__", [])


def imports_of(plugin):
    for file in (ROOT / "modules" / plugin).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("plugin", PLUGINS)
def test_a_plugin_imports_only_what_others_export(plugin):
    others = [name for name in ("ck", *PLUGINS) if name != plugin]
    allowed = {"ck", *(f"{other}.{name}" for other in others for name in exported(other))}
    foreign = {name for name in imports_of(plugin) if name.partition(".")[0] in others}
    assert {name for name in foreign - allowed if not name.startswith(PUBLIC_MODULES)} == set()


@pytest.mark.parametrize("package", ["ck", *filter(exported, PLUGINS)])
def test_the_manual_lists_exactly_what_is_exported(package):
    section = (
        (ROOT / "docs/api.md").read_text().partition(f"## `{package}`\n")[2].partition("## ")[0]
    )
    rows = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    assert sorted(re.findall(r"`(\w+)`", " ".join(rows))) == sorted(exported(package))
    values = [getattr(importlib.import_module(package), name) for name in exported(package)]
    assert [value for value in values if inspect.isfunction(value) and not value.__doc__] == []
