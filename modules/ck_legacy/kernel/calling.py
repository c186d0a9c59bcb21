"""``access`` for CK 2's code, which passes keys that ck's actions would refuse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import ck
from ck import CkError, Context, as_flag, to_plain
from ck_legacy.kernel.callbacks import CALLBACKS
from ck_legacy.session import Answer, Values, answering, current, is_serving

_ADDRESS = ("action", "cid", "cids", "repo_uoa", "module_uoa", "data_uoa", "common_func")
# These change nothing about what ck does: it always sorts keys, locks, and sets no time limit.
_NEEDLESS = (
    "xcids",
    "sort_keys",
    "ignore_update",
    "time_out",
    "print_time",
    "skip_updates",
    "skip_desc",
    "ck_kernel",
    "common",
)
_FUNCTIONS = ("list_all_files", "gen_uid", "cid")
_REMOVING = ("rm", "remove", "delete")
_COPYING = ("cp", "copy", "mv", "move")


def access(request: Mapping[str, Any] | Sequence[str] | str) -> Values:
    if not isinstance(request, Mapping):
        return ck.access(request)
    return _access(dict(request))


@answering
def _access(request: Values) -> Values:
    context = current().context
    if answer := _called_back(context, request):
        return answer
    if as_flag(request.get("common")):
        request["common_func"] = "yes"
    elif is_serving():  # a repo's code is running already, so its own list or search may too
        request["common_func"] = request.get("common_func") or "no"
    if request.get("action") == "add" and as_flag(request.pop("update", None)):
        request["action"] = "update"
    is_own = False
    if request.get("action") not in (None, "help") and "help" not in request:
        call = context.check(
            {key: request[key] for key in _ADDRESS if key in request} | _target(request)
        )
        is_own = call.spec not in context.plugins.actions
        if not is_own:
            request = _accepted(context, request)
    if not is_serving() or (request.get("out") and not is_own):
        return ck.access(request)
    try:
        return {"return": 0, **_plain(context.call(request))}
    except CkError as error:
        return {**_plain(error.result), "return": error.code, "error": str(error)}


def is_missing(context: Context, action: str, module: str) -> bool:
    """Whether ``module`` is built into ck and lacks ``action``."""
    try:
        if context.store.own_module(module):
            return False
        name = context.store.module(module).name
    except CkError:
        return False  # it may be in a repo that is yet to be pulled
    specs = context.plugins.actions
    return not (
        action in _FUNCTIONS
        or any(action == each.action and name in each.module for each in CALLBACKS)
        or any(action in spec.names and spec.module in ("", name) for spec in specs)
    )


def _called_back(context: Context, request: Values) -> Values | None:
    from ck_legacy import kernel

    action, module = request.get("action"), request.get("module_uoa") or request.get("cid")
    if action in _FUNCTIONS:
        return dict(getattr(kernel, action)(request))
    for callback in CALLBACKS:
        if action == callback.action and module in callback.module:
            return {"return": 0, **callback.function(request)}
    return None


def _plain(result: object) -> Values:
    """A result as a dictionary. A CK 2 action's values are not converted: any object may pass."""
    return dict(result) if isinstance(result, Answer) else to_plain(result) or {}


def _target(request: Values) -> Values:
    """The destination of a copy or move as ``cids``, from CK 2's ``new_*_uoa`` keys."""
    parts = [request.get(f"new_{part}_uoa") or "" for part in ("repo", "module", "data")]
    return {"cids": [":".join(parts)]} if request["action"] in _COPYING and any(parts) else {}


def _accepted(context: Context, request: Values) -> Values:
    """The request without the keys that its action lacks. Warns of those that could matter."""
    action, target = request["action"], _target(request)
    address = {key: request[key] for key in _ADDRESS if key in request} | target
    kept = dict(address)
    for key, value in request.items():
        if key in address or value in ("", None) or (target and key.endswith("_uoa")):
            continue
        try:
            context.check({**address, key: {} if key == "params" else None})
        except CkError:
            if key in _NEEDLESS or value in ([], {}):
                continue
            if action in _REMOVING or key.endswith("_uoa_list"):  # it may narrow the selection
                raise CkError(f"the key {key} of {action} is not supported") from None
            context.store.warn(f"the key {key} of {action} is not supported, so it has no effect")
        else:
            kept[key] = value
    if action in _REMOVING and request.get("out") != "con":
        kept.setdefault("force", True)  # CK 2 asks only on the console
    return kept
