"""Actions that change what an entry holds."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from ck.actions.declare import action
from ck.builtin.results import Record, added, changed
from ck.context import Context
from ck.errors import AlreadyExists, CkError, NotFound
from ck.names import Cid, check_name, derived_uid, is_pattern
from ck.store.draft import Draft
from ck.store.targets import check_named, writable_entries, writing_to
from ck.store.updating import Update, stage_update
from ck.values import merged


@action("add")
def add(context: Context, cid: Cid, *, draft: Draft) -> Record:
    """Create an entry, in the local repo unless another is named.

    Without a name the entry goes by its UID. A folder of that name that is not yet an entry
    becomes one and keeps its files.

    Example:
        ck add dataset:points --tags=csv,small --dict.rows=3
    """
    return added(context.store.add(cid, draft))


@action("add", module="module")
def add_module(
    context: Context,
    cid: Cid,
    *,
    dict: Mapping[str, Any] | None = None,
    tags: Sequence[str] = (),
    data_uid: str = "",
    func: Sequence[str] = (),
) -> Record:
    """Define a new kind of entry, on which every store action works at once.

    A JSON Schema saved as schema.json in the module's folder then checks its entries.

    Args:
        dict: The module's meta, or one key of it, such as --dict.desc=TEXT.
        tags: Tags to give it.
        data_uid: Its UID. By default that follows from the name, so that teammates agree on it.
        func: Also write a module.py with these actions, for you to fill in.

    Example:
        ck add module:note
        ck add module:hello --func=say
    """
    store = context.store
    for existing in store.entries(Cid(module="module", entry=check_name(cid.entry))):
        raise AlreadyExists(f"the module {cid.entry} already exists, as {existing}")
    uid = derived_uid(cid.entry)
    with contextlib.suppress(NotFound):
        uid = store.module(cid.entry).uid  # some repo already holds entries of this kind
    start = Draft({})
    if func:
        if any(spec.module == cid.entry for spec in context.plugins.actions):
            raise CkError(f"the module {cid.entry} is a plugin's, so its module.py would never run")
        start, *_ = context.plugins.collect("ck_module_drafts", actions=func)
    meta = merged(start.meta, dict or {})
    return added(store.add(cid, Draft(meta, tags, data_uid or uid, files=start.files)))


@action("update")
def update(
    context: Context,
    cid: Cid,
    *,
    dict: Mapping[str, Any] | None = None,
    tags: Sequence[str] = (),
    unset: Sequence[str] = (),
    desc: Mapping[str, Any] | None = None,
    data_name: str = "",
    substitute: bool = False,
    ignore_update: bool = False,
) -> Record:
    """Change the meta of an entry, or of all that a pattern matches. A missing one is created.

    Args:
        dict: Keys to set. Objects merge, and lists and other values are replaced.
        tags: Tags to add, or with -TAG to take away.
        unset: Keys to delete, written as a.b for a nested one.
        desc: Keys to set in .cm/desc.json.
        data_name: A title for people.
        substitute: Replace the meta, and the desc if given, instead of merging.

    Args (For CK 2's scripts):
        ignore_update: Accepted for CK 2's scripts. ck leaves an entry's history to git.

    Example:
        ck update dataset:points --dict.rows=4 --tags=checked,-small
    """
    check_named(cid, "update")
    store = context.store
    wanted = Update(dict, tags, unset, desc, data_name, substitute)
    is_one = not any(map(is_pattern, cid))
    if is_one and not any(store.entries(cid)):
        try:
            entry = store.add(cid, Draft(dict or {}, tags, "", data_name, desc or {}))
        except AlreadyExists:
            if not any(store.entries(cid)):  # else another writer was first, so update theirs
                raise
        else:
            store.warn(f"{cid} did not exist, so it is a new entry")
            return added(entry)
    with writing_to(store, [cid]) as (change, entries):
        updated = [entry for entry in entries if stage_update(store, change, entry, wanted)]
    lines = [f"{'Updated' if entry in updated else 'Unchanged:'} {entry}" for entry in entries]
    return changed(entries, lines or [f"No entry matches {cid}"], with_meta=is_one)


@action("edit")
def edit(context: Context, cid: Cid) -> Record:
    """Open an entry's meta in $VISUAL or $EDITOR, and save it if it is valid.

    Example:
        ck edit dataset:points
    """
    from ck.builtin.editor import edit_meta

    entry, *others = writable_entries(context.store, cid) or [context.store.entry(cid)]
    if others:
        raise CkError(f"{cid} matches {len(others) + 1} entries, and edit takes one")
    saved = edit_meta(context, entry)
    return changed([entry], [f"{'Updated' if saved else 'Unchanged:'} {entry}"], with_meta=saved)
