"""The pairs of small files that tie a folder's name to its UID.

``FOLDER/.cm/alias-a-NAME`` holds the UID and ``FOLDER/.cm/alias-u-UID`` holds the name. A repo
keeps them for its modules, and a module for its entries.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ck.names import is_one_folder, is_uid

if TYPE_CHECKING:
    from ck.store.change import Change


def uid_of(parent: str | Path, name: str) -> str:
    """The UID of the folder called ``name``, or an empty string if it has none."""
    return name if is_uid(name) else _first_line(f"{parent}/.cm/alias-a-{name}")


def folder_of(parent: str | Path, uoa: str) -> str:
    """The name of the existing folder that a UID or alias stands for, or an empty string."""
    name = (is_uid(uoa) and _first_line(f"{parent}/.cm/alias-u-{uoa}")) or uoa
    if not (is_one_folder(name) and os.path.isdir(f"{parent}/{name}")):
        return ""
    # A merge can leave the alias-u file of an entry whose name now belongs to another.
    return name if name == uoa or uid_of(parent, name) == uoa else ""


def link(change: Change, parent: Path, name: str, uid: str) -> None:
    if name != uid:
        change.write(parent / ".cm" / f"alias-u-{uid}", f"{name}\n".encode())
        change.write(parent / ".cm" / f"alias-a-{name}", f"{uid}\n".encode())


def _first_line(path: str) -> str:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (OSError, ValueError):
        return ""
    try:
        text = os.read(descriptor, 4096).decode(errors="replace")
    except OSError:
        return ""
    finally:
        os.close(descriptor)
    return text.partition("\n")[0].strip().removeprefix("\ufeff")
