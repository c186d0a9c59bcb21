"""Reading JSON and YAML as people save them, and writing JSON as CK 2 does."""

from __future__ import annotations

import codecs
import json
import re
from pathlib import Path
from typing import Any

from ck.errors import CkError

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100

_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
_COMMENT = rf"({_STRING})|//[^\n]*|#[^\n]*|/\*[\s\S]*?(?:\*/|\Z)"
_TRAILING_COMMA = rf"({_STRING})|,(?=\s*[\]}}])"


def read_document(path: Path | str, content: bytes | None = None) -> dict[str, Any]:
    """The object in a JSON file, or in a YAML file if the name says so.

    Given the file's ``content``, as from git, it only takes the name from ``path``.
    """
    raw = read_limited(path) if content is None else content
    if str(path).lower().endswith((".yaml", ".yml")):
        from ck.yaml_documents import parse_yaml

        return _object(parse_yaml(decode(raw, path), path), path)
    return parse_object(raw, path)


def read_limited(path: Path | str) -> bytes:
    try:
        with open(path, "rb") as file:
            # Asking for the limit at once would allocate that much for every small file.
            raw = file.read(2**16)
            return raw if len(raw) < 2**16 else raw + file.read(MAX_BYTES)
    except OSError as error:
        raise CkError(f"cannot read {path}: {error.strerror}") from error


def parse_object(raw: bytes, source: object) -> dict[str, Any]:
    return _object(parse_json(decode(raw, source), source), source)


def decode(raw: bytes, source: object) -> str:
    """Text from UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    if len(raw) > MAX_BYTES:
        raise CkError(f"{source}: larger than the limit of {MAX_BYTES // 2**20} MiB")
    encoding = json.detect_encoding(raw)
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = codecs.decode(raw[: error.start], encoding, "ignore").count("\n") + 1
        message = f"{source}: line {line}: not valid {encoding.upper().removesuffix('-SIG')}"
        raise CkError(message, hint="save the file as UTF-8") from error


def parse_json(text: str, source: object) -> Any:
    """JSON that may have comments and trailing commas."""
    try:
        try:
            value = json.loads(text)
        except json.JSONDecodeError:
            value = json.loads(_blank(_TRAILING_COMMA, _blank(_COMMENT, text)))
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at") if text.strip() else "the file is empty"
        raise CkError(f"{source}: line {error.lineno}, column {error.colno}: {cause}") from error
    except RecursionError:
        raise too_deep(source) from None
    except ValueError as error:  # Python's own limit on the digits of an integer
        raise CkError(f"{source}: a number has too many digits") from error
    if text.count("{") + text.count("[") > MAX_DEPTH:
        check_depth(value, source)
    return value


def survives_rewriting(text: str) -> bool:
    """False if JSON has comments, a repeated key, or a number whose digits would change."""
    faults = []

    def pairs(items: list[tuple[str, Any]]) -> None:
        faults.append(len(dict(items)) != len(items))

    def number(digits: str) -> None:
        faults.append("e" not in digits.lower() and repr(float(digits)) != digits)

    if _blank(_COMMENT, text) != text:
        return False
    json.loads(_blank(_TRAILING_COMMA, text), object_pairs_hook=pairs, parse_float=number)
    return not any(faults)


def check_depth(value: object, source: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, (dict, list))]
        if not containers:
            return
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise too_deep(source)


def too_deep(source: object) -> CkError:
    return CkError(f"{source}: nested deeper than the limit of {MAX_DEPTH} levels")


def dump_json(value: object) -> bytes:
    """CK 2's form: UTF-8, unescaped, indented by 2, sorted keys, a final newline."""
    try:
        text = json.dumps(value, ensure_ascii=False, indent=2, sort_keys=True)
    except (TypeError, ValueError) as error:
        raise CkError(f"cannot be stored as JSON: {error}") from error
    return f"{text}\n".encode(errors="backslashreplace")


def _blank(pattern: str, text: str) -> str:
    """Turn matches outside strings into spaces, so that errors keep their line and column."""
    return re.sub(pattern, lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)


def _object(value: object, source: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        found = "a list" if isinstance(value, list) else json.dumps(value)[:40]
        raise CkError(f"{source}: line 1: expected an object of keys and values, found {found}")
    return value
