"""Kernel functions for files and JSON text."""

from __future__ import annotations

import fnmatch
import json
import os
import tempfile
from pathlib import Path

from ck import CkError, as_flag, write_atomically
from ck_legacy.session import Values, answering


@answering
def load_json_file(inputs: Values) -> Values:
    return {"dict": _parsed(Path(inputs["json_file"]).read_bytes(), inputs["json_file"])}


@answering
def save_json_to_file(inputs: Values) -> Values:
    text = _dumped(inputs) + "\n"
    write_atomically(Path(inputs["json_file"]).resolve(), text.encode(errors="backslashreplace"))
    return {}


@answering
def dumps_json(inputs: Values) -> Values:
    return {"string": _dumped(inputs)}


@answering
def convert_json_str_to_dict(inputs: Values) -> Values:
    text = inputs["str"]
    if not as_flag(inputs.get("skip_quote_replacement")):
        text = text.replace('"', '\\"').replace("'", '"')
    return {"dict": _parsed(text, "the text")}


@answering
def load_text_file(inputs: Values) -> Values:
    path = Path(inputs["text_file"])
    raw = path.read_bytes()
    if as_flag(inputs.get("delete_after_read")):
        path.unlink()
    if as_flag(inputs.get("keep_as_bin")):
        return {"bin": raw}
    text = raw.decode(inputs.get("encoding") or "utf-8-sig", "replace").replace("\r", "")
    result: Values = {"bin": raw, "string": text}
    if as_flag(inputs.get("split_to_list")) or as_flag(inputs.get("convert_to_dict")):
        result["lst"] = text.split("\n")
    if as_flag(inputs.get("convert_to_dict")):
        quotes = '"' if as_flag(inputs.get("remove_quotes")) else ""
        pairs = (line.partition(inputs.get("str_split") or ":") for line in result["lst"])
        result["dict"] = {k.strip(): v.strip().strip(quotes) for k, found, v in pairs if found}
    return result


@answering
def save_text_file(inputs: Values) -> Values:
    text = inputs["string"]
    with open(inputs["text_file"], "ab" if as_flag(inputs.get("append")) else "wb") as file:
        file.write(text if isinstance(text, bytes) else text.replace("\r", "").encode())
    return {}


@answering
def gen_tmp_file(inputs: Values) -> Values:
    """Return an unused name for a temporary file."""
    descriptor, path = tempfile.mkstemp(inputs.get("suffix"), inputs.get("prefix"))
    os.close(descriptor)
    os.unlink(path)
    return {"file_name": os.path.basename(path) if as_flag(inputs.get("remove_dir")) else path}


@answering
def list_all_files(inputs: Values) -> Values:
    top, limit = inputs["path"], int(inputs.get("limit") or 0)
    hidden = [] if as_flag(inputs.get("all")) else [".cm", ".git", ".svn"]
    ignored = {*hidden, *inputs.get("ignore_names", ())}
    wanted, pattern = inputs.get("file_name"), inputs.get("pattern") or "*"
    found: Values = {}
    for folder, children, names in os.walk(top):
        children[:] = sorted(set(children) - ignored)
        for name in sorted(set(fnmatch.filter(names, pattern)) - ignored):
            path = os.path.join(folder, name)
            if (wanted or name) != name or not os.path.isfile(path):
                continue
            place = {"path": folder} if as_flag(inputs.get("add_path")) else {}
            found[os.path.relpath(path, top)] = {"size": os.path.getsize(path), **place}
            if len(found) == limit:
                return {"list": found, "number": str(limit)}
    return {"list": found, "number": str(len(found))}


def _parsed(text: str | bytes, source: object) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CkError(f"{source} is not JSON: {error}") from error


def _dumped(inputs: Values) -> str:
    indent = None if as_flag(inputs.get("skip_indent")) else 2
    in_order = as_flag(inputs.get("sort_keys"))
    try:
        return json.dumps(inputs["dict"], indent=indent, sort_keys=in_order, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise CkError(f"cannot be stored as JSON: {error}") from error
