"""Filling ``$#name#$`` with a parameter or matrix value, and ``$#steps.S.KEY#$`` with a result."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ck import CkError, as_text, did_you_mean
from ck_workflow.limits import Budget
from ck_workflow.pending import Pending, check_index, no_such_key

PLACEHOLDER = re.compile(r"\$#([^#\n]+)#\$")


@dataclass(frozen=True)
class Scope:
    """The values and results that a step can use. ``step_names`` lists all, for messages."""

    variables: Mapping[str, Any]
    results: Mapping[str, Any]
    step_names: Collection[str]
    budget: Budget

    def plus(self, variables: Mapping[str, Any]) -> Scope:
        return replace(self, variables={**self.variables, **variables})

    def after(self, results: Mapping[str, Any]) -> Scope:
        return replace(self, results={**self.results, **results})

    def fill(self, template: Any) -> Any:
        """Substitute once, at any depth. What mentions an unset value is ``None``, or left out."""
        self.budget.take_value("" if isinstance(template, (list, dict)) else template)
        if isinstance(template, list):
            pairs = ((item, self.fill(item)) for item in template)
            return [new for old, new in pairs if new is not None or old is None]
        if isinstance(template, dict):
            filled = {key: self.fill(item) for key, item in template.items()}
            return {k: new for k, new in filled.items() if new is not None or template[k] is None}
        if not (isinstance(template, str) and PLACEHOLDER.search(template)):
            return template
        whole = PLACEHOLDER.fullmatch(template)
        value = self._value(whole[1]) if whole else self._text(template)
        # Keeping the class of a typed word lets the kernel refuse an empty --tags=.
        return type(template)() if value == "" else value

    def word(self, template: Any) -> str | Pending:
        """Fill an address or other bare word. An unset value is an error: it could mean "all"."""
        for reference in PLACEHOLDER.findall(as_text(template)):
            if self._value(reference) in (None, ""):
                hint = f"give --{reference}=VALUE" if reference in self.variables else ""
                raise CkError(f"$#{reference}#$ has no value, and {template} needs one", hint=hint)
        return self._text(as_text(template)) or ""

    def _text(self, template: str) -> str | Pending | None:
        values = {name: self._value(name) for name in PLACEHOLDER.findall(template)}
        for name, value in values.items():
            if isinstance(value, (list, dict)):
                raise CkError(f"$#{name}#$ holds several values, so it must be a whole option")
        if None in values.values():
            return None

        def substitute(match: re.Match[str]) -> str:
            self.budget.take_value(values[match[1]])
            return as_text(values[match[1]])

        text = PLACEHOLDER.sub(substitute, template)
        is_pending = any(isinstance(value, Pending) for value in values.values())
        return Pending(str, text) if is_pending else text

    def _value(self, reference: str) -> Any:
        name, *path = reference.split(".")
        try:
            if name == "steps" and path:
                value = _look_up(self._result(path[0]), path[1:])
            else:
                value = _look_up(self._variable(name), path)
        except CkError as error:
            raise CkError(f"$#{reference}#$: {error.message}", hint=error.hint) from error
        self.budget.take_value(value)
        return _shown_as(value, f"$#{reference}#$")

    def _variable(self, name: str) -> Any:
        if name not in self.variables:
            hint = did_you_mean(name, self.variables) or f"known here: {', '.join(self.variables)}"
            raise CkError(f"no parameter or matrix has the name {name}", hint=hint)
        return self.variables[name]

    def _result(self, name: str) -> Any:
        if name in self.results:
            return self.results[name]
        if name in self.step_names:
            hint = "a step sees the earlier ones, and those of another group by that group's name"
            raise CkError(f"the step {name} comes later, or is in another group", hint=hint)
        raise CkError(f"no step has the name {name}", hint=did_you_mean(name, self.results))


def _look_up(value: Any, path: Sequence[str]) -> Any:
    if isinstance(value, Pending):
        for key in path:
            value = value.at(key)
        return Pending() if "*" in path else value
    if not path:
        return value
    if isinstance(value, list):
        check_index(path[0])
        if path[0] == "*":
            return [_look_up(item, path[1:]) for item in value]
        if int(path[0]) >= len(value):
            raise CkError(f"there is no item {path[0]} in a list of {len(value)}, counted from 0")
        return _look_up(value[int(path[0])], path[1:])
    keys = value if isinstance(value, dict) else {}
    for length in range(1, len(path) + 1):  # a key may hold dots, as env.OMP_NUM_THREADS does
        if (key := ".".join(path[:length])) in keys:
            return _look_up(keys[key], path[length:])
    raise no_such_key(path[0], keys)


def _shown_as(value: Any, text: str) -> Any:
    """``value``, or a ``Pending`` shown as ``text`` if any part of it is pending."""
    if isinstance(value, Pending):
        return replace(value, text=text)
    return Pending(text=text) if has_pending(value) else value


def has_pending(value: Any) -> bool:
    if isinstance(value, (list, dict)):
        return any(map(has_pending, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Pending)
