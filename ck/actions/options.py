"""Turning a request's loose keys and strings into an action's typed arguments."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from ck.actions.declare import Option
from ck.documents import check_depth, parse_json
from ck.errors import CkError, did_you_mean
from ck.values import as_flag, as_list, as_text, merged

SHORT_FLAGS = {"f": "force", "h": "help"}
_INFINITY = float("inf")  # math is a shared library, which takes time to load


class Switch(str):
    """The "yes" of a bare ``--name``. It knows the next word, which was perhaps its value."""

    next_word = ""


class Word(str):
    """A value typed on a command line, where nothing says whether it is text or a number."""


def bind(
    given: Mapping[str, Any],
    options: Mapping[str, Option],
    parameters: Mapping[str, Option],
    yielding: Collection[str] = (),
) -> dict[str, Any]:
    """Keyword arguments for an action. Its entry's ``parameters`` are gathered in ``params``."""
    arguments: dict[str, Any] = {}
    for key, value in given.items():
        is_ours = bool(yielding) and key.startswith("ck.")
        head, _, path = key.removeprefix("ck." * is_ours).partition(".")
        name = head.replace("-", "_")
        is_parameter = name in parameters and not (path or is_ours)
        if name == "params" and name in options:
            chosen = {path: value} if path else _convert(options[name], value, key)
            arguments[name] = arguments.get(name, {}) | _bind_parameters(chosen, parameters)
        elif name in options and not (is_parameter and name in yielding):
            converted = _convert_at(options[name], path, value, key)
            old = arguments.get(name)
            arguments[name] = merged(old, converted) if isinstance(old, dict) else converted
        elif is_parameter:
            chosen = _bind_parameters({name: value}, parameters)
            arguments["params"] = arguments.get("params", {}) | chosen
        else:
            raise _unknown(key, options, parameters)
    return {name: value for name, value in arguments.items() if value is not None}


def _bind_parameters(given: Mapping[str, Any], parameters: Mapping[str, Option]) -> dict[str, Any]:
    bound = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in parameters:
            known = f"its parameters are: {', '.join(parameters) or 'none'}"
            hint = did_you_mean(name, parameters) or known
            raise CkError(f"the entry has no parameter {key}", hint=hint)
        bound[name] = _convert(parameters[name], value, key)
    return bound


def _unknown(key: str, options: Mapping[str, Option], parameters: Mapping[str, Option]) -> CkError:
    flags = [f"--{name}" for name in (*options, *parameters)]
    hint = did_you_mean(f"--{key.partition('.')[0]}", flags)
    if not hint and "dict" in options:
        hint = f'to set a key of the meta, write --dict.{key}=VALUE, or put it under "dict"'
    return CkError(f"unknown option --{key}", hint=hint or "--help lists the options")


def _convert_at(option: Option, path: str, value: Any, key: str) -> Any:
    """Convert ``--name=VALUE``, or ``--name.path=VALUE`` for an option that holds keys."""
    if not path:
        return _convert(option, value, key)
    _refuse_detached_value(value, key)
    if option.kind == "variables":
        return {path: _text(value)}
    if option.kind != "object":
        raise CkError(f"--{option.name} holds no keys, so --{key} means nothing")
    nested = _typed(value)
    for step in reversed(path.split(".")):
        if not step:
            raise CkError(f"--{key} has an empty key")
        nested = {step: nested}
    check_depth(nested, f"--{option.name}")
    return nested


def _convert(option: Option, value: Any, key: str) -> Any:
    if value is None:
        return None
    if isinstance(value, Switch) and option.kind != "flag":
        _refuse_detached_value(value, key)
        raise CkError(f"--{key} needs a value", hint=f"write --{key}=VALUE")
    expected, converter = _CONVERTERS[option.kind]
    try:
        converted = converter(value)
    except (ValueError, TypeError, OverflowError, CkError) as error:
        detail = str(error) if option.kind == "object" and not isinstance(error, TypeError) else ""
        raise CkError(f"--{key} expects {expected}, got {value!r:.200}", hint=detail) from error
    if option.kind == "text" and option.choices and converted not in option.choices:
        hint = did_you_mean(converted, option.choices)
        choices = ", ".join(option.choices)
        raise CkError(f"--{key} must be one of {choices}, got {value!r}", hint=hint)
    return converted


def _refuse_detached_value(value: Any, key: str) -> None:
    if isinstance(value, Switch) and value.next_word:
        raise CkError(f"--{key} needs a value", hint=f"write --{key}={value.next_word}")


def _typed(value: Any) -> Any:
    """A word as JSON if it reads back exactly so: ``3`` is a number, ``3.10`` is text."""
    if not isinstance(value, Word):
        return str(value) if isinstance(value, str) else value
    try:
        parsed = parse_json(value, "value")
    except CkError:
        return str(value)
    if isinstance(parsed, (int, float)) and not isinstance(parsed, bool):
        return parsed if str(parsed) == value and abs(parsed) < _INFINITY else str(value)
    return parsed if value[0] + value[-1] in ("[]", "{}", '""', "te", "fe", "nl") else str(value)


def _text(value: Any) -> str:
    if isinstance(value, (Mapping, list, tuple)):
        raise CkError(f"expected one value, got {value!r}")
    return as_text(value)


def _integer(value: Any) -> int:
    return int(value) if isinstance(value, float) and value.is_integer() else int(_text(value))


def _number(value: Any) -> float:
    number = float(_text(value))
    if not abs(number) < _INFINITY:
        raise ValueError(number)
    return number


def _path(value: Any) -> Path | None:
    text = _text(value)
    return Path(os.path.abspath(os.path.expanduser(text))) if text else None


def _list(value: Any) -> list[str]:
    if isinstance(value, Word) and not as_list(value):
        raise ValueError(value)  # --tags=$UNSET must not lift the filter from an rm
    return [_text(item) for item in value] if isinstance(value, (list, tuple)) else as_list(value)


def _object(value: Any) -> dict[str, Any]:
    parsed = parse_json(value, "the value") if isinstance(value, str) else value
    if not isinstance(parsed, Mapping):
        raise TypeError(parsed)
    check_depth(parsed, "the value")
    json.dumps(parsed, allow_nan=False, default=str)
    return dict(parsed)


def _variables(value: Any) -> dict[str, str]:
    return {name: _text(item) for name, item in _object(value).items()}


_CONVERTERS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "flag": ("yes or no", as_flag),
    "integer": ("a whole number", _integer),
    "number": ("a number", _number),
    "text": ("text", _text),
    "path": ("a path", _path),
    "list": ("a comma-separated list", _list),
    "variables": ("names with values, as in --option.NAME=VALUE", _variables),
    "object": ("a JSON object", _object),
}
