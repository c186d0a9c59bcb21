"""Actions that copy, move, rename and remove whole entries."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from ck import names
from ck.actions.declare import action
from ck.builtin.results import Record, changed
from ck.context import Context
from ck.errors import CkError, NotFound
from ck.names import Cid, is_pattern, is_uid
from ck.store.entry import Entry
from ck.store.store import REPO, Store
from ck.store.targets import check_named, writable_entries, writing_to
from ck.store.transfer import stage_copy, stage_move
from ck.store.writing import planned_entry
from ck.tags import TagQuery


@action("cp", "copy")
def copy(context: Context, cid: Cid, target: str) -> Record:
    """Copy an entry, or all that a pattern matches. Each copy has a new UID.

    TARGET is a new name, REPO:: or REPO::NAME. Without a repo there or in the first address,
    the copy goes to local.

    Example:
        ck cp program:train-bench my-bench
    """
    store = context.store
    place = _destination(store, cid, target)

    def look() -> list[Entry]:
        return store.every_entry(cid) if any(map(is_pattern, cid)) else [store.entry(cid)]

    for source in look():
        if source.project:
            hint = f"ck bundle {source} packs it with its files"
            raise CkError(f"{source} is part of a project, and not a folder to copy", hint=hint)
    busy = [source.repo for source in look() if source.repo.takes_writes]
    with store.changing(store.repo(place.repo), *busy) as change:
        pairs = _pairs(store, look(), place, keep_uid=False)
        for source, copied in pairs:
            stage_copy(store, change, source, copied)
    return _report("Copied", pairs)


@action("mv", "move")
def move(context: Context, cid: Cid, target: str) -> Record:
    """Move an entry, or all that a pattern matches, to another repo or module. UIDs are kept.

    TARGET is REPO::, REPO::NAME or MODULE:NAME. A bare new name renames the entry where it is.

    Example:
        ck mv dataset:points team::
    """
    store = context.store
    place = _destination(store, cid, target)
    if ":" not in target:
        return rename(context, cid, target)
    with writing_to(store, [cid], also=[store.repo(place.repo)]) as (change, sources):
        pairs = _pairs(store, sources, place, keep_uid=True)
        if not pairs:
            raise NotFound(f"no entry that can be moved matches {cid}")
        for source, moved in pairs:
            stage_move(store, change, source, moved)
    return _report("Moved", pairs)


@action("ren", "rename")
def rename(
    context: Context,
    cid: Cid,
    *name: str,
    new_data_uoa: str = "",
    new_uid: bool = False,
    new_data_uid: str = "",
    remove_alias: bool = False,
) -> Record:
    """Give an entry a new name. Its UID stays, so references by UID keep working.

    Args:
        new_uid: Also give it a new random UID.
        new_data_uid: Also give it this UID.
        remove_alias: Take its name away, so that it goes by its UID.

    Args (For CK 2's scripts):
        new_data_uoa: The new name, as CK 2's scripts give it.

    Example:
        ck ren dataset:points samples
    """
    store = context.store
    name += (new_data_uoa,) if new_data_uoa else ()
    if len(name) > 1 or not (name or new_uid or new_data_uid or remove_alias):
        raise CkError("ren needs one new name", hint="for example: ck ren dataset:old new")
    place = _parse_target(name[0]) if name else Cid()
    with writing_to(store, [cid]) as (change, sources):
        if len(sources) != 1:
            raise CkError(f"{cid} matches {len(sources)} entries, and ren takes one")
        (source,) = sources
        if place.repo not in ("", source.repo.name) or place.module not in ("", source.module.name):
            raise CkError("ren keeps an entry in its repo and module", hint="use ck mv")
        uid = new_data_uid or (names.new_uid() if new_uid else source.uid)
        alias = "" if remove_alias else place.entry or _alias(source)
        renamed = planned_entry(store, source.cid._replace(entry=alias), uid)
        stage_move(store, change, source, renamed)
        _warn_of_heirs(store, source)
    return _report("Renamed", [(source, renamed)])


@action("rm", "remove", "delete")
def remove(
    context: Context, cid: Cid, *more: str, tags: Sequence[str] = (), force: bool = False
) -> Record:
    """Delete entries with all their files. On a terminal it asks about each; elsewhere it needs -f.

    Args:
        tags: Only those with all of these tags; -TAG means without it.
        force: Do not ask. -f is short for it.

    Example:
        ck rm -f 'dataset:tmp-*'
        ck search dataset --tags=old | ck rm -f -
    """
    store, query = context.store, TagQuery.parse(tags)
    cids = [cid, *map(Cid.parse, more)]
    for address in cids:
        check_named(address, "rm")
    matched = {e.folder: e for address in cids for e in writable_entries(store, address)}
    chosen = [e for e in matched.values() if not query or _has_tags(store, e, query)]
    agreed = {entry.folder: entry.uid for entry in chosen if force or _confirm(context, entry)}
    with writing_to(store, cids if agreed else []) as (change, entries):
        doomed = [entry for entry in entries if agreed.get(entry.folder) == entry.uid]
        for entry in doomed:
            store.remove(entry, within=change)
    return changed(doomed, [f"Removed {entry}" for entry in doomed] or ["Nothing to remove"])


def _warn_of_heirs(store: Store, entry: Entry) -> None:
    def names_it(heir: Entry) -> bool:
        return str(heir.meta.get("_base_entry")).rpartition(":")[2] == entry.name

    for heir in store.entries(Cid(module=entry.module.uid), mentioning=["_base_entry"]):
        with contextlib.suppress(CkError):
            if names_it(heir):
                store.warn(f"{heir} has the old name as its _base_entry; the UID {entry.uid} lasts")


def _has_tags(store: Store, entry: Entry, query: TagQuery) -> bool:
    try:
        return query.accepts(entry.tags)
    except CkError as error:
        store.warn(f"skipping {entry}: {error.message}")
        return False


def _confirm(context: Context, entry: Entry) -> bool:
    answer = context.reporter.confirm(f"Remove {entry} and all its files?")
    if answer is None:
        raise CkError(f"not removing {entry}: there is no terminal to ask on", hint="add -f")
    return answer


def _parse_target(target: str) -> Cid:
    if not target:
        raise CkError("the target is empty")
    return Cid.parse(target) if ":" in target else Cid(entry=target)


def _destination(store: Store, source: Cid, target: str) -> Cid:
    """The second address with its repo settled. Its other empty parts are each source's."""
    if any(target == repo.name for repo in store.repos):
        hint = f"write {target}:: for the repo, or :{target} for the name"
        raise CkError(f"{target!r} could be a repo or a new name", hint=hint)
    place = _parse_target(target)
    typed = "" if is_pattern(source.repo) else source.repo
    inherited = typed if typed and not store.repo(typed).read_only else "local"
    return place._replace(repo=place.repo or inherited)


def _pairs(
    store: Store, sources: list[Entry], place: Cid, keep_uid: bool
) -> list[tuple[Entry, Entry]]:
    pairs: dict[str, tuple[Entry, Entry]] = {}
    for source in sources:
        if source.module == REPO or place.module == REPO.name:
            raise CkError("a repo's registration cannot be copied or moved", hint="see ck add repo")
        cid = Cid(place.repo, place.module or source.module.uid, place.entry or _alias(source))
        target = planned_entry(store, cid, source.uid if keep_uid else "")
        rival, _ = pairs.setdefault(names.folded(target.folder), (source, target))
        if rival is not source:
            raise CkError(f"both {rival} and {source} would become {target}")
    return list(pairs.values())


def _alias(entry: Entry) -> str:
    return "" if is_uid(entry.name) else entry.name


def _report(verb: str, pairs: list[tuple[Entry, Entry]]) -> Record:
    lines = [f"{verb} {source} to {target} ({target.uid})" for source, target in pairs]
    return changed([target for _, target in pairs], lines)
