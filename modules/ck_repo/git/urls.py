"""Addresses of remotes: which are acceptable, and how they look without their credentials."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from ck import CkError, as_text

DEFAULT_PREFIX = "https://github.com/ctuning"
PROTOCOLS = ("file", "git", "http", "https", "ssh")

# People paste passwords with a raw "/" or "@", so after "user:" all up to the last "@" is secret.
_CREDENTIALS = re.compile(r"(\w+)://([^/@:\s\[]*:(?!\d+/)[^\n]*|[^/\s]*)@")
_QUERY = re.compile(r"(https?://[^\s?']*)\?[^\s']*")
_SHORTEST_SECRET = 4


def public(url: str) -> str:
    """The URL without its credentials. An ssh login name is no secret, and is kept."""

    def without_secret(match: re.Match[str]) -> str:
        login = f"{match[2].partition(':')[0]}@" if match[1] == "ssh" else ""
        return f"{match[1]}://{login}"

    return _QUERY.sub(r"\1", _CREDENTIALS.sub(without_secret, url))


def redacted(text: str, url: str) -> str:
    """What git printed, less the credentials in ``url``, which it may echo in pieces."""
    text = re.sub(r"\S+", lambda word: public(word[0]), text)
    if (match := _CREDENTIALS.match(url)) and (match[1] != "ssh" or ":" in match[2]):
        secret = match[2].partition(":")[2] or match[2]
        for piece in (secret, unquote(secret), *re.split("[/@]", secret)):
            if len(piece) >= _SHORTEST_SECRET:
                text = text.replace(piece, "***")
    return text


def is_local(url: str) -> bool:
    return url.startswith("file://") or not re.match(r"[^/]+:", url)


def checked(url: str) -> str:
    """Refuse a URL that git could read as an option or command; make a folder absolute."""
    scheme = re.match(r"([\w+.-]+)(://|::)", url)
    known = not scheme or (scheme[2] == "://" and scheme[1] in PROTOCOLS)
    if not known or re.search(r"^-|^[^/]*@-|://(.*@)?-|[\x00-\x1f]", url):
        hint = f"use a folder, USER@HOST:PATH, or one of {', '.join(PROTOCOLS)}"
        raise CkError(f"refusing the URL {public(url)!r}", hint=hint)
    return os.path.abspath(os.path.expanduser(url)) if is_local(url) and not scheme else url


def same(first: str, second: str) -> bool:
    def plain(url: str) -> str:
        return public(url).removeprefix("file://").rstrip("/").removesuffix(".git").rstrip("/")

    return plain(first) == plain(second)


def last_name(url: str) -> str:
    return re.split("[/:]", public(url).rstrip("/").removesuffix(".git").rstrip("/"))[-1]


def by_name(settings: Mapping[str, Any], name: str, owner: str = "") -> str:
    """The default address of a repo. An owner replaces the last part of the prefix."""
    prefix = (as_text(settings.get("default_shared_repo_url")) or DEFAULT_PREFIX).rstrip("/")
    if owner:
        prefix = re.sub(r"[^/:]*$", "", prefix, count=1) + owner
    return f"{prefix}/{name}"
