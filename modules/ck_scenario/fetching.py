"""Downloading a scenario's file, which is kept only if it is what its item records."""

from __future__ import annotations

import math
from pathlib import Path

from ck import CkError, Reporter
from ck_scenario.hashing import file_fingerprint, mismatch
from ck_scenario.scenario import Item


def web_address(text: str, what: str) -> str:
    """``text`` without a final slash, if paths can be added to it."""
    scheme, _, rest = text.strip().partition("://")
    if scheme.lower() not in ("http", "https") or not rest.strip("/") or set(rest) & set("?# "):
        hint = "write it like https://example.org/folder, with no space, ? or #"
        raise CkError(f"{what} {text!r} is not the address of a web folder", hint=hint)
    return text.strip().rstrip("/")


def fetch_item(reporter: Reporter, item: Item, file: Path) -> None:
    from ck_package import fetch_checked

    size = str(item.raw.get("file_size", ""))
    max_bytes = int(size) if size.isdecimal() else math.inf

    def fault(arrived: Path) -> str:
        if arrived.stat().st_size > max_bytes:
            return f"expected file_size {size}, got more"
        return mismatch(item.raw, file_fingerprint(arrived))

    try:
        if not item.url.lower().startswith(("http://", "https://")):
            raise CkError("it is not an http or https address")
        file.parent.mkdir(parents=True, exist_ok=True)
        fetch_checked(reporter, item.url, file, item.name, fault, max_bytes)
    except CkError as error:
        raise CkError(f"{item} from {item.url}: {error.message}") from error
