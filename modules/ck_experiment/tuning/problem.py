"""A program's choices as a search space."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from ck import CkError, Entry, as_text
from ck_experiment.measuring.sweeps import (
    Choices,
    is_text,
    parameter_key,
    to_options,
    with_defaults,
)
from ck_experiment.tuning.dimensions import Dimension
from ck_experiment.tuning.space import Configuration, Constraint, Space


class Problem:
    """A search over the ``axes``, and each parameter with known values that is not ``fixed``."""

    def __init__(self, program: Entry, fixed: Choices, axes: Mapping[str, list[Any]]) -> None:
        declared = program.checked_meta().get("params", {})
        schemas = {parameter_key(name): schema for name, schema in declared.items()}
        left_open = [key for key in schemas if key not in fixed and key not in axes]
        dimensions = [
            *filter(None, (Dimension.declared(key, schemas[key]) for key in left_open)),
            *(Dimension.listed(key, _typed(key, values)) for key, values in axes.items()),
        ]
        if not dimensions:
            hint = "give a parameter an enum or both bounds, or list values with --sweep.NAME=A,B"
            raise CkError(f"{program} has nothing to search", hint=hint)
        self._fixed, self._defaults = fixed, with_defaults(program, fixed)
        values = {**dict.fromkeys(declared), **to_options(self._defaults, None).params}
        rules = program.meta.get("constraints", ())
        self.space = Space(dimensions, (Constraint(rule, values, parameter_key) for rule in rules))
        self.space.check_not_empty()

    @property
    def searched(self) -> list[str]:
        return [d.name for d in self.space.dimensions if len(d.values) > 1]

    @property
    def default(self) -> Configuration | None:
        return self.configuration(self._defaults)

    def choices(self, configuration: Configuration) -> Choices:
        chosen = self.space.params(configuration)
        texts = {key: as_text(value) for key, value in chosen.items() if is_text(key)}
        return {**self._fixed, **chosen, **texts}

    def stated(self, choices: Choices) -> Choices:
        """The choices that a command has to spell out."""
        named = {*self._fixed, *self.searched}
        return {k: v for k, v in choices.items() if k in named or v != self._defaults.get(k)}

    def configuration(self, choices: Mapping[str, Any]) -> Configuration | None:
        """The reverse of ``choices``, or ``None`` for what lies outside the space."""
        found = tuple(_own_value(d, choices.get(d.name)) for d in self.space.dimensions)
        return found if found in self.space else None


def _typed(key: str, values: list[Any]) -> list[Any]:
    """The values as integers if all read as such, so that a search knows that 64 follows 32."""
    with contextlib.suppress(ValueError):
        if is_text(key) and all(str(int(value)) == value for value in values):
            return [int(value) for value in values]
    return values


def _own_value(dimension: Dimension, value: Any) -> Any:
    if not is_text(dimension.name):
        return value
    return next((own for own in dimension.values if as_text(own) == as_text(value)), None)
