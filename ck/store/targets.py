"""Which entries a write applies to. It is stricter than a read, since a guess could lose data."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from ck.errors import CkError
from ck.names import Cid, is_pattern
from ck.store.change import Change
from ck.store.entry import Entry
from ck.store.repo import Repo
from ck.store.store import Store

_BOOKKEEPING = ("repo", "kernel")  # registrations and settings, which `*:*` does not mean


def check_named(cid: Cid, verb: str) -> None:
    """Refuse an empty name, as an unset shell variable leaves: to a write it is never "all"."""
    if not (cid.module and cid.entry):
        hint = f"for every entry, say so: ck {verb} '{cid.module or 'MODULE'}:*'"
        raise CkError("name the entry, as in MODULE:NAME", hint=hint)


def writable_entries(store: Store, cid: Cid) -> list[Entry]:
    """The entries that a write to an address applies to.

    A pattern may match nothing, and passes over bundled repos. A name must be in one repo.
    """
    if cid.entry and any(map(is_pattern, cid)):
        if cid.repo and not is_pattern(cid.repo):
            store.repo(cid.repo).check_writable()
        spared = _BOOKKEEPING if is_pattern(cid.module) else ()
        writable = (entry for entry in store.entries(cid) if not entry.repo.read_only)
        return [entry for entry in writable if entry.module.name not in spared]
    entry, *others = store.every_entry(cid)
    if others:
        choices = " or ".join(str(choice) for choice in (entry, *others))
        raise CkError(f"{cid} is in more than one repo", hint=f"say which: {choices}")
    entry.repo.check_writable(str(entry))
    return [entry]


@contextlib.contextmanager
def writing_to(
    store: Store, cids: Sequence[Cid], also: Iterable[Repo] = ()
) -> Iterator[tuple[Change, list[Entry]]]:
    """One change to the entries at ``cids``, as they are once their repos are locked."""

    def look() -> list[Entry]:
        return list({e.folder: e for cid in cids for e in writable_entries(store, cid)}.values())

    repos, entries = set(also), look()
    while True:
        repos |= {entry.repo for entry in entries}
        with store.changing(*repos) as change:
            entries = look()
            if repos.issuperset(entry.repo for entry in entries):
                yield change, entries
                return
