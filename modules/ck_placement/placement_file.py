"""The file that ``ck place`` leaves for ``--placement``."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ck import CkError, dump_json, write_atomically


def check_destinations(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Check the output paths now, since a failure after the search would lose its answer."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise CkError(f"cannot write {path}: another option names that file")
        if path.exists() and not path.is_file():
            raise CkError(f"cannot write {path}: it is not an ordinary file")
        if not path.parent.is_dir():
            raise CkError(f"cannot write {path}: there is no folder {path.parent}")
        if not os.access(path.parent, os.W_OK | os.X_OK):
            raise CkError(f"cannot write {path}: its folder is not writable")
        taken.add(path.resolve())


def unused_path() -> Path:
    """``placement.json`` here, or else ``placement-2.json``, and so on."""
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (Path.cwd() / f"placement{suffix}.json" for suffix in suffixes)
    return next(path for path in paths if not os.path.lexists(path))


def write_placement(path: Path, placement: Mapping[str, str], command: str) -> None:
    document = {"description": f"Found by {command}", "placement": placement}
    write_atomically(path, dump_json(document))
