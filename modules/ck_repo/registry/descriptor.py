"""A repo's ``.ckr.json``. It comes from other people, so each value is checked before use."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import Any, NamedTuple

from ck import CkError, as_text, read_document

FILE_NAME = ".ckr.json"

_NAME = re.compile(r'[^-. /\\:*?"<>|\x00-\x1f][^/\\:*?"<>|\x00-\x1f]*')


class Descriptor(NamedTuple):
    """The contents of ``.ckr.json``, with empty fields if the file is missing."""

    name: str
    uid: str
    dependencies: list[Any]


def read(folder: Path) -> Descriptor:
    path = folder / FILE_NAME
    if path.is_symlink():
        raise CkError(f"refusing {FILE_NAME}: it is a link")
    return of(read_document(path) if path.exists() else {})


def of(document: dict[str, Any]) -> Descriptor:
    settings = document["dict"] if isinstance(document.get("dict"), dict) else {}
    name = as_text(document.get("data_alias") or document.get("data_uoa"))
    uid = as_text(document.get("data_uid"))
    if uid and not re.fullmatch("[0-9a-fA-F]{16}", uid):
        raise CkError(f"{FILE_NAME}: data_uid must be 16 hexadecimal digits, not {uid!r}")
    lists = [part.get("repo_deps") or [] for part in (settings, document)]
    wanted = [item for found in lists for item in (found if isinstance(found, list) else [found])]
    return Descriptor(name, uid, wanted)


def checked_name(name: str) -> str:
    """Refuse a name that is not one visible folder. The store checks the rest."""
    if not _NAME.fullmatch(name):
        raise CkError(f"{name!r} cannot be the name of a repo", hint="name it, as in repo:NAME")
    return name


def identify(folder: Path, name: str, fallback: str) -> tuple[str, str]:
    """The name and UID of a repo. Without a descriptor, everyone derives the UID from the name."""
    found = read(folder)
    name = checked_name(name or found.name or fallback)
    return name, found.uid or hashlib.sha256(f"repo:{name}".encode()).hexdigest()[:16]
