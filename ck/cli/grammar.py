"""CK 2's command grammar: words in, one request dictionary out."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ck.actions.options import SHORT_FLAGS, Switch, Word
from ck.documents import MAX_BYTES, decode, parse_object, read_document
from ck.errors import CkError
from ck.values import merged


def split(command: str) -> list[str]:
    import shlex

    try:
        return shlex.split(command)
    except ValueError as error:
        raise CkError(f"cannot split {command!r} into words: {error}") from error


def parse(words: Sequence[str]) -> dict[str, Any]:
    request: dict[str, Any] = {}
    bare: list[str] = []
    for position, word in enumerate(words):
        rest = words[position + 1 :]
        if word == "--":
            request["unparsed"] = list(rest)
            break
        if word.startswith("@"):
            request = merged(request, _included(word))
        elif _is_bare(word):
            bare.append(word)
        else:
            key, value = _option(word, rest[0] if rest else "")
            request.pop(key, None)  # the last mention wins, and takes effect last
            request[key] = value
    for key, word in zip(("action", "cid"), bare, strict=False):
        if isinstance(request.get(key), (Word, Switch)) and request[key] != word:
            hint = f"for a parameter of that name, write --params.{key}"
            raise CkError(f"--{key} contradicts the word {word!r}", hint=hint)
        request[key] = word
    if bare[2:]:
        request["cids"] = bare[2:]
    if (cid := request.get("cid")) == "-" or str(cid).endswith(":-"):
        request["each"] = _piped_addresses(request.pop("cid")[:-1])
    if "action" not in request and request.pop("version", None):
        request["action"] = "version"
    return request


def _is_bare(word: str) -> bool:
    """Whether a word is an action or an address. ``k=v`` is an option; ``m:a=b`` is not."""
    if word.startswith("-"):
        return word == "-" or word[1].isdigit()
    return "=" not in word or ":" in word.partition("=")[0]


def _option(word: str, next_word: str) -> tuple[str, str]:
    key, has_value, value = word.lstrip("-").partition("=")
    if not key:
        raise CkError(f"the option {word!r} has no name")
    key = SHORT_FLAGS.get(word[1:], key) if word[0] == "-" else key
    if has_value:
        return key, Word(value)
    switch = Switch("yes")
    switch.next_word = next_word if _is_bare(next_word) and next_word[:1] != "@" else ""
    return key, switch


def _piped_addresses(prefix: str) -> list[str]:
    """The addresses on standard input: whole ones for ``-``, and names for ``MODULE:-``."""
    lines = decode(sys.stdin.buffer.read(MAX_BYTES + 1), "standard input").split("\n")
    return [prefix + line.strip() for line in lines if line.strip()]


def _included(word: str) -> dict[str, Any]:
    if word.startswith("@@@"):
        return _inline(word[3:])
    if word.startswith("@@"):
        document = parse_object(_typed_input(), "standard input")
        return {word[2:]: document} if word[2:] else document
    return read_document(Path(word[1:]).expanduser())


def _inline(text: str) -> dict[str, Any]:
    try:
        return parse_object(text.encode(errors="replace"), "@@@")
    except CkError:
        return parse_object(text.replace("'", '"').encode(errors="replace"), "@@@")


def _typed_input() -> bytes:
    """All of a pipe; on a terminal, the lines up to a blank one."""
    if not sys.stdin.isatty():
        return sys.stdin.buffer.read(MAX_BYTES + 1)
    print("Enter JSON, then a blank line:", file=sys.stderr)
    return "\n".join(iter(lambda: sys.stdin.readline().strip(), "")).encode()
