"""Replacing a program's secrets with ``<secret>``, before anything is recorded."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from ck import Entry, as_text
from ck_repo.secrets import rules
from ck_repo.secrets.rules import HIDDEN, SHORTEST, Rules, bare, is_trivial

_WORD = re.compile(r"[A-Za-z][a-z]{,11}")


class Secrets:
    """A program's secrets: those in ``choices``, its meta, its ``.env`` and ck's environment.

    A list among the ``choices`` holds the values of a sweep.
    """

    def __init__(self, program: Entry, choices: Mapping[str, Any]) -> None:
        meta = program.meta
        self._rules = Rules.of(meta)
        self._swept = {bare(key): v for key, v in choices.items() if isinstance(v, list)}
        settings = [*choices.items()]
        settings += [(key, value) for key, values in self._swept.items() for value in values]
        for holder in (meta, *meta.get("run_cmds", {}).values()):
            settings += holder.get("run_vars", {}).items()
        for file in program.path.glob("*"):
            if rules.is_secret_file(file) and file.is_file():
                settings += re.findall(r"""(\w+)=["']?([^\s"']+)""", os.fsdecode(file.read_bytes()))
        own, inherited = self._values_of(settings), self._values_of(os.environ.items())
        self._values = own | inherited
        # With POSTGRES_PASSWORD=postgres in the environment, db=postgres is a coincidence.
        self._values_in_choices = own | {v for v in inherited if not _WORD.fullmatch(v)}

    @property
    def details(self) -> dict[str, list[str]]:
        """What a recording's details must say for ``ck push`` to apply the same rules."""
        names = list(filter(rules.is_secret_name, self._rules.ordinary))
        return {"not_secret": names} if names else {}

    def hide(self, value: Any) -> Any:
        """Text, or JSON data, without the secrets in it."""
        if isinstance(value, dict):
            return {key: self.hide(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        return self._hide_text(value, self._values) if isinstance(value, str) else value

    def hide_choices(self, choices: Mapping[str, Any]) -> dict[str, Any]:
        """Choices, flags or variables as they are recorded. The values of a sweep are numbered."""
        return {key: self.hide_choice(key, value) for key, value in choices.items()}

    def hide_choice(self, key: str, value: Any) -> Any:
        """One choice's value as it is recorded."""
        if isinstance(value, list):
            return [self.hide_choice(key, item) for item in value]
        if value in (None, "") or HIDDEN in as_text(value):
            return value
        if self._rules.is_secret(key):
            hidden = HIDDEN
        elif isinstance(value, str) and not self._rules.is_ordinary(key):
            hidden = self._hide_text(value, self._values_in_choices)
        else:
            return value
        axis = self._swept.get(bare(key), ())
        return f"{hidden}#{axis.index(value) + 1}" if hidden != value and value in axis else hidden

    def _values_of(self, settings: Collection[tuple[str, Any]]) -> set[str]:
        values = set()
        for key, value in settings:
            text = as_text(value)
            # PWD and SSH_AUTH_SOCK are named like secrets, and hold paths.
            if self._rules.is_secret(key) and not (os.path.isabs(text) and os.path.exists(text)):
                values.add(text)
            values.update(found.value for found in self._rules.find(text))
        return {value for value in values if len(value) >= SHORTEST and not is_trivial(value)}

    def _hide_text(self, text: str, values: Collection[str]) -> str:
        spans = [found.span for found in self._rules.find(text)]
        spans += [match.span() for v in values for match in re.finditer(re.escape(v), text)]
        pieces: list[str] = []
        done = 0
        for start, end in sorted(spans):
            if start >= done:
                pieces += [text[done:start], HIDDEN]
            done = max(done, end)
        return "".join([*pieces, text[done:]])
