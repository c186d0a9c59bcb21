"""The present sizes and digests of scenarios' files, and the problems in reading them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ck import Cid, CkError, Context
from ck_scenario.fetching import fetch_item
from ck_scenario.hashing import Fingerprint, file_fingerprint, fingerprints, mismatch
from ck_scenario.scenario import MODULE, Item, Problem, Scenario, scenarios
from ck_scenario.scratch import scratch_folder


@dataclass
class Inventory:
    """The files of the live scenarios, each read once however many list it."""

    context: Context
    live: list[Scenario] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    _found: dict[tuple[str, str, str], Fingerprint] = field(default_factory=dict)

    @classmethod
    def of(cls, context: Context, cid: Cid) -> Inventory:
        inventory, cid = cls(context), cid._replace(module=MODULE)
        if cid.entry and not set(cid.entry) & set("*?["):
            context.store.every_entry(cid)  # a name, unlike a pattern, must exist
        inventory.live += scenarios(context, cid, inventory.problems, live=True)
        if not inventory.live and not inventory.problems:
            context.reporter.note(f"No live scenario matches {cid}")
        inventory._read_files()
        return inventory

    def items(self) -> Iterator[tuple[Scenario, Item]]:
        return ((scenario, item) for scenario in self.live for item in scenario.items)

    def found(self, scenario: Scenario, item: Item) -> Fingerprint | None:
        return self._found.get(_key(scenario, item))

    def add_problem(self, scenario: Scenario, message: str) -> None:
        self.problems.append(Problem(str(scenario), message))

    def download_external(self) -> None:
        outcomes: dict[tuple[str, ...], Fingerprint | CkError] = {}
        for scenario, item in self.items():
            if not item.is_external:
                continue
            claim = (item.url, *(str(item.raw.get(key)) for key in Fingerprint._fields))
            outcome = outcomes[claim] = outcomes.get(claim) or self._download(item)
            if isinstance(outcome, CkError):
                self.add_problem(scenario, outcome.message)
            else:
                self._found[_key(scenario, item)] = outcome

    def _download(self, item: Item) -> Fingerprint | CkError:
        with scratch_folder(self.context.home.cache, "download") as folder:
            try:
                fetch_item(self.context.reporter, item, file := folder / "file")
            except CkError as error:
                return error
            return file_fingerprint(file)

    def _read_files(self) -> None:
        users: dict[Path, list[tuple[Scenario, Item]]] = {}
        for scenario, item in self.items():
            try:
                if (file := scenario.file(item)).is_file() or not item.is_external:
                    users.setdefault(file.resolve(), []).append((scenario, item))
            except CkError as error:
                if not item.is_external:
                    self.add_problem(scenario, f"{item}: {error.message}")
        with self.context.reporter.progress("Hashing") as progress:
            for done, (path, outcome) in enumerate(fingerprints(users), 1):
                progress.update(done, len(users), path.name)
                for scenario, item in users[path]:
                    self._note(scenario, item, outcome)

    def _note(self, scenario: Scenario, item: Item, outcome: Fingerprint | OSError) -> None:
        if isinstance(outcome, OSError):
            self.add_problem(scenario, _unreadable(scenario, item, outcome))
        elif item.is_external and mismatch(item.raw, outcome):
            kept = "Its hashes are those of its url, and stay; delete them to take the copy's"
            self.context.reporter.warn(f"{scenario}: the copy of {item} differs. {kept}")
        else:
            self._found[_key(scenario, item)] = outcome


def _key(scenario: Scenario, item: Item) -> tuple[str, str, str]:
    return scenario.entry.folder, item.url if item.is_external else item.lender, str(item)


def _unreadable(scenario: Scenario, item: Item, error: OSError) -> str:
    holder = f" from {scenario.holder(item).name}" if item.lender else ""
    if isinstance(error, FileNotFoundError):
        return f"{item} is missing{holder}"
    return f"{item} cannot be read{holder}: {error.strerror}"
