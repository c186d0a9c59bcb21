"""Finding plugins without paying for them on every command.

Scanning entry points and importing pluggy cost more than a whole ``ck find``. So what the
plugins offer is kept in a disposable manifest, rebuilt whenever the installed distributions or
the plugins' source files change, and pluggy is loaded only when a hook is called.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import sys
import zlib
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ck.actions.declare import ActionSpec
from ck.errors import CkError, did_you_mean
from ck.files import write_atomically
from ck.reporter import Reporter

if TYPE_CHECKING:
    import pluggy

_BUILTIN = {"ck": "ck.builtin.plugin"}


class Plugins:
    def __init__(self, cache: Path, reporter: Reporter) -> None:
        installation = zlib.crc32(os.fsencode(sys.prefix + __file__))
        self._manifest_path = cache / f"plugins-{installation:08x}.json"
        self._reporter = reporter

    @cached_property
    def actions(self) -> list[ActionSpec]:
        return [ActionSpec(*fields) for fields in self._manifest["actions"]]

    @property
    def repos(self) -> list[Path]:
        return [Path(folder) for folder in self._manifest["repos"]]

    def collect(self, hook: str, **arguments: object) -> list[Any]:
        """Call a hook that returns lists, and join them. Later plugins come first."""
        return _collect(self._manager, hook, **arguments)

    def names(self, hook: str) -> list[str]:
        """The names of the classes that a hook without arguments contributes."""
        return sorted({kind.name for kind in self.collect(hook)})

    def find(self, hook: str, name: str, what: str) -> Any:
        """The class of a name among those that a hook contributes. ``what`` is its kind."""
        for kind in self.collect(hook):
            if kind.name == name:
                return kind
        known = self.names(hook)
        hint = (
            did_you_mean(name, known) or f"choose from: {', '.join(known)}; a plugin can add more"
        )
        raise CkError(f"unknown {what} {name!r}", hint=hint)

    @cached_property
    def _manager(self) -> pluggy.PluginManager:
        return self._load(self._manifest["plugins"], self._manifest["complete"])

    @cached_property
    def _manifest(self) -> dict[str, Any]:
        distributions = _distributions()
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            manifest: dict[str, Any] = json.loads(self._manifest_path.read_bytes())
            sources = manifest["sources"]
            if manifest["distributions"] == distributions and sources == _stamps(list(sources)):
                return manifest
        manifest = {"distributions": distributions, **self._survey()}
        if manifest["complete"]:  # else survey again next time, and repeat the warning
            with contextlib.suppress(OSError):  # a read-only home only makes ck slower
                write_atomically(self._manifest_path, json.dumps(manifest).encode())
        return manifest

    def _survey(self) -> dict[str, Any]:
        from importlib.metadata import entry_points

        from ck.actions import inspection

        installed = _BUILTIN | {point.name: point.value for point in entry_points(group="ck")}
        working, actions = {}, []
        for name, reference in installed.items():
            try:
                plugin = load_reference(reference)
                functions = plugin.ck_actions() if hasattr(plugin, "ck_actions") else ()
                actions += [inspection.describe(function) for function in functions]
                working[name] = reference
            except Exception as error:  # one broken plugin must not take ck down
                self._reporter.warn(f"plugin {name} is left out: {type(error).__name__}: {error}")
        references = [*working.values(), *(spec.function for spec in actions), inspection.__name__]
        references += [group.reference for spec in actions for group in spec.groups]
        sources = {sys.modules[name.partition(":")[0]].__file__ or "" for name in references}
        manager = self._load(working, complete := working == installed)
        return {
            "complete": complete,
            "plugins": working,
            "actions": actions,
            "repos": [str(folder) for folder in _collect(manager, "ck_repos")],
            "sources": _stamps(sorted(sources)),
        }

    @staticmethod
    def _load(references: dict[str, str], complete: bool) -> pluggy.PluginManager:
        import pluggy

        from ck import hooks

        manager = pluggy.PluginManager("ck")
        manager.add_hookspecs(hooks)
        try:
            for name, reference in references.items():
                manager.register(load_reference(reference), name)
            for specifications in _collect(manager, "ck_hookspecs"):
                manager.add_hookspecs(specifications)
            if complete:  # else an unknown hook may be one that the broken plugin declares
                manager.check_pending()
        except pluggy.PluginValidationError as error:
            raise CkError(f"plugin {manager.get_name(error.plugin)}: {error}") from error
        return manager


def load_reference(reference: str) -> Any:
    """The object that ``module`` or ``module:name`` stands for."""
    module, _, name = reference.partition(":")
    loaded = importlib.import_module(module)
    return getattr(loaded, name) if name else loaded


def _collect(manager: pluggy.PluginManager, hook: str, **arguments: object) -> list[Any]:
    return [item for items in getattr(manager.hook, hook)(**arguments) for item in items]


def _distributions() -> list[str]:
    found = set()
    for folder in sys.path:
        with contextlib.suppress(OSError):
            found |= {name for name in os.listdir(folder or ".") if name.endswith("-info")}
    return sorted(found)


def _stamps(files: list[str]) -> dict[str, int]:
    return {file: os.stat(file).st_mtime_ns for file in files if file}
