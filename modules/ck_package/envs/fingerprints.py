"""Fingerprints of the files that a build read, which tell whether it is still up to date."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import stat
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ck_package.recipes.hashing import digest, file_digest

Fingerprints = Mapping[str, Sequence[str]]
"""By path: a digest of its content, and a stamp that spares reading it while that is the same."""

LISTED_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".tcc", ".gcda", ".profdata")
"""A folder's content is the names in it that end so."""

_SECOND_NS = 10**9
_KEY_DIGITS = 12


def fingerprints(
    paths: Iterable[Path], earlier: Fingerprints | None = None
) -> dict[str, Sequence[str]]:
    """The fingerprint of each path: a file, a folder or absent. ``earlier`` spares reading."""
    # The stamps come first, so that an edit in between shows later.
    stamps = {path: _stamp(path) for path in sorted(map(str, paths))}
    known = {(path, stamp): content for path, (content, stamp) in (earlier or {}).items() if stamp}
    return {p: (known.get((p, stamp)) or _content(p), stamp) for p, stamp in stamps.items()}


def is_current(recorded: Fingerprints) -> bool:
    """Whether every path still holds what it did."""
    return all(
        (stamp and stamp == _stamp(path)) or content == _content(path)
        for path, (content, stamp) in recorded.items()
    )


def read_record(file: Path) -> dict[str, Any]:
    """The record of a finished build, or an empty one if it is not finished."""
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads(file.read_bytes()))
    return {}


def choose_uid(key: str, parent: Path, record_name: str) -> str:
    """The UID of a build that is up to date, or else an unused one.

    ``key`` covers what is known beforehand. Builds of one key that read different files lie side
    by side in ``parent``, in folders whose names end in their UIDs, which start as the key does.
    """
    stem, stale = key[:_KEY_DIGITS], set()
    for file in sorted(parent.glob(f"*{stem}????/{record_name}"), reverse=True):
        uid = file.parent.name[-len(key) :]
        if (record := read_record(file)) and is_current(record.get("read", {})):
            return uid
        stale.add(uid)
    numbers = itertools.count(int(key[_KEY_DIGITS:], 16))
    return next(u for n in numbers if (u := f"{stem}{n % 2**16:04x}") not in stale)


def have_same_key(uid: str, other: str) -> bool:
    return uid[:_KEY_DIGITS] == other[:_KEY_DIGITS]


def _content(path: str) -> str:
    with contextlib.suppress(OSError):
        if stat.S_ISREG(os.stat(path).st_mode):
            return file_digest(Path(path))
        names = (name for name in os.listdir(path) if name.endswith(LISTED_SUFFIXES))
        # gcc names a system header by its real path, so a link to its folder must be watched.
        return digest(os.path.realpath(path), sorted(name for name in names if name[0] != "."))
    return ""


def _stamp(path: str) -> str:
    """A file's inode, size and times; empty if it is so new that an edit might not alter them."""
    try:
        status = os.stat(path)
    except OSError:
        return "absent"
    tick_ns = _SECOND_NS // 50 if status.st_ctime_ns % _SECOND_NS else 2 * _SECOND_NS
    if time.time_ns() - status.st_ctime_ns < tick_ns:
        return ""
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
