"""The ``params`` that a package or program declares, each a JSON Schema fragment."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ck import (
    Cid,
    CkError,
    Context,
    Entry,
    Option,
    as_flag,
    as_list,
    as_text,
    did_you_mean,
    schema_problems,
)
from ck_package.recipes.placeholders import Placeholders

_KINDS = {"boolean": "flag", "string": "text", "array": "list"}
_READERS: dict[str, Callable[[str], Any]] = {"integer": int, "number": float, "boolean": as_flag}
_UNCONSTRAINING_KEYS = {"type", "format", "default", "other_defaults", "description"}


def declared_options(context: Context, cid: Cid) -> list[Option]:
    """An entry's parameters as flags, for checking and for ``--help``."""
    declared = context.store.entry(cid).checked_meta().get("params", {})
    return [parameter_option(name, schema) for name, schema in declared.items()]


def parameter_option(name: str, schema: Mapping[str, Any]) -> Option:
    """The flag that sets a parameter."""
    kind = parameter_type(schema)
    kind = "path" if schema.get("format") == "path" else _KINDS.get(kind, kind)
    default = ",".join(as_list(schema.get("default"))) if kind == "list" else schema.get("default")
    choices = [as_text(choice) for choice in schema.get("enum", ())]
    return Option(name, kind, schema.get("description", ""), default, choices)


def resolve_parameters(entry: Entry, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every parameter's value: given, else its default, else ``None``."""
    declared = entry.checked_meta().get("params", {})
    for name in given.keys() - declared.keys():
        raise CkError(f"{entry} has no parameter {name}", hint=did_you_mean(name, declared))
    checked = {name: checked_value(entry, name, declared[name], given[name]) for name in given}
    values = default_values(entry, checked) | checked
    if constraints := entry.meta.get("constraints"):
        from ck_package.recipes.constraints import check_constraints

        check_constraints(entry, constraints, values)
    return values


def default_values(entry: Entry, given: Mapping[str, Any]) -> dict[str, Any]:
    """Each parameter's ``default``, or the first of its ``other_defaults`` whose ``when`` holds."""
    declared = entry.checked_meta().get("params", {})
    usual = {name: schema.get("default") for name, schema in declared.items()}
    chosen = Placeholders(str(entry), {**usual, **given})
    return usual | {
        name: case["default"]
        for name, schema in declared.items()
        for case in reversed(schema.get("other_defaults", ()))
        if chosen.meet(case["when"])
    }


def parameter_type(schema: Mapping[str, Any], type_of_list: str = "string") -> str:
    """The declared type, or the one that the default or the first choice has."""
    sample = schema.get("default", next(iter(schema.get("enum", ())), None))
    names = {bool: "boolean", int: "integer", float: "number", list: type_of_list}
    return str(schema.get("type") or names.get(type(sample), "string"))


def checked_value(entry: Entry, name: str, schema: Mapping[str, Any], value: Any) -> Any:
    """A parameter's value, converted to its type and checked against its schema."""
    kind = parameter_type(schema)
    value = str(value) if isinstance(value, Path) else value
    if value is None:
        return None
    if isinstance(value, str):  # as from another entry's dependency on this one
        try:
            value = _READERS.get(kind, str)(value)
        except (ValueError, CkError):
            raise CkError(f"{entry}: {name} must be of type {kind}, got {value!r}") from None
    if isinstance(value, float) and not math.isfinite(value):  # NaN would pass every bound
        raise CkError(f"{entry}: {name} must be a finite number, got {value}")
    if value == schema.get("default") or schema.keys() <= _UNCONSTRAINING_KEYS:
        return value
    for problem in schema_problems(schema, value):
        raise CkError(f"{entry}: bad --{name}: {problem}")
    return value
