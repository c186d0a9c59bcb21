"""Deriving an action's flags and help from its signature and docstring."""

from __future__ import annotations

import collections.abc
import dataclasses
import inspect
import re
import textwrap
import types
import typing
from collections.abc import Callable
from keyword import iskeyword
from pathlib import Path
from typing import Any

from ck.actions.declare import ActionSpec, Group, Option

_SCALARS = {bool: "flag", int: "integer", float: "number", str: "text", Path: "path"}


def describe(function: Callable[..., object]) -> ActionSpec:
    """The description of a function that is marked with ``@action``."""
    names, module, parameters, reserved, featured = vars(function)["ck_action"]
    description, sections = _split_docstring(function)
    helps = _helps(function)
    _, *arguments = _arguments(function)
    options: list[Option] = []
    positionals, groups = [], []
    heading_by_flag: dict[str, str] = {}
    for argument in arguments:
        name, annotation = argument.name, argument.annotation
        if argument.kind is not argument.KEYWORD_ONLY:
            positionals.append(f"*{name}" if argument.kind is argument.VAR_POSITIONAL else name)
        elif dataclasses.is_dataclass(annotation) or hasattr(annotation, "_fields"):
            members = _members(annotation, helps)
            options += members.values()
            heading_by_flag |= _group_headings(annotation)
            field_by_flag = {option.name: field for field, option in members.items()}
            groups.append(Group(name, _reference(annotation), field_by_flag))
        elif _flag(argument) != _unescaped(name):
            raise TypeError(f"{function.__name__}: only a group can rename the option {name}")
        else:
            options.append(_option(function, argument, helps))
    for flag, count in collections.Counter(option.name for option in options).items():
        if count > 1:
            raise TypeError(f"{function.__name__}: the option {flag} is declared twice")
    options.sort(key=lambda option: option.name == "unparsed")
    return ActionSpec(
        names=names,
        module=module,
        function=_reference(function),
        parameters=_reference(parameters) if parameters else "",
        reserved=reserved,
        positionals=positionals,
        option_fields=options,
        description=description,
        example=sections.get("Example", ""),
        group_fields=groups,
        headings=_headings(function, options, heading_by_flag),
        featured=featured,
        **vars(function)["ck_traits"],
    )


def _headings(
    function: object, options: list[Option], of_groups: dict[str, str]
) -> list[tuple[str, list[str]]]:
    """Each heading with its flags: the action's own, its groups', then those it sets apart."""
    own = {flag: title for title, helps in _args(function).items() if title for flag in helps}
    flags: dict[str, list[str]] = {h: [] for h in ("Options", *of_groups.values(), *own.values())}
    for option in options:
        flags[own.get(option.name) or of_groups.get(option.name, "Options")].append(option.name)
    used = [(heading, names) for heading, names in flags.items() if names]
    return [("Options", used[0][1])] if len(used) == 1 else used


def _group_headings(group: Any) -> dict[str, str]:
    """The heading of each flag of a group, from the first of its classes to describe the flag."""
    headings: dict[str, str] = {}
    for base in group.__mro__[::-1]:
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", base.__name__).strip("_").capitalize()
        for title, helps in _args(base).items():
            for flag in helps:
                headings.setdefault(flag, title or words)
    return headings


def _arguments(owner: Any) -> list[inspect.Parameter]:
    """The arguments of a function or a class, with their annotations evaluated."""
    hints = typing.get_type_hints(owner, include_extras=True)
    declared = inspect.signature(owner).parameters.values()
    return [argument.replace(annotation=hints.get(argument.name)) for argument in declared]


def _members(group: Any, reworded: dict[str, str]) -> dict[str, Option]:
    """The options of a group, by the field that each one fills."""
    helps = {flag: text for base in group.__mro__[::-1] for flag, text in _helps(base).items()}
    fields = _arguments(group)
    if required := [field.name for field in fields if field.default is field.empty]:
        raise TypeError(f"{group.__name__}: the field {required[0]} needs a default")
    described = [field for field in fields if _flag(field) in helps]
    return {field.name: _option(group, field, helps | reworded) for field in described}


def _option(owner: Any, argument: inspect.Parameter, helps: dict[str, str]) -> Option:
    if argument.default is argument.empty:
        raise TypeError(f"{owner.__name__}: the option {argument.name} needs a default")
    default = argument.default if isinstance(argument.default, (str, int, float)) else None
    flag, (kind, choices) = _flag(argument), _kind(argument.annotation)
    return Option(flag, kind, helps.get(flag, ""), default, choices)


def _flag(argument: inspect.Parameter) -> str:
    names = [note for note in getattr(argument.annotation, "__metadata__", ()) if type(note) is str]
    return names[0] if names else _unescaped(argument.name)


def _unescaped(name: str) -> str:
    return name[:-1] if name[-1] == "_" and iskeyword(name[:-1]) else name


def _reference(owner: Any) -> str:
    return f"{owner.__module__}:{owner.__name__}"


def _kind(annotation: Any) -> tuple[str, tuple[str, ...]]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        (inner,) = (argument for argument in arguments if argument is not type(None))
        return _kind(inner)
    if origin is typing.Annotated:
        return _kind(arguments[0])
    if origin is typing.Literal:
        return "text", arguments
    if origin in (list, collections.abc.Sequence):
        return "list", ()
    if origin in (dict, collections.abc.Mapping):
        return ("variables" if arguments[1] is str else "object"), ()
    if annotation not in _SCALARS:
        raise TypeError(f"an option cannot have the type {annotation}")
    return _SCALARS[annotation], ()


def _split_docstring(owner: object) -> tuple[str, dict[str, str]]:
    docstring = inspect.getdoc(owner) or ""
    description, *parts = re.split(r"(?m)^(Args|Args \(.+\)|Example):\n", docstring)
    bodies = (textwrap.dedent(body).strip() for body in parts[1::2])
    return description.strip(), dict(zip(parts[::2], bodies, strict=True))


def _args(owner: object) -> dict[str, dict[str, str]]:
    """The help of each flag in a docstring, by the heading of its section, which may be empty."""
    return {
        title.removeprefix("Args").strip()[1:-1]: {
            _unescaped(name): " ".join(text.split())
            for name, text in re.findall(r"(?m)^(\w+): (.*(?:\n +.*)*)", section)
        }
        for title, section in _split_docstring(owner)[1].items()
        if title != "Example"
    }


def _helps(owner: object) -> dict[str, str]:
    return {flag: text for helps in _args(owner).values() for flag, text in helps.items()}
