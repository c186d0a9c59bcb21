"""Finding plugins and calling their hooks, without loading them all on every command.

Scanning entry points and importing pluggy cost more than a whole ``ck find``. So what the plugins
offer is kept in a disposable manifest, which ``ck.discovery`` makes again whenever the installed
distributions or the plugins' source files change.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import sys
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ck.actions.declare import ActionSpec
from ck.errors import CkError, did_you_mean
from ck.reporter import Reporter

if TYPE_CHECKING:
    from collections.abc import Iterable

    import pluggy

_PRIME = 2**32 - 5


class Plugins:
    """The installed plugins: their actions, their repos and their hooks."""

    def __init__(self, cache: Path, reporter: Reporter) -> None:
        # Installations may share a home. A remainder tells them apart with no library to load.
        installation = int.from_bytes(os.fsencode(sys.prefix + __file__), "big") % _PRIME
        self._manifest_path = cache / f"plugins-{installation:08x}.json"
        self._reporter = reporter
        self._checked: set[str] = set()

    @cached_property
    def actions(self) -> list[ActionSpec]:
        return list(map(ActionSpec._make, self._manifest["actions"]))

    @property
    def repos(self) -> list[Path]:
        return [Path(folder) for folder in self._manifest["repos"]]

    def collect(self, hook: str, **arguments: object) -> list[Any]:
        """Call a hook that returns lists, and join them. Later plugins come first."""
        if (calls := self._manifest["hooks"].get(hook)) is None:
            results = getattr(self._manager.hook, hook)(**arguments)
        else:
            results = [
                load_reference(function)(*(arguments[name] for name in names))
                for function, names in calls
            ]
        return [item for items in results if items is not None for item in items]

    def names(self, hook: str) -> list[str]:
        """The names of the classes that a hook without arguments contributes."""
        return sorted(self._classes_of(hook))

    def find(self, hook: str, name: str, what: str) -> Any:
        """The class of a name among those that a hook contributes. ``what`` is its kind."""
        if (found := self._classes_of(hook).get(name)) is not None:
            return load_reference(found) if isinstance(found, str) else found
        known = self.names(hook)
        hint = (
            did_you_mean(name, known) or f"choose from: {', '.join(known)}; a plugin can add more"
        )
        raise CkError(f"unknown {what} {name!r}", hint=hint)

    def _classes_of(self, hook: str) -> dict[str, Any]:
        """Each class, or a reference to it, by name. A reference spares importing the others."""
        manifest = self._manifest
        recorded = manifest["classes"].get(hook)
        if recorded and (hook in self._checked or _is_current(recorded["sources"])):
            self._checked.add(hook)
            return dict(recorded["references"])
        classes = {kind.name: kind for kind in reversed(self.collect(hook))}
        if imports := manifest["constant_hooks"].get(hook):
            from ck.discovery import record_classes

            if recorded := record_classes(classes, imports):
                manifest["classes"][hook] = recorded
                self._save(manifest)
        return classes

    @cached_property
    def _manager(self) -> pluggy.PluginManager:
        from ck.discovery import plugin_manager

        return plugin_manager(self._manifest["plugins"], self._manifest["complete"])

    @cached_property
    def _manifest(self) -> dict[str, Any]:
        distributions = _distributions()
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            manifest: dict[str, Any] = json.loads(self._manifest_path.read_bytes())
            if manifest["distributions"] == distributions and _is_current(manifest["sources"]):
                return manifest
        from ck.discovery import discover

        manifest = {"distributions": distributions, **discover(self._reporter)}
        self._save(manifest)
        return manifest

    def _save(self, manifest: dict[str, Any]) -> None:
        from ck.files import write_atomically

        if manifest["complete"]:  # else look again next time, and repeat the warning
            with contextlib.suppress(OSError):  # a read-only home only makes ck slower
                write_atomically(self._manifest_path, json.dumps(manifest).encode())


def load_reference(reference: str) -> Any:
    """The object that ``module`` or ``module:name`` stands for."""
    module, _, name = reference.partition(":")
    loaded = importlib.import_module(module)
    return getattr(loaded, name) if name else loaded


def stamps(files: Iterable[str]) -> dict[str, list[int]]:
    """The time and size of each file, by which an edit is noticed."""
    return {file: [(status := os.stat(file)).st_mtime_ns, status.st_size] for file in files}


def _is_current(sources: dict[str, list[int]]) -> bool:
    try:
        return sources == stamps(sources)
    except OSError:
        return False


def _distributions() -> list[str]:
    found = set()
    for folder in sys.path:
        with contextlib.suppress(OSError):
            found |= {name for name in os.listdir(folder or ".") if name[-5:] == "-info"}
    return sorted(found)
