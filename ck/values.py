"""Typed readings of the loose values that metas and command lines hold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ck.errors import CkError

_TRUE = ("yes", "true", "on", "1")
_FALSE = ("no", "false", "off", "0", "")


def as_flag(value: object) -> bool:
    """Read ``"yes"``, ``true`` and their kin. A missing value is false."""
    word = as_text(value).strip().lower()
    if word not in _TRUE + _FALSE:
        raise CkError(f"expected yes or no, got {value!r}")
    return word in _TRUE


def as_text(value: object) -> str:
    """A scalar as it is written in a command or a variable."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


def as_list(value: object) -> list[str]:
    """Read a list, or one comma-separated string, leaving out empty items."""
    items = value if isinstance(value, (list, tuple)) else as_text(value).split(",")
    return [word for item in items if (word := as_text(item).strip())]


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """``changes`` laid over ``base``: objects merge, and everything else is replaced."""
    result = dict(base)
    for key, value in changes.items():
        old = result.get(key)
        both_objects = isinstance(old, Mapping) and isinstance(value, Mapping)
        result[key] = merged(result[key], value) if both_objects else value
    return result


def to_plain(value: object) -> Any:
    """An action's result as JSON data. Fields that start with ``_`` serve only its view."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if fields := getattr(value, "_fields", None) or getattr(value, "__dataclass_fields__", None):
        return {name: to_plain(getattr(value, name)) for name in fields if name[0] != "_"}
    if isinstance(value, (list, tuple)):
        return [to_plain(item) for item in value]
    return str(value)


def blocks_of(result: object) -> Iterable[object]:
    """What people see of a result: its own view, or else a line for each key."""
    if view := getattr(result, "view", None):
        blocks: Iterable[object] = view()
        return blocks
    return [f"{key}: {value}" for key, value in (to_plain(result) or {}).items()]
