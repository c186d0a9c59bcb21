"""Editing a meta by hand. The editor gets a copy, which is kept whenever it cannot be saved."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from ck.context import Context
from ck.documents import decode, parse_object, read_limited, survives_rewriting
from ck.errors import CkError
from ck.files import write_atomically
from ck.names import new_uid
from ck.store.entry import Entry
from ck.store.writing import encoded_meta


def edit_meta(context: Context, entry: Entry) -> bool:
    """Open an entry's meta in the user's editor, and return whether it changed."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not (editor or sys.stdin.isatty()):
        raise CkError("there is no terminal to edit on", hint="set $EDITOR, or use ck update")
    original = read_limited(entry.meta_path)
    copy = context.home.tools / "edits" / f"{entry.name}-{new_uid()[:6]}.json"
    write_atomically(copy, original)
    while True:
        status = subprocess.call(["sh", "-c", f'{editor or "vi"} "$1"', "sh", copy])
        unchanged = read_limited(copy) == original
        try:
            if status:
                raise CkError(f"the editor ended with status {status}")
            if not unchanged:
                _save(context, entry, copy, original)
        except CkError as error:
            if not status and context.reporter.confirm(f"{error.message}\nEdit it again?"):
                continue
            if not unchanged:
                raise CkError(error.message, hint=f"your text is kept in {copy}") from error
            copy.unlink()
            raise
        copy.unlink()
        return not unchanged


def _save(context: Context, entry: Entry, copy: Path, original: bytes) -> None:
    typed = read_limited(copy)
    canonical = encoded_meta(context.store, entry, parse_object(typed, copy))
    with context.store.changing(entry.repo) as change:
        if read_limited(entry.meta_path) != original:
            raise CkError(f"{entry} was changed by someone else during the edit")
        change.write(
            entry.meta_path, canonical if survives_rewriting(decode(typed, copy)) else typed
        )
