"""Reading a module's actions from its meta, and calling them."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ck import Cid, CkError, Context, Entry, ModuleAction, as_text
from ck_legacy.session import Answer

if TYPE_CHECKING:
    from ck_legacy.scripts import Script

CODE = "module.py"

# A module keeps its globals, and is initialised once, however often a command calls it.
_SCRIPTS = "ck_legacy_scripts"


def functions_of(module: Entry) -> dict[str, str]:
    """The name of the function behind each action."""
    actions, redirects = (module.meta.get(key) or {} for key in ("actions", "actions_redirect"))
    if not (isinstance(actions, dict) and isinstance(redirects, dict)):
        raise CkError(f"{module.meta_path}: actions and actions_redirect must be objects")
    return {name: as_text(redirects.get(name)) or name for name in actions}


def actions_of(context: Context, module: Entry) -> Iterator[ModuleAction]:
    functions = functions_of(module)
    documentation = _docstrings(module) if functions else {}
    for name, function in functions.items():
        declared = module.meta["actions"][name]
        summary = as_text(declared.get("desc") if isinstance(declared, dict) else declared)
        description = "\n\n".join(filter(None, [summary, documentation.get(function)]))
        yield ModuleAction(name, description, partial(_run, context, module, function))


def parsed(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(path.read_bytes())
    except OSError as error:
        raise CkError(f"cannot read {path.name}: {error.strerror}") from error
    except SyntaxError as error:
        raise CkError(f"{path.name}, line {error.lineno}: not Python 3: {error.msg}") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise CkError(f"{path.name}: not Python 3: {error}") from error


def _docstrings(module: Entry) -> dict[str, str]:
    try:
        statements = parsed(module.path / CODE).body
    except CkError:
        return {}  # running it says what is wrong
    functions = (node for node in statements if isinstance(node, ast.FunctionDef))
    return {node.name: ast.get_docstring(node) or "" for node in functions}


def _run(
    context: Context, module: Entry, function: str, cid: Cid, request: Mapping[str, Any]
) -> Answer:
    from ck_legacy.scripts import status_of

    answer = Answer(_loaded(context, module).invoke(function, _inputs(cid, request)))
    status = status_of(answer)
    answer.pop("return", None)
    if status:
        cause = answer.pop("error", "") or f"{request['action']} {module.name} returned {status}"
        raise CkError(str(cause), code=status, result=answer)
    return answer


def _inputs(cid: Cid, request: Mapping[str, Any]) -> dict[str, Any]:
    inputs = {key: str(v) if isinstance(v, str) else v for key, v in request.items()}
    inputs.setdefault("cid", str(cid))
    inputs.setdefault("out", "")
    others = inputs.setdefault("cids", [])
    inputs["xcids"] = [_keys(Cid.parse(word)) for word in others if word.count(":") < 3]
    inputs.pop("common_func", None)
    return inputs | _keys(cid)


def _keys(cid: Cid) -> dict[str, str]:
    parts = zip(("repo_uoa", "module_uoa", "data_uoa"), cid, strict=True)
    return {key: name for key, name in parts if name}


def _loaded(context: Context, module: Entry) -> Script:
    from ck_legacy import kernel
    from ck_legacy.scripts import load_script, status_of

    scripts: dict[str, Script] = vars(context).setdefault(_SCRIPTS, {})
    if module.folder not in scripts:
        script = load_script(context, module.path / CODE, kernel)
        alias = "" if module.name == module.uid else module.name
        work = {
            "self_module_uid": module.uid,
            "self_module_uoa": module.name,
            "self_module_alias": alias,
            "path": module.folder,
        }
        vars(script.code).update(ck=kernel, cfg=module.meta, work=work)
        scripts[module.folder] = script  # before init, which may call the module's own actions
        try:
            answer = script.invoke("init", {}) if script.has("init") else {}
            if status := status_of(answer):
                raise CkError(f"{script.path}, in init: {answer.get('error', '')}", code=status)
        except CkError:
            del scripts[module.folder]
            raise
    return scripts[module.folder]
