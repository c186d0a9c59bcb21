"""Keeping secrets out of recordings, and taking them from the environment again."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ck import CkError, Entry, as_text
from ck_repo import is_secret_file, is_secret_name

HIDDEN = "<secret>"

# A shorter value, such as "true" or "128", would be found in text that has nothing to do with it.
_SHORTEST = 6
# These choose among known things, whatever they are named.
_SELECTORS = re.compile(r"cmd_key|dataset_uoa|dataset_file|target|target_os|deps\.[^.]+")
# A password may hold a raw "/" or "@". An ssh login name alone is no secret.
_URL_LOGIN = re.compile(
    r"""(?<=://)[^/@:\s\["']*:(?!\d+/)([^\s"']*)(?=@)|(?<=://)(?<!ssh://)([^/\s"']+)(?=@)"""
)
# NAME=value, --name value, and name = "value" or "name": "value" as source code has them.
_SETTING = re.compile(
    rf"""(?<![\w-])(?=(?P<head>--[\w-]+\ (?!-)|[\w-]+(?:=|["']?\ *[=:\ ]\ *["']))
    (?P<value>[^\s"'&/][^\s"'&]{{{_SHORTEST - 1},}}))""",
    re.VERBOSE,
)


class Secrets:
    """A program's secrets: those in ``choices``, its meta, its ``.env`` and ck's environment.

    A list among the ``choices`` holds the values of a sweep.
    """

    def __init__(self, program: Entry, choices: Mapping[str, Any]) -> None:
        meta = program.meta
        self._declared, self._params = meta.get("secrets", ()), meta.get("params", {})
        self._swept = {_bare(key): v for key, v in choices.items() if isinstance(v, list)}
        settings = [*choices.items(), *os.environ.items()]
        settings += [(key, value) for key, values in self._swept.items() for value in values]
        for holder in (meta, *meta.get("run_cmds", {}).values()):
            settings += holder.get("run_vars", {}).items()
        for file in program.path.glob("*"):
            if is_secret_file(file) and file.is_file():
                settings += re.findall(r"""(\w+)=["']?([^\s"']+)""", os.fsdecode(file.read_bytes()))
        found = set()
        for key, value in settings:
            text = as_text(value)
            # PWD and SSH_AUTH_SOCK are named like secrets, and hold paths.
            if self.names_secret(key) and not (os.path.isabs(text) and os.path.exists(text)):
                found.add(text)
            found.update(match[1] or match[2] or "" for match in _URL_LOGIN.finditer(text))
            found.update(secret for _, secret in self._settings_in(text))
        self._values = sorted((v for v in found if len(v) >= _SHORTEST), key=len, reverse=True)

    def names_secret(self, key: str) -> bool:
        """Whether a choice or variable is a secret as a whole."""
        name = key.rpartition(".")[2]
        return name in self._declared or (self._is_free_text(key) and is_secret_name(name))

    def hide(self, value: Any) -> Any:
        """Text, or JSON data, without the secrets in it."""
        if isinstance(value, dict):
            return {key: self.hide(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        if not isinstance(value, str):
            return value
        value = _URL_LOGIN.sub(HIDDEN, value)
        for head, secret in self._settings_in(value):
            value = value.replace(head + secret, head + HIDDEN)
        for secret in self._values:
            value = value.replace(secret, HIDDEN)
        return value

    def hide_choices(self, choices: Mapping[str, Any]) -> dict[str, Any]:
        """Choices, flags or variables as they are recorded. The values of a sweep are numbered."""
        return {key: self._hide_choice(key, value) for key, value in choices.items()}

    def _hide_choice(self, key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._hide_choice(key, item) for item in value]
        if value in (None, "") or HIDDEN in as_text(value):
            return value
        hidden = self.hide(value) if self._is_free_text(key) else value
        hidden = HIDDEN if self.names_secret(key) else hidden
        axis = self._swept.get(_bare(key), ())
        return f"{hidden}#{axis.index(value) + 1}" if hidden != value and value in axis else hidden

    def _is_free_text(self, key: str) -> bool:
        schema = self._params.get(_bare(key), {})
        return (
            schema.get("type", "string") == "string"
            and isinstance(schema.get("default", ""), str)
            and not ("enum" in schema or schema.get("format") == "path")
            and not _SELECTORS.fullmatch(_bare(key))
        )

    def _settings_in(self, text: str) -> Iterator[tuple[str, str]]:
        """Each secret that a text assigns to a name, with what stands before it."""
        for match in _SETTING.finditer(text):
            if self.names_secret(match["head"].strip("-=:\"' ")):
                yield match["head"], match["value"]


def from_environment(choices: Mapping[str, Any]) -> dict[str, Any]:
    """The choices, with each hidden one taken whole from the variable of its name."""
    restored = dict(choices)
    for key, value in choices.items():
        if HIDDEN in as_text(value):
            if isinstance(value, list):
                raise CkError(f"the values of --{key} were not recorded", hint="give them again")
            last = key.rpartition(".")[2]
            name = last if "env." in key or last in os.environ else last.upper()
            if name not in os.environ:
                message = f"{key} holds a secret, which is not recorded, and {name} is not set"
                raise CkError(message, hint=f"export {name} with the whole value of {key}")
            restored[key] = os.environ[name]
    return restored


def _bare(flag: str) -> str:
    return flag.removeprefix("sweep.").removeprefix("params.")
