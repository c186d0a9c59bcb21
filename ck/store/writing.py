"""Creating and removing entries.

Readers take no lock, and they skip an alias file whose folder is missing. So a new entry's
folder arrives last, and a removed entry's folder goes first.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from ck import __version__
from ck.documents import dump_json, parse_object, read_document
from ck.errors import AlreadyExists, CkError
from ck.files import write_durably
from ck.names import Cid, check_name, check_uid, folded, is_uid, new_uid
from ck.store import aliases
from ck.store.change import Change
from ck.store.draft import Draft, with_tags
from ck.store.entry import Entry
from ck.store.repo import Module, Repo
from ck.store.store import Store
from ck.values import merged


def stage_creation(store: Store, change: Change, entry: Entry, draft: Draft, replace: bool) -> None:
    """Stage a new entry. A folder of its name that is no entry yet becomes it, files and all."""
    adopted = (
        not replace and entry.path.is_dir() and not aliases.uid_of(entry.path.parent, entry.name)
    )
    found = read_document(entry.meta_path) if adopted and entry.meta_path.exists() else None
    wanted = with_tags(merged(found or {}, draft.meta), draft.tags)
    meta = encoded_meta(store, entry, wanted)
    files = {
        ".cm/info.json": dump_json(identity(entry, draft.title) | {"control": creation_record()}),
        ".cm/desc.json": dump_json(dict(draft.desc)),
        **draft.files,
    }
    if replace:
        change.remove(entry.path)
    else:
        check_vacant(entry, adopting=adopted)
    stage_names(change, entry)
    if not adopted:
        change.move(_staged_folder(change, entry, {**files, ".cm/meta.json": meta}), entry.path)
        return
    for name, content in files.items():
        if not (entry.path / name).exists():
            change.write(entry.path / name, content)
    if found != wanted:
        change.write(entry.meta_path, meta)


def planned_entry(store: Store, cid: Cid, uid: str = "") -> Entry:
    """The entry that a new name would be. Without a name it goes by its UID."""
    if not cid.module:
        raise CkError("name what to add, as in MODULE:NAME", hint="ck ls module lists the modules")
    repo, module = store.repo(cid.repo or "local"), store.module(cid.module)
    if is_uid(cid.entry) and uid not in ("", cid.entry):
        raise CkError(f"{cid.entry} reads as a UID, so it cannot be the name of UID {uid}")
    uid = check_uid(cid.entry if is_uid(cid.entry) else uid or new_uid())
    name = check_name(cid.entry or uid)
    return Entry(store, repo, module, str(repo.folder(module) / name), uid)


def encoded_meta(store: Store, entry: Entry, meta: dict[str, Any]) -> bytes:
    """The bytes to store, once it is sure that they are valid and can be read back."""
    content = dump_json(meta)
    store.schemas.check(entry.module, entry.with_bases(parse_object(content, entry)), entry)
    return content


def check_vacant(entry: Entry, *, adopting: bool = False, vacating: Entry | None = None) -> None:
    """Refuse a name or UID that is taken, other than by the entry that is ``vacating`` it."""
    parent = entry.path.parent
    leaving = vacating.name if vacating and vacating.path.parent == parent else None
    wanted = folded(entry.name)
    for name in os.listdir(parent) if parent.is_dir() else ():
        if folded(name) != wanted or name == leaving:
            continue
        if name != entry.name:
            raise AlreadyExists(f"{entry} differs only in case or accents from {name!r}")
        if not adopting or aliases.uid_of(parent, name):
            raise AlreadyExists(f"{entry} already exists", hint="ck update changes an entry")
    if (holder := aliases.folder_of(parent, entry.uid)) and holder != leaving:
        raise AlreadyExists(f"the UID {entry.uid} already belongs to {holder!r}")


def stage_names(change: Change, entry: Entry) -> None:
    _stage_module(change, entry.repo, entry.module)
    aliases.link(change, entry.path.parent, entry.name, entry.uid)


def stage_removal(change: Change, entry: Entry) -> None:
    change.remove(entry.path)
    for file in alias_files(entry):
        change.remove(file)


def alias_files(entry: Entry) -> list[Path]:
    """An entry's own alias files. A copy made by hand may share another entry's UID."""
    parent = entry.path.parent
    names = [f"alias-a-{entry.name}"]
    if aliases.folder_of(parent, entry.uid) in ("", entry.name):
        names.append(f"alias-u-{entry.uid}")
    return [] if entry.name == entry.uid else [parent / ".cm" / name for name in names]


def identity(entry: Entry, title: str = "") -> dict[str, Any]:
    """The keys of ``info.json`` that say which entry this is."""
    return {
        "backup_data_uid": entry.uid,
        "backup_module_uid": entry.module.uid,
        "backup_module_uoa": entry.module.name,
        "data_name": title or entry.name,
    }


def creation_record() -> dict[str, Any]:
    """The ``control`` of ``info.json``."""
    now = datetime.now().isoformat()
    return {"engine": "CK", "iso_datetime": now, "version": __version__.split(".")}


def _stage_module(change: Change, repo: Repo, module: Module) -> None:
    if not aliases.uid_of(repo.path, repo.folder(module).name):
        aliases.link(change, repo.path, module.name, module.uid)


def _staged_folder(change: Change, entry: Entry, files: Mapping[str, bytes]) -> Path:
    staged = change.scratch(entry.path)
    for name, content in files.items():
        (staged / name).parent.mkdir(parents=True, exist_ok=True)
        write_durably(staged / name, content)
    return staged
