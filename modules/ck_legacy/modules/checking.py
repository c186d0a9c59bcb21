"""Checking a repo's Python files for ``ck validate``. They are parsed, never run."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from ck import Context, Entry
from ck_legacy import kernel
from ck_legacy.kernel.calling import is_missing
from ck_legacy.modules.running import CODE, functions_of, parsed

_HOOK_FILES = ("customize.py", "custom.py", "preprocess.py", "postprocess.py")


def problems(context: Context, entry: Entry) -> Iterator[str]:
    if entry.module.name == "module":
        yield from _module_problems(context, entry)
    for path in (entry.path / name for name in _HOOK_FILES):
        if path.is_file():
            yield from _unsupported(context, path, parsed(path))


def _module_problems(context: Context, entry: Entry) -> Iterator[str]:
    if not context.store.own_module(entry.name):
        if (entry.path / CODE).exists():
            context.reporter.note(f"{entry}: ck has this module built in, so {CODE} never runs")
        return
    if not (functions := functions_of(entry)):
        return
    tree = parsed(entry.path / CODE)
    yield from _unsupported(context, entry.path / CODE, tree)
    names = set(_bound_names(tree))
    for action, function in functions.items():
        if not names & {function, "*"}:
            yield f"the action {action} has no function {function} in {CODE}"
    if entry.meta.get("default_action_name"):
        yield "the key default_action_name is not supported"


def _bound_names(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def _unsupported(context: Context, path: Path, tree: ast.Module) -> Iterator[str]:
    lines: dict[str, int] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.expr) and (lacking := _lacking(context, node)):
            lines[lacking] = min(node.lineno, lines.get(lacking, node.lineno))
    for lacking in sorted(lines, key=lines.__getitem__):
        yield f"{path.name}, line {lines[lacking]}: {lacking} is not supported"


def _lacking(context: Context, node: ast.expr) -> str:
    """The unsupported kernel function or action that an expression uses, or an empty string.

    By CK 2's custom the kernel is called ``ck`` everywhere, and requests are written out.
    """
    match node:
        case ast.Attribute(ast.Name("ck"), name) if name not in kernel.NAMES and name != "kernel":
            return f"ck.{name} of CK 2's kernel"
        case ast.Dict(keys, values):
            request = {_text(key): _text(value) for key, value in zip(keys, values, strict=True)}
            action, module = request.get("action"), request.get("module_uoa")
            if action and module and is_missing(context, action, module):
                return f"the action {action} of {module}"
    return ""


def _text(node: ast.expr | None) -> str:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Subscript(ast.Subscript(_, ast.Constant("module_deps")), ast.Constant(str(name))):
            return name
    return ""
