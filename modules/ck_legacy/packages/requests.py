"""Handling the dependency keys that only CK 2 has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ck import CkError, as_flag, as_list, as_text
from ck_legacy.packages.inputs import os_id
from ck_platform import Target


def changes(
    request: Mapping[str, Any], variables: Mapping[str, str], target: Target
) -> dict[str, Any]:
    variables = {"CK_TARGET_OS_ID": os_id(target), **variables}
    by_variables = _table(request, "update_tags_if_env").items()
    more_tags = [
        _table(request, "update_tags_by_target_platform2").get(os_id(target)),
        _table(request, "update_tags_by_target_os_uoa").get(target.name),
        *(tags for tags, condition in by_variables if _holds(condition, variables)),
    ]
    enabled = not request.get("enable_if_env") or _holds(request["enable_if_env"], variables)
    not_installed = _table(request, "skip_installed").get(os_id(target))
    return {
        "tags": [tag for tags in (request.get("tags"), *more_tags) for tag in as_list(tags)],
        "any_tags": list(filter(None, as_text(request.get("or_tags")).split(";"))),
        "skip": not enabled or _holds(request.get("disable_if_env") or [], variables),
        "skip_detection": as_flag(request.get("skip_default")) or as_flag(not_installed),
    }


def _table(request: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    table = request.get(key) or {}
    if not isinstance(table, Mapping):
        raise CkError(f"a dependency's {key} must be an object, not {table!r}")
    return table


def _holds(condition: object, variables: Mapping[str, str]) -> bool:
    """Whether ``variables`` meet a condition, which maps names to their allowed values.

    In a list of conditions, one must hold.
    """
    if isinstance(condition, list):
        return any(_holds(alternative, variables) for alternative in condition)
    if not isinstance(condition, Mapping):
        raise CkError(f"a dependency's condition must map variables to values, not {condition!r}")
    return all(
        variables.get(name, "") in map(as_text, wanted if isinstance(wanted, list) else [wanted])
        for name, wanted in condition.items()
    )
