"""How a version shows in a scenario's name and title."""

from __future__ import annotations

import re

_VERSIONED = re.compile(r"(.+)-v([1-9][0-9]{0,8})")


def split_version(name: str) -> tuple[str, int]:
    """A name's stem and version, which is 1 if it has none."""
    match = _VERSIONED.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, 1)


def next_name(name: str) -> str:
    stem, version = split_version(name)
    return f"{stem}-v{version + 1}"


def next_title(title: str, name: str) -> str:
    """The next title, as in ``ENGINE v2: MODEL``. The model's own version stays."""
    _, version = split_version(name)
    engine, colon, model = title.partition(":")
    if version > 1 or name.endswith("-v1"):
        engine = engine.removesuffix(f" v{version}")
    return f"{engine} v{version + 1}{colon}{model}"
