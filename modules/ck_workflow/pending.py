"""Results that do not exist yet, of which only the type is known."""

from __future__ import annotations

import collections.abc
import dataclasses
import types
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ck import CkError, did_you_mean


@dataclasses.dataclass(frozen=True)
class Pending:
    """A result that does not exist yet. A dry run shows it as ``text``."""

    type: Any = Any
    text: str = ""

    def __str__(self) -> str:
        return self.text

    def at(self, key: str) -> Pending:
        """The pending value under a key. Raises if the type rules the key out."""
        kind = _without_none(self.type)
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if origin in (list, collections.abc.Sequence):
            check_index(key)
            return Pending(arguments[0] if arguments else Any)
        if kind in (str, int, float, bool, Path):
            raise no_such_key(key, ())
        if (fields := _fields(kind)) is None:
            return Pending()  # a mapping's keys may hold dots, so its depth is unknown too
        if key not in fields:
            raise no_such_key(key, fields)
        return Pending(fields[key])


def result_of(function: object) -> Pending:
    return Pending(_annotations(function).get("return", Any))


def check_index(key: str) -> None:
    if key != "*" and not (key.isdecimal() and len(key) < 10):
        hint = f"write 0.{key} for the first, or *.{key} for all"
        raise CkError(f"{key} is looked up in a list", hint=hint)


def no_such_key(key: str, keys: Iterable[str]) -> CkError:
    keys = list(keys)
    known = f"the keys are: {', '.join(keys)}" if keys else "that value has no keys"
    return CkError(f"there is no key {key}", hint=did_you_mean(key, keys) or known)


def _without_none(kind: Any) -> Any:
    if typing.get_origin(kind) not in (typing.Union, types.UnionType):
        return kind
    members = [member for member in typing.get_args(kind) if member is not type(None)]
    return members[0] if len(members) == 1 else Any


def _fields(kind: Any) -> dict[str, Any] | None:
    """The keys that ``to_plain`` gives a dataclass or named tuple, with their types."""
    names = getattr(kind, "_fields", None) or getattr(kind, "__dataclass_fields__", None)
    if not names or not isinstance(kind, type) or kind.__subclasses__():  # those may add keys
        return None
    annotations = _annotations(kind)
    return {name: annotations.get(name, Any) for name in names if name[0] != "_"}


def _annotations(owner: object) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner)
    except (NameError, TypeError):  # as for a name that is imported only for type checkers
        return {}
