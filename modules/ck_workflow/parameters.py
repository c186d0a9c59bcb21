"""The ``params`` of a workflow: JSON Schema fragments as in a program, or bare defaults."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ck import CkError, Option, as_flag, as_list, as_text, did_you_mean, to_plain
from ck_package import parameter_option, parameter_type

_READERS: dict[str, Callable[[Any], Any]] = {
    "string": as_text,
    "integer": lambda value: int(as_text(value)),
    "number": lambda value: float(value) if isinstance(value, str) else value,
    "boolean": as_flag,
    "array": as_list,
}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_KEYS = ("type", "default", "description", "format", "enum", "pattern", *_BOUNDS)


@dataclass(frozen=True)
class Parameter:
    name: str
    schema: Mapping[str, Any]

    @classmethod
    def declare(cls, name: str, declaration: Any) -> Parameter:
        from jsonschema import Draft202012Validator, SchemaError

        schema = dict(declaration) if isinstance(declaration, dict) else {"default": declaration}
        for key in schema:
            if key not in _KEYS:
                hint = did_you_mean(key, _KEYS) or f"the keys are: {', '.join(_KEYS)}"
                raise CkError(f"unknown key {key}", hint=hint)
        _infer_types(schema)
        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError as error:
            raise CkError(f"{error.path[0]}: {error.message:.200}") from error
        return cls(name, {**schema, "default": cls(name, schema).checked(schema.get("default"))})

    @property
    def option(self) -> Option:
        return parameter_option(self.name, self.schema)

    def value(self, given: Mapping[str, Any]) -> Any:
        """The checked value in ``given``, else the default, else ``None``."""
        if given.get(self.name) is None:
            return self.schema["default"]
        try:
            return self.checked(to_plain(given[self.name]))
        except CkError as error:
            raise CkError(f"bad --{self.name}: {error.message}") from error

    def checked(self, value: Any) -> Any:
        from jsonschema import Draft202012Validator

        if value is None:
            return None
        value = _read(self.schema["type"], value)
        for error in Draft202012Validator(self.schema).iter_errors(value):
            raise CkError(f"{error.message:.200}")
        return os.path.expanduser(value) if self.schema.get("format") == "path" else value


def _infer_types(schema: dict[str, Any]) -> None:
    """Take a missing type from the default or the first choice, and give it to the choices."""
    choices = schema.get("enum") if isinstance(schema.get("enum"), list) else None
    kind = schema.setdefault("type", parameter_type({**schema, "enum": choices or ()}, "array"))
    if as_text(kind) not in _READERS:
        raise CkError(f"type must be one of {', '.join(_READERS)}, got {kind!r:.200}")
    if "format" in schema and (schema["format"], kind) != ("path", "string"):
        raise CkError("the only format is path, which is for a string")
    if choices:
        schema["enum"] = [_read(kind, choice) for choice in choices]
    schema.update({key: _read("number", schema[key]) for key in _BOUNDS if key in schema})


def _read(kind: str, value: Any) -> Any:
    """Convert a scalar to a type if possible. ck's YAML leaves ``yes`` and ``0.10`` as text."""
    if not isinstance(value, (list, dict)):
        with contextlib.suppress(ValueError, CkError):
            return _READERS[kind](value)
    return value
