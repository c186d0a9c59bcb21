"""What the server does, whichever protocol asks for it."""

from __future__ import annotations

from typing import Any

from ck import Cid, Context, Entry
from ck_experiment import QuietReporter, open_experiment
from ck_scenario.server import privacy, recordings, uploads
from ck_scenario.server.archive import Archive, StoredUpload
from ck_scenario.server.catalogue import Catalogue

_KEY_FILE = ".ck-crowd-key"  # beside the repos, so that no push shares it


class Site:
    def __init__(self, context: Context, offered: Cid, experiment: str) -> None:
        self.reporter = QuietReporter(context.reporter)  # every request meets the same faults
        self._plugins = context.plugins
        self._offered = offered
        self._experiment = experiment
        context.store.repos_matching(offered.repo)  # a wrong name fails before anything is written
        self._archive = Archive(context.home.cache / f"uploads-{self.experiment().uid}.lock")
        self.secret = privacy.secret_key(context.home.repos / _KEY_FILE)

    def catalogue(self) -> Catalogue:
        return Catalogue(self._context(), self._offered)

    def experiment(self) -> Entry:
        return open_experiment(self._context(), self._experiment)

    def add_result(self, document: dict[str, Any]) -> bool:
        """Store a result, and return whether it was new."""
        upload, context = uploads.checked("result", document, self.secret), self._context()

        def stored() -> StoredUpload:
            scenario = Catalogue(context, self._offered).scenario(upload["scenario"])
            return recordings.result(scenario, upload)

        entry = open_experiment(context, self._experiment)
        return self._archive.keep(entry, upload["id"], upload, stored)

    def add_misprediction(self, document: dict[str, Any]) -> bool:
        upload, entry = uploads.checked("misprediction", document, self.secret), self.experiment()

        def stored() -> StoredUpload:
            return recordings.misprediction(self._archive.find(entry, upload["result"]), upload)

        return self._archive.keep(entry, upload["id"], upload, stored)

    def _context(self) -> Context:
        """A new context with the same plugins, since a context remembers the repos."""
        context = Context(self.reporter)
        context.plugins = self._plugins
        return context
