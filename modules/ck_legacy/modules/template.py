"""The template of the ``module.py`` that ``ck add module --func`` writes."""

from __future__ import annotations

from collections.abc import Sequence
from keyword import iskeyword

from ck import CkError, Draft
from ck_legacy.modules.running import CODE

_START = '''"""Each action takes a dictionary and returns one, whose "return" is 0 on success."""

# ck sets these before it calls init.
ck = None  # the kernel's functions: ck.access, ck.out, ...
cfg = {}  # this module's meta, which lists its actions
work = {}  # self_module_uoa, self_module_uid, path


def init(i):
    return {"return": 0}
'''
_ACTION = '''

def {function}(i):
    """i holds the options, and data_uoa if the command names an entry."""
    if i.get("out") == "con":
        ck.out("{name} was called with:")
        ck.out(ck.dumps_json({{"dict": i, "sort_keys": "yes"}})["string"])
    return {{"return": 0}}
'''


def draft(actions: Sequence[str]) -> Draft:
    functions = {name: _function(name) for name in actions}
    meta = {
        "actions": {name: {"desc": ""} for name in functions},
        "actions_redirect": {name: used for name, used in functions.items() if used != name},
    }
    bodies = (_ACTION.format(name=name, function=used) for name, used in functions.items())
    return Draft(meta, files={CODE: "".join([_START, *bodies]).encode()})


def _function(action: str) -> str:
    name = action.replace("-", "_")
    if not name.isidentifier() or action.startswith("-") or action == "help":
        hint = "use letters, digits, - and _, and not the word help"
        raise CkError(f"{action!r} cannot be the name of an action", hint=hint)
    return f"{name}_" if iskeyword(name) or name in ("init", "ck", "cfg", "work") else name
