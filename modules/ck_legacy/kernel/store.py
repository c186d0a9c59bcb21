"""Kernel functions for names, repos and code in entries."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from ck import Cid, Context, NotFound, as_flag, read_document
from ck_legacy.session import Values, answering, current

_CONSTANTS = {
    "subdir_ck_ext": ".cm",
    "file_meta": "meta.json",
    "file_info": "info.json",
    "file_desc": "desc.json",
    "file_updates": "updates.json",
    "repo_file": ".ckr.json",
    "module_name": "module",
    "module_code_name": "module",
    "module_full_code_name": "module.py",
    "repo_name_local": "local",
    "repo_name_default": "default",
    "default_exchange_repo_uoa": "remote-ck",
    "default_exchange_subrepo_uoa": "upload",
    # The interface that scripts get, which they compare with the one that they need.
    "version": ["2", "6", "4"],
}


def settings(context: Context) -> Values:
    return _CONSTANTS | context.store.settings


def folders(context: Context) -> Values:
    home = context.home
    return {"dir_repos": str(home.repos), "dir_local_repo": str(home.local_repo)}


def is_uid(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F.]{16}", name))


@answering
def gen_uid(inputs: Values) -> Values:
    return {"data_uid": os.urandom(8).hex()}


@answering
def parse_cid(inputs: Values) -> Values:
    text, here = inputs["cid"].strip(), inputs.get("cur_cid") or {}
    parts = zip(("repo_uoa", "module_uoa", "data_uoa"), Cid.parse(text.lstrip("#^")), strict=True)
    found = {key: name or here.get(key, "") for key, name in parts}
    return {key: name for key, name in found.items() if name or key != "repo_uoa"}


@answering
def detect_cid_in_current_path(inputs: Values) -> Values:
    store = current().context.store
    address = store.address_of(Path(inputs.get("path") or Path.cwd()))
    repo = store.repo(address.repo)
    found = {"repo": (repo.name, repo.uid)}
    if address.module and address.module[0] != ".":
        module = store.module(address.module)
        found["module"] = (module.name, module.uid)
        for entry in store.entries(address) if address.entry else ():
            found["data"] = (entry.name, entry.uid)
    result = {"repo_dict": load_repo_info_from_cache({"repo_uoa": repo.uid}).get("dict", {})}
    for part, (name, uid) in found.items():
        alias = "" if name == uid else name
        result |= {f"{part}_uoa": name, f"{part}_uid": uid, f"{part}_alias": alias}
    return result


@answering
def cid(inputs: Values) -> Values:
    """The names and UIDs of an entry, by default the one that holds the working folder."""
    address = Cid(*(inputs.get(f"{part}_uoa", "") for part in ("repo", "module", "data")))
    path = current().context.store.entry(address).path if address.entry else ""
    found = detect_cid_in_current_path({"path": path})
    return found | {"path": str(path or Path.cwd())}


@answering
def load_repo_info_from_cache(inputs: Values) -> Values:
    repo = current().context.store.repo(inputs["repo_uoa"])
    file = repo.path / ".ckr.json"
    described = read_document(file) if file.exists() else {}
    return {
        **dict.fromkeys(("data_uoa", "data_alias", "data_name"), repo.name),
        "data_uid": repo.uid,
        "path_to_repo_desc": str(file),
        "dict": {**described.get("dict", {}), "path": str(repo.path)},
    }


@answering
def load_module_from_path(inputs: Values) -> Values:
    from ck_legacy import kernel
    from ck_legacy.scripts import load_script

    path = Path(inputs["path"], f"{inputs['module_code_name']}.py").absolute()
    if not path.is_file():
        raise NotFound(f"{path} not found")
    script = load_script(current().context, path, kernel)
    code: Any = script.code
    code.ck = kernel
    if inputs.get("cfg") is not None:
        code.cfg = inputs["cfg"]
    if not as_flag(inputs.get("skip_init")) and script.has("init"):
        script.call("init", inputs)
    return {"code": code, "path": str(path)}
