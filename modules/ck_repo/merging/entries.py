"""Finding conflicts over whole entries and names, which cannot merge file by file.

An entry is a folder and two alias files. Renaming it, or giving its name to another UID, ties
several of these together, and only one side's version of the whole group makes sense.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ck_repo.git.trees import Blob, Edits, folders_above, is_alias

_MODULES, _ENTRIES = 0, 1
_BY_NAME = "alias-a-"
_UID = re.compile("[0-9a-fA-F]{16}")

Key = tuple[str, str]


class Conflict(NamedTuple):
    """A group of ``paths`` that must all go to one side. Messages name its ``subjects``."""

    paths: set[str]
    subjects: list[str]
    reason: str


class _Place(NamedTuple):
    parent: str
    name: str

    def key(self) -> Key:
        return self.parent, _folded(self.name)


def entry_conflicts(local: Edits, remote: Edits, read: Callable[[Blob], str]) -> Iterator[Conflict]:
    """Conflicts over the names and UIDs of entries. ``read`` gives an alias's text."""
    if not (local and remote):
        return
    for depth in (_MODULES, _ENTRIES):
        for paths in _groups(local, remote, depth, read):
            ours, theirs = ({p: side[p] for p in paths if p in side} for side in (local, remote))
            if _disagree(ours, theirs, depth):
                yield _conflict(ours, theirs, depth)


def case_conflicts(
    local: Edits, remote: Edits, existed: Callable[[str], bool]
) -> Iterator[Conflict]:
    """Conflicts between added paths that would be the same on macOS or Windows."""
    ours, theirs = _spellings(local), _spellings(remote)
    for key in ours.keys() & theirs.keys():
        names = ours[key] | theirs[key]
        if ours[key].isdisjoint(theirs[key]) and not all(map(existed, names)):
            paths = {p for p in local | remote if not names.isdisjoint((*folders_above(p), p))}
            yield Conflict(paths, sorted(names), _case_reason(names))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _case_reason(names: set[str]) -> str:
    return f"{' and '.join(sorted(names))} differ only in case or accents"


def _spellings(edits: Edits) -> dict[str, set[str]]:
    found = defaultdict(set)
    for path in (path for path, edit in edits.items() if edit.new and not edit.old):
        for step in (*folders_above(path), path):
            found[_folded(step)].add(step)
    return found


def _place(path: str, depth: int) -> _Place | None:
    """The module or entry that a file lies in, or that an alias file is named after."""
    parts = path.split("/")
    parent, rest = "".join(f"{part}/" for part in parts[:depth]), parts[depth:]
    if len(rest) < 2 or parent.startswith("."):
        return None
    if _is_alias_at(path, depth):
        return _Place(parent, rest[1][len(_BY_NAME) :])
    return None if rest[0].startswith(".") else _Place(parent, rest[0])


def _is_alias_at(path: str, depth: int) -> bool:
    return is_alias(path) and path.count("/") == depth + 1


def _groups(local: Edits, remote: Edits, depth: int, read: Callable[[Blob], str]) -> list[set[str]]:
    """The edited paths, with those together that share a name or a UID."""
    leaders: dict[Key, Key] = {}

    def leader(key: Key) -> Key:
        while (above := leaders.get(key, key)) != key:
            key = above
        return key

    for first, second in _linked_keys(local, remote, depth, read):
        leaders[leader(first)] = leader(second)
    groups = defaultdict(set)
    for path in local | remote:
        if place := _place(path, depth):
            groups[leader(place.key())].add(path)
    return list(groups.values())


def _linked_keys(
    local: Edits, remote: Edits, depth: int, read: Callable[[Blob], str]
) -> Iterator[tuple[Key, Key]]:
    holders: dict[str, list[Key]] = defaultdict(list)
    vacated = set()
    for path, edit in (*local.items(), *remote.items()):
        if not (place := _place(path, depth)):
            continue
        if _is_alias_at(path, depth) and f"/{_BY_NAME}" in path:
            uids = [read(blob) for blob in edit if blob]
        elif _is_entry_meta(path, depth) and _UID.fullmatch(place.name):
            uids = [place.name]
        else:
            continue
        for uid in uids:
            yield place.key(), place._replace(name=uid).key()
            holders[uid].append(place.key())
        if edit.old and edit.old != edit.new:
            vacated.add(uids[0])
    for uid in vacated:  # it may have moved to another module
        yield from ((holders[uid][0], key) for key in holders[uid])


def _is_entry_meta(path: str, depth: int) -> bool:
    metas = ([".cm", "meta.json"], [".cm", "meta.yaml"])
    return depth == _ENTRIES and path.split("/")[2:] in metas


def _naming(edits: Edits, depth: int) -> dict[str, Blob | bool | None]:
    """The entries that one side added or removed, and the aliases that it changed."""
    metas = {path: edit for path, edit in edits.items() if _is_entry_meta(path, depth)}
    before = {path.rpartition("/")[0] for path, edit in metas.items() if edit.old}
    after = {path.rpartition("/")[0] for path, edit in metas.items() if edit.new}
    aliases = {path: edit.new for path, edit in edits.items() if _is_alias_at(path, depth)}
    return {**aliases, **{folder: folder in after for folder in before ^ after}}


def _frees_a_name(edits: Edits, depth: int) -> bool:
    naming = _naming(edits, depth)
    return any(not now or (path in edits and edits[path].old) for path, now in naming.items())


def _disagree(ours: Edits, theirs: Edits, depth: int) -> bool:
    if ours.items() <= theirs.items() or theirs.items() <= ours.items():
        return False
    first, second = _naming(ours, depth), _naming(theirs, depth)
    is_freed = _frees_a_name(ours, depth) or _frees_a_name(theirs, depth)
    return first != second and (is_freed or bool(first and second))


def _conflict(ours: Edits, theirs: Edits, depth: int) -> Conflict:
    paths = {*ours, *theirs}
    places = (_place(path, depth) for path in paths if "/alias-u-" not in path)
    names = {place.parent + place.name for place in places if place}
    if _frees_a_name(ours, depth) or _frees_a_name(theirs, depth):
        reason = "renamed, replaced or removed on one side, and changed on the other"
    elif len(set(map(_folded, names))) > 1:
        reason = "both sides have this UID, under different names"
    elif len(names) > 1:
        reason = _case_reason(names)
    elif depth == _ENTRIES:
        reason = "both sides have a different entry of this name"
    else:
        reason = "both sides gave this module a different UID"
        paths = {path for path in paths if _is_alias_at(path, depth)}  # its entries still merge
    return Conflict(paths, [f"{name}/" for name in sorted(names)] or sorted(paths), reason)
