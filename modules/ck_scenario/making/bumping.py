"""Copying scenarios to their next versions."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ck import Cid, CkError, Context, Draft, Entry, as_text
from ck_scenario.making.edits import Edits, editing, is_editable, outdated_error
from ck_scenario.making.engines import ENGINES_MODULE
from ck_scenario.making.moves import Move, apply_moves
from ck_scenario.making.versions import next_name, next_title, split_version
from ck_scenario.scenario import Item, Problem, Scenario, scenarios

_ROOT = re.compile(r"(code|data)/[0-9a-f]{16}(?=/|$)")
_MAX_TEXT_BYTES = 2**20
_NOT_INHERITED = ("outdated", "_base_entry", "backup_data_uid")


@dataclass(frozen=True)
class Successor:
    """A scenario's next version.

    ``roots`` maps the ``code/UID`` and ``data/UID`` folders that get new names.
    """

    old: Scenario
    roots: dict[str, str]
    uid: str = field(default_factory=lambda: os.urandom(8).hex())

    @property
    def cid(self) -> Cid:
        return self.old.entry.cid._replace(entry=next_name(self.old.entry.name))

    def move(self, item: Item) -> Move:
        folder = _ROOT.sub(lambda root: self.roots.get(root[0], root[0]), item.folder, count=1)
        return Move(self.old.entry.uid, self.uid, folder)


def bump(context: Context, cid: Cid) -> tuple[dict[str, Entry], list[str]]:
    """The new versions by their old names, and the names of all the scenarios that changed."""
    chosen = _chosen(context, cid)
    with editing(context) as edits:
        current = [edits.current(scenario.entry) for scenario in chosen]
        successors = [Successor(old, _new_roots(edits, old)) for old in current]
        copies = {old.entry.folder: _next_meta(edits, old) for old in current}
        for successor in successors:
            for scenario, positions in _users(edits, successor.old):
                meta = copies.get(scenario.entry.folder) or edits.meta(scenario)
                apply_moves(meta, {i: successor.move(scenario.items[i]) for i in positions})
        made = {
            each.old.entry.name: _create(edits, each, copies[each.old.entry.folder])
            for each in successors
        }
    return made, edits.updated


def _chosen(context: Context, cid: Cid) -> list[Scenario]:
    entries = context.store.every_entry(cid)
    problems: list[Problem] = []
    found = list(scenarios(context, cid, problems))
    if problems:
        raise CkError("\n".join(problem.message for problem in problems))
    live = [s for s in found if not (s.is_outdated or s.is_template)]
    if not live:
        raise _nothing_to_bump(cid, found)
    if len({s.entry.name for s in live}) < len(live):
        raise CkError(f"name the repo: {cid} matches {', '.join(map(str, entries))}")
    for scenario in live:
        scenario.entry.repo.check_writable(str(scenario))
    return live


def _nothing_to_bump(cid: Cid, found: list[Scenario]) -> CkError:
    scenario = next((each for each in found if not each.is_template), found[0])
    if scenario.is_template and len(found) > 1:
        return CkError(
            f"only templates match {cid}", hint=f"ck generate {ENGINES_MODULE} fills them"
        )
    if scenario.is_template:
        return CkError(f"{scenario} is a template", hint=f"ck generate {scenario} fills it")
    return outdated_error(scenario)


def _users(edits: Edits, holder: Scenario) -> Iterator[tuple[Scenario, list[int]]]:
    """The scenarios that follow its files to the new version, with those files' positions."""
    own = ("", holder.entry.uid, holder.entry.name)
    yield holder, [index for index, item in enumerate(holder.items) if item.lender in own]
    yield from (pair for pair in edits.borrowers(holder.entry) if is_editable(pair[0]))


def _new_roots(edits: Edits, holder: Scenario) -> dict[str, str]:
    """New folder names for a version, since a device keeps all scenarios in one tree.

    A folder keeps its name if it also receives another scenario's files, if a file mentions it,
    or if there is a link that might lead through it.
    """
    payload = [path for path in holder.entry.path.rglob("*") if path.parent.name != ".cm"]
    if any(map(Path.is_symlink, payload)):
        return {}
    roots: dict[bool, set[str]] = {True: set(), False: set()}
    for scenario, positions in _users(edits, holder):
        for index, item in enumerate(scenario.items):
            if match := _ROOT.match(item.folder):
                roots[index in positions].add(match[0])
    free = roots[True] - roots[False]
    small = (path for path in payload if path.is_file() and path.stat().st_size < _MAX_TEXT_BYTES)
    for text in map(Path.read_bytes, small):
        free = {root for root in free if root.partition("/")[2].encode() not in text}
    return {root: f"{root.partition('/')[0]}/{os.urandom(8).hex()}" for root in free}


def _next_meta(edits: Edits, old: Scenario) -> dict[str, Any]:
    """The new version's meta. Marks the old one outdated, but not those based on it."""
    meta = {key: copy.deepcopy(v) for key, v in old.meta.items() if key not in _NOT_INHERITED}
    meta["title"] = next_title(
        as_text(meta.get("title")) or split_version(old.entry.name)[0], old.entry.name
    )
    edits.meta(old)["outdated"] = "yes"
    for other in filter(is_editable, edits.scenarios):
        if any(base.folder == old.entry.folder for base in other.entry.bases()):
            edits.meta(other).setdefault("outdated", "no")
    return meta


def _create(edits: Edits, successor: Successor, meta: dict[str, Any]) -> Entry:
    old = successor.old.entry
    entry = edits.add(successor.cid, Draft(meta, uid=successor.uid, desc=old.companion("desc")))
    for child in sorted(old.path.iterdir()):
        if child.name != ".cm":
            edits.put(child, entry.path / child.name)
    for root, renamed in successor.roots.items():
        edits.change.move(entry.path / root, entry.path / renamed)
    return entry
