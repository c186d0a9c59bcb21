"""A package's public names, each imported on first use, and the old paths of modules that moved."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec


def lazy_exports(package: str, moved: Mapping[str, str] | None = None) -> Callable[[str], object]:
    """A ``__getattr__`` that carries out the imports under the package's ``if TYPE_CHECKING:``.

    A command then pays only for the names that it touches. The block may hold only ``from``
    imports, and the package must ship its source. ``moved`` maps the old names of the package's
    modules to their new ones, both relative to it, and keeps the old ones importable.
    """
    module = sys.modules[package]
    if moved:
        paths = {f"{package}.{old}": f"{package}.{new}" for old, new in moved.items()}
        sys.meta_path.append(_MovedModules(paths))

    def look_up(name: str) -> object:
        if not (origin := _origins(module).get(name)):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        source, original = origin
        value = vars(module)[name] = getattr(importlib.import_module(source, package), original)
        return value

    return look_up


@cache
def _origins(module: Any) -> dict[str, tuple[str, str]]:
    """The module and the name there of each export. ``ast`` would take longer to import."""
    words: list[str] = []
    is_inside = False
    for line in module.__loader__.get_data(module.__file__).decode(errors="replace").splitlines():
        code = line.partition("#")[0].rstrip()
        if code[:1].strip():
            is_inside = code in ("if TYPE_CHECKING:", "if typing.TYPE_CHECKING:")
        elif is_inside:
            words.append(code)
    text = " ".join(" ".join(words).translate(str.maketrans("();\\", "    ")).split())
    before, *statements = f" {text}".split(" from ")
    refusal = ImportError(f"{module.__file__}: expected only from-imports under if TYPE_CHECKING:")
    if before or not statements:
        raise refusal
    origins = {}
    for statement in statements:
        source, _, names = statement.partition(" import ")
        for item in names.split(","):
            match item.split():
                case [name]:
                    origins[name] = source, name
                case [original, "as", name]:
                    origins[name] = source, original
                case [_, *_]:
                    raise refusal
    return origins


class _MovedModules:
    """An import finder and loader that answers an old name with the module of the new one."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        self._paths = paths

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self._paths:
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._paths[module.__name__])
