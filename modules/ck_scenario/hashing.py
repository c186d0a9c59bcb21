"""The size and digests of files, each read once."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

_CHUNK_BYTES = 2**22
_MAX_READERS = 8


class Fingerprint(NamedTuple):
    """A file's size and digests, named like a file item's keys."""

    file_size: int
    md5: str
    sha256: str


def fingerprint(chunks: Iterable[bytes]) -> Fingerprint:
    """Compute both digests in parallel, as hashlib releases the interpreter's lock."""
    md5, sha256, size = hashlib.md5(usedforsecurity=False), hashlib.sha256(), 0
    with ThreadPoolExecutor(1) as second:
        for chunk in chunks:
            other = second.submit(sha256.update, chunk)
            md5.update(chunk)
            size += len(chunk)
            other.result()
    return Fingerprint(size, md5.hexdigest(), sha256.hexdigest())


def file_fingerprint(path: Path) -> Fingerprint:
    with path.open("rb", buffering=0) as file:
        return fingerprint(iter(lambda: file.read(_CHUNK_BYTES), b""))


def fingerprints(paths: Iterable[Path]) -> Iterator[tuple[Path, Fingerprint | OSError]]:
    """The fingerprint of each distinct path, several at a time."""

    def attempt(path: Path) -> tuple[Path, Fingerprint | OSError]:
        try:
            return path, file_fingerprint(path)
        except OSError as error:
            return path, error

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_READERS))
    try:
        yield from pool.map(attempt, dict.fromkeys(paths))
    finally:
        pool.shutdown(cancel_futures=True)


def mismatch(recorded: Mapping[str, Any], actual: Fingerprint) -> str:
    """How a file differs from all that its item records of it, or nothing if it does not."""
    return "; ".join(
        f"expected {key} {recorded[key]}, got {value}"
        for key, value in actual._asdict().items()
        if recorded.get(key) not in (None, "") and str(recorded[key]).lower() != str(value)
    )
