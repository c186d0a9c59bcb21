"""A point's choices, as one flat mapping, and sweeps over them.

A parameter goes by its name, and any other choice by its flag: ``flags``, ``env.X``,
``deps.gemm.kc``. A parameter that is named like one of those flags is ``params.NAME``,
unless the flag came after the first release, and is then ``ck.NAME`` itself.
"""

from __future__ import annotations

import itertools
import math
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_args, get_origin, get_type_hints

from ck import CkError, Entry, as_flag, as_text, did_you_mean
from ck_experiment.records.points import flattened
from ck_package import checked_value, default_values, holds, parameter_type
from ck_program import MEASURING_OPTIONS, LaunchOptions, Place, RunOptions

Choices = dict[str, Any]

VERSION = "version"
"""Tells apart the two sides of ``--against``."""
CASE = "case"
MAX_POINTS = 10_000

_TYPES = get_type_hints(LaunchOptions) | get_type_hints(Place)
_GROUPS = [n for n, kind in _TYPES.items() if get_origin(kind) is Mapping and n != "params"]
# These decide how a point is measured, and are no property of it.
_NO_CHOICES = ("_", "params", "unparsed", "timeout", "cases", "counters", "memcheck")
_SCALARS = [name for name in _TYPES if name not in (*_GROUPS, *_NO_CHOICES)]
_OPTIONS = (*_SCALARS, "arguments", CASE)
_YIELDING = (*MEASURING_OPTIONS, CASE)
_RANGE = re.compile(r"(-?\d{1,18})\.\.(-?\d{1,18})", re.ASCII)


