"""Expected failures. Each carries the exit status that CK 2 gives for its kind."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable

_SHOWN_AROUND = 40


class CkError(Exception):
    """A failure that the user can act on.

    ``hint`` says what to do next. ``result`` is what the action found before it failed, which
    callers receive along with the error.
    """

    code = 1

    def __init__(
        self, message: str, *, hint: str = "", code: int | None = None, result: object = None
    ) -> None:
        self.message = without_credentials(message)
        self.hint = without_credentials(hint)
        super().__init__(self.message)
        self.result = result
        if code is not None:
            self.code = code

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class TimedOut(CkError):
    """A time limit ran out."""

    code = 8


class InconsistentAlias(CkError):
    """An entry's folder lacks the alias file that gives its UID."""

    code = 10


class NotFound(CkError):
    """No repo, module, entry or tool answers to the name."""

    code = 16


class AlreadyExists(CkError):
    """The name or UID is taken."""

    code = 16


def without_credentials(text: str) -> str:
    """``text`` with the user and password taken out of every URL in it."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text) if "://" in text else text


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A hint naming the nearest known word, or "" if none is near or ``name`` is itself known."""
    import difflib

    if name in (words := list(known)):
        return ""
    by_folded = {word.casefold(): word for word in words}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f"did you mean {by_folded[nearest[0]]}?" if nearest else ""


def from_os_error(error: OSError) -> CkError:
    """The ``CkError`` for a full disk, a denied permission and the like."""
    cause = error.strerror or str(error)
    return CkError(f"{error.filename}: {cause}" if error.filename else cause)


def from_unicode_error(error: BaseException) -> CkError | None:
    """The ``CkError`` for a name that the locale or UTF-8 cannot hold, or else ``None``."""
    if not isinstance(error, (UnicodeEncodeError, UnicodeDecodeError)):
        return None
    text = repr(error.object[max(error.start - _SHOWN_AROUND, 0) : error.end + _SHOWN_AROUND])
    if (encoding := sys.getfilesystemencoding()) != "utf-8":
        hint = "set LC_ALL=C.UTF-8, or PYTHONUTF8=1"
        return CkError(f"this locale's encoding, {encoding}, cannot hold {text}", hint=hint)
    if error.reason == "surrogates not allowed":  # how Python holds a name's undecodable bytes
        return CkError(f"{text} is not valid UTF-8", hint="rename the file, or retype the word")
    return None
