"""Filling a step's placeholders, and writing its request as a command line."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from ck import as_text, without_credentials
from ck_repo import is_secret_name
from ck_workflow.placeholders import Scope

_BARE_WORDS = ("action", "cid", "cids")
ADDRESS = (*_BARE_WORDS, "repo_uoa", "module_uoa", "data_uoa")


def filled(scope: Scope, key: str, template: Any) -> Any:
    if key == "cids":
        return [scope.word(item) for item in template]
    return scope.word(template) if key in ADDRESS else scope.fill(template)


def command_line(request: Mapping[str, Any]) -> str:
    words = ["ck", request["action"], *filter(None, [request.get("cid")]), *request.get("cids", ())]
    for key, value in _masked(request).items():
        if key not in (*_BARE_WORDS, "unparsed"):
            is_switch = value is True or hasattr(value, "next_word")
            words.append(f"--{key}" if is_switch else f"--{key}={_written(value)}")
    if rest := request.get("unparsed"):
        words += ["--", *(rest if isinstance(rest, list) else [rest])]
    return without_credentials(" ".join(_quoted(as_text(word)) for word in words))


def _masked(options: Mapping[str, Any], is_variable: bool = False) -> dict[str, Any]:
    """``options`` with ``<secret>`` for the value of each variable named like a secret."""
    shown = dict(options)
    for key, value in options.items():
        *groups, name = str(key).split(".")
        if isinstance(value, Mapping):
            shown[key] = _masked(value, name == "env")
        elif (is_variable or "env" in groups) and is_secret_name(name):
            shown[key] = "<secret>"
    return shown


def _written(value: Any) -> str:
    if isinstance(value, list) and not any(re.search(r"[,{\[]", str(item)) for item in value):
        return ",".join(map(as_text, value))
    return json.dumps(value, default=str) if isinstance(value, (list, dict)) else as_text(value)


def _quoted(word: str) -> str:
    option, mark, value = word.partition("=")
    return f"{shlex.quote(option)}={shlex.quote(value)}" if mark else shlex.quote(word)
