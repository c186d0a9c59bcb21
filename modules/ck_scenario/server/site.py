"""What the server does, whichever protocol asks for it."""

from __future__ import annotations

from typing import Any

from ck import Cid, Context, Entry, Reporter
from ck_experiment import for_writing
from ck_scenario.server import deposits, uploads
from ck_scenario.server.archive import Archive, Deposit
from ck_scenario.server.catalogue import Catalogue


class Site:
    def __init__(self, context: Context, offered: Cid, experiment: Cid) -> None:
        self.reporter = _OnceEach(context.reporter)
        self._plugins = context.plugins
        self._offered = offered
        self._experiment = experiment
        context.store.repos_matching(offered.repo)  # a wrong name fails before anything is written
        self._archive = Archive(context.home.cache / f"uploads-{self.experiment().uid}.lock")

    def catalogue(self) -> Catalogue:
        return Catalogue(self._context(), self._offered)

    def experiment(self) -> Entry:
        return for_writing(self._context(), self._experiment)

    def add_result(self, document: dict[str, Any]) -> bool:
        """Whether it was new."""
        upload, context = uploads.checked("result", document), self._context()

        def deposit() -> Deposit:
            scenario = Catalogue(context, self._offered).scenario(upload["scenario"])
            return deposits.result(scenario, upload)

        entry = for_writing(context, self._experiment)
        return self._archive.keep(entry, upload["id"], upload, deposit)

    def add_misprediction(self, document: dict[str, Any]) -> bool:
        upload, entry = uploads.checked("misprediction", document), self.experiment()

        def deposit() -> Deposit:
            return deposits.misprediction(self._archive.find(entry, upload["result"]), upload)

        return self._archive.keep(entry, upload["id"], upload, deposit)

    def _context(self) -> Context:
        """A context remembers the repos, so each use gets a new one. Plugins stay as they were."""
        context = Context(self.reporter)
        context.plugins = self._plugins
        return context


class _OnceEach(Reporter):
    """A fault in the store is met again by every request."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._said: set[str] = set()

    def warn(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._reporter.warn(text)
