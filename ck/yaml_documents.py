"""YAML read as JSON data, keeping the meaning of what was typed.

YAML 1.1 turns ``no`` into false, ``3.10`` into 3.1 and ``010`` into 8. Here an unquoted scalar
becomes a number only if that loses no digit, and only ``true`` and ``false`` are booleans.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import yaml

from ck.documents import MAX_DEPTH, too_deep
from ck.errors import CkError

MAX_CHARACTERS = 2**20
MAX_EXPANDED_VALUES = 200_000
MAX_EXPANDED_CHARACTERS = 16 * 2**20

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)(\.(0|[0-9]*[1-9])|(\.[0-9]+)?[eE][-+]?[0-9]{1,2})")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_UNTAGGED = "?"


class _Loader(yaml.BaseLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        return _UNTAGGED


def parse_yaml(text: str, source: object) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise CkError(f"{source}: larger than the limit of 1 MiB for YAML")
    try:
        root = yaml.compose(text, _Loader)
        return {} if root is None else _Expansion(source).value(root, 0)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise CkError(f"{source}: line {line}: {error.problem}") from error
    except yaml.YAMLError as error:
        raise CkError(f"{source}: {str(error).splitlines()[0]}") from error
    except RecursionError:
        raise too_deep(source) from None


def line_of(text: str, keys: Sequence[object]) -> int:
    """The line of the value that keys and indices lead to, or of the last that they reach."""
    node, line = yaml.compose(text, _Loader), 0
    for key in keys:
        children = {}
        if isinstance(node, yaml.MappingNode):
            children = {name.value: (name, value) for name, value in node.value}
        elif isinstance(node, yaml.SequenceNode):
            children = {index: (item, item) for index, item in enumerate(node.value)}
        if key not in children:
            break
        line, node = children[key][0].start_mark.line, children[key][1]
    return line + 1


def scalar(text: str) -> Any:
    """The value of an unquoted word."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    return _WORDS.get(text.lower(), text)


class _Expansion:
    """Builds values from nodes, counting them because aliases can multiply without bound."""

    def __init__(self, source: object) -> None:
        self.source = source
        self.values = 0
        self.characters = 0

    def value(self, node: yaml.Node, depth: int) -> Any:
        self._count(node)
        if isinstance(node, yaml.ScalarNode):
            typed = node.tag == _UNTAGGED and not node.style
            return scalar(node.value) if typed else node.value
        if depth >= MAX_DEPTH:
            raise too_deep(self.source)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        return self._mapping(node, depth)

    def _mapping(self, node: yaml.Node, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, item in node.value:
            self._count(key)
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be plain text")
            if key.value in own:
                raise self._error(key, f"the key {key.value!r} appears twice")
            value = self.value(item, depth + 1)
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for base in value if isinstance(value, list) else [value]:
                if not isinstance(base, dict):
                    raise self._error(key, "<< can only merge mappings")
                inherited = base | inherited
        return inherited | own

    def _count(self, node: yaml.Node) -> None:
        self.values += 1
        self.characters += len(node.value)
        if self.values > MAX_EXPANDED_VALUES or self.characters > MAX_EXPANDED_CHARACTERS:
            limit = f"{MAX_EXPANDED_VALUES:,} values or 16 MiB"
            raise self._error(node, f"with its aliases expanded it passes the limit of {limit}")

    def _error(self, node: yaml.Node, cause: str) -> CkError:
        return CkError(f"{self.source}: line {node.start_mark.line + 1}: {cause}")
