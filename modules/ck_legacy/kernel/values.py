"""Kernel functions for dictionaries and numbers. The flat key ``##a#b@0`` is ``d["a"]["b"][0]``."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ck import CkError, as_flag
from ck_legacy.session import Values, answering


def get_from_dicts(
    given: Values, key: str, default: Any, kept: Values | None, extra: str = ""
) -> Any:
    """Move ``key`` from ``given`` to ``kept``, and return its value in whichever has it."""
    kept = {} if kept is None else kept
    if key in given:
        kept[extra + key] = given.pop(key)
    return kept.get(extra + key, default)


def safe_float(value: Any, default: Any) -> Any:
    try:
        return float(value)
    except (TypeError, ValueError):
        return default


def safe_int(value: Any, default: Any) -> Any:
    try:
        return int(value)
    except (TypeError, ValueError, OverflowError):
        return default


@answering
def merge_dicts(inputs: Values) -> Values:
    _merge(inputs["dict1"], inputs["dict2"])
    return {"dict1": inputs["dict1"]}


@answering
def compare_dicts(inputs: Values) -> Values:
    any_case = as_flag(inputs.get("ignore_case"))
    equal = _holds(inputs.get("dict1", {}), inputs.get("dict2", {}), any_case)
    return {"equal": "yes" if equal else "no"}


@answering
def flatten_dict(inputs: Values) -> Values:
    flat = dict(_leaves(inputs["dict"], inputs.get("prefix") or "#"))
    if patterns := inputs.get("prune_keys"):
        from fnmatch import fnmatchcase

        flat = {key: flat[key] for key in flat if any(fnmatchcase(key, p) for p in patterns)}
    return {"dict": flat}


@answering
def get_by_flat_key(inputs: Values) -> Values:
    value = inputs["dict"]
    for step in _steps(inputs["key"]):
        try:
            value = None if isinstance(value, str) else value[step]
        except (LookupError, TypeError):
            value = None
    return {"value": value}


@answering
def set_by_flat_key(inputs: Values) -> Values:
    holder: Any = inputs["dict"]
    steps = _steps(inputs["key"])
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if isinstance(holder, list) and isinstance(step, int):
            holder.extend(
                {} if isinstance(following, str) else None for _ in range(len(holder), step + 1)
            )
        elif not (isinstance(holder, dict) and isinstance(step, str)):
            raise CkError(f"{inputs['key']} does not fit the dictionary at {step}")
        holder = _put(holder, step, following, inputs["value"])
    return {"dict": inputs["dict"]}


def _put(holder: Any, step: str | int, following: str | int | None, value: Any) -> Any:
    if following is None:
        holder[step] = value
    elif (holder.get(step) if isinstance(holder, dict) else holder[step]) is None:
        holder[step] = [] if isinstance(following, int) else {}
    return holder[step]


def _steps(key: str) -> list[str | int]:
    found = re.findall(r"([#@])([^#@]*)", key[1:])
    if key[:2] not in ("##", "#@") or any(m == "@" and not n.isdecimal() for m, n in found):
        raise CkError(f"{key!r} is not a flat key such as ##a#b@0")
    return [int(name) if mark == "@" else name for mark, name in found]


def _leaves(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, f"{key}#{name}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{key}@{index}")
    else:
        yield key, value


def _merge(base: Values, changes: Values) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            _merge(base[key], value)
        else:
            base[key] = list(value) if isinstance(value, list) else value


def _holds(whole: Any, part: Any, any_case: bool) -> bool:
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(
            key in whole and _holds(whole[key], value, any_case) for key, value in part.items()
        )
    if isinstance(part, list):
        return isinstance(whole, list) and all(item in whole for item in part)
    if any_case and isinstance(whole, str) and isinstance(part, str):
        return whole.lower() == part.lower()
    return bool(whole == part)
