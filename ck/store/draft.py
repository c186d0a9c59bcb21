"""What a new entry will hold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Annotated, Any, NamedTuple

from ck.tags import TagQuery
from ck.values import as_list


class Draft(NamedTuple):
    """The content of a new entry. As an action's argument, it is the options of ``ck add``.

    ``tags`` add to the meta's, and ``files`` maps paths within the entry to their bytes.

    Args (Content):
        dict: The meta, or one key of it. From a file: @FILE, holding {"dict": {...}}.
        tags: Tags to give it.
        data_uid: Its UID, instead of a random one.
        data_name: A title for people.
        desc: The content of .cm/desc.json.
    """

    meta: Annotated[Mapping[str, Any], "dict"] = MappingProxyType({})
    tags: Sequence[str] = ()
    uid: Annotated[str, "data_uid"] = ""
    title: Annotated[str, "data_name"] = ""
    desc: Mapping[str, Any] = MappingProxyType({})
    files: Mapping[str, bytes] = MappingProxyType({})


def with_tags(meta: dict[str, Any], tags: Sequence[str]) -> dict[str, Any]:
    """``meta`` with ``tags`` appended to its own, and those written ``-TAG`` taken out."""
    query, old = TagQuery.parse(tags), as_list(meta.get("tags"))
    new = [tag for tag in dict.fromkeys([*old, *query.required]) if tag not in query.excluded]
    return meta if not query or new == old else {**meta, "tags": new}
