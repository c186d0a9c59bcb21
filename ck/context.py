"""Everything that an action may use, handed to it as its first argument."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ck.home import Home
from ck.plugins import Plugins
from ck.reporter import Reporter
from ck.store.repo import Repo
from ck.store.store import Store

if TYPE_CHECKING:
    from ck.actions.dispatch import Call
    from ck.store.project import Project

_T = TypeVar("_T")


class Context:
    """The store, plugins and reporter of one command, after which all it remembers is dropped.

    An ``overlay`` is a repo that is looked in first, and whose entries hide all others of the same
    name: an earlier revision, say, or the entries that a cluster's client has sent. A ``project``
    takes the place of the one that the current folder lies in.
    """

    def __init__(
        self,
        reporter: Reporter | None = None,
        *,
        overlay: Repo | None = None,
        project: Project | None = None,
    ) -> None:
        self._overlay = overlay
        self._project = project
        self.home = Home.from_environment()
        self.reporter = reporter or Reporter()
        self.plugins = Plugins(self.home.cache, self.reporter)
        self._answers: dict[Hashable, Any] = {}

    def once(self, question: Hashable, answer: Callable[[], _T]) -> _T:
        """The result of ``answer``, which is called only once in a command for each question."""
        if question not in self._answers:
            self._answers[question] = answer()
        return cast("_T", self._answers[question])

    def reporting_to(self, reporter: Reporter) -> Context:
        """The same command, with all that it remembers, but with another listener."""
        other = Context.__new__(Context)
        vars(other).update(vars(self), reporter=reporter)
        return other

    @cached_property
    def store(self) -> Store:
        modules = {spec.module for spec in self.plugins.actions if spec.module}
        return Store(
            self.home, self.reporter, self.plugins.repos, modules, self._overlay, self._project
        )

    def call(self, request: Mapping[str, Any]) -> Any:
        """Run the action that a request names, and return its typed result or raise."""
        from ck.actions.dispatch import dispatch

        return dispatch(self, request)

    def check(self, request: Mapping[str, Any]) -> Call:
        """Raise if a request's action, address or options are wrong, without running it.

        An option whose value is ``None`` is checked by name alone.
        """
        from ck.actions.dispatch import check

        return check(self, request)
