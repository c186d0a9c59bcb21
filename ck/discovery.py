"""Loading every plugin with pluggy, to make the manifest that ``ck.plugins`` reads."""

from __future__ import annotations

import ast
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pluggy

from ck import hooks, plugins
from ck.actions import declare, inspection
from ck.errors import CkError
from ck.plugins import load_reference, stamps
from ck.reporter import Reporter

_BUILTIN = {"ck": "ck.builtin.plugin"}
_DISTRIBUTION = "ck-workflows"
_PLAIN_OPTIONS = {"specname", "optionalhook", "tryfirst", "trylast"}


def discover(reporter: Reporter) -> dict[str, Any]:
    """The manifest of the installed plugins. One that is broken is left out, with a warning."""
    points = entry_points(group="ck")
    installed = _BUILTIN | {point.name: point.value for point in points}
    working, actions = {}, []
    for name, reference in installed.items():
        try:
            plugin = _marked(load_reference(reference))
            functions = plugin.ck_actions() if hasattr(plugin, "ck_actions") else ()
            actions += [inspection.describe(function) for function in functions]
            working[name] = reference
        except Exception as error:  # one broken plugin must not take ck down
            reporter.warn(f"plugin {name} is left out: {type(error).__name__}: {error}")
    manager = plugin_manager(working, complete := working == installed)
    callers = {name: caller for name, caller in vars(manager.hook).items() if caller.spec}
    calls = {name: _direct_calls(caller) for name, caller in callers.items()}
    groups = [load_reference(group.reference) for spec in actions for group in spec.groups]
    owners = [
        *(base for group in groups for base in group.__mro__),
        *(caller.spec.function for caller in callers.values()),
        *(impl.function for caller in callers.values() for impl in caller.get_hookimpls()),
    ]
    references = [*working.values(), *(spec.function for spec in actions)]
    modules = [reference.partition(":")[0] for reference in references]
    modules += [__name__, plugins.__name__, inspection.__name__, declare.__name__]
    outside = [point for point in points if point.dist and point.dist.name != _DISTRIBUTION]
    modules += [name for point in outside for name in _helper_modules(point.module)]
    return {
        "complete": complete,
        "plugins": working,
        "actions": actions,
        "repos": [str(folder) for folders in manager.hook.ck_repos() for folder in folders],
        "hooks": calls,
        "constant_hooks": {
            name: imports
            for name, caller in callers.items()
            if calls[name] is not None and (imports := _constant_imports(caller))
        },
        "classes": {},
        "sources": _sources([*modules, *(owner.__module__ for owner in owners)]),
    }


def plugin_manager(references: Mapping[str, str], complete: bool) -> pluggy.PluginManager:
    """A manager with these plugins registered. ``complete`` says that none was left out."""
    manager = pluggy.PluginManager("ck")
    manager.add_hookspecs(_marked(hooks))
    try:
        for name, reference in references.items():
            manager.register(_marked(load_reference(reference)), name)
        for namespaces in manager.hook.ck_hookspecs():
            for namespace in namespaces:
                manager.add_hookspecs(_marked(namespace))
        if complete:  # else an unknown hook may be one that the broken plugin declares
            manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise CkError(f"plugin {manager.get_name(error.plugin)}: {error}") from error
    return manager


def record_classes(classes: Mapping[str, Any], imports: list[str]) -> dict[str, Any] | None:
    """The manifest's record of a hook's classes, or ``None`` if one cannot be imported by name."""
    references = {name: _reference(kind) for name, kind in classes.items()}
    if not (all(references.values()) and all(map(inspect.isclass, classes.values()))):
        return None
    # A class may take its name from a base or a constant, or reach the hook through a re-export.
    owners = [base.__module__ for kind in classes.values() for base in kind.__mro__]
    packages = {owner.partition(".")[0] for owner in (*owners, *imports)}
    loaded = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {"references": references, "sources": _sources(loaded)}


def _helper_modules(plugin: str) -> list[str]:
    """The loaded modules that an outside plugin may take its actions or their types from.

    The bundled plugins keep those beside their actions, and so are spared a ``stat`` of each file.
    """
    top = sys.modules.get(plugin.partition(".")[0])
    folder = Path(getattr(top, "__file__", None) or os.devnull).parent
    if folder.name.endswith("-packages"):  # a lone module among other people's
        return []
    files = {name: getattr(module, "__file__", None) for name, module in list(sys.modules.items())}
    return [name for name, file in files.items() if file and Path(file).is_relative_to(folder)]


def _marked(namespace: Any) -> Any:
    """Put pluggy's own marks on the functions that ``ck.hookimpl`` and ``ck.hookspec`` marked."""
    markers: dict[str, Callable[..., Any]] = {
        "ck_hookimpl": pluggy.HookimplMarker("ck"),
        "ck_hookspec": pluggy.HookspecMarker("ck"),
    }
    for name in dir(namespace):
        if inspect.isroutine(member := getattr(namespace, name, None)):
            for attribute, marker in markers.items():
                if (options := getattr(member, attribute, None)) is not None:
                    marker(getattr(member, "__func__", member), **options)
    return namespace


def _direct_calls(caller: Any) -> list[tuple[str, list[str]]] | None:
    """Each function of a hook with its arguments, in pluggy's order; ``None`` if it needs pluggy.

    That is so for wrappers, for methods, and for hooks that are declared with options.
    """
    if getattr(caller.spec.function, "ck_hookspec", None) != {}:
        return None
    calls = []
    for impl in reversed(caller.get_hookimpls()):
        options, reference = getattr(impl.function, "ck_hookimpl", None), _reference(impl.function)
        if options is None or options.keys() - _PLAIN_OPTIONS or impl.kwargnames or not reference:
            return None
        calls.append((reference, list(impl.argnames)))
    return calls


def _constant_imports(caller: Any) -> list[str]:
    """The modules that a hook's functions import from, if all they do is return what they import.

    Only then can its result be kept: any other code may depend on what is installed or set.
    """
    modules = []
    for impl in caller.get_hookimpls():
        try:
            definitions = ast.parse(inspect.getsource(impl.function)).body
        except (OSError, SyntaxError, TypeError):
            return []
        match definitions:
            case [
                ast.FunctionDef(decorator_list=[_], body=[*steps, ast.Return(ast.List(items))])
            ] if not impl.argnames:
                imports = [step for step in steps if isinstance(step, ast.ImportFrom)]
                names = {alias.asname or alias.name for step in imports for alias in step.names}
                if imports != steps or any(getattr(item, "id", "") not in names for item in items):
                    return []
                modules += [impl.function.__module__, *(step.module or "" for step in imports)]
            case _:
                return []
    return modules


def _reference(value: Any) -> str:
    """``module:name`` if that leads back to ``value``, and else an empty string."""
    module, name = getattr(value, "__module__", ""), getattr(value, "__name__", "")
    return f"{module}:{name}" if getattr(sys.modules.get(module), name, None) is value else ""


def _sources(modules: Iterable[str]) -> dict[str, list[int]]:
    """The stamps of the files of loaded modules. For a module in a zip file, that is the zip."""
    files = {
        getattr(getattr(module, "__loader__", None), "archive", None)
        or getattr(module, "__file__", None)
        for module in map(sys.modules.get, modules)
    }
    return stamps(sorted(filter(None, files)))
