"""Changing an entry's JSON files. A file whose value stays the same is left byte for byte."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ck.documents import decode, dump_json, read_document, read_limited, survives_rewriting
from ck.errors import CkError
from ck.store.change import Change
from ck.store.draft import with_tags
from ck.store.entry import Entry
from ck.store.store import Store
from ck.store.writing import encoded_meta
from ck.values import merged


class Update(NamedTuple):
    meta: Mapping[str, Any] | None = None
    tags: Sequence[str] = ()
    unset: Sequence[str] = ()
    desc: Mapping[str, Any] | None = None
    title: str = ""
    substitute: bool = False


def stage_update(store: Store, change: Change, entry: Entry, update: Update) -> bool:
    """Stage an update of an entry, and return whether anything changes."""
    if update.substitute and update.meta is None:
        raise CkError("--substitute needs the new meta, as --dict=JSON or from @FILE")
    meta = merged({} if update.substitute else read_document(entry.meta_path), update.meta or {})
    for key in update.unset:
        meta = _without(meta, key)
    if update.tags and "tags" not in meta:  # a list replaces its base's, so start from that
        inherited = entry.with_bases(meta)
        meta = {**meta, "tags": inherited["tags"]} if "tags" in inherited else meta
    files = {entry.meta_path: encoded_meta(store, entry, with_tags(meta, update.tags))}
    if update.desc is not None:
        old = {} if update.substitute else entry.companion("desc")
        files[entry.path / ".cm" / "desc.json"] = dump_json(merged(old, update.desc))
    if update.title:
        info = entry.companion("info") | {"data_name": update.title}
        files[entry.path / ".cm" / "info.json"] = dump_json(info)
    stale = {path: content for path, content in files.items() if _canonical(path) != content}
    for path, content in stale.items():
        _keep_if_lossy(store, change, path)
        change.write(path, content)
    return bool(stale)


def _canonical(path: Path) -> bytes | None:
    """The bytes by which values are compared, because to Python 1, 1.0 and true are equal."""
    try:
        return dump_json(read_document(path))
    except CkError:
        return None


def _keep_if_lossy(store: Store, change: Change, path: Path) -> None:
    """Keep the old file beside the new if a rewrite would lose its comments or broken text."""
    if not path.exists():
        return
    raw = read_limited(path)
    if _canonical(path) is None or not survives_rewriting(decode(raw, path)):
        names = (path.with_name(f"{path.name}.orig{number or ''}") for number in itertools.count())
        backup = next(name for name in names if not name.exists())
        change.write(backup, raw)
        store.warn(
            f"{path} held text, such as comments, that a rewrite drops; it is kept as {backup.name}"
        )


def _without(meta: dict[str, Any], key: str) -> dict[str, Any]:
    head, _, rest = key.partition(".")
    if key not in meta and rest and isinstance(meta.get(head), dict):
        return {**meta, head: _without(meta[head], rest)}
    return {name: value for name, value in meta.items() if name != key}
