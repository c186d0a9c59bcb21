"""Checking uploads against schemas/uploads.schema.json, and making them safe to keep."""

from __future__ import annotations

import functools
import json
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from starlette.exceptions import HTTPException

from ck import Context, read_document
from ck_scenario.server.privacy import anonymous

MAX_RESULT_BYTES = 2**20
MAX_MISPREDICTION_BYTES = 2**24

_MAX_DEPTH = 8
_MAX_NUMBER = 1e100  # statistics square it
_SHOWN_CHARACTERS = 200


def parse(body: bytes | str) -> dict[str, Any]:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"the request is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise HTTPException(400, "the request is not a JSON object")
    return document


def checked(kind: str, document: dict[str, Any], secret: bytes = b"") -> dict[str, Any]:
    """Validate an upload, and drop the keys that its schema lacks, as a later client's.

    ``secret`` makes the tags that stand for e-mail addresses.
    """
    schema = _schemas()["$defs"][kind]
    known: dict[str, Any] = _cleaned(_known(document, schema), secret)
    validator = Draft202012Validator({"$defs": _schemas()["$defs"], **schema})
    if first := next(validator.iter_errors(known), None):
        error = best_match([first])
        message, half = error.message, _SHOWN_CHARACTERS // 2
        if len(message) > _SHOWN_CHARACTERS:
            message = f"{message[:half]} ... {message[-half:]}"
        place = ".".join(map(str, error.absolute_path))
        raise HTTPException(400, f"{place}: {message}" if place else message)
    return known


@functools.cache
def _schemas() -> dict[str, Any]:
    return read_document(Context().store.schemas.bundled_file("uploads"))


def _known(value: Any, schema: dict[str, Any]) -> Any:
    """The value without unknown keys. ``null`` counts as absent."""
    if not (isinstance(value, dict) and (parts := schema.get("properties"))):
        return value
    return {key: _known(value[key], parts[key]) for key in parts if value.get(key) is not None}


def _cleaned(value: Any, secret: bytes, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise HTTPException(400, f"the request nests more than {_MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        return {
            anonymous(key, secret): _cleaned(item, secret, depth + 1) for key, item in value.items()
        }
    if isinstance(value, list):
        return [_cleaned(item, secret, depth + 1) for item in value]
    if isinstance(value, (int, float)) and not abs(value) <= _MAX_NUMBER:
        raise HTTPException(400, f"numbers must be finite, and at most {_MAX_NUMBER:g}")
    return anonymous(value, secret) if isinstance(value, str) else value
