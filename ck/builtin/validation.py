"""``ck validate``: everything that is wrong with entries, all at once."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ck.actions.declare import action
from ck.context import Context
from ck.errors import CkError
from ck.names import Cid, check_name, folded, is_pattern, is_uid
from ck.store import aliases
from ck.store.entry import Entry
from ck.store.repo import Module, Repo
from ck.store.store import Store, folder_names


class Problem(NamedTuple):
    cid: str
    message: str


class Validation(NamedTuple):
    problems: list[Problem]
    checked: int

    def view(self) -> Iterator[str]:
        yield from (f"{problem.cid}: {problem.message}" for problem in self.problems)
        if not self.problems:
            yield f"No problems; entries checked: {self.checked}"


@action("validate")
def validate(context: Context, cid: Cid) -> Validation:
    """Check entries' files, names and schemas. Without an address it checks every repo.

    Example:
        ck validate
        ck validate repo:local
    """
    store = context.store
    if cid.module == "repo" and not cid.repo:
        cid = Cid(repo=cid.entry)
    is_one = bool(cid.entry) and not any(map(is_pattern, cid))
    problems, checked = [], 0
    holders: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    if store.project and not any(cid):
        try:
            list(store.entries(Cid(store.project.repo.name)))
        except CkError as error:
            problems.append(Problem(store.project.repo.name, error.message))
    for entry in store.every_entry(cid) if is_one else store.entries(cid):
        checked += 1
        problems += [Problem(str(entry), fault) for fault in _entry_faults(context, entry)]
        holders[entry.module.name, entry.name][entry.uid] = str(entry)
    if not cid.entry:
        for repo, module in store.places(cid):
            problems += _folder_problems(repo, module)
    if not cid.module:
        problems += _repo_problems(store, cid.repo)
    for rivals in holders.values():
        if len(rivals) > 1:
            store.warn(f"one name for different entries: {', '.join(rivals.values())}")
    result = Validation(problems, checked)
    if problems:
        raise CkError(f"problems found: {len(problems)}", result=result)
    return result


def _entry_faults(context: Context, entry: Entry) -> Iterator[str]:
    store = context.store
    faults: list[str] = []
    with _noting(faults):
        check_name(entry.name)
    for name in ("info", "desc", "updates"):
        with _noting(faults):
            entry.companion(name)
    with _noting(faults):
        if entry.project:
            entry.checked_meta()
        problems, doubts = store.schemas.review(entry.module, entry.meta)
        faults += problems
        for doubt in doubts:
            store.warn(f"{entry}: {doubt}")
    with _noting(faults):
        faults += context.plugins.collect("ck_problems", context=context, entry=entry)
    yield from dict.fromkeys(faults)  # a plugin may trip over what was already found
    if entry.project:
        return
    if not is_uid(entry.uid):
        yield f"its alias-a file holds {entry.uid!r}, which is not a UID"
    elif (holder := aliases.folder_of(entry.path.parent, entry.uid)) != entry.name:
        yield f"its UID {entry.uid} " + (
            f"belongs to {holder}" if holder else "has no alias-u file"
        )


@contextlib.contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except CkError as error:
        faults.append(error.message)


def _folder_problems(repo: Repo, module: Module) -> Iterator[Problem]:
    parent = repo.folder(module)
    seen: dict[str, str] = {}
    for name in folder_names(parent, ""):
        cid = f"{repo.name}:{module.name}:{name}"
        if not aliases.uid_of(parent, name):
            yield Problem(cid, f"the folder has no alias file; ck add {cid} makes it an entry")
        if (other := seen.setdefault(folded(name), name)) != name:
            yield Problem(cid, f"differs only in case or accents from {other}")
    for file in sorted(parent.glob(".cm/alias-[au]-*")):
        uoa = file.name[len("alias-a-") :]
        if not aliases.folder_of(parent, uoa):
            yield Problem(f"{repo.name}:{module.name}:{uoa}", f"{file} names no entry; delete it")


def _repo_problems(store: Store, name: str) -> Iterator[Problem]:
    for repo in store.repos_matching(name):
        try:
            if repo != store.local and repo in store.repos:
                Repo.open(repo.path)
        except CkError as error:
            yield Problem(f"repo:{repo.name}", error.message)
