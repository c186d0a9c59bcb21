"""Temporary folders that do not pile up when commands are killed."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ck import locked, remove_tree


@contextlib.contextmanager
def scratch_folder(parent: Path, purpose: str) -> Iterator[Path]:
    """A new folder in ``parent``. Those of earlier commands go first, unless one is still going."""
    prefix, lock = f".ck-{purpose}-", parent / f".ck-{purpose}.lock"
    with contextlib.suppress(OSError), locked(lock, on_wait=_give_up):
        for stale in parent.glob(f"{prefix}*"):
            remove_tree(stale)
    with locked(lock, shared=True), tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as name:
        yield Path(name)


def _give_up() -> None:
    raise BlockingIOError
