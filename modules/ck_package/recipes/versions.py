"""The order of versions: PEP 440's, and for any other text CK 2's."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ck import as_text


@functools.total_ordering
class Version:
    """A version that compares with another or a tuple. Iterating gives CK 2's numbers."""

    def __init__(self, parts: list[str], text: str) -> None:
        self._text = text
        self._numbers = _trimmed(int(part) if part.isdecimal() else 0 for part in parts)
        self._key: tuple[Any, ...] = (0, self._numbers, 0)
        self.public = self
        """Without a local label such as ``+cpu``."""
        # Numbers alone stay CK 2's, or 2024-02 would be a post-release below 2024-01-15.
        if not text or all(part.isdecimal() for part in parts):
            return
        from packaging import version

        with contextlib.suppress(version.InvalidVersion):
            parsed = version.Version(text)
            release = version.Version(parsed.base_version)
            suffix = (0,) if parsed == release else (1 if parsed > release else -1, parsed)
            self._key = (parsed.epoch, _trimmed(parsed.release), *suffix)
            if parsed.local:
                self.public = parse_version(parsed.public)

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Version({self._text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (Version, tuple)) and self._key == parse_version(other)._key

    def __lt__(self, other: Version | tuple[int, ...]) -> bool:
        return self._key < parse_version(other)._key

    def __hash__(self) -> int:
        return hash(self._key[1])


def parse_version(value: object) -> Version:
    """A version from text or a list of its parts. 7 equals 7.0, and 7.0rc1 is below both.

    In text that PEP 440 rejects, a part that is not a number counts as 0.
    """
    if isinstance(value, Version):
        return value
    if isinstance(value, (list, tuple)):
        parts = list(map(str, value))
        return Version(parts, ".".join(parts))
    return Version(re.split(r"[._-]", as_text(value)), as_text(value))


def _trimmed(numbers: Iterable[int]) -> tuple[int, ...]:
    kept = list(numbers)
    while kept and not kept[-1]:
        kept.pop()
    return tuple(kept)


class VersionRange:
    """A range that includes both ends. An empty version is inside every range."""

    def __init__(self, lowest: object = None, highest: object = None) -> None:
        ends = (None if end in (None, "", []) else parse_version(end) for end in (lowest, highest))
        self.lowest, self.highest = ends

    def __contains__(self, version: str) -> bool:
        number = parse_version(version)
        too_low = self.lowest is not None and number < self.lowest
        too_high = self.highest is not None and number.public > self.highest
        return not (version and (too_low or too_high))

    def __str__(self) -> str:
        ends = ((">=", self.lowest), ("<=", self.highest))
        return " ".join(f"{sign}{end}" for sign, end in ends if end is not None)
