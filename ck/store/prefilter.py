"""Ruling entries out by the bytes of their meta, which is several times cheaper than parsing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

_READ_BYTES = 2**15


def may_mention(parent: str, names: Sequence[str], words: Iterable[str]) -> list[str]:
    """The folders ``names`` of ``parent``, less those whose meta surely lacks one of ``words``.

    Whatever is not plainly a whole UTF-8 object passes, so that the parser can read it or name
    its fault. So does a meta that could spell the word with escapes, or inherit it.
    """
    needles = [word.encode() for word in words if _is_spelled_one_way(word)]
    if not (needles and names):
        return list(names)
    from ck.store.forking import select_in_parallel

    return select_in_parallel(lambda share: _select(parent, share, needles), names)


def _select(parent: str, names: Sequence[str], needles: list[bytes]) -> list[str]:
    kept = []
    folder = os.open(parent, os.O_RDONLY)  # spares the kernel a walk from the root for each file
    try:
        for name in names:
            try:
                file = os.open(name + "/.cm/meta.json", os.O_RDONLY, dir_fd=folder)
                try:
                    raw = os.read(file, _READ_BYTES)
                finally:
                    os.close(file)
            except OSError:
                raw = b""
            for needle in needles:
                if raw.find(needle) < 0 and _is_plain(raw):
                    break
            else:
                kept.append(name)
    finally:
        os.close(folder)
    return kept


def _is_plain(raw: bytes) -> bool:
    return (
        raw.endswith((b"}\n", b"}"))
        and raw.startswith((b"{\n ", b'{"', b"{}"))
        and len(raw) < _READ_BYTES
        and raw.find(b"_base_entry") < 0
        and (ord("\\") not in raw or raw.find(b"\\u") < 0)
    )


def _is_spelled_one_way(word: str) -> bool:
    """Whether JSON has one spelling of a word: no escapes, and no number or boolean for it."""
    looks_typed = word in ("yes", "no") or word[:1] in "-0123456789"
    return not looks_typed and word.isprintable() and not any(mark in word for mark in '"\\/')