@dataclass(frozen=True)
class Sweep:
    """A command's ``fixed`` choices, and the checked values of each ``--sweep.KEY``."""

    program: Entry
    fixed: Choices
    axes: dict[str, list[Any]]

    @classmethod
    def read(
        cls, program: Entry, options: LaunchOptions, place: Place, sweep: Mapping[str, Any]
    ) -> Sweep:
        fixed = _given(program, options, place)
        return cls(program, fixed, _axes(program, sweep, fixed))

    def flags(self) -> dict[str, Any]:
        return as_flags(self.program, self.fixed) | {
            f"sweep.{key}": axis for key, axis in self.axes.items()
        }

    @property
    def size(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def combinations(self) -> list[Choices]:
        """The combinations of values that the program's constraints allow."""
        if self.size > MAX_POINTS:
            message = f"the sweep has {self.size:,} points, and the limit is {MAX_POINTS:,}"
            raise CkError(message, hint="ck autotune searches a large space")
        rows = itertools.product(*self.axes.values())
        every = (self.fixed | dict(zip(self.axes, row, strict=True)) for row in rows)
        if allowed := [choices for choices in every if _is_allowed(self.program, choices)]:
            return allowed
        rules = "; ".join(self.program.meta["constraints"])
        raise CkError(f"no point meets the constraints of {self.program}: {rules}")


def parameter_key(name: str) -> str:
    is_taken = name in (*_OPTIONS, *_GROUPS, VERSION) and name not in _YIELDING
    return f"params.{name}" if is_taken else name


def option_key(program: Entry, name: str) -> str:
    """The key or flag of an option, for a program that may have a parameter of its name."""
    return f"ck.{name}" if name in program.meta.get("params", ()) else name


def parameter_name(program: Entry, key: str) -> str:
    """The parameter that a choice sets, or nothing if it is another kind of choice."""
    is_other = _option_name(program, key) or key == VERSION or key.partition(".")[0] in _GROUPS
    return "" if is_other else key.removeprefix("params.")


def _option_name(program: Entry, key: str) -> str:
    name = key.removeprefix("ck.")
    return (
        name
        if name in _OPTIONS and (name not in _YIELDING or key == option_key(program, name))
        else ""
    )


def is_text(program: Entry, key: str) -> bool:
    """Whether a choice is a variable or an option that is text, whatever it looks like."""
    return not parameter_name(program, key) and _TYPES.get(_option_name(program, key), str) is str


def to_options(program: Entry, choices: Mapping[str, Any], **others: Any) -> RunOptions:
    """The options of a run with these choices, and the ``others``, which are no choices."""

    def group(name: str) -> dict[str, str]:
        prefix = f"{name}."
        return {
            k.removeprefix(prefix): as_text(v) for k, v in choices.items() if k.startswith(prefix)
        }

    names = {key: _option_name(program, key) for key in choices}
    given = (key for key, name in names.items() if name in _SCALARS and name not in Place._fields)
    options = {names[key]: _typed(program, key, choices[key]) for key in given}
    options |= {name: group(name) for name in _GROUPS}
    return RunOptions(
        params={name: v for key, v in choices.items() if (name := parameter_name(program, key))},
        unparsed=_words(as_text(choices.get("arguments"))),
        **options,
        **others,
    )


def as_flags(program: Entry, choices: Mapping[str, Any]) -> dict[str, Any]:
    """The choices as flags, under names that no action's own option can take."""

    def flag(key: str) -> str:
        if name := parameter_name(program, key):
            return f"params.{name}"
        return option_key(program, "cases") if _option_name(program, key) == CASE else key

    return {flag(key): value for key, value in choices.items()}


def listed_values(written: str, values: Any, has_ranges: bool = True) -> list[Any]:
    """The values of ``--sweep.KEY``, which may be one text with commas and ranges, as in 1..4,8."""
    if isinstance(values, str):
        words = [word.strip() for word in values.split(",")] if values else []
        values = [v for word in words for v in (_expanded(written, word) if has_ranges else [word])]
    values = values if isinstance(values, (list, tuple)) else [values]
    if not values or any(isinstance(value, (list, dict, type(None))) for value in values):
        hint = 'write A,B or, if a value has a comma in it, ["A", "B"]'
        raise CkError(f"--sweep.{written} needs a list of plain values", hint=hint)
    return list(values)


def _expanded(written: str, word: str) -> Iterator[str]:
    if not (found := _RANGE.fullmatch(word)):
        return iter([word])
    first, last = int(found[1]), int(found[2])
    if not 0 <= last - first < MAX_POINTS:
        fault = "runs backwards" if last < first else f"has more than {MAX_POINTS:,} values"
        raise CkError(f"--sweep.{written}: the range {word} {fault}")
    return map(str, range(first, last + 1))


def with_defaults(program: Entry, choices: Mapping[str, Any]) -> Choices:
    declared = program.meta.get("params", {})
    given = {name: choices[key] for name in declared if (key := parameter_key(name)) in choices}
    defaults = {
        parameter_key(name): value for name, value in default_values(program, given).items()
    }
    return {key: value for key, value in {**defaults, **choices}.items() if value is not None}


def _given(program: Entry, options: LaunchOptions, place: Place) -> Choices:
    plain = vars(options) | place._asdict()
    given = {f"params.{name}": value for name, value in options.params.items()}
    given |= {f"ck.{name}": plain[name] for name in _SCALARS if plain[name]}
    given |= {f"{g}.{name}": value for g in _GROUPS for name, value in getattr(options, g).items()}
    given |= {"arguments": shlex.join(options.unparsed)} if options.unparsed else {}
    keys = {key: _key(program, key) for key in given}
    return {keys[key]: _value(program, keys[key], value) for key, value in given.items()}


def _axes(program: Entry, sweep: Mapping[str, Any], fixed: Choices) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for written, values in flattened(sweep):
        key = _key(program, written)
        if key in fixed or key in axes:
            raise CkError(f"{key} is given twice, once by --sweep.{written}")
        schema = program.meta.get("params", {}).get(parameter_name(program, key), {})
        is_stated_text = (
            schema.keys() & {"type", "default", "enum"} and parameter_type(schema) == "string"
        )
        values = listed_values(written, values, has_ranges=not is_stated_text)
        axes[key] = list(dict.fromkeys(_value(program, key, value) for value in values))
    return axes


def _is_allowed(program: Entry, choices: Choices) -> bool:
    values = dict.fromkeys(program.meta.get("params", ()))
    values |= to_options(program, with_defaults(program, choices)).params
    try:
        return all(holds(rule, values) for rule in program.meta.get("constraints", ()))
    except (SyntaxError, ValueError, TypeError, RecursionError):
        return True  # so that the point fails, with the reason


def _key(program: Entry, written: str) -> str:
    head, _, rest = written.partition(".")
    if head in _GROUPS and rest:
        return written
    declared, name = program.checked_meta().get("params", {}), written.replace("-", "_")
    option = name.removeprefix("ck.")
    if option in _OPTIONS and not (name in _YIELDING and name in declared):
        return option_key(program, option) if option in _YIELDING else option
    if name.removeprefix("params.") in declared:
        return parameter_key(name.removeprefix("params."))
    known = [*declared, *_OPTIONS, "env.NAME", "deps.NAME", "deps.NAME.PARAM"]
    hint = did_you_mean(name, known) or f"these can vary: {', '.join(known)}"
    raise CkError(f"{program} has no parameter or option {written}", hint=hint)


def _value(program: Entry, key: str, value: Any) -> Any:
    if key == "arguments":
        return shlex.join(_words(as_text(value)))
    hint = _TYPES.get(_option_name(program, key))
    kinds = (hint, *get_args(hint))
    if kind := "integer" if int in kinds else "number" if float in kinds else "":
        number = checked_value(program, key, {"type": kind}, as_text(value))
        to_options(program, {key: number})  # which checks its range
        return number
    if not (name := parameter_name(program, key)):
        return _typed(program, key, value)
    schema = program.meta["params"][name]
    text = as_text(value)
    if schema.get("format") == "path":
        text = os.path.abspath(os.path.expanduser(text))
    return checked_value(program, name, schema, text)


def _typed(program: Entry, key: str, value: Any) -> Any:
    if _TYPES.get(_option_name(program, key)) is bool:
        return as_flag(value)
    return as_text(value) if is_text(program, key) else value


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError as error:
        raise CkError(f"cannot split the arguments {arguments!r}: {str(error).lower()}") from error
