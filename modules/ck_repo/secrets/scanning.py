"""Finding likely secrets in files that are about to be shared."""

from __future__ import annotations

import contextlib
import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from ck import CkError, read_document
from ck_repo.secrets.names import is_secret_file, is_secret_name

Leak = tuple[str, str]  # what to call it, and its value, which is never shown

_LARGEST_OTHER_FILE = 2**24
_DOCUMENT = re.compile(r"(^|/)(\.ckr\.json|\.cm/[^/]+\.(json|ya?ml)|workflow\.yaml)$")
_RECORDING = re.compile(r"/results/[^/]+\.jsonl$")
# A password, or a login name so long that it is a token.
_URL = re.compile(r"://(?:[^\s/@:\"'\[]*:(?!\d+[/?])([^\s@\"'\\]{1,200})|([\w-]{20,200}))@[\w\[]")
_QUERY = re.compile(r"https?://[^\s\"'?]{1,500}\?([^\s\"'\\]+)")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\\n|\s)+([\w+/:-]{8,})")
_ASSIGNMENT = re.compile(r"(?:--|\b(?=[A-Z][A-Z\d_]*=))([\w.-]{1,100})=[\"']?([^\s\"']+)")
_DIFFED_FILE = re.compile(r"^\+\+\+ b/([^\t\n]+)", re.MULTILINE)
_NO_VALUE = re.compile(r"<secret>|^[$<{%*]|^(yes|no|true|false|none|\d{0,4})$", re.IGNORECASE)


def is_read(path: str, size: int) -> bool:
    return size <= _LARGEST_OTHER_FILE or bool(_RECORDING.search(path))


def found_in(path: str, content: bytes) -> set[Leak]:
    text = "" if b"\0" in content[:8000] else content.decode(errors="replace")
    leaks = {("credentials in a URL", "".join(groups)) for groups in _URL.findall(text)}
    leaks |= {("a private key", start) for start in _PRIVATE_KEY.findall(text)}
    for query in _QUERY.findall(text):
        pairs = (pair.partition("=") for pair in query.split("&"))
        leaks |= {(f"{name} in a URL", value) for name, _, value in pairs if _counts(name)}
    for document in _documents(path, content):
        leaks.update(_variables(document))
    leaks = {leak for leak in leaks if not _NO_VALUE.search(leak[1])}
    if is_secret_file(PurePosixPath(path)):
        leaks.add(("a file of secrets, by its name", content.hex()))
    return leaks


def refuse(outcome: str, found: Mapping[str, Iterable[Leak]], advice: str = "") -> None:
    """Raise an error that names each file's leaks, if there are any."""
    names = {path: sorted({name for name, _ in leaks}) for path, leaks in found.items()}
    if lines := [f"  {path}: {', '.join(names[path])}" for path in sorted(names) if names[path]]:
        raise CkError(
            "\n".join([f"nothing was {outcome}, because of likely secrets:", *lines]),
            hint=f"take them out{advice}; --allow_secrets=PATH,... shares the named files anyway",
        )


def check_allowed(allowed: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(allowed).difference(known)):
        hint = "give its path from the top of the repo"
        raise CkError(
            f"--allow_secrets names {unknown[0]}, which is not among the files", hint=hint
        )


def _documents(path: str, content: bytes) -> Iterator[object]:
    """What cannot be parsed is given as text."""
    if _RECORDING.search(path):
        for line in content.splitlines():
            try:
                yield json.loads(line)
            except (ValueError, RecursionError):
                yield line.decode(errors="replace")
    elif _DOCUMENT.search(path):
        with tempfile.NamedTemporaryFile(suffix=PurePosixPath(path).suffix) as file:
            Path(file.name).write_bytes(content)
            document: object = content.decode(errors="replace")
            with contextlib.suppress(CkError):
                document = read_document(file.name)
        yield document


def _variables(node: object) -> Iterator[Leak]:
    if isinstance(node, str):
        yield from (pair for pair in _ASSIGNMENT.findall(node) if _counts(pair[0]))
        diffed = _DIFFED_FILE.findall(node)
        yield from ((f"a diff of {p}", p) for p in diffed if is_secret_file(PurePosixPath(p)))
    elif isinstance(node, list):
        for item in node:
            yield from _variables(item)
    elif isinstance(node, dict):
        for name, item in node.items():
            is_declared = isinstance(item, dict) and item.get("secret") is True
            value = item.get("default") if isinstance(item, dict) else item
            if isinstance(value, (str, int)) and (is_declared or _counts(str(name))):
                yield str(name), str(value)
            if name != "sample":  # its keys are metrics
                yield from _variables(item)


def _counts(name: str) -> bool:
    """In a document or a query, a bare ``key`` is nearly always that of a table."""
    return name != "key" and is_secret_name(name)
