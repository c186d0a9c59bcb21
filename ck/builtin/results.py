"""Results of the store actions, under the keys that CK 2 gives them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ck.documents import read_document
from ck.names import is_uid
from ck.store.entry import Entry


class Record(dict[str, Any]):
    """A result whose keys depend on the options, with the lines that people see instead."""

    def __init__(self, keys: dict[str, Any], lines: Iterable[object]) -> None:
        super().__init__(keys)
        self._lines = lines

    def view(self) -> Iterable[object]:
        return self._lines


def listed(entry: Entry) -> dict[str, Any]:
    """One item of a ``lst``."""
    return {
        "repo_uoa": entry.repo.name,
        "repo_uid": entry.repo.uid,
        "module_uoa": entry.module.name,
        "module_uid": entry.module.uid,
        "data_uoa": entry.name,
        "data_uid": entry.uid,
        "path": entry.folder,
    }


def located(entry: Entry) -> dict[str, Any]:
    """Every name and path of one entry."""
    names = {"repo": entry.repo.name, "module": entry.module.name, "data": entry.name}
    return {
        **listed(entry),
        **{f"{part}_alias": "" if is_uid(name) else name for part, name in names.items()},
        "path_module": str(entry.path.parent),
        "path_repo": str(entry.repo.path),
    }


def added(entry: Entry) -> Record:
    """The result of ``ck add``, for every action that creates an entry."""
    line = f"Added {entry} ({entry.uid}) at {entry.path}"
    return Record({**located(entry), "dict": entry.meta}, [line])


def changed(entries: Sequence[Entry], lines: Iterable[str], with_meta: bool = False) -> Record:
    """The result of a write: its entries, with the first described as ``find`` would."""
    keys = located(entries[0]) if entries else {}
    if with_meta:
        keys["dict"] = entries[0].with_bases(read_document(entries[0].meta_path))
    return Record({**keys, "lst": [listed(entry) for entry in entries]}, lines)
