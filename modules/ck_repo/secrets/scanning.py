"""Finding likely secrets in files that are about to be shared."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath

from ck import CkError, read_document
from ck_repo.secrets.rules import Rules, credentials, is_secret_file, is_trivial

Leak = tuple[str, str]  # what to call it, and its value, which is never shown

_LARGEST_OTHER_FILE = 2**24
_DOCUMENT = re.compile(r"(^|/)(\.ckr\.json|\.cm/[^/]+\.(json|ya?ml)|workflow\.yaml)$")
_RECORDING = re.compile(r"/results/[^/]+\.jsonl$")
_CONFIGURATION = re.compile(r"\.(ya?ml|toml|ini|cfg|conf|properties)$")
_QUERY = re.compile(r"https?://[^\s\"'?]{1,500}\?([^\s\"'\\]+)")
_DIFFED_FILE = re.compile(r"^\+\+\+ b/([^\t\n]+)", re.MULTILINE)
# How a placeholder or a regular expression begins.
_NO_LITERAL = tuple("$<{%*([\\")


def is_read(path: str, size: int) -> bool:
    """Whether a file of this size is searched."""
    return size <= _LARGEST_OTHER_FILE or bool(_RECORDING.search(path))


def found_in(path: str, content: bytes) -> set[Leak]:
    """The likely secrets in one file."""
    text = "" if b"\0" in content[:8000] else content.decode(errors="replace")
    leaks = {(found.name, found.value) for found in credentials(text)}
    for query in _QUERY.findall(text):
        leaks |= {(f"{found.name} in a URL", found.value) for found in Rules().find(query)}
    rules = None
    for document in _documents(path, content):
        rules = rules or _rules_of(document)
        leaks.update(_settings(document, rules))
    leaks = {(n, v) for n, v in leaks if not (is_trivial(v) or v.startswith(_NO_LITERAL))}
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
        message = f"--allow_secrets names {unknown[0]}, which is not among the files"
        raise CkError(message, hint="give its path from the top of the repo")


def _documents(path: str, content: bytes) -> Iterator[object]:
    """The parts of a file in which settings are looked for: parsed, or else as text."""
    if _RECORDING.search(path):
        for line in content.splitlines():
            try:
                yield json.loads(line)
            except (ValueError, RecursionError):
                yield line.decode(errors="replace")
    elif _DOCUMENT.search(path):
        try:
            yield read_document(path, content)
        except CkError:
            yield content.decode(errors="replace")
    elif _CONFIGURATION.search(path):
        yield content.decode(errors="replace")


def _rules_of(document: object) -> Rules:
    """The rules that a meta sets, or that a recording's first line repeats."""
    if not isinstance(document, dict):
        return Rules()
    details = document.get("details")
    ordinary = details.get("not_secret") if isinstance(details, dict) else None
    return Rules(ordinary=ordinary) if isinstance(ordinary, list) else Rules.of(document)


def _settings(node: object, rules: Rules) -> Iterator[Leak]:
    if isinstance(node, str):
        yield from ((found.name, found.value) for found in rules.find(node))
        diffed = _DIFFED_FILE.findall(node)
        yield from ((f"a diff of {p}", p) for p in diffed if is_secret_file(PurePosixPath(p)))
    elif isinstance(node, list):
        for item in node:
            yield from _settings(item, rules)
    elif isinstance(node, dict):
        for name, item in node.items():
            is_declared = isinstance(item, dict) and item.get("secret") is True
            value = item.get("default") if isinstance(item, dict) else item
            if isinstance(value, (str, int)) and (is_declared or rules.is_secret(str(name))):
                yield str(name), str(value)
            # The keys of these are the names of metrics and of files.
            is_listing = name in ("sample", "files") and isinstance(item, dict)
            yield from _settings([*item.values()] if is_listing else item, rules)
