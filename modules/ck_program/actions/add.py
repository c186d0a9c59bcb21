"""``ck add program``: a new benchmark that runs at once."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Literal

from ck import Cid, Context, Draft, action, added, merged, read_document

_TEMPLATES = Path(__file__).with_name("templates")


@action("add", module="program")
def add(
    context: Context, cid: Cid, *, template: Literal["c", "python"] | None = None, draft: Draft
) -> object:
    """Create a program, empty or from a template that runs at once.

    Args:
        template: Start from a working benchmark in this language.
        dict: The meta, or one key of it, laid over the template's.

    Example:
        ck add program:mine --template=c
    """
    if template:
        folder = _TEMPLATES / template
        files = {path.name: path.read_bytes() for path in folder.glob("main.*")}
        meta = merged(read_document(folder / "meta.json"), draft.meta)
        draft = draft._replace(meta=meta, files=files)
    entry = context.store.add(cid, draft)
    if template:
        context.reporter.note(f"Next: ck run {shlex.quote(f'program:{entry.name}')}")
    return added(entry)
