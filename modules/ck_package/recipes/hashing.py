"""An entry's own files, and hashes of whatever can change the bytes of a build."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

_NOT_PAYLOAD = (".cm", ".git", "__pycache__", ".DS_Store")


def digest(*parts: object) -> str:
    """A hash of JSON data in sixteen hexadecimal digits, which can serve as a UID."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's content."""
    sha = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**18):
            sha.update(chunk)
    return sha.hexdigest()


def payload(folder: Path, _parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    """An entry's own files in a fixed order, through links, without ck's or editors' files."""
    if (real := folder.resolve()) in _parents:
        return
    for path in sorted(folder.iterdir()):
        if path.name in _NOT_PAYLOAD or path.name.endswith(("~", ".swp")):
            continue
        if path.is_dir():
            yield from payload(path, (*_parents, real))
        elif path.is_file():
            yield path


def copy_payload(folder: Path, target: Path, files: Iterable[Path] | None = None) -> None:
    """Copy an entry's own files, or just ``files`` of them, making them writable."""
    import shutil

    target.mkdir(parents=True, exist_ok=True)
    for file in payload(folder) if files is None else files:
        copy = target / file.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)
        copy.chmod(copy.stat().st_mode | 0o200)


def payload_digest(folder: Path, files: Iterable[Path] | None = None) -> str:
    """A digest of the names, content and executable bits of an entry's files, or of ``files``."""
    named = {
        f.relative_to(folder).as_posix(): f for f in (payload(folder) if files is None else files)
    }
    return digest([(name, file_digest(f), os.access(f, os.X_OK)) for name, f in named.items()])
