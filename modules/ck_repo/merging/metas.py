"""A three-way merge of JSON values, key by key."""

from __future__ import annotations

import json
from typing import Any, Literal

from ck import as_list

Side = Literal["local", "remote"]

# Elsewhere a list may be a command line, in which two people's additions need not make sense.
_UNORDERED_LISTS = ("tags", "control", "repo_deps")
_ABSENT: Any = object()


def merge_values(
    base: Any, local: Any, remote: Any, prefer: Side | None, place: tuple[str, ...] = ()
) -> tuple[Any, list[str]]:
    """The merged value, and the keys that both sides changed, which go to ``prefer``."""
    if identical(local, remote) or identical(base, remote):
        return local, []
    if identical(base, local):
        return remote, []
    if isinstance(local, dict) and isinstance(remote, dict):
        old = base if isinstance(base, dict) else {}
        result, clashes = {}, []
        for key in local | remote:
            versions = (side.get(key, _ABSENT) for side in (old, local, remote))
            was, ours, theirs = versions
            value, found = merge_values(was, ours, theirs, prefer, (*place, key))
            clashes += found
            if value is not _ABSENT:
                result[key] = value
        return result, clashes
    if place[-1] == "tags" and all(map(_are_tags, (base, local, remote))):
        base, local, remote = ([] if v is _ABSENT else as_list(v) for v in (base, local, remote))
    if isinstance(local, list) and isinstance(remote, list) and place[-1] in _UNORDERED_LISTS:
        before = base if isinstance(base, list) else []
        kept = [item for item in local if item in remote or item not in before]
        return kept + [item for item in remote if item not in local and item not in before], []
    return (remote if prefer == "remote" else local), [".".join(place)]


def _are_tags(value: Any) -> bool:
    """Whether ``as_list`` reads it without loss. A nested key called tags may hold anything."""
    items = value if isinstance(value, list) else [value]
    return value is _ABSENT or value is None or all(isinstance(i, (str, int, float)) for i in items)


def identical(first: Any, second: Any) -> bool:
    """Equality in which ``1`` is not ``true``."""
    if first is _ABSENT or second is _ABSENT:
        return first is second
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)
