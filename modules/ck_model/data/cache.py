"""Keeps decoded data as .npy files, so that it is decoded once and then mapped."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ck import locked, remove_tree

FORMAT_VERSION = 1
"""Goes up whenever a reader would decode the same files differently."""
KEPT_ENTRIES = 4
ABANDONED_AFTER_S = 24 * 3600


def cached_arrays(
    cache: Path, sources: Iterable[Path], settings: object, decode: Callable[[Path], None]
) -> dict[str, NDArray[Any]]:
    """Map, by name, the .npy files that `decode` writes into the folder that it is given.

    It is called only if the sources or the `repr` of the settings are new.
    """
    entry = cache / f"decoded-{_key(sources, settings)}"
    cache.mkdir(parents=True, exist_ok=True)
    with locked(cache / "lock"):
        if entry.is_dir():
            return _map(entry)
    with tempfile.TemporaryDirectory(prefix="decoding-", dir=cache) as scratch:
        staged = Path(scratch, "arrays")
        staged.mkdir()
        decode(staged)
        with locked(cache / "lock"):
            if not entry.is_dir():
                _drop_old_entries(cache)
                staged.rename(entry)
            return _map(entry)


def new_array(file: Path, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """A mapped .npy file to fill."""
    return np.lib.format.open_memmap(file, "w+", dtype, shape)


def _key(sources: Iterable[Path], settings: object) -> str:
    digest = hashlib.sha256(ascii((FORMAT_VERSION, settings)).encode())
    for path in sources:
        status = path.stat()
        # A copy that keeps its times can replace a file, but it cannot keep the change time.
        times = status.st_mtime_ns, status.st_ctime_ns
        digest.update(ascii((str(path.absolute()), status.st_size, times)).encode())
    return digest.hexdigest()[:32]


def _map(entry: Path) -> dict[str, NDArray[Any]]:
    os.utime(entry)
    return {file.stem: np.asarray(np.load(file, mmap_mode="r")) for file in entry.glob("*.npy")}


def _drop_old_entries(cache: Path) -> None:
    entries = sorted(cache.glob("decoded-*"), key=lambda path: -path.stat().st_mtime_ns)
    for entry in entries[KEPT_ENTRIES - 1 :]:
        # Under its own name, an entry that is half removed would be taken for a whole one.
        with tempfile.TemporaryDirectory(prefix="decoding-", dir=cache) as scratch:
            entry.rename(Path(scratch, "dropped"))
    for folder in cache.glob("decoding-*"):
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > ABANDONED_AFTER_S:
                remove_tree(folder)
