"""The kernel's hooks. A plugin is a module in the ``ck`` entry-point group that fills some."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    import pluggy

    from ck.actions.module_actions import ModuleAction
    from ck.context import Context
    from ck.diagnosis import Finding
    from ck.store.draft import Draft
    from ck.store.entry import Entry


def _marker(attribute: str) -> object:
    """A decorator like pluggy's that only notes its options, so that pluggy need not be loaded."""

    def mark(function: Any = None, **options: object) -> Any:
        """Mark a function as a hook's, taking the options of pluggy's marker of this name."""
        if function is None:
            return lambda function: mark(function, **options)
        setattr(function, attribute, options)
        return function

    return mark


hookspec = cast("pluggy.HookspecMarker", _marker("ck_hookspec"))
hookimpl = cast("pluggy.HookimplMarker", _marker("ck_hookimpl"))


@hookspec
def ck_actions() -> Iterable[Callable[..., object]]:
    """Functions marked with ``@action``. Import them inside the hook, to keep loading lazy."""
    return ()


@hookspec
def ck_repos() -> Iterable[Path]:
    """Folders of read-only repos that ship with the plugin."""
    return ()


@hookspec
def ck_hookspecs() -> Iterable[object]:
    """Modules of ``@hookspec`` functions, through which others extend this plugin."""
    return ()


@hookspec
def ck_diagnose(context: Context) -> Iterable[Finding]:
    """Lines for ``ck doctor``. Look, but change nothing and contact no address."""
    return ()


@hookspec
def ck_problems(context: Context, entry: Entry) -> Iterable[str]:
    """For ``ck validate``: what is wrong with an entry beyond its meta's schema. Run nothing.

    It is called for the entries of every module. A ``CkError`` counts as one problem.
    """
    return ()


@hookspec
def ck_module_actions(context: Context, module: Entry) -> Iterable[ModuleAction]:
    """The actions that the ``module`` entry of a repo's own module defines. Run nothing yet.

    One that overrides a general action must also be a key of ``actions`` in the module's meta.
    """
    return ()


@hookspec
def ck_module_drafts(actions: Sequence[str]) -> Iterable[Draft]:
    """For ``ck add module --func``: the meta and files of a new module with these actions."""
    return ()


@hookspec
def ck_kernel_namespaces() -> Iterable[object]:
    """Objects whose attributes ``ck.kernel`` offers as its own."""
    return ()
