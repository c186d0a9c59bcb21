"""One all-or-nothing change to any number of scenarios and their borrowers."""

from __future__ import annotations

import contextlib
import copy
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ck import Change, Cid, CkError, Context, Draft, Entry, Repo, as_flag, as_text
from ck_scenario.making.versions import split_version
from ck_scenario.metas import rewrite
from ck_scenario.scenario import MODULE, Problem, Scenario, scenarios
from ck_scenario.titles import unused_title


def is_editable(scenario: Scenario) -> bool:
    return scenario.entry.repo.takes_writes and not (scenario.is_outdated or scenario.is_template)


def outdated_error(scenario: Scenario) -> CkError:
    stem, _ = split_version(scenario.entry.name)
    for other in filter(is_editable, scenarios(scenario.context, Cid())):
        if split_version(other.entry.name)[0] == stem:
            return CkError(f"{scenario} is outdated", hint=f"its live version is {other}")
    return CkError(f"{scenario} is outdated")


def check_unused(context: Context, cid: Cid) -> None:
    """Refuse a name that any repo has, since two such scenarios could not be told apart."""
    for entry in context.store.entries(cid._replace(repo="")):
        raise CkError(f"{entry} already exists")
    folder = context.store.repo(cid.repo).folder(context.store.module(MODULE)) / cid.entry
    if os.path.lexists(folder):
        raise CkError(f"{folder} is in the way of the new scenario")


class Edits:
    """The scenarios as they are under the lock, each with a meta to change."""

    def __init__(self, context: Context, change: Change) -> None:
        self.context, self.change = context, change
        self.unreadable: list[Problem] = []
        self.scenarios = list(scenarios(context, Cid(), self.unreadable))
        self.updated: list[str] = []
        self._metas: dict[str, dict[str, Any]] = {}
        self._new_titles: set[str] = set()

    def current(self, entry: Entry) -> Scenario:
        for scenario in self.scenarios:
            if scenario.entry.folder == entry.folder and is_editable(scenario):
                return scenario
        raise CkError(f"another command has just changed {entry}", hint="run this one again")

    def meta(self, scenario: Scenario) -> dict[str, Any]:
        if scenario.entry.folder not in self._metas:
            self._metas[scenario.entry.folder] = copy.deepcopy(scenario.meta)
        return self._metas[scenario.entry.folder]

    def borrowers(self, lender: Entry) -> Iterator[tuple[Scenario, list[int]]]:
        """The scenarios that borrow from one, outdated too, with the positions of those files."""
        for scenario in self.scenarios:
            positions = [
                index
                for index, item in enumerate(scenario.items)
                if item.lender in (lender.uid, lender.name)
                and scenario.holder(item).folder == lender.folder
            ]
            if positions and scenario.entry.folder != lender.folder:
                yield scenario, positions

    def add(self, cid: Cid, draft: Draft) -> Entry:
        """Add a scenario, under a title that no other live one has."""
        check_unused(self.context, cid)
        wanted = as_text(draft.meta.get("title")) or cid.entry
        title = unused_title(wanted, cid.entry, self._live_titles())
        self._new_titles.add(title)
        if title != wanted:
            self.context.reporter.note(f"{wanted!r} is taken, so {cid.entry} is titled {title!r}")
            draft = draft._replace(meta={**draft.meta, "title": title})
        entry = self.context.store.add(cid, draft, within=self.change)
        self.updated.append(entry.name)
        return entry

    def put(self, source: Path, target: Path) -> None:
        """Copy a file, link or folder into an entry."""
        staged = self.change.scratch(target)
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, staged, symlinks=True, copy_function=_copy_durably)
        elif source.is_symlink():
            staged.symlink_to(os.readlink(source))
        else:
            _copy_durably(source, staged)
        self.change.move(staged, target)

    def save(self) -> None:
        """Write only the keys that changed, so that the rest may still come from a base."""
        for scenario in self.scenarios:
            meta = self._metas.get(scenario.entry.folder, {})
            changed = {key: value for key, value in meta.items() if scenario.meta.get(key) != value}
            if changed:
                rewrite(self.change, scenario.entry, lambda raw: raw.update(changed))  # noqa: B023
                self.updated.append(scenario.entry.name)

    def _live_titles(self) -> set[str]:
        return self._new_titles | {
            each.title
            for each in self.scenarios
            if not (each.is_template or as_flag(self.meta(each).get("outdated")))
        }


@contextlib.contextmanager
def editing(context: Context, *destinations: Repo) -> Iterator[Edits]:
    """Begin an edit, locking each repo with a live scenario, since any of them may borrow."""
    holding = (s.entry.repo for s in scenarios(context, Cid()) if is_editable(s))
    with context.store.changing(*dict.fromkeys([*holding, *destinations])) as change:
        yield (edits := Edits(context, change))
        edits.save()


def _copy_durably(source: str | Path, target: str | Path) -> None:
    shutil.copyfile(source, target)
    if os.access(source, os.X_OK):
        os.chmod(target, 0o755)
    with open(target, "rb") as file:
        os.fsync(file.fileno())
