"""Actions that read the store."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from ck.actions.declare import action
from ck.builtin.results import Record, listed, located
from ck.context import Context
from ck.documents import dump_json
from ck.errors import CkError
from ck.names import Cid, is_pattern
from ck.store.entry import Entry


@action("load")
def load(context: Context, cid: Cid) -> Record:
    """Print an entry's meta.

    Example:
        ck load program:train-bench
    """
    entry = context.store.entry(cid)
    companions = {name: entry.companion(name) for name in ("info", "desc", "updates")}
    title = companions["info"].get("data_name", "" if entry.name == entry.uid else entry.name)
    keys = {**located(entry), "dict": entry.meta, **companions, "data_name": title}
    return Record(keys, [dump_json(entry.meta).decode().rstrip()])


@action("find")
def find(context: Context, cid: Cid) -> Record:
    """Print the folder of an entry, or of each entry that a pattern matches.

    Example:
        ck find program:train-bench
    """
    store = context.store
    found = store.every_entry(cid) if any(map(is_pattern, cid)) else [store.entry(cid)]
    keys = {**located(found[0]), "number_of_entries": len(found), "lst": list(map(listed, found))}
    return Record(keys, [entry.folder for entry in found])


@action("list", "ls")
def list_entries(
    context: Context,
    cid: Cid,
    *,
    tags: Sequence[str] = (),
    all: bool = False,
    add_meta: bool = False,
    add_info: bool = False,
    limit_size: int | None = None,
) -> Record:
    """List the names of entries.

    Args:
        tags: Only entries with all of these tags; -TAG means without it.
        all: Print REPO:MODULE:ENTRY instead of the bare name.
        add_meta: Include each entry's meta in the result.
        add_info: Include each entry's info in the result.
        limit_size: Stop after this many entries.

    Example:
        ck ls package
        ck ls 'program:train-*' --all
    """
    from ck.tags import TagQuery

    store, query = context.store, TagQuery.parse(tags)
    found = store.search(cid, query) if query or add_meta else store.entries(cid)
    in_full = all or not cid.module or is_pattern(cid.module)
    return _listing(context, found, limit_size, add_meta, add_info, in_full)


@action("search")
def search(
    context: Context,
    cid: Cid,
    *,
    tags: Sequence[str] = (),
    no_tags: Sequence[str] = (),
    search_dict: Mapping[str, Any] | None = None,
    search_string: str = "",
    ignore_case: bool = False,
    add_meta: bool = False,
    add_info: bool = False,
    limit_size: int | None = None,
) -> Record:
    """Find entries by their tags or the values in their meta.

    Args:
        tags: Entries must have all of these tags; -TAG means that they must not have it.
        no_tags: Entries must have none of these tags.
        search_dict: The meta must hold this value at this key. A list must contain it.
        search_string: Some value in the meta must contain this text, or match it if it has * or ?.
        ignore_case: Compare tags and text without regard to case.
        add_meta: Include each entry's meta in the result.
        add_info: Include each entry's info in the result.
        limit_size: Stop after this many entries.

    Example:
        ck search package --tags=lib,-cuda
        ck search program --search_dict.target_file=train-bench
    """
    from ck.store.matching import contains, mentions
    from ck.tags import TagQuery

    query = TagQuery.parse(tags, no_tags)
    folded = TagQuery(*(tuple(tag.casefold() for tag in part) for part in query))

    def wanted(entry: Entry) -> bool:
        return (
            (not ignore_case or folded.accepts(tag.casefold() for tag in entry.tags))
            and (not search_dict or contains(entry.meta, search_dict, ignore_case))
            and (not search_string or mentions(entry.meta, search_string, ignore_case))
        )

    found = context.store.search(cid, TagQuery() if ignore_case else query, wanted)
    return _listing(context, found, limit_size, add_meta, add_info, in_full=True)


def _listing(
    context: Context,
    entries: Iterable[Entry],
    limit: int | None,
    add_meta: bool,
    add_info: bool,
    in_full: bool,
) -> Record:
    items = []
    for entry in islice(entries, limit if limit and limit > 0 else None):
        item = listed(entry)
        if add_meta:
            item["meta"] = entry.meta
        if add_info:
            try:
                item["info"] = entry.companion("info")
            except CkError as error:
                context.store.warn(error.message)
        items.append(item)
    form = "{repo_uoa}:{module_uoa}:{data_uoa}" if in_full else "{data_uoa}"
    return Record({"lst": items}, (form.format_map(item) for item in items))
