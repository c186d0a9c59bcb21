"""Filling ``$#name#$`` with a parameter or path, and ``$<<NAME>>$`` with a variable."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ck import CkError, as_list, as_text, did_you_mean

PLACEHOLDER = re.compile(r"\$#(?P<name>[^#\n]+)#\$|\$<<(?P<variable>\w+)>>\$")


@dataclass(frozen=True, eq=False, repr=False)
class Placeholders:
    """The values to fill in, where ``None`` is an unset parameter. Errors name ``owner``."""

    owner: str
    values: Mapping[str, object]
    variables: Mapping[str, str] = field(default_factory=dict)

    def plus(self, **values: object) -> Placeholders:
        return replace(self, values={**self.values, **values})

    def value(self, name: str) -> object:
        if name.startswith("?"):  # adds no text, and so only asks that the parameter be set
            return None if self.value(name[1:]) is None else ""
        if name not in self.values:
            hint = did_you_mean(name, self.values) or f"known here: {', '.join(self.values)}"
            raise CkError(f"{self.owner}: unknown placeholder $#{name}#$", hint=hint)
        return self.values[name]

    def fill(self, template: object) -> str:
        """Substitute once: a value that itself looks like a placeholder stays as it is."""

        def substitute(match: re.Match[str]) -> str:
            if match["name"]:
                return as_text(self.value(match["name"]))
            return self.variables.get(match["variable"], "")

        return PLACEHOLDER.sub(substitute, as_text(template))

    def words(self, templates: Iterable[object]) -> list[str]:
        """One argument for each item, leaving out those that mention an unset parameter."""
        return [self.fill(item) for item in templates if self._is_set(item)]

    def flags(self, templates: Iterable[object]) -> list[str]:
        """Like ``words``, but an item that is just one variable may hold several flags."""
        flags = []
        for item in templates:
            match = PLACEHOLDER.fullmatch(as_text(item))
            filled = self.words([item])
            flags += split_flags(filled[0]) if match and match["variable"] else filled
        return [flag for flag in flags if flag]

    def mapping(self, templates: Mapping[str, object] | None) -> dict[str, str]:
        items = (templates or {}).items()
        return {key: self.fill(value) for key, value in items if self._is_set(value)}

    def meet(self, conditions: Mapping[str, object]) -> bool:
        """Whether each parameter that a ``when`` names has one of the values that it lists."""
        return all(as_text(self.value(name)) in as_list(v) for name, v in conditions.items())

    def _is_set(self, template: object) -> bool:
        names = (match["name"] for match in PLACEHOLDER.finditer(as_text(template)))
        return all(self.value(name) is not None for name in names if name)


def split_flags(text: str) -> list[str]:
    """Split text into flags as a shell would."""
    try:
        return shlex.split(text)
    except ValueError as error:
        raise CkError(f"cannot split {text!r} into flags: {error}") from error


def check_variable_names(variables: Mapping[str, str]) -> None:
    """Raise unless a shell could export each of the variables."""
    for name in variables:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise CkError(f"{name!r} cannot be the name of an environment variable")
