"""A package's public names, each imported on first use, and the old paths of modules that moved."""

import importlib
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType


def lazy_exports(package: str, moved: Mapping[str, str] | None = None) -> Callable[[str], object]:
    """A ``__getattr__`` that carries out the imports under the package's ``if TYPE_CHECKING:``.

    A command then pays only for the names that it touches. ``moved`` maps the old names of the
    package's modules to their new ones, both relative to it, and keeps the old ones importable.
    """
    module, origins = sys.modules[package], {}
    with open(str(module.__file__), encoding="utf-8") as file:
        block = file.read().partition("if TYPE_CHECKING:\n")[2].partition("\nelse:")[0]
    for statement in f" {block}".split(" from ")[1:]:
        origin, _, *names = statement.translate(str.maketrans("(),", "   ")).split()
        origins.update(dict.fromkeys(names, origin))
    if moved:
        paths = {f"{package}.{old}": f"{package}.{new}" for old, new in moved.items()}
        sys.meta_path.append(_MovedModules(paths))

    def look_up(name: str) -> object:
        if name not in origins:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = vars(module)[name] = getattr(importlib.import_module(origins[name]), name)
        return value

    return look_up


class _MovedModules:
    """An import finder and loader that answers an old name with the module of the new one."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        self._paths = paths

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._paths else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._paths[module.__name__])
